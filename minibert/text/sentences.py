from .passages import split_sentences

__all__ = ["split_sentences"]
