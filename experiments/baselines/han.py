"""The hierarchical attention network (Yang et al., 2016): words make sentences, and sentences make the document."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from .baseline import Baseline
from .both_ways import BothWays
from .documents import Documents, is_real

HIDDEN = 50  # in each direction


class Summary(nn.Module):
    """One vector for each sequence: the mean of a GRU's states, weighted by how well each fits a learned query."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gru = BothWays(nn.GRU, size, HIDDEN)
        self.key = nn.Linear(2 * HIDDEN, 2 * HIDDEN)
        self.query = nn.Linear(2 * HIDDEN, 1, bias=False)

    def forward(self, items: Tensor, lengths: list[int]) -> Tensor:  # items: [total, size], sequences end to end
        counts = torch.tensor(lengths, device=items.device)
        x = pad_sequence(list(items.split(lengths)), batch_first=True)
        x = self.gru(x, counts)  # [sequences, steps, 2 × hidden]
        fit = self.query(self.key(x).tanh()).masked_fill(~is_real(counts, x.shape[1])[..., None], -torch.inf)
        return (fit.softmax(dim=1) * x).sum(dim=1)  # [sequences, 2 × hidden]


class HAN(Baseline):
    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__(vectors, labels, multi_label)
        self.of_words = Summary(self.size)
        self.of_sentences = Summary(2 * HIDDEN)
        self.classifier = nn.Linear(2 * HIDDEN, labels)

    def forward(self, documents: Documents) -> Tensor:
        ids, lengths = documents.ids, documents.sentence_lengths
        words = self.vectors[ids[is_real(documents.lengths, ids.shape[1])]]  # [words, size]
        sentences = self.of_words(words, [length for document in lengths for length in document])
        return self.classifier(self.of_sentences(sentences, [len(document) for document in lengths]))
