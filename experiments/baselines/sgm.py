"""SGM (Yang et al., 2018): read the text, and then write its labels one at a time, from common to rare."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .baseline import Baseline, Bidirectional
from .documents import Documents, is_real

HIDDEN = 512  # of the decoder, and of the encoder's two directions together
LABEL_SIZE = 256


class SGM(Baseline):
    """Labels are numbered from the commonest. One more, after the last, stands for both the start and the end."""

    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__(vectors, labels, multi_label)
        self.encoder = Bidirectional(nn.LSTM, self.size, HIDDEN // 2)
        self.label_vectors = nn.Embedding(labels + 1, LABEL_SIZE)
        self.decoder = nn.LSTMCell(LABEL_SIZE + HIDDEN, HIDDEN)
        self.query = nn.Linear(HIDDEN, HIDDEN)
        self.mix = nn.Linear(2 * HIDDEN, HIDDEN)
        self.dropout = nn.Dropout(0.2)
        self.classifier = nn.Linear(HIDDEN, labels + 1)

    def forward(self, documents: Documents, pick: Callable[[Tensor, int], Tensor]) -> tuple[Tensor, Tensor]:
        """The labels that `pick(log_probabilities, step)` writes, and the log-probability of each text's list."""
        x = self.encoder(self.dropout(self.vectors[documents.ids]), documents.lengths)  # [documents, words, hidden]
        is_word = is_real(documents.lengths, x.shape[1])[:, None]  # [documents, 1, words]
        end = self.labels
        label = torch.full_like(documents.lengths, end)  # [documents]
        written = x.new_zeros(len(x), end + 1, dtype=torch.bool)  # [documents, labels + 1]
        context = x.new_zeros(len(x), HIDDEN)  # what attention last read from the text
        state = None
        total = x.new_zeros(len(x))  # [documents]
        for step in range(end + 1 if self.multi_label else 1):
            state = self.decoder(torch.cat([self.label_vectors(label), context], dim=1), state)
            hidden, _ = state  # [documents, hidden]
            query = self.query(hidden)[:, None]  # [documents, 1, hidden]
            context = F.scaled_dot_product_attention(query, x, x, is_word)[:, 0]
            mixed = self.mix(torch.cat([hidden, context], dim=1)).tanh()
            logits = self.classifier(self.dropout(mixed))  # [documents, labels + 1]
            # No label is written twice. After the end only the end can follow, with probability 1.
            is_barred = written | written[:, end:]
            is_barred[:, end] = not self.multi_label
            log_probabilities = logits.masked_fill(is_barred, -torch.inf).log_softmax(dim=1)
            label = pick(log_probabilities, step)
            total = total + log_probabilities.gather(1, label[:, None])[:, 0]
            written = written.scatter(1, label[:, None], True)
            if written[:, end].all():
                break
        return written[:, :end], total

    def loss(self, documents: Documents, truth: Tensor) -> Tensor:
        """Teacher forcing: the decoder is made to write each text's true labels, and then the end."""
        end = self.labels
        numbers = torch.arange(end + 1, device=truth.device)
        is_true = F.pad(truth, (0, 1)) > 0  # [documents, labels + 1]
        targets = torch.where(is_true, numbers, end).sort(dim=1).values
        _, log_probability = self(documents, lambda _, step: targets[:, step])
        return -log_probability.mean()

    def choose(self, documents: Documents) -> Tensor:
        """Greedy decoding."""
        written, _ = self(documents, lambda log_probabilities, _: log_probabilities.argmax(dim=1))
        return written
