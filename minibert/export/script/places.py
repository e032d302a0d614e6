"""Where a text's pieces lie in it, for the scripts whose answers are spans."""

import unicodedata

import tokenizers


def piece_places(text: str, encoding: tokenizers.Encoding, space_pieces: list[str]) -> list[tuple[int, int]]:
    """Where each piece starts and ends, without white space. A piece that is nothing else ends where it starts."""
    places = []
    for piece, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True):
        if piece in space_pieces:  # If the tokenizer put this space there, it has the next character's offsets.
            end = start
        end = start + len(text[start:end].rstrip())
        start = end - len(text[start:end].lstrip())
        places.append((start, end))
    return places


def after_accents(text: str, end: int) -> int:
    """An uncased model drops accents, so a word's last ones lie beyond its last piece."""
    while end < len(text) and unicodedata.category(text[end]) == "Mn":
        end += 1
    return end
