"""XML-CNN (Liu et al., 2017): KimCNN, but it keeps in which eighth of the text each pattern occurs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .baseline import Baseline
from .documents import Documents

WIDTHS = (2, 4, 8)  # in words
FILTERS = 100  # of each width
PARTS = 8
BOTTLENECK = 512  # This narrow layer spares weights where labels are many.


class XMLCNN(Baseline):
    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__(vectors, labels, multi_label)
        self.filters = nn.ModuleList(nn.Conv1d(self.size, FILTERS, width, padding=width - 1) for width in WIDTHS)
        self.bottleneck = nn.Linear(len(WIDTHS) * FILTERS * PARTS, BOTTLENECK)
        self.dropout = nn.Dropout(0.5)
        self.classifier = nn.Linear(BOTTLENECK, labels)

    def forward(self, documents: Documents) -> Tensor:
        x = self.vectors[documents.ids].transpose(1, 2)  # [documents, size, words]
        strongest = []
        for width, filters in zip(WIDTHS, self.filters, strict=True):
            matches = filters(x).relu()  # [documents, filters, places]
            # One text at a time, so that the parts are of the text and not of its padding.
            places = (documents.lengths + width - 1).tolist()
            unpadded = [text[:, :count] for text, count in zip(matches, places, strict=True)]
            strongest.append(torch.stack([F.adaptive_max_pool1d(text, PARTS) for text in unpadded]))
        x = torch.cat(strongest, dim=1).flatten(1)  # [documents, widths × filters × parts]
        return self.classifier(self.dropout(self.bottleneck(x).relu()))
