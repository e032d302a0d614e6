"""SQuAD's two scores for one answer (Rajpurkar et al., 2016). Of several right answers, the nearest counts."""

import re
import string
from collections import Counter

ARTICLE = re.compile(r"\b(a|an|the)\b")
WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


def exact_match(answer: str, right: list[str]) -> bool:
    """Whether the answer has the words of a right one. If there is no right one, only no answer matches."""
    return _words(answer) in _right_words(right)


def word_f1(answer: str, right: list[str]) -> float:
    """The harmonic mean of the precision and the recall of the answer's words, in any order."""
    words = _words(answer)
    return max(_f1(words, right_words) for right_words in _right_words(right))


def _f1(words: list[str], right_words: list[str]) -> float:
    if not words and not right_words:
        return 1.0
    shared = Counter(words) & Counter(right_words)
    return 2 * shared.total() / (len(words) + len(right_words))


def _right_words(right: list[str]) -> list[list[str]]:
    """An answer with no words, such as a stray full stop, counts only if there is no other."""
    return [words for words in map(_words, right) if words] or [[]]


def _words(text: str) -> list[str]:
    """Case, punctuation and English articles do not count."""
    plain = text.lower().translate(WITHOUT_PUNCTUATION)
    return ARTICLE.sub(" ", plain).split()
