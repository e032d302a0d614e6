"""The hierarchical attention network (Yang et al., 2016): words make sentences, and sentences make the document."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from .baseline import Baseline, Bidirectional
from .documents import Documents, is_real

HIDDEN = 50  # in each direction


class AttentionPooling(nn.Module):
    """One vector for each sequence: the mean of a GRU's states, weighted by how well each fits a learned query."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gru = Bidirectional(nn.GRU, size, HIDDEN)
        self.key = nn.Linear(2 * HIDDEN, 2 * HIDDEN)
        self.query = nn.Linear(2 * HIDDEN, 1, bias=False)

    def forward(self, items: Tensor, lengths: list[int]) -> Tensor:  # items: [total, size], sequences end to end
        counts = torch.tensor(lengths, device=items.device)
        x = pad_sequence(list(items.split(lengths)), batch_first=True)
        x = self.gru(x, counts)  # [sequences, steps, 2 × hidden]
        scores = self.query(self.key(x).tanh())  # [sequences, steps, 1]
        is_padding = ~is_real(counts, x.shape[1])[..., None]
        weights = scores.masked_fill(is_padding, -torch.inf).softmax(dim=1)
        return (weights * x).sum(dim=1)  # [sequences, 2 × hidden]


class HAN(Baseline):
    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__(vectors, labels, multi_label)
        self.of_words = AttentionPooling(self.size)
        self.of_sentences = AttentionPooling(2 * HIDDEN)
        self.classifier = nn.Linear(2 * HIDDEN, labels)

    def forward(self, documents: Documents) -> Tensor:
        is_word = is_real(documents.lengths, documents.ids.shape[1])
        words = self.vectors[documents.ids[is_word]]  # [words, size]
        words_per_sentence = [length for document in documents.sentence_lengths for length in document]
        sentences = self.of_words(words, words_per_sentence)  # [sentences, 2 × hidden]
        sentences_per_document = [len(document) for document in documents.sentence_lengths]
        return self.classifier(self.of_sentences(sentences, sentences_per_document))
