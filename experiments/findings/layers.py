"""Which layers does fine-tuning change? Compare the weights and the vectors, and then undo it from the bottom up."""

from argparse import Namespace

import numpy as np
import torch
from torch import nn

from minibert import Bert

from ..runner.records import Record
from . import trec


def measure(args: Namespace) -> Record:
    classifier, origin = trec.fine_tuned(args)
    bert = Bert.load(args.model, device="cpu")
    test = trec.questions("test", args)
    pretrained = bert.network.encoder
    fine_tuned = classifier.network.encoder
    layers = list(zip(pretrained.layers, fine_tuned.layers, strict=True))
    weight_changes = [weight_change(before, after) for before, after in layers]

    names = [f"layers.{layer}.output" for layer in range(len(layers))]
    vectors_before = bert.activations(test.texts, names)
    vectors_after = classifier.activations(test.texts, names)
    similarities = [similarity(vectors_before[name], vectors_after[name]) for name in names]

    # A vector carries the changes of all the layers below it. Putting weights back shows whose changes are needed.
    accuracy = trec.accuracy(classifier, test)
    restored_accuracies = []
    fine_tuned.embeddings.load_state_dict(pretrained.embeddings.state_dict())
    for before, after in layers:
        after.load_state_dict(before.state_dict())
        restored_accuracies.append(trec.accuracy(classifier, test))

    return origin | {
        "test_rows": len(test.texts),
        "accuracy": accuracy,
        "weight_change": weight_changes,
        "cls_cosine": [cls for cls, _ in similarities],
        "piece_cosine": [pieces for _, pieces in similarities],
        "restored_accuracy": restored_accuracies,
    }


def weight_change(before: nn.Module, after: nn.Module) -> float:
    """How far a layer's matrices have moved, as a share of their norm."""

    def matrices(layer: nn.Module) -> torch.Tensor:
        return torch.cat([weight.detach().flatten() for weight in layer.parameters() if weight.dim() == 2]).double()

    start = matrices(before)
    return float((matrices(after) - start).norm() / start.norm())


def similarity(before: list[np.ndarray], after: list[np.ndarray]) -> tuple[float, float]:  # each text: [tokens, hidden]
    """The mean cosine between a token's vector before and after: for [CLS], and for the texts' own pieces."""
    cls = []
    pieces = []
    for old, new in zip(before, after, strict=True):
        cosines = torch.cosine_similarity(torch.tensor(old), torch.tensor(new), dim=1).tolist()  # [tokens]
        cls.append(cosines[0])
        pieces += cosines[1:-1]
    return float(np.mean(cls)), float(np.mean(pieces))
