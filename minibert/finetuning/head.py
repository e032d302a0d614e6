"""A network's head apart from its encoder: the vectors that it is given, and the summary that is kept of them."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from ..inference import run_by_token
from ..model.heads import FineTunedModel
from ..runtime import Runtime
from ..tasks.task import Objective, Vectors
from ..text.sequences import Tokens
from .summary import MIN_POOLED, Gaussians, Summary

SAMPLE, SAMPLE_PER_LABEL = 1000, 20  # texts that are summarised; or sentences with twenty times as many words
MAX_DRIFT = 0.1  # of the fingerprint's length. It leaves room for half precision, in either of the two runs.


@dataclass(frozen=True)
class Head:
    network: FineTunedModel
    runtime: Runtime
    # The pooler counts as part of the head, since its tanh hides much that a new label needs. It cannot if a text is
    # read in windows, whose vectors become one only after it.
    has_pooler: bool

    @property
    def layers(self) -> nn.Sequential:
        """They are the network's own."""
        names = ["pooler", "classifier"] if self.has_pooler else ["classifier"]
        return nn.Sequential(OrderedDict((name, self.network.get_submodule(name)) for name in names))

    def outputs(self, vectors: np.ndarray) -> torch.Tensor:  # [vectors, outputs]
        return self._apply(self.layers, vectors)

    def inputs(self, objective: Objective, unknown: list[int]) -> Vectors:
        """What it is given for the objective's rows. `unknown` labels get no weight."""
        with self._removed():
            return objective.vectors(self.network, self.runtime, unknown)

    def summarise(self, objective: Objective, label_counts: np.ndarray, earlier: Summary | None) -> Summary | None:
        """The summary of a sample of the rows, and of the `earlier` ones. None if they are too few to hide in it."""
        size = SAMPLE * 20 if objective.task.is_per_token else SAMPLE
        vectors, _, _, groups = self.inputs(sample(objective, size, SAMPLE_PER_LABEL), unknown=[])
        if earlier:
            stand_ins, their_groups = earlier.gaussians.stand_ins()
            vectors = np.concatenate([vectors, stand_ins])
            groups = np.concatenate([groups, groups.max() + 1 + their_groups])
        if len(vectors) < MIN_POOLED or not np.isfinite(vectors).all():
            return None
        return Summary(Gaussians.fit(vectors, groups), label_counts, self.has_pooler, self._fingerprint())

    def adopt(self, summary: Summary) -> Summary | None:
        """An earlier summary, as one of this head's inputs. None if the encoder or the pooling has changed since."""
        now = replace(self, has_pooler=summary.has_pooler)._fingerprint()
        then = summary.fingerprint
        if now.shape != then.shape or np.linalg.norm(now - then) > MAX_DRIFT * np.linalg.norm(now):
            return None
        if summary.has_pooler == self.has_pooler:
            return summary
        stand_ins, groups = summary.gaussians.stand_ins()  # The model is moving on to windows.
        pooled = self._apply(self.network.get_submodule("pooler"), stand_ins).numpy()
        return Summary(Gaussians.fit(pooled, groups), summary.label_counts, False, self._fingerprint())

    def _fingerprint(self) -> np.ndarray:  # [hidden]
        """Its input for a made-up text. Unlike a hash of the weights, this notices hooks and survives rounding."""
        config = self.network.config
        ids = np.linspace(0, config.vocab_size - 1, min(8, config.max_positions)).astype(np.int64)
        with self._removed():
            [vectors] = run_by_token(self.network, self.runtime, None, [Tokens(ids, ids * 0)])
        return vectors.mean(axis=0)

    @torch.no_grad()
    def _apply(self, layer: nn.Module, vectors: np.ndarray) -> torch.Tensor:
        return layer(torch.from_numpy(vectors).to(self.runtime.device)).cpu()

    @contextmanager
    def _removed(self) -> Iterator[None]:
        """Inside, the network gives what its head would have been given."""
        layers = dict(self.layers.named_children())
        for name in layers:
            self.network.add_module(name, nn.Identity())
        try:
            yield
        finally:
            for name, layer in layers.items():
                self.network.add_module(name, layer)


def sample(objective: Objective, size: int, per_label: int) -> Objective:
    """The objective on random rows with about `size` targets in all, and on more until each label has `per_label`."""
    targets = objective.split.truth().rows
    is_taken = np.zeros(len(targets), dtype=bool)
    taken: Counter[int] = Counter()
    total = 0
    for row in np.random.default_rng(0).permutation(len(targets)).tolist():
        if total < size or any(taken[label] < per_label for label in objective.task.labels_in(targets[row])):
            is_taken[row] = True
            taken.update(targets[row])
            total += max(1, len(targets[row]))
    return replace(objective, split=objective.split.only(is_taken))
