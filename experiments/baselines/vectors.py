"""Frozen word vectors: from BERT's own table, or from a word2vec or GloVe file."""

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
    table = table @ torch.linalg.eigh(table.T @ table).eigenvectors[:, -SIZE:]  # [vocab, size]
    batch = bert.batch(words)
    pieces = table[batch.ids]  # [tokens, size]
    pieces[batch.first_rows] = pieces[batch.last_rows] = 0
    return LENGTH * F.normalize(table.new_zeros(len(words), table.shape[1]).index_add(0, batch.owners, pieces))


def from_file(path: Path, words: list[str]) -> Tensor:
    """Each line is a word and its numbers. word2vec's files have a first line with two counts, and GloVe's do not."""
    wanted, size = set(words), 0
    found: dict[str, list[float]] = {}
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                fields = line.rstrip().split(" ")
                if not line.strip() or number == 1 and len(fields) == 2:
                    continue
                size = size or len(fields) - 1
                if len(fields) <= size or not size:
                    raise ValueError(f"line {number} is too short")
                word = " ".join(fields[:-size])  # some of GloVe's have spaces
                if word in wanted or word.lower() in wanted and word.lower() not in found:
                    found[word.lower()] = [float(field) for field in fields[-size:]]
    except ValueError as error:
        raise MinibertError(f"{path} is not a UTF-8 text file with a word and its numbers per line: {error}") from None
    if not found:
        raise MinibertError(f"{path} has no vector for any word of these texts")
    return torch.tensor([found.get(word, [0.0] * size) for word in words])
