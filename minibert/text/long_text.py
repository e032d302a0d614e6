"""WordPiece for a very long text, a stretch at a time, with the ids that it would get in one piece."""

from collections.abc import Iterator

import numpy as np
import tokenizers

from .tokenizer import STRETCH, Located

CUTS_TRIED = 8  # starts of words, in each stretch


def stretches(pipeline: tokenizers.Tokenizer, text: str) -> Iterator[Located]:
    """The pieces of one stretch after another, with their places in `text`."""
    added = [token.content for token in pipeline.get_added_tokens_decoder().values()]
    normalized = [pipeline.normalizer.normalize_str(token) for token in added]
    longest_added = max(map(len, added + normalized), default=0)
    added_characters = set("".join(added))

    read = 0  # characters of `text`
    stretch = ""
    places = np.zeros(0, dtype=np.int64)  # [stretch] each character's index in `text`
    word_start = None  # of an overlong word, if the last cut fell within it
    while read < len(text):
        # A stretch that could not be cut doubles, which keeps the total work linear.
        more = text[read : read + max(STRETCH, len(stretch))]
        more_places, visible = _shorten_invisible_runs(pipeline, more, added_characters)
        stretch += visible
        places = np.append(places, read + more_places)
        read += len(more)

        ids, offsets, spans = located(pipeline.encode(stretch))  # with their places in `stretch`
        cut = len(stretch) if read == len(text) else _find_cut(pipeline, stretch, ids.tolist(), spans, longest_added)
        done = _count_before(spans, cut)

        text_offsets = _in_text(offsets, places)
        text_spans = _in_text(spans, places)
        if word_start is not None:
            text_offsets[0, 0] = text_spans[0, 0] = word_start
        yield Located(ids[:done], text_offsets[:done], text_spans[:done])

        if done < len(ids) and spans[done, 0] < cut:
            word_start = text_spans[done, 0]
        elif done > 0:
            word_start = None
        stretch = stretch[cut:]
        places = places[cut:]


def located(encoding: tokenizers.Encoding) -> Located:
    """The pieces, with their own places and those of the words that the library split the text into."""
    words = np.array(encoding.word_ids)  # [ids] in rising order
    offsets = np.array(encoding.offsets, dtype=np.int64).reshape(-1, 2)  # [ids, 2] of the pieces themselves
    first_pieces = np.searchsorted(words, words)
    last_pieces = np.searchsorted(words, words, side="right") - 1
    spans = np.stack([offsets[first_pieces, 0], offsets[last_pieces, 1]], axis=1)
    return Located(np.array(encoding.ids, dtype=np.int32), offsets, spans)


def _in_text(offsets: np.ndarray, places: np.ndarray) -> np.ndarray:  # [ids, 2]
    """Offsets in a stretch, as offsets in the text. An end lies just after the last character."""
    return np.stack([places[offsets[:, 0]], places[offsets[:, 1] - 1] + 1], axis=1)


def _count_before(spans: np.ndarray, cut: int) -> int:
    """The number of pieces whose words end by `cut`."""
    return int(np.searchsorted(spans[:, 1], cut, side="right"))


def _shorten_invisible_runs(pipeline: tokenizers.Tokenizer, text: str, needed: set[str]) -> tuple[np.ndarray, str]:
    """Keep only the ends of each run of characters that BERT drops, since such a run may lie within a word, uncut.

    Returns the index of each character that is kept, and those characters.
    """
    dropped = {char for char in set(text) - needed if not pipeline.normalizer.normalize_str(char)}
    if not dropped:
        return np.arange(len(text)), text
    is_dropped = np.array([char in dropped for char in text])
    follows_dropped = np.append(False, is_dropped[:-1])
    precedes_dropped = np.append(is_dropped[1:], False)
    places = np.flatnonzero(~(follows_dropped & is_dropped & precedes_dropped))
    return places, "".join(text[place] for place in places.tolist())


def _find_cut(pipeline: tokenizers.Tokenizer, text: str, ids: list[int], spans: np.ndarray, longest_added: int) -> int:
    """A late place from which tokenizing can start again, whatever follows `text`; or 0."""
    normalize = pipeline.normalizer.normalize_str
    max_word_length = pipeline.model.max_input_chars_per_word
    # The text's end is not settled, since a word may go on there, or an added token may begin. The margins are wide
    # because normalising drops characters.
    settled = len(text) - 8 * (longest_added + 1)
    if settled <= 0 or len(normalize(text[settled:])) <= 2 * longest_added:
        return 0

    begun = spans[spans[:, 0] <= settled]
    cuts = np.unique(begun[:, 0])[-CUTS_TRIED:].tolist()
    within_word = settled - 4 * max_word_length
    is_among_spaces = not cuts or begun[-1, 1] <= settled
    if is_among_spaces:
        cuts.append(settled)
    elif cuts[-1] < within_word and len(normalize(text[within_word:settled])) > max_word_length:
        cuts.append(within_word)  # The rest of this word is overlong too, and so gives the same [UNK].

    for cut in reversed(cuts):
        # Whether an added token matches can depend on the character before it.
        if pipeline.encode(text[cut:]).ids == ids[_count_before(spans, cut) :]:
            return cut
    return 0
