"""Documents cut up for pre-training: into true sentences, or, much faster, into passages that fit a sequence."""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from ..errors import import_extra
from .store import TokenStore
from .tokenizer import CONTINUATION
from .wordpiece import WordPiece

SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")
# In text that is already tokenised, as the papers' corpora are, only a sentence's last mark stands alone.
TOKENISED_END = re.compile(r"(?<= [.?!]) +(?![.?!\"')\]])")
SEGMENTED_AT_ONCE = 2000  # characters, since pysbd's time grows faster than its input

# At first a token attends to all others evenly, and among many it takes long to find that its neighbours matter.
# So most passages are short. The others fill the sequence, and train the later positions.
SHORT_LENGTH = 22
FULL_EVERY = 6  # passages


def split_sentences(document: str) -> Iterator[str]:
    """A document's sentences, by pysbd's rules for English."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pysbd's own source has old escape sequences.
        segmenter = import_extra("pysbd", "sentences").Segmenter(language="en", char_span=True)
    one_line = " ".join(document.split())  # In hard-wrapped text, a line break is no sentence end.
    for text in TOKENISED_END.split(one_line):
        may_end_early = any(mark in text[:-1] for mark in SENTENCE_ENDS)
        if not may_end_early:
            yield text
            continue
        done = 0  # characters
        while done < len(text):
            part = text[done : done + SEGMENTED_AT_ONCE]
            starts = [0] + [span.end for span in segmenter.segment(part)[:-1]]
            # The part's last sentence may be unfinished, and then it begins the next part.
            is_unfinished = done + len(part) < len(text) and len(starts) > 1
            edges = starts if is_unfinished else [*starts, len(part)]
            for start, end in pairwise(edges):
                yield part[start:end].strip()
            done += edges[-1]


def cut_passages(
    texts: Iterable[str], tokenizer: WordPiece, max_length: int, paired: bool
) -> tuple[TokenStore, list[int]]:
    """The passages, and the document of each. No token is lost. If `paired`, any two fit in one sequence."""
    documents = TokenStore.of(tokenizer, texts)
    ends_sentence = np.array([piece in SENTENCE_ENDS for piece in tokenizer.vocabulary])  # [vocab]
    starts_word = np.array([not piece.startswith(CONTINUATION) for piece in tokenizer.vocabulary])  # [vocab]

    offsets = [0]
    owners: list[int] = []
    for document in range(len(documents)):
        rest = documents[document]  # [tokens]
        longest = tokenizer.room(max_length, pair=paired)
        if paired:  # Even a short document is cut in two, so that its first passage has a next one.
            longest = min(longest // 2, max(1, 2 * len(rest) // 3))
        while len(rest) > 0:
            room = longest if len(owners) % FULL_EVERY == 0 else min(longest, SHORT_LENGTH)
            length = _passage_length(rest, room, starts_word, ends_sentence)
            offsets.append(offsets[-1] + length)
            owners.append(document)
            rest = rest[length:]
    return TokenStore(documents.ids, np.array(offsets, dtype=np.int64)), owners


def _passage_length(ids: np.ndarray, room: int, starts_word: np.ndarray, ends_sentence: np.ndarray) -> int:
    """All the ids if they fit; or else up to the last sentence that fits, or the last word, or else a part of one."""
    if len(ids) <= room:
        return len(ids)
    after_word = starts_word[ids[1 : room + 1]]  # [room] whether a cut after each token is between words
    after_sentence = after_word & ends_sentence[ids[:room]]
    for is_good_cut in (after_sentence, after_word):
        [cuts] = is_good_cut.nonzero()
        if len(cuts) > 0:
            return int(cuts[-1]) + 1
    return room
