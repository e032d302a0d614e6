"""Documents to sentences, for post-training."""

import re
import warnings
from collections.abc import Iterator

from ..errors import import_extra

PASSAGE_LENGTH = 2000  # pysbd's time grows faster than its input
# In text that is already tokenised, as the papers' corpora are, only a sentence's last mark stands alone.
TOKENISED_END = re.compile(r"(?<= [.?!]) +(?![.?!\"')\]])")


def split_sentences(document: str) -> Iterator[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pysbd's own source has old escape sequences
        segmenter = import_extra("pysbd", "sentences").Segmenter(language="en", char_span=True)
    # A line break is no sentence end in hard-wrapped text.
    for passage in TOKENISED_END.split(" ".join(document.split())):
        if not re.search(r"[.?!。？！]", passage[:-1]):
            yield passage
            continue
        start = 0
        while start < len(passage):
            end = start + PASSAGE_LENGTH
            ends = [span.end for span in segmenter.segment(passage[start:end])]
            # The last sentence of a passage may be unfinished, so it begins the next one.
            ends = ends[:-1] if end < len(passage) and len(ends) > 1 else [*ends[:-1], PASSAGE_LENGTH]
            for begin, stop in zip([0, *ends], ends, strict=False):
                yield passage[start + begin : start + stop].strip()
            start += ends[-1]
