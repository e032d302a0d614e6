"""KimCNN (Kim, 2014): does each of 300 short patterns of words occur anywhere in the text?"""

import torch
from torch import Tensor, nn

from .baseline import Baseline
from .documents import Documents, is_real

WIDTHS = (3, 4, 5)  # in words
FILTERS = 100  # of each width


class KimCNN(Baseline):
    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__(vectors, labels, multi_label)
        # The padding lets a filter hang over either end, so that a text may be shorter than it.
        self.filters = nn.ModuleList(nn.Conv1d(self.size, FILTERS, width, padding=width - 1) for width in WIDTHS)
        self.dropout = nn.Dropout(0.5)
        self.classifier = nn.Linear(len(WIDTHS) * FILTERS, labels)

    def forward(self, documents: Documents) -> Tensor:
        x = self.vectors[documents.ids].transpose(1, 2)  # [documents, size, words]
        strongest = []
        for width, filters in zip(WIDTHS, self.filters, strict=True):
            matches = filters(x).relu()  # [documents, filters, places]
            touches_text = is_real(documents.lengths + width - 1, matches.shape[2])
            strongest.append((matches * touches_text[:, None]).amax(dim=2))
        return self.classifier(self.dropout(torch.cat(strongest, dim=1)))
