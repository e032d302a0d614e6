"""Small jobs that run as well on the CPU as on the stand-in."""

import torch
import torch.nn.functional as F
from torch import nn

from minibert import Classifier
from minibert.model.batch import send
from tests.device.gpu import NAME
from tests.support import examples

TEXTS, LABELS = (column[::4] for column in examples())  # 24 rows: three updates an epoch
USUAL = {"epochs": 2, "batch_size": 8, "lr": 3e-3, "device": NAME, "precision": "fp32", "quiet": True}


def small(model, **options):
    return Classifier(model, **USUAL | {"dev_share": 0} | options)


def weights(network):
    return torch.cat([weight.detach().cpu().flatten() for weight in network.parameters()])


def losses(classifier):
    return [epoch["loss"] for epoch in classifier.history_]


def own_job(bert):
    """A model, a loss and four batches for `train_steps`, as a user would write them."""
    torch.manual_seed(0)
    model = nn.ModuleDict({"encoder": bert.network.encoder, "head": nn.Linear(32, 3)})

    def loss(model, rows):
        batch = bert.batch([TEXTS[row] for row in rows])
        logits = model["head"](model["encoder"](batch, batch.first_rows))
        return F.cross_entropy(logits, send(torch.tensor([row // 2 % 3 for row in rows]), logits.device))

    return model, loss, [range(start, 24, 4) for start in range(4)]
