"""Unlabelled documents, as a list that fits in memory."""

from typing import Any

from ..errors import MinibertError
from .arrays import each_text

MAX_CHARACTERS = 500_000_000
MAX_DOCUMENTS = 10_000_000


def as_documents(texts: Any) -> list[str]:
    """A corpus as a list. An iterator is read no further than the limits, so one that is too large is never held."""
    documents = []
    characters = 0
    for index, document in enumerate(each_text(texts)):
        if not isinstance(document, str):
            raise MinibertError(f"text {index} is a pair, but a corpus is made of single texts: join the two")
        documents.append(document)
        characters += len(document)
        if characters > MAX_CHARACTERS or len(documents) > MAX_DOCUMENTS:
            raise MinibertError(
                f"the corpus is held in memory, and may have {MAX_CHARACTERS:,} characters in {MAX_DOCUMENTS:,} "
                f"documents at most: use its first {index:,} documents, or a sample"
            )
    return documents
