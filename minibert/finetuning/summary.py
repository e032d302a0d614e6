"""What a model keeps of its training rows: where the head's inputs lay, as one Gaussian for each label.

A later update draws vectors from these, to stand for the rows that it no longer has (pseudo-rehearsal).
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from torch import nn

from ..inference import run_by_token
from ..model.heads import FineTunedModel
from ..runtime import Runtime
from ..tasks.task import Task
from ..tasks.tokenized import TokenizedSplit
from ..text.sequences import Tokens

MIN_POOLED = 5  # Each mean and each axis stands for at least this many vectors, so that none is one text's.
MAX_AXES = 128
MAX_DRIFT = 0.1  # of the fingerprint's length. It leaves room for half precision, in either of the two runs.
SAMPLE, SAMPLE_PER_LABEL = 1000, 20  # texts; or sentences with twenty times as many words
DRAWS, MIN_DRAWS = 8192, 32  # in all, and for each label


class Summary(NamedTuple):
    counts: np.ndarray  # [outputs] the vectors for which each output was the highest
    means: np.ndarray  # [outputs, hidden]
    axes: np.ndarray  # [axes, hidden] the principal axes of the shared covariance, scaled by their deviations
    noise: np.ndarray  # the deviation in all the other directions
    fingerprint: np.ndarray  # [hidden]

    @staticmethod
    def of(
        network: FineTunedModel, task: Task, train: TokenizedSplit, runtime: Runtime, earlier: "Summary | None"
    ) -> "Summary | None":
        """The summary of a sample of the rows, grouped by the head's own answers, and of any `earlier` rows."""
        if not task.has_output_per_label:
            return None
        size = SAMPLE * 20 if task.is_per_token else SAMPLE
        vectors = head_inputs(network, task, sample(task, train, size, SAMPLE_PER_LABEL), runtime)
        if earlier:
            vectors = np.concatenate([vectors, earlier.like_its_rows()])
        if not np.isfinite(vectors).all():
            return None
        weight, bias = head_weights(network)
        groups = (vectors @ weight.T + bias).argmax(axis=1)
        counts = np.bincount(groups, minlength=len(bias))
        centre = vectors.mean(axis=0)
        means = _group_means(vectors - centre, groups, counts)

        # Of a rarer label's mean, one number is kept: how far it lies in the direction that raises its own logit.
        is_rare = counts < MIN_POOLED
        rivalry = (weight - weight.mean(axis=0))[is_rare]
        reach = (means[is_rare] * rivalry).sum(axis=1) / (rivalry**2).sum(axis=1).clip(min=1e-12)
        means[is_rare] = reach[:, None] * rivalry
        means += centre

        residuals = vectors - means[groups]
        variances, directions = np.linalg.eigh(residuals.T @ residuals / len(vectors))  # The smallest come first.
        deviations = np.sqrt(variances.clip(min=0))
        dropped = max(1, len(variances) - min(MAX_AXES, len(vectors) // MIN_POOLED))
        axes = (directions * deviations).T[dropped:]
        noise = np.sqrt(np.mean(deviations[:dropped] ** 2))
        return Summary(counts, means, axes, np.array(noise), _fingerprint(network, runtime))

    @staticmethod
    def read(arrays: Mapping[str, np.ndarray], outputs: int) -> "Summary | None":
        """None if a folder has none, or one that was left behind by another model."""
        if arrays.keys() != set(Summary._fields) or len(arrays["counts"]) != outputs:
            return None
        return Summary(**arrays)

    def describes(self, network: FineTunedModel, runtime: Runtime) -> bool:
        """Whether the head is still given what it was, or the encoder or the pooling has been changed since."""
        now = _fingerprint(network, runtime)
        if now.shape != self.fingerprint.shape:
            return False
        return bool(np.linalg.norm(now - self.fingerprint) <= MAX_DRIFT * np.linalg.norm(now))

    def draw(self, seed: int, spread: float) -> np.ndarray:  # [draws, hidden]
        """Vectors such as new texts of its labels would give. `spread` widens the Gaussians."""
        draws = np.maximum(DRAWS * self.counts // self.counts.sum(), MIN_DRAWS * (self.counts > 0))
        return self.means.repeat(draws, axis=0) + spread * self._residuals(draws.sum(), seed)

    def like_its_rows(self) -> np.ndarray:  # [vectors, hidden]
        """As many vectors as it was made from, with the same means."""
        groups = np.arange(len(self.counts)).repeat(self.counts)
        residuals = self._residuals(len(groups), seed=0)
        return self.means[groups] + residuals - _group_means(residuals, groups, self.counts)[groups]

    def _residuals(self, count: int, seed: int) -> np.ndarray:  # [count, hidden]
        rng = np.random.default_rng([seed, 3])
        along_axes = rng.standard_normal((count, len(self.axes)), np.float32) @ self.axes
        elsewhere = rng.standard_normal((count, self.means.shape[1]), np.float32) * self.noise
        return along_axes + elsewhere


def head_weights(network: FineTunedModel) -> tuple[np.ndarray, np.ndarray]:
    head = network.classifier
    return head.weight.detach().cpu().numpy().copy(), head.bias.detach().cpu().numpy().copy()


def head_inputs(network: FineTunedModel, task: Task, split: TokenizedSplit, runtime: Runtime) -> np.ndarray:
    """[vectors, hidden]: what the head is given for each text, or for each word."""
    with _headless(network):
        return task.run(network, runtime, None, split.inputs, split.indices.tolist())


def sample(task: Task, split: TokenizedSplit, size: int, per_label: int) -> TokenizedSplit:
    """Random rows with about `size` targets in all, and more rows until each label has `per_label` of them."""
    targets = split.truth().rows
    is_taken = np.zeros(len(targets), dtype=bool)
    taken: Counter[int] = Counter()
    total = 0
    for row in np.random.default_rng(0).permutation(len(targets)).tolist():
        if total < size or any(taken[label] < per_label for label in task.labels_in(targets[row])):
            is_taken[row] = True
            taken.update(targets[row])
            total += max(1, len(targets[row]))
    return split.only(is_taken)


def _group_means(vectors: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> np.ndarray:  # [groups, hidden]
    sums = np.zeros((len(counts), vectors.shape[1]), np.float32)
    np.add.at(sums, groups, vectors)
    return sums / counts.clip(min=1).astype(np.float32)[:, None]


def _fingerprint(network: FineTunedModel, runtime: Runtime) -> np.ndarray:  # [hidden]
    """The head's input for a made-up text. Unlike a hash of the weights, it notices hooks and survives rounding."""
    config = network.config
    ids = np.linspace(0, config.vocab_size - 1, min(8, config.max_positions)).astype(np.int64)
    with _headless(network):
        [vectors] = run_by_token(network, runtime, None, [Tokens(ids, ids * 0)])
    return vectors.mean(axis=0)


@contextmanager
def _headless(network: FineTunedModel) -> Iterator[None]:
    head = network.classifier
    network.add_module("classifier", nn.Identity())
    try:
        yield
    finally:
        network.classifier = head
