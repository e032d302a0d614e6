"""How many attention heads can a fine-tuned BERT lose? After Michel, Levy and Neubig (2019).

A head is pruned by zeroing its output, and nothing is trained afterwards.
"""

from argparse import Namespace

import numpy as np

from ..runner.records import Record, digest
from ..runner.speaking import say
from . import trec
from .progress import Progress

SHARES = (0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9)  # of the heads, pruned
RANDOM_ORDERS = 3


def measure(args: Namespace) -> Record:
    classifier, origin = trec.fine_tuned(args)
    dev = trec.questions("dev", args)
    test = trec.questions("test", args)

    studied = [args.model, str(args.fine_tuned), args.sentences]
    progress = Progress(args.out / "pruning" / f"{digest(studied)}.json")

    ranking = progress.entry()
    if "importance" not in ranking:
        with progress.timing(ranking):
            ranking["importance"] = classifier.head_importance(*dev).tolist()
    importance = np.array(ranking["importance"])  # [layers, heads]
    layers, heads_per_layer = importance.shape
    heads = [(layer, head) for layer in range(layers) for head in range(heads_per_layer)]
    counts = [round(share * len(heads)) for share in SHARES]

    def accuracy_without(pruned: list[tuple[int, int]]) -> float:
        entry = progress.entry(pruned=pruned)
        if "accuracy" not in entry:
            with progress.timing(entry), classifier.intervene(ablate_heads=pruned):
                entry["accuracy"] = trec.accuracy(classifier, test)
            say(f"without {len(pruned)} of {len(heads)} heads: accuracy {entry['accuracy']:.4f}")
        return entry["accuracy"]

    def accuracies(order: np.ndarray) -> list[float]:
        ordered = [heads[index] for index in order]
        return [accuracy_without(ordered[:count]) for count in counts]

    random_orders = [np.random.RandomState(seed).permutation(len(heads)) for seed in range(RANDOM_ORDERS)]
    return origin | {
        "dev_rows": len(dev.texts),
        "test_rows": len(test.texts),
        "heads": len(heads),
        "importance": importance.tolist(),
        "pruned": counts,
        "by_importance": accuracies(least_important_first(importance)),
        "at_random": [accuracies(order) for order in random_orders],
    }


def least_important_first(importance: np.ndarray) -> np.ndarray:  # [layers, heads] -> [layers * heads]
    """Gradients differ in size from layer to layer, so each layer's scores are first brought to length 1."""
    normalised = importance / np.linalg.norm(importance, axis=1, keepdims=True)
    return normalised.ravel().argsort()
