"""Keep test texts, and parts of them, out of a corpus.

Texts are compared by their letters alone, since corpora differ in case, spacing and punctuation.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

WORD = re.compile(r"[^\W_\u2e80-\U0010ffff]+|[^\W_]")  # in Chinese and Japanese, each character
# In letters. Shorter runs of words, such as "the film" within a text or "not very good" as one, are anyone's.
MIN_PART, MIN_QUOTED = 12, 24


def without(texts: list[str], excluded: Iterable[Any], *, parts: bool = True) -> list[str]:
    """The texts that are not excluded. With `parts`, nor a part of an excluded text, nor one that quotes it whole."""
    excluded = list(excluded)
    if not excluded:
        return texts
    letters, unwanted = list(map(_letters, texts)), set(map(_letters, excluded))
    if not parts:
        return [text for text, key in zip(texts, letters, strict=True) if key not in unwanted]
    excluded = [side for text in excluded for side in ((text,) if isinstance(text, str) else text)]
    documents, quotable = Phrases(letters, MIN_PART), Phrases(map(_letters, excluded), MIN_QUOTED)
    for text in excluded:
        unwanted.update(documents.within(text), _halves(text))
    return [
        text for text, key in zip(texts, letters, strict=True) if key not in unwanted and not any(quotable.within(text))
    ]


class Phrases:
    """Finds many phrases in one pass over a text. Each is known by how it starts, and by its length."""

    def __init__(self, phrases: Iterable[str], shortest: int) -> None:
        self.phrases, self.shortest = {phrase for phrase in phrases if len(phrase) >= shortest}, shortest
        self.lengths: dict[str, set[int]] = defaultdict(set)
        for phrase in self.phrases:
            self.lengths[phrase[:shortest]].add(len(phrase))

    def within(self, text: str) -> Iterator[str]:
        """Those that are a run of the text's whole words."""
        letters, bounds = _with_bounds(text)
        for start in bounds:
            for length in self.lengths.get(letters[start : start + self.shortest], ()):
                if start + length in bounds and (run := letters[start : start + length]) in self.phrases:
                    yield run


def _halves(text: str) -> list[str]:
    """Of a short text, the runs of at least half its words that are below `MIN_PART`. They count all the same."""
    words = WORD.findall(text.casefold())
    ends = range(len(words) + 1) if len(words) < 2 * MIN_PART else ()
    spans = [(a, b) for a, b in itertools.combinations(ends, 2) if 2 * (b - a) >= len(words) and b - a < MIN_PART]
    return [run for a, b in spans if len(run := "".join(words[a:b])) < MIN_PART]


def _with_bounds(text: str) -> tuple[str, set[int]]:
    """The letters, and the places among them where a word starts or ends."""
    words = WORD.findall(text.casefold())
    return "".join(words), set(itertools.accumulate(map(len, words), initial=0))


def _letters(text: Any) -> str:
    return re.sub(r"[\W_]+", "", "".join(text).casefold())
