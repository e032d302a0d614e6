from .page import check_layers

__all__ = ["check_layers"]
