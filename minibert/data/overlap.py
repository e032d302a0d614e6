"""Keep test texts, and parts of them, out of a corpus.

Texts are compared by their letters alone, since corpora differ in case, spacing and punctuation.
"""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

# The vowel signs of Indian scripts are no letters to `re`. In Chinese and Japanese, each character is a word.
WORD = re.compile(r"(?:[^\W_\u2e80-\U0010ffff]|[\u0900-\u0963\u0966-\u0e7f])+|[^\W_]")
# In letters. Shorter runs of words, such as "the film" within a text or "not very good" as one, are anyone's.
MIN_PART, MIN_QUOTED = 12, 24


def without(texts: list[str], excluded: Iterable[Any]) -> list[str]:
    """The texts that are not excluded, nor a part of an excluded text, nor quote one whole."""
    sides = [side for text in excluded for side in ((text,) if isinstance(text, str) else (*text, " ".join(text)))]
    if not sides:
        return texts
    letters, unwanted = list(map(_letters, texts)), set(map(_letters, sides))
    documents, quotable = Phrases(letters, MIN_PART), Phrases(unwanted, MIN_QUOTED)
    for words in map(_words, sides):
        unwanted.update(documents.within(words), _halves(words))
    return [
        text
        for text, key in zip(texts, letters, strict=True)
        if key not in unwanted and not any(quotable.within(_words(text)))
    ]


class Phrases:
    """Finds many phrases in one pass over a text. Each is known by how it starts, and by its length."""

    def __init__(self, phrases: Iterable[str], shortest: int) -> None:
        self.phrases, self.shortest = {phrase for phrase in phrases if len(phrase) >= shortest}, shortest
        self.lengths: dict[str, set[int]] = defaultdict(set)
        for phrase in self.phrases:
            self.lengths[phrase[:shortest]].add(len(phrase))

    def within(self, words: list[str]) -> Iterator[str]:
        """Those that are a run of these words."""
        letters, bounds = "".join(words), set(itertools.accumulate(map(len, words), initial=0))
        for start in bounds:
            for length in self.lengths.get(letters[start : start + self.shortest], ()):
                if start + length in bounds and (run := letters[start : start + length]) in self.phrases:
                    yield run


def _halves(words: list[str]) -> list[str]:
    """Of a short text, the runs of at least half its words that are below `MIN_PART`. They count all the same."""
    ends = range(len(words) + 1) if len(words) < 2 * MIN_PART else ()
    spans = [(a, b) for a, b in itertools.combinations(ends, 2) if 2 * (b - a) >= len(words) and b - a < MIN_PART]
    return [run for a, b in spans if len(run := "".join(words[a:b])) < MIN_PART]


def _words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold()) or text.split()  # it may be all signs


def _letters(text: str) -> str:
    return "".join(_words(text))
