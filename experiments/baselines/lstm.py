"""One bidirectional LSTM and a maximum over time (Adhikari et al., 2019), plain or regularised."""

import torch.nn.functional as F
from torch import Tensor, nn

from .baseline import Baseline, Bidirectional
from .documents import Documents, is_real

HIDDEN = 512  # in each direction


class LSTM(Baseline):
    embedding_dropout = 0.0
    weight_drop = 0.0

    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__(vectors, labels, multi_label)
        self.lstm = Bidirectional(nn.LSTM, self.size, HIDDEN, self.weight_drop)
        self.dropout = nn.Dropout(0.5)
        self.classifier = nn.Linear(2 * HIDDEN, labels)

    def forward(self, documents: Documents) -> Tensor:
        # A word that is dropped is dropped wherever it stands, so the model cannot lean on its next mention.
        kept = F.dropout(self.vectors.new_ones(len(self.vectors), 1), self.embedding_dropout, self.training)
        x = self.vectors[documents.ids] * kept[documents.ids]  # [documents, words, size]
        x = self.lstm(x, documents.lengths).relu()  # [documents, words, 2 × hidden]
        is_word = is_real(documents.lengths, x.shape[1])[..., None]
        x = (x * is_word).max(dim=1).values  # [documents, 2 × hidden]
        return self.classifier(self.dropout(x))


class RegularizedLSTM(LSTM):
    embedding_dropout = 0.2
    weight_drop = 0.1
    average_decay = 0.99
