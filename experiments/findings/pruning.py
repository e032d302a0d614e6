"""How many attention heads can a fine-tuned BERT lose? After Michel, Levy and Neubig (2019).

A head is pruned by zeroing its output, and nothing is trained afterwards.
"""

import itertools
from argparse import Namespace

import numpy as np

from ..runner.records import Record
from ..runner.speaking import say
from . import trec

SHARES = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9)  # of the heads, pruned
RANDOM_ORDERS = 3


def measure(args: Namespace) -> Record:
    classifier, origin = trec.fine_tuned(args)
    dev = trec.questions("dev", args)
    test = trec.questions("test", args)

    importance = classifier.head_importance(*dev)  # [layers, heads]
    heads = list(itertools.product(*map(range, importance.shape)))  # each is (layer, head)
    counts = [round(share * len(heads)) for share in SHARES]
    unpruned = trec.accuracy(classifier, test)

    def accuracies(order: np.ndarray) -> list[float]:
        """With no head pruned, and then with more and more of the first in this order."""
        scores = [unpruned]
        for count in counts:
            with classifier.intervene(ablate_heads=[heads[index] for index in order[:count]]):
                scores.append(trec.accuracy(classifier, test))
            say(f"without {count} of {len(heads)} heads: accuracy {scores[-1]:.4f}")
        return scores

    random_orders = [np.random.RandomState(seed).permutation(len(heads)) for seed in range(RANDOM_ORDERS)]
    return origin | {
        "dev_rows": len(dev.texts),
        "test_rows": len(test.texts),
        "heads": len(heads),
        "importance": importance.tolist(),
        "pruned": [0, *counts],
        "by_importance": accuracies(least_important_first(importance)),
        "at_random": [accuracies(order) for order in random_orders],
    }


def least_important_first(importance: np.ndarray) -> np.ndarray:  # [layers, heads] -> [layers * heads]
    """Gradients differ in size from layer to layer, so each layer's scores are first brought to length 1."""
    normalised = importance / np.linalg.norm(importance, axis=1, keepdims=True)
    return normalised.ravel().argsort()
