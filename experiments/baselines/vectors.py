"""Frozen word vectors: from BERT's own table, or from a word2vec or GloVe file."""

from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from minibert import Bert, MinibertError

SIZE = 300  # as in the paper, so that the models have its sizes
LENGTH = 3.0  # about that of a word2vec vector, for which the paper's rate was chosen


def word_vectors(source: str, words: list[str]) -> Tensor:
    """[1 + words, size]. The first row, for padding and unknown words, is zero."""
    vectors = from_file(Path(source), words) if Path(source).is_file() else from_bert(source, words)
    return F.pad(vectors, (0, 0, 1, 0))


def from_bert(model: str, words: list[str]) -> Tensor:
    """Each word as the sum of its pieces, along the table's principal components."""
    bert = Bert.load(model, device="cpu")
    table = bert.network.encoder.embeddings.word.weight.detach()  # [vocab, hidden]
    table = table - table.mean(dim=0)
    components = torch.linalg.eigh(table.T @ table).eigenvectors[:, -SIZE:]  # The strongest come last.
    table = table @ components  # [vocab, size]
    batch = bert.batch(words)
    pieces = table[batch.ids]  # [tokens, size]
    pieces[batch.first_rows] = 0  # [CLS]
    pieces[batch.last_rows] = 0  # [SEP]
    sums = table.new_zeros(len(words), table.shape[1]).index_add(0, batch.owners, pieces)  # [words, size]
    return LENGTH * F.normalize(sums)


def from_file(path: Path, words: list[str]) -> Tensor:
    """A word that the file lacks is zero. One that it has only with capitals gets the first such vector."""
    wanted = set(words)
    found: dict[str, list[float]] = {}
    try:
        for word, numbers in _entries(path):
            lowered = word.lower()
            if word in wanted or (lowered in wanted and lowered not in found):
                found[lowered] = [float(number) for number in numbers]
    except ValueError as error:
        raise MinibertError(f"{path} is not a UTF-8 text file with a word and its numbers per line: {error}") from None
    if not found:
        raise MinibertError(f"{path} has no vector for any word of these texts")
    zeros = [0.0] * len(numbers)
    return torch.tensor([found.get(word, zeros) for word in words])


def _entries(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each line's word and numbers. word2vec's files have a first line with two counts, and GloVe's do not."""
    size = 0
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            fields = line.rstrip().split(" ")
            is_header = number == 1 and len(fields) == 2
            if is_header or not line.strip():
                continue
            size = size or len(fields) - 1
            if not size or len(fields) <= size:
                raise ValueError(f"line {number} is too short")
            yield " ".join(fields[:-size]), fields[-size:]  # Some of GloVe's words have spaces.
