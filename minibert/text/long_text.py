"""Tokenize a very long text a stretch at a time, with the ids that it would get in one piece.

The library takes some 500 bytes for each word of the text that it is given, where the ids take two.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tokenizers

STRETCH = 20_000  # characters


def stretches(pipeline: tokenizers.Tokenizer, text: str) -> Iterator[tuple[list[int], np.ndarray]]:
    """The ids of one stretch after another, each with its word's span in `text`: [ids, 2]."""
    added = [token.content for token in pipeline.get_added_tokens_decoder().values()]
    longest = max((max(len(token), len(pipeline.normalizer.normalize_str(token))) for token in added), default=0)
    needed = set("".join(added))
    stretch, places, read = "", np.zeros(0, dtype=np.int64), 0  # `places` has each character's index in `text`
    word_start = None  # of an overlong word, if the last cut fell within it
    while read < len(text):
        more = text[read : read + max(STRETCH, len(stretch))]
        more_places, visible = _shorten_invisible_runs(pipeline, more, needed)
        stretch, places, read = stretch + visible, np.append(places, read + more_places), read + len(more)

        encoding = pipeline.encode(stretch)
        ids, spans = encoding.ids, spans_of_words(encoding)
        cut = len(stretch) if read == len(text) else _find_cut(pipeline, stretch, ids, spans, longest)
        done = int(np.searchsorted(spans[:, 1], cut, side="right"))
        spans_in_text = places[spans - [0, 1]] + [0, 1]
        if word_start is not None:
            spans_in_text[0, 0] = word_start
        yield ids[:done], spans_in_text[:done]
        if done < len(ids) and spans[done, 0] < cut:
            word_start = spans_in_text[done, 0]
        elif done:
            word_start = None
        stretch, places = stretch[cut:], places[cut:]


def spans_of_words(encoding: tokenizers.Encoding) -> np.ndarray:
    """[ids, 2]: for each word piece, where its whole word starts and ends."""
    words, offsets = np.array(encoding.word_ids), np.array(encoding.offsets, dtype=np.int64).reshape(-1, 2)
    first, last = np.searchsorted(words, words), np.searchsorted(words, words, side="right") - 1
    return np.stack([offsets[first, 0], offsets[last, 1]], axis=1)


def _shorten_invisible_runs(pipeline: tokenizers.Tokenizer, text: str, needed: set[str]) -> tuple[np.ndarray, str]:
    """Keep only the ends of each run of characters that BERT drops: such a run may lie within a word, uncut."""
    dropped = {char for char in set(text) - needed if not pipeline.normalizer.normalize_str(char)}
    if not dropped:
        return np.arange(len(text)), text
    is_dropped = np.array([False, *(char in dropped for char in text), False])
    places = np.flatnonzero(~(is_dropped[:-2] & is_dropped[1:-1] & is_dropped[2:]))
    return places, "".join(text[place] for place in places.tolist())


def _find_cut(pipeline: tokenizers.Tokenizer, text: str, ids: list[int], spans: np.ndarray, longest: int) -> int:
    """A late place from which tokenizing can start again, whatever follows `text`; or 0."""
    normalize, max_word = pipeline.normalizer.normalize_str, pipeline.model.max_input_chars_per_word
    # The text's end is not settled: a word may go on there, or an added token, of `longest` characters, begin.
    settled = len(text) - 8 * (longest + 1)
    if settled <= 0 or len(normalize(text[settled:])) <= 2 * longest:
        return 0
    before = spans[spans[:, 0] <= settled]
    cuts = np.unique(before[:, 0])[-8:].tolist()
    inside = settled - 4 * max_word
    if not cuts or before[-1, 1] <= settled:  # among spaces
        cuts.append(settled)
    elif cuts[-1] < inside and len(normalize(text[inside:settled])) > max_word:  # the word's rest is [UNK] too
        cuts.append(inside)
    for cut in reversed(cuts):
        # Whether an added token matches can depend on the character before it.
        if pipeline.encode(text[cut:]).ids == ids[np.searchsorted(spans[:, 1], cut, side="right") :]:
            return cut
    return 0


class Spans(Sequence[tuple[int, int]]):
    """Pairs of (start, end) in eight bytes each, where a list of tuples takes over a hundred."""

    def __init__(self, parts: Iterable[np.ndarray]) -> None:
        flat = array("I")
        for part in parts:
            flat.frombytes(part.astype(flat.typecode).tobytes())
        self._pairs = np.frombuffer(flat, dtype=flat.typecode).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: Any) -> Any:
        found = self._pairs[index].tolist()
        return [tuple(pair) for pair in found] if isinstance(index, slice) else tuple(found)
