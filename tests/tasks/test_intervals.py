"""A 95% interval should hold the true score in about 95 of 100 samples. The true score is that of a very large one."""

import numpy as np
import pytest

from minibert.data.spans import Span
from minibert.tasks.entities import Found, entity_scores
from minibert.tasks.intervals import (
    bootstrap_intervals,
    label_intervals,
    number_intervals,
    per_label_intervals,
    share_interval,
)
from minibert.tasks.metrics import multi_label_scores, single_label_scores
from minibert.tasks.regression import regression_scores
from minibert.tasks.tokenized import Truth

SAMPLES = 150
ENOUGH = 0.9  # With this many samples, a coverage of 0.95 is measured to within about 0.04.


def coverage(intervals, true):
    return np.mean([low <= true <= high for low, high in intervals])


def assert_covered(draw, rows):
    whole, samples = draw(20_000), [draw(rows) for _ in range(SAMPLES)]
    overall = list(map(label_intervals, samples))
    for name in overall[0]:
        assert coverage((each[name] for each in overall), whole[name]) >= ENOUGH, name
        spread = np.ptp([sample[name] for sample in samples])
        assert np.mean([np.ptp(each[name]) for each in overall]) < 3 * spread, name
        for sample, each in zip(samples, overall, strict=True):
            assert each[name][0] - 1e-9 <= sample[name] <= each[name][1] + 1e-9, name
    for table in whole.keys() & {"per_label", "per_entity"}:
        per_label = [per_label_intervals(sample, table) for sample in samples]
        for metric in ("precision", "recall", "f1"):
            covered = [
                coverage((each[name][metric] for each in per_label), true[metric])
                for name, true in whole[table].items()
            ]
            assert np.mean(covered) >= ENOUGH, (table, metric)


@pytest.mark.parametrize(
    ("labels", "tail", "on_rarest", "multi_label"),
    [(2, 5, 0.5, False), (20, 1.5, 0.95, False), (20, 1.2, 0.4, False), (60, 0, 0.5, False), (30, 1.3, 0.5, True)],
)
def test_scores_of_rare_labels(labels, tail, on_rarest, multi_label):
    """The labels' shares follow Zipf's law, and the model is right less often on the rarer ones."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, labels + 1) ** tail
    shares /= shares.sum()
    accuracy = np.linspace(0.95, on_rarest, labels)

    def draw(rows):
        true, guessed = rng.choice(labels, (2, rows, 1 + multi_label), p=shares)
        chosen = np.where(rng.random((rows, 1)) < accuracy[true], true, guessed)
        true, chosen = ([tuple(sorted(set(row))) for row in each.tolist()] for each in (true, chosen))
        measure = multi_label_scores if multi_label else single_label_scores
        return measure(Truth(true, list(map(str, range(labels))), np.ones(rows)), chosen)

    assert_covered(draw, 200)


def test_scores_of_words_that_are_right_or_wrong_together():
    """Each sentence has six plain words and an entity of one to four, which is found whole or missed whole."""
    rng = np.random.default_rng(0)

    def draw(rows):
        true, chosen, found = [], [], []
        for length, luck in zip(rng.integers(1, 5, rows).tolist(), rng.random(rows).tolist(), strict=True):
            tags, plain = [(1,), *[(2,)] * (length - 1)], [(0,)] * length
            entity, is_there, is_found = {Span(0, length, "x")}, luck < 0.3, 0.1 < luck < 0.35
            true += (tags if is_there else plain) + [(0,)] * 6
            chosen += (tags if is_found else plain) + [(0,)] * 6
            found.append(Found(entity if is_there else set(), entity if is_found else set()))
        scores = single_label_scores(Truth(true, ["O", "B-x", "I-x"], np.ones(len(true))), chosen)
        return scores | entity_scores(found, np.ones(rows)) | {"rows": rows, "words": len(true)}

    assert_covered(draw, 100)


def test_an_answerers_f1():
    rng = np.random.default_rng(0)
    f1, shares = np.array([0, 0.5, 1]), np.array([0.1, 0.1, 0.8])
    means = rng.choice(f1, (1000, 40), p=shares).mean(axis=1)
    assert coverage((share_interval(mean, 40) for mean in means), f1 @ shares) >= 0.95


def test_the_mean_of_skewed_losses(monkeypatch):
    monkeypatch.setattr("minibert.tasks.intervals.RESAMPLES", 100)
    samples = np.random.default_rng(0).gamma(2, 1.5, (SAMPLES, 200))

    def interval(losses):
        return bootstrap_intervals(len(losses), lambda draws: {"loss": draws @ losses / len(losses)})["loss"]

    assert coverage(map(interval, samples), 2 * 1.5) >= ENOUGH


def test_a_regressors_scores_on_skewed_prices(monkeypatch):
    """No method holds 95% where a few errors outweigh the rest."""
    monkeypatch.setattr("minibert.tasks.intervals.RESAMPLES", 100)
    rng = np.random.default_rng(0)

    def draw(rows):
        predicted = rng.normal(size=rows)
        return np.exp(0.7 * predicted), np.exp(0.7 * (predicted + rng.normal(size=rows) / 2))

    whole = regression_scores(*draw(200_000), np.ones(200_000))
    samples = [number_intervals(*draw(100)) for _ in range(50)]
    for name in samples[0]:
        assert coverage((each[name] for each in samples), whole[name]) >= 0.82, name
