"""How much of some texts a tokenizer loses: to [UNK], by stripping marks, or by cutting words into scraps.

An English vocabulary has the letters of many languages, so it can spell Russian or German with no [UNK] at all. But
the model has learned little of what such scraps mean.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from .wordpiece import Tokenizer
from .words import word_spans

MAX_LOST_SHARE = 0.25
SAMPLED_TEXTS = 200
SAMPLED_CHARACTERS = 20_000  # in all
EXCERPT_LENGTH = 1_000  # characters of one text, at most
SCRAP_LENGTH = 3  # A word is cut into scraps if its pieces have no more letters than this, on average.
FEW_WORDS = 3  # So many odd words may be typos or jargon, and tell nothing of a text's language.
LARGE_VOCABULARY = 20_000  # A smaller one cuts the words of its own language into scraps too.
NOT_PROSE = re.compile(r"(?<![!-~])[!-~]*?[0-9@#/_\\][!-~]*")  # links, handles, hashtags, numbers and code
# These are common in English of any kind, and are words of few other languages.
ENGLISH = re.compile(
    r"\b(the|and|of|with|from|this|that|it|its|you|your|my|they|she|his|be|have|not|but|what|when|who|how|about"
    r"|would|were|been|there|which|said|vs|cant|dont|please|plz|thx|lol|lmao|omg|idk|tbh|gonna)\b",
    re.IGNORECASE,
)
MIN_ENGLISH_SHARE = 0.05  # of the words of an English text that are among those


def can_read(tokenizer: Tokenizer, texts: Sequence[Sequence[str]]) -> bool:
    return lost_share(tokenizer, texts) <= MAX_LOST_SHARE


def lost_share(tokenizer: Tokenizer, texts: Sequence[Sequence[str]]) -> float:
    """The share of the characters that are in lost words, in a sample. A text may be a pair, or a list of words."""
    characters = 0
    doubtful: list[str] = []
    for excerpt in _excerpts(texts):
        characters += sum(map(len, excerpt.split()))
        words = NOT_PROSE.sub(" ", excerpt).split()
        if len(ENGLISH.findall(excerpt)) >= MIN_ENGLISH_SHARE * len(words):
            # BERT has learned to read the rare words of English in pieces, such as names, slang and jargon.
            doubtful += [word for word in words if not word.isascii()]
        else:
            doubtful += [word for word in words if word not in tokenizer.ids]

    lost = _lost_words(tokenizer, " ".join(doubtful))
    odd_words = [word for word in lost if not word.istitle()]  # The others may be names.
    if len(odd_words) <= FEW_WORDS and not any(_has_foreign_letter(word) for word in lost):
        return 0.0
    return sum(len(word) * count for word, count in lost.items()) / characters


def _excerpts(texts: Sequence[Sequence[str]]) -> Iterator[str]:
    """The starts of evenly spaced texts, since a file may be sorted by language."""
    count = min(len(texts), SAMPLED_TEXTS)
    for number in range(count):
        text = texts[number * len(texts) // count]
        length = min(SAMPLED_CHARACTERS // count, EXCERPT_LENGTH)
        if isinstance(text, str):
            yield text[:length]
        else:
            yield " ".join(part[: length // 2] for part in text[:length])[:length]


def _lost_words(tokenizer: Tokenizer, text: str) -> dict[str, int]:
    """Each lost word as it is written, and how often it occurs."""
    if not text:
        return {}
    counts = Counter(text[start:end] for start, end in word_spans(tokenizer, text))
    counts_scraps = _is_for_english(tokenizer)
    return {word: count for word, count in counts.items() if _is_lost(tokenizer, word, counts_scraps)}


def _is_lost(tokenizer: Tokenizer, word: str, counts_scraps: bool) -> bool:
    ids = tokenizer.encode(word.lower() if word.isupper() else word)  # A cased model spells out any word in capitals.
    if tokenizer.unk in ids:
        return True
    letters = unicodedata.normalize("NFD", word)  # with each mark, and each letter of a Korean syllable, on its own
    if tokenizer.normalization.strip_accents and any(unicodedata.category(char) == "Mn" for char in letters):
        return True
    return counts_scraps and len(ids) > 1 and len(letters) <= SCRAP_LENGTH * len(ids)


def _is_for_english(tokenizer: Tokenizer) -> bool:
    """Whether the vocabulary is large and nearly all ASCII. One for many languages has short pieces for them all."""
    pieces = tokenizer.pieces
    if len(pieces) < LARGE_VOCABULARY:
        return False
    sample = pieces[:: len(pieces) // 100]
    return sum(piece.isascii() for piece in sample) >= 0.85 * len(sample)


def _has_foreign_letter(word: str) -> bool:
    """Whether a letter is of another script than Latin, whose blocks end where the Greek one begins."""
    return any(char.isalpha() and char >= "\u0370" for char in word)
