"""Keep test texts, and parts of them, out of a corpus.

Texts are compared by their letters alone, since corpora differ in case, spacing and punctuation.
"""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .rows import Text

# The vowel signs of Indian scripts are no letters to `re`. In Chinese and Japanese, each character is a word.
WORD = re.compile(r"(?:[^\W_\u2e80-\U0010ffff]|[\u0900-\u0963\u0966-\u0e7f])+|[^\W_]")
# Short runs of words, such as "the film" or "not very good", are anyone's. Both limits count letters.
MIN_PART = 12  # for a corpus's text that lies within an excluded one
MIN_QUOTED = 24  # for an excluded text that lies within a corpus's


def without(texts: list[str], excluded: Iterable[Text]) -> list[str]:
    """The texts that are not excluded, nor a part of an excluded text, nor quote one whole."""
    excluded_texts = []
    for text in excluded:
        if isinstance(text, str):
            excluded_texts.append(text)
        else:
            excluded_texts += [*text, " ".join(text)]
    if not excluded_texts:
        return texts

    keys = [_letters(text) for text in texts]
    unwanted = {_letters(text) for text in excluded_texts}
    corpus_phrases = Phrases(keys, MIN_PART)
    excluded_phrases = Phrases(unwanted, MIN_QUOTED)
    for text in excluded_texts:
        words = _words(text)
        unwanted.update(corpus_phrases.within(words))
        unwanted.update(_short_halves(words))

    def quotes_excluded(text: str) -> bool:
        return any(excluded_phrases.within(_words(text)))

    return [text for text, key in zip(texts, keys, strict=True) if key not in unwanted and not quotes_excluded(text)]


class Phrases:
    """Finds many phrases in one pass over a text. Each is looked up by its first letters, and then by its length."""

    def __init__(self, phrases: Iterable[str], shortest: int) -> None:
        self.shortest = shortest
        self.phrases = {phrase for phrase in phrases if len(phrase) >= shortest}
        self.lengths_by_prefix: dict[str, set[int]] = defaultdict(set)
        for phrase in self.phrases:
            self.lengths_by_prefix[phrase[:shortest]].add(len(phrase))

    def within(self, words: list[str]) -> Iterator[str]:
        """The phrases that are a run of these words."""
        letters = "".join(words)
        boundaries = set(itertools.accumulate(map(len, words), initial=0))
        for start in boundaries:
            prefix = letters[start : start + self.shortest]
            for length in self.lengths_by_prefix.get(prefix, ()):
                end = start + length
                if end in boundaries and letters[start:end] in self.phrases:
                    yield letters[start:end]


def _short_halves(words: list[str]) -> Iterator[str]:
    """The runs of at least half a text's words that are below `MIN_PART`. They give it away all the same."""
    if len(words) >= 2 * MIN_PART:  # Every word has a letter, so no half of this text is that short.
        return
    for start, end in itertools.combinations(range(len(words) + 1), 2):
        if 2 * (end - start) >= len(words):
            run = "".join(words[start:end])
            if len(run) < MIN_PART:
                yield run


def _words(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return WORD.findall(folded) or text.split()  # A text may have no letters at all.


def _letters(text: str) -> str:
    return "".join(_words(text))
