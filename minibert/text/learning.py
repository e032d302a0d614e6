"""Learn a WordPiece vocabulary: start from characters, and merge the commonest pair of neighbours again and again.

Google's own learner was never published, so this is byte-pair encoding, as in the `tokenizers` library. That library
breaks ties differently from one call to the next, but a resumed run and every process need the same vocabulary.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from .tokenizer import CONTINUATION
from .wordpiece import MAX_WORD_LENGTH, Normalization, WordPiece, has_mark

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
Pair = tuple[str, str]


def learn_tokenizer(texts: Iterable[str], size: int, keeps_marks: bool = True) -> WordPiece:
    """An uncased tokenizer of `size` pieces, or of fewer if no more occur twice. The texts' order does not matter."""
    # Most of what stands between spaces recurs, and need be normalised only once.
    as_written = Counter(written for text in texts for written in text.split(" "))
    # In most languages a mark tells two words apart: it is a vowel in Hindi, and a tone in Thai or Vietnamese. Only if
    # the texts have none are marks stripped, so that a later "café" reads as "cafe" and is not unknown.
    normalization = Normalization(strip_accents=not (keeps_marks and any(map(has_mark, as_written))))
    word_counts = _count_words(as_written, normalization)
    words = [_characters(word) for word in word_counts]
    counts = list(word_counts.values())

    character_counts: Counter[str] = Counter()
    for pieces, count in zip(words, counts, strict=True):
        for piece in pieces:
            character_counts[piece] += count
    alphabet = sorted(character_counts, key=lambda piece: (-character_counts[piece], piece))

    # Where there is no room for every character, the rarest become [UNK]. A dict keeps the order, and drops repeats.
    vocabulary = dict.fromkeys([*SPECIAL, *alphabet][:size])
    for piece in _merged_pieces(words, counts):
        if len(vocabulary) >= size:
            break
        vocabulary[piece] = None
    return WordPiece(list(vocabulary), normalization)


def _characters(word: str) -> list[str]:
    return [word[0], *(CONTINUATION + character for character in word[1:])]


def _count_words(as_written: Counter[str], normalization: Normalization) -> Counter[str]:
    splitter = WordPiece(SPECIAL, normalization)
    counts: Counter[str] = Counter()
    for written, count in as_written.items():
        for word in splitter.normalized_words(written):
            if len(word) <= MAX_WORD_LENGTH:
                counts[word] += count
    return counts


def _merged_pieces(words: list[list[str]], counts: list[int]) -> Iterator[str]:
    """Yields each new piece, having merged it in `words`. A tie goes to the pair that sorts first."""
    pair_counts: Counter[Pair] = Counter()
    found_in: dict[Pair, set[int]] = defaultdict(set)  # With this, a merge visits only the words that have its pair.
    for index, pieces in enumerate(words):
        for pair in pairwise(pieces):
            pair_counts[pair] += counts[index]
            found_in[pair].add(index)

    heap = sorted((-count, pair) for pair, count in pair_counts.items())  # The commonest comes first.
    while heap:
        negative_count, best = heapq.heappop(heap)
        is_stale = -negative_count != pair_counts[best]  # A pair whose count has changed has a newer entry.
        if is_stale or pair_counts[best] < 2:
            continue
        piece = best[0] + best[1].removeprefix(CONTINUATION)
        changes: Counter[Pair] = Counter()
        for index in found_in.pop(best):
            for pair in pairwise(words[index]):
                changes[pair] -= counts[index]
            words[index] = _merge(words[index], best, piece)
            for pair in pairwise(words[index]):
                changes[pair] += counts[index]
                found_in[pair].add(index)
        for pair, change in changes.items():
            if change != 0:
                pair_counts[pair] += change
                heapq.heappush(heap, (-pair_counts[pair], pair))
        yield piece


def _merge(pieces: list[str], pair: Pair, merged: str) -> list[str]:
    result: list[str] = []
    for piece in pieces:
        if result and (result[-1], piece) == pair:
            result[-1] = merged
        else:
            result.append(piece)
    return result
