"""Keep test texts out of a post-training corpus."""

import re
from collections.abc import Iterable
from typing import Any


def without(texts: Iterable[Any], excluded: Iterable[Any]) -> list[Any]:
    """The texts that are not among the excluded, ignoring case, spacing and punctuation: corpora differ in those."""
    known = set(map(_letters, excluded))
    return [text for text in texts if _letters(text) not in known]


def _letters(text: Any) -> str:
    return re.sub(r"[\W_]+", "", "".join(text).casefold())
