"""Learn a WordPiece vocabulary: start from characters, and join the commonest pair of neighbours again and again.

Google's own learner was never published, so this is byte-pair encoding, as in the `tokenizers` library. That library
breaks ties differently from one call to the next, but a resumed run and every process need the same vocabulary.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from .wordpiece import MAX_WORD_LENGTH, Normalization, Tokenizer

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
Pair = tuple[str, str]


def learn_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    """An uncased tokenizer of `size` pieces, or of fewer if no more occur twice. The texts' order does not matter."""
    counts = _count_words(texts)
    words = [[word[0], *(f"##{character}" for character in word[1:])] for word in counts]
    alphabet: Counter[str] = Counter()
    for pieces, count in zip(words, counts.values(), strict=True):
        for piece in pieces:
            alphabet[piece] += count
    # Where there is no room for every character, the rarest become [UNK].
    vocabulary = dict.fromkeys([*SPECIAL, *sorted(alphabet, key=lambda piece: (-alphabet[piece], piece))][:size])
    joined = _joined_pieces(words, list(counts.values()))
    while len(vocabulary) < size and (new := next(joined, None)):
        vocabulary[new] = None
    return Tokenizer(list(vocabulary), Normalization())


def _count_words(texts: Iterable[str]) -> Counter[str]:
    # Most of what stands between spaces recurs, and need be normalised only once.
    as_written = Counter(written for text in texts for written in text.split(" "))
    splitter = Tokenizer(SPECIAL, Normalization())
    counts: Counter[str] = Counter()
    for written, count in as_written.items():
        for word in splitter.words(written):
            if len(word) <= MAX_WORD_LENGTH:
                counts[word] += count
    return counts


def _joined_pieces(words: list[list[str]], counts: list[int]) -> Iterator[str]:
    """Yields each new piece, having joined it in `words`. A tie goes to the pair that sorts first."""
    pairs: Counter[Pair] = Counter()
    found_in: dict[Pair, set[int]] = defaultdict(set)  # so that joining a pair visits only the words that have it
    for index, pieces in enumerate(words):
        for pair in pairwise(pieces):
            pairs[pair] += counts[index]
            found_in[pair].add(index)
    queue = sorted((-count, pair) for pair, count in pairs.items())
    while queue:
        priority, best = heapq.heappop(queue)
        if -priority != pairs[best] or pairs[best] < 2:  # a pair whose count changed has a newer entry
            continue
        changes: Counter[Pair] = Counter()
        piece = best[0] + best[1].removeprefix("##")
        for index in found_in.pop(best):
            for pair in pairwise(words[index]):
                changes[pair] -= counts[index]
            words[index] = _join(words[index], best, piece)
            for pair in pairwise(words[index]):
                changes[pair] += counts[index]
                found_in[pair].add(index)
        for pair in filter(changes.get, changes):
            pairs[pair] += changes[pair]
            heapq.heappush(queue, (-pairs[pair], pair))
        yield piece


def _join(pieces: list[str], pair: Pair, joined: str) -> list[str]:
    result: list[str] = []
    for piece in pieces:
        if result and (result[-1], piece) == pair:
            result[-1] = joined
        else:
            result.append(piece)
    return result
