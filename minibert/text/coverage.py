"""How much of some texts a tokenizer loses: to [UNK], by stripping marks, or by cutting words into scraps.

An English vocabulary has the letters of many languages, so it can spell Russian or German with no [UNK] at all. But
the model has learned little of what such scraps mean. Byte-level BPE can spell anything, so it loses text only so.
"""

import random
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..errors import warn
from .store import CHUNK_CHARACTERS, Item, chunks
from .tokenizer import Tokenizer
from .wordpiece import WordPiece, has_mark
from .words import word_spans

Texts = Sequence[Sequence[str]]  # each a string, a pair, or a list of words

MAX_LOST_SHARE = 0.25  # English loses under a tenth to an English vocabulary, and German about two thirds.
MAX_LOST_TEXTS = 0.1  # The share that may be mostly lost, each judged alone. Some are, in any language.
SAMPLED_TEXTS = 100
SAMPLED_CHARACTERS = 20_000  # in all
EXCERPT_LENGTH = 1_000  # characters of one text, at most
SCRAP_LENGTH = 3  # A word is cut into scraps if its pieces have no more letters than this, on average.
FEW_WORDS = 3  # So many odd words may be typos or jargon, and tell nothing of a text's language.
ACRONYM_LENGTH = 4
LARGE_VOCABULARY = 20_000  # A smaller one cuts the words of its own language into scraps too.
NOT_PROSE = re.compile(r"[0-9@#/_\\]")  # in links, handles, hashtags, numbers and code
# These are common in English of any kind, and are words of few other languages.
ENGLISH = frozenset(
    "the and of with from this that it its you your my they she his be have not but what when who how about would "  # noqa: SIM905
    "were been there which said vs cant dont please plz thx lol lmao omg idk tbh gonna".split()
)
VOWEL = re.compile("[aeiouy]", re.IGNORECASE)  # An English word without one is an abbreviation, such as "mln".
MIN_ENGLISH_SHARE = 0.05  # of the words of an English text that are among those


class Sample(NamedTuple):
    """What a quick look at some texts finds. It spares most words of most texts from being tokenized again."""

    doubtful: list[str]  # the words that may be lost, each as often as it occurs
    characters: int  # of all the words

    def share(self, words: Iterable[str]) -> float:
        return sum(map(len, words)) / max(1, self.characters)


def lost_share(tokenizer: Tokenizer, texts: Texts) -> float:
    """The share of the characters that are in lost words, in a sample of the texts."""
    return _lost_share(tokenizer, _sample(tokenizer, texts))


def can_read(tokenizer: Tokenizer, texts: Texts) -> bool:
    return max(lost_share(tokenizer, texts), _share_of_lost_texts(tokenizer, texts)) <= MAX_LOST_SHARE


def _share_of_lost_texts(tokenizer: Tokenizer, texts: Texts) -> float:
    """In a file of several languages, the texts that are lost may have few of the characters, as Chinese ones do."""
    excerpts = list(_excerpts(texts))
    lost = [text for text in excerpts if not text.isascii() and lost_share(tokenizer, [text]) > 0.5]
    return len(lost) / max(1, len(excerpts))


def warn_if_unreadable(tokenizer: Tokenizer, texts: Texts, what: str = "the text") -> bool:
    """Say how much is lost, if that is much or is easily mended. Returns whether there was anything to say."""
    sample = _sample(tokenizer, texts)
    # To compose such words here would give other ids than `transformers` gives, and than an exported model gets.
    if decomposed := [word for word in sample.doubtful if _is_spoiled_by_combining_marks(tokenizer, word)]:
        warn(
            f"{sample.share(decomposed):.1%} of {what} is lost to this model, in words such as {decomposed[0]!r:.40} "
            "whose accents are separate characters: convert the text to Unicode's composed form, NFC"
        )
        return True

    share = _lost_share(tokenizer, sample) if sample.share(sample.doubtful) > MAX_LOST_SHARE else 0.0
    if share > MAX_LOST_SHARE:
        finding = f"{share:.0%} of {what} is lost to this model"
    elif (share := _share_of_lost_texts(tokenizer, texts)) > MAX_LOST_TEXTS:
        finding = f"{share:.0%} of the rows in {what} are mostly lost to this model"
    else:
        return False
    remedy = "start from a model that was made for its language"
    if _is_for_english(tokenizer):
        remedy += ", such as bert-base-multilingual-cased"
    warn(f"{finding}, as {_ways_of_losing(tokenizer)}: {remedy}")
    return True


def _ways_of_losing(tokenizer: Tokenizer) -> str:
    if isinstance(tokenizer, WordPiece):
        return "[UNK], stripped marks or scraps of words"
    return "scraps of words" if _is_for_english(tokenizer) else "unknown tokens"


def checked_chunks(
    tokenizer: Tokenizer, texts: Iterable[Item], characters: int = CHUNK_CHARACTERS
) -> Iterator[list[Item]]:
    """As `chunks`, with a warning at the first that cannot be read. It does not wait, since a stream may not end."""
    has_warned = False
    seen = 0
    for chunk in chunks(texts, characters):
        if not has_warned:
            what = f"texts {seen + 1:,} to {seen + len(chunk):,}" if seen else "the text"
            has_warned = warn_if_unreadable(tokenizer, chunk, what)
        seen += len(chunk)
        yield chunk


def _sample(tokenizer: Tokenizer, texts: Texts) -> Sample:
    is_for_english = _is_for_english(tokenizer)
    doubtful = []
    characters = 0
    for excerpt in _excerpts(texts):
        words = excerpt.split()
        characters += sum(map(len, words))
        if not excerpt.isascii():
            doubtful += [word for word in words if not word.isascii()]
        # An English model has learned to read the rare words of English in pieces: names, slang and jargon.
        if not (is_for_english and _is_english(excerpt)):
            doubtful += [word for word in words if word.isascii() and _is_unfamiliar(tokenizer, word)]
    return Sample(doubtful, characters)


def _excerpts(texts: Texts) -> Iterator[str]:
    """The starts of some texts. They are drawn at random, since a file may be sorted by language, or alternate."""
    rows: Sequence[int] = range(len(texts))
    if len(rows) > SAMPLED_TEXTS:
        rows = random.Random(0).sample(rows, SAMPLED_TEXTS)
    for row in rows:
        text = texts[row]
        length = min(SAMPLED_CHARACTERS // len(rows), EXCERPT_LENGTH)
        if isinstance(text, str):
            yield text[:length]
        else:
            yield " ".join(part[: length // 2] for part in text[:length])[:length]


def _is_english(text: str) -> bool:
    """Numbers and lone punctuation marks are of no language, and so are not counted."""
    words = [word.strip(string.punctuation) for word in text.lower().split() if any(map(str.isalpha, word))]
    return sum(map(ENGLISH.__contains__, words)) >= MIN_ENGLISH_SHARE * len(words)


def _is_unfamiliar(tokenizer: Tokenizer, word: str) -> bool:
    bare = word.strip(string.punctuation)
    if tokenizer.has_word(bare) or tokenizer.has_word(bare.lower()):
        return False
    return bool(VOWEL.search(bare)) and not NOT_PROSE.search(word)


def _lost_share(tokenizer: Tokenizer, sample: Sample) -> float:
    text = " ".join(sample.doubtful)
    if len(sample.doubtful) <= FEW_WORDS and text.isascii():
        return 0.0
    counts = Counter(text[start:end] for start, end in word_spans(tokenizer, text))
    counts_scraps = _is_for_english(tokenizer)
    lost = Counter({word: count for word, count in counts.items() if _is_lost(tokenizer, word, counts_scraps)})
    odd_words = [word for word in lost if not _may_be_a_name(word)]
    if len(odd_words) <= FEW_WORDS and not any(map(_has_foreign_letter, lost)):
        return 0.0
    return sample.share(lost.elements())


def _may_be_a_name(word: str) -> bool:
    return word.istitle() or (word.isupper() and len(word) <= ACRONYM_LENGTH)


def _is_lost(tokenizer: Tokenizer, word: str, counts_scraps: bool) -> bool:
    usual = word.lower() if word.isupper() else word  # A cased model spells out any word in capitals.
    ids = tokenizer.encode(tokenizer.as_word(usual))
    if tokenizer.unk in ids:
        return True
    if isinstance(tokenizer, WordPiece) and tokenizer.normalization.strip_accents and has_mark(word):
        return True
    letters = unicodedata.normalize("NFD", word)  # with each letter of a Korean syllable on its own
    return counts_scraps and len(ids) > 1 and len(letters) <= SCRAP_LENGTH * len(ids)


def _is_spoiled_by_combining_marks(tokenizer: Tokenizer, word: str) -> bool:
    """Whether the word has an "e" and a separate mark where the vocabulary has "é", for example."""
    composed = unicodedata.normalize("NFC", word)
    if len(composed) >= len(word):
        return False
    ids = tokenizer.encode(composed)
    return tokenizer.unk not in ids and ids != tokenizer.encode(word)


def _is_for_english(tokenizer: Tokenizer) -> bool:
    """Whether the vocabulary is large and nearly all ASCII. One for many languages has short pieces for them all."""
    size = len(tokenizer.vocabulary)
    if size < LARGE_VOCABULARY or not tokenizer.has_word("the"):
        return False
    sample = [tokenizer.show(index) for index in range(0, size, size // 100)]
    return sum(map(str.isascii, sample)) >= 0.85 * len(sample)


def _has_foreign_letter(word: str) -> bool:
    """Whether a letter is of another script than Latin, whose main blocks end where the Greek one begins."""
    return any(char.isalpha() and char >= "\u0370" for char in word)
