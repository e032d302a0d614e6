"""What a model keeps of its training rows: where the head's inputs lay, as one Gaussian for each label.

A later update draws vectors from these, to stand for the rows that it no longer has (pseudo-rehearsal).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

MIN_POOLED = 5  # Each mean and each axis stands for at least this many vectors, so that none is one text's.
MAX_OWN_AXES, MAX_SHARED_AXES = 64, 128
DRAWS, MIN_DRAWS = 8192, 32  # in all, and for each Gaussian


class Gaussians(NamedTuple):
    """A covariance is kept as its principal axes, each scaled by the deviation along it."""

    sizes: np.ndarray  # [groups] the number of vectors that each stands for
    means: np.ndarray  # [groups, hidden]
    own_axes: np.ndarray  # [axes, hidden] The larger a group, the more it has.
    owners: np.ndarray  # [axes] the group that each belongs to
    shared_axes: np.ndarray  # [axes, hidden] for what the groups' own axes leave
    noise: np.ndarray  # the deviation in all the other directions

    @staticmethod
    def fit(vectors: np.ndarray, groups: np.ndarray) -> "Gaussians":  # vectors: [vectors, hidden]
        groups = _without_small_groups(vectors, groups)
        sizes = np.bincount(groups)
        means = _group_means(vectors, groups)
        residuals = vectors - means[groups]

        own_axes = []
        for group, size in enumerate(sizes):
            own = residuals[groups == group]
            directions, deviations = _principal_axes(own, min(MAX_OWN_AXES, size // MIN_POOLED))
            own_axes.append(directions * deviations)
            residuals[groups == group] = own - own @ directions.T @ directions
        owners = np.arange(len(sizes)).repeat([len(axes) for axes in own_axes])

        directions, deviations = _principal_axes(residuals, min(MAX_SHARED_AXES, len(vectors) // MIN_POOLED))
        noise = (residuals - residuals @ directions.T @ directions).std()
        return Gaussians(sizes, means, np.concatenate(own_axes), owners, directions * deviations, np.array(noise))

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:  # each [draws, hidden]
        """Random vectors, each as its Gaussian's mean and its difference from that."""
        draws = np.maximum(DRAWS * self.sizes // self.sizes.sum(), MIN_DRAWS)
        groups = np.arange(len(draws)).repeat(draws)
        return self.means[groups], self._residuals(groups, seed)

    def stand_ins(self) -> tuple[np.ndarray, np.ndarray]:
        """As many vectors as it was fitted to, with the same means; and their groups."""
        groups = np.arange(len(self.sizes)).repeat(self.sizes)
        residuals = self._residuals(groups, seed=0)
        return (self.means - _group_means(residuals, groups))[groups] + residuals, groups

    def _residuals(self, groups: np.ndarray, seed: int) -> np.ndarray:  # [groups, hidden]
        rng = np.random.default_rng([seed, 3])

        def along(axes: np.ndarray, count: int) -> np.ndarray:
            return rng.standard_normal((count, len(axes)), np.float32) @ axes

        residuals = rng.standard_normal((len(groups), self.means.shape[1]), np.float32) * self.noise
        residuals += along(self.shared_axes, len(groups))
        for group in np.unique(self.owners):
            is_member = groups == group
            residuals[is_member] += along(self.own_axes[self.owners == group], is_member.sum())
        return residuals


class Summary(NamedTuple):
    gaussians: Gaussians
    label_counts: np.ndarray  # [labels] the training texts, or words, that had each
    has_pooler: bool  # whether the head begins with the pooler, whose inputs the vectors then are
    fingerprint: np.ndarray  # [hidden] the vector of a made-up text, which shows if the encoder has changed

    def arrays(self) -> dict[str, np.ndarray]:
        others = {name: np.asarray(getattr(self, name)) for name in self._fields[1:]}
        return self.gaussians._asdict() | others

    @staticmethod
    def read(arrays: Mapping[str, np.ndarray], labels: int) -> "Summary | None":
        """None if a folder has none, or one that was left behind by another model."""
        if arrays.keys() != {*Gaussians._fields, *Summary._fields[1:]} or len(arrays["label_counts"]) != labels:
            return None
        gaussians = Gaussians(*(arrays[name] for name in Gaussians._fields))
        return Summary(gaussians, arrays["label_counts"], bool(arrays["has_pooler"]), arrays["fingerprint"])


def _without_small_groups(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The groups, numbered from 0. One with under MIN_POOLED vectors joins the one whose mean is nearest."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = _group_means(vectors, groups)
    for group in np.argsort(sizes, kind="stable"):
        if sizes[group] >= MIN_POOLED:
            continue
        size, sizes[group] = sizes[group], 0
        distances = np.linalg.norm(means - means[group], axis=1)
        nearest = np.where(sizes > 0, distances, np.inf).argmin()
        groups[groups == group] = nearest
        sizes[nearest] += size
    return np.unique(groups, return_inverse=True)[1]


def _group_means(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:  # [groups, hidden]
    sizes = np.bincount(groups).astype(np.float32)
    sums = np.zeros((len(sizes), vectors.shape[1]), np.float32)
    np.add.at(sums, groups, vectors)
    return sums / sizes[:, None]


def _principal_axes(residuals: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The directions [count, hidden] in which they vary most, and the deviation [count, 1] along each."""
    _, singular_values, directions = np.linalg.svd(residuals, full_matrices=False)
    return directions[:count], singular_values[:count, None] / len(residuals) ** 0.5
