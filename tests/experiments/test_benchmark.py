"""The speed benchmark: its statistics, its turns, and that every contender does the same work."""

import contextlib
import functools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from experiments.benchmark import int8, matrices, peers, profile, report, rounds, training, tricks
from experiments.benchmark.rounds import Enough
from experiments.benchmark.workloads import evenly, lengths
from minibert import Classifier
from tests.experiments.contender import log_turns
from tests.support import examples


@pytest.fixture(scope="module")
def work(saved):
    texts, labels = examples()
    return evenly(str(saved), "cpu", list(texts), np.unique(labels, return_inverse=True)[1].tolist(), 4, 3)


def stop():
    raise Enough


def test_a_ratio_has_the_interval_of_a_paired_t_test():
    ours, theirs = np.random.default_rng(0).lognormal([[0.0], [0.2]], 0.03, (2, 5))
    found, expected = report.ratio(ours, theirs), ttest_rel(np.log(theirs), np.log(ours)).confidence_interval()
    assert [found.low, found.high] == pytest.approx(np.exp(expected))


def test_a_ratio_is_taken_against_the_faster_peer():
    seconds = {"minibert": [1, 1], "OpenVINO": [4, 4], "ONNX Runtime": [0.5, 0.5]}
    record = {
        "tasks": {"one-text": {"texts": 1, "contenders": {name: {"seconds": each} for name, each in seconds.items()}}}
    }
    table = report.ratios(record, aligned=False)
    assert "| 1,000 ms | ONNX Runtime | 0.50× (0.50–0.50) |" in table


def test_contenders_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "PAUSE", 0)
    log = tmp_path / "turns"
    timings = rounds.alternate({name: functools.partial(log_turns, name, log) for name in "ab"}, 3)
    assert log.read_text() == "ab" + "ab" + "ba" + "ab"
    assert [len(timings[name]["seconds"]) for name in "ab"] == [3, 3] and timings["a"]["peak_gb"] > 0
    with pytest.raises(OSError, match="broken ended early"):
        rounds.alternate({"broken": int}, 2)


def test_a_contender_is_timed_only_in_its_own_turns(monkeypatch):
    """On a made-up clock, a round takes one second, and the wait for the next turn takes a hundred."""
    clock = SimpleNamespace(now=0)
    reports = []

    def wait_for_turn():
        clock.now += 100
        if len(reports) == 3:
            raise EOFError

    def contender(lap):
        while True:
            clock.now += 1
            lap()

    monkeypatch.setattr(rounds, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(rounds, "pickle", SimpleNamespace(loads=lambda pickled: contender))
    monkeypatch.setattr(rounds, "QUIET_ENVIRONMENT", {})
    rounds._work(SimpleNamespace(send=reports.append, recv=wait_for_turn), b"")
    assert [seconds for seconds, _ in reports] == [1, 1, 1]


def test_a_workload_is_whole_batches_from_short_to_long(work):
    sizes = lengths(work.model, work.texts)
    assert work.steps == 3 and sizes == sorted(sizes) and sizes[0] < sizes[-1]
    assert sorted(work.texts + work.others) == sorted(examples()[0])


def test_a_round_of_ours_trains_on_the_workloads_texts_alone(work, monkeypatch):
    tokens, fit = [], Classifier.fit

    def counting(self, *rows, on_step, **options):
        return fit(self, *rows, on_step=lambda step, count: (tokens.append(count), on_step(step, count)), **options)

    monkeypatch.setattr(Classifier, "fit", counting)
    with pytest.raises(Enough):
        training.minibert(work, stop)
    assert len(tokens) == work.steps and sum(tokens) == work.count_tokens()


@pytest.mark.filterwarnings("ignore")
def test_the_peers_give_our_scores(work, classifier, tmp_path, monkeypatch):
    classifier.save(tmp_path)
    peers.export(str(tmp_path))
    texts = [*work.texts[::-1], "word " * 600]
    ours = Classifier.load(tmp_path, precision="fp32").predict_proba(texts)
    np.testing.assert_allclose(peers.predictor("ONNX Runtime", str(tmp_path), 4)(texts), ours, atol=1e-4)
    for runtime in ("transformers", "ONNX Runtime int8"):  # the first may be in bf16
        assert (peers.predictor(runtime, str(tmp_path), 4)(texts[:-1]).argmax(1) == ours[:-1].argmax(1)).all()

    np.save(tmp_path / "fp32-scores.npy", np.roll(ours[:-1], 1, axis=1))  # as if fp32 gave every text another label
    names = classifier.classes_[ours[:-1].argmax(1)]
    monkeypatch.setattr(int8, "whole_split", lambda *_: (texts[:-1], names))
    run = int8.measure(int8.EXPORT, "things", tmp_path)
    assert (run["fp32"], run["int8"], run["agreement"]) == (0, 1, 0) and run["batch_difference"] < 1e-6


@pytest.mark.parametrize("name", tricks.TRICKS)
def test_each_trick_is_really_switched_off(name, work, classifier, monkeypatch):
    trick, calls = tricks.TRICKS[name], []
    counted = trick._replace(plain=lambda *given, **named: (calls.append(name), trick.plain(*given, **named))[1])
    monkeypatch.setitem(tricks.TRICKS, name, counted)
    if "train-short" in trick.tasks:
        with contextlib.suppress(Enough):
            tricks.without(name, functools.partial(training.minibert, work), stop)
    else:
        tricks.without(name, lambda lap: Classifier.load(work.model).predict(work.texts), stop)
    assert calls


def test_the_profile_has_the_operators_of_a_round(work):
    by_operator, whole = profile.operators(functools.partial(training.minibert, work, precision="fp32"))
    assert 0 < by_operator["aten::_fused_adamw_"] < whole


@pytest.mark.parametrize(("is_training", "products_per_weight"), [(False, 1), (True, 3)])
def test_the_matrix_products_are_those_of_the_layers(is_training, products_per_weight, work, classifier):
    """Of the last layer, only the projection to queries, keys and values reads every token."""
    *layers, last = classifier.network.encoder.layers
    weights = [weight for layer in layers for weight in layer.parameters() if weight.ndim == 2]
    per_token = sum(weight.numel() for weight in weights) + last.attention.qkv.weight.numel()
    products = matrices.Matrices(work.model, 64, "fp32", training=is_training)
    multiplications = sum(count * math.prod(shape) for shape, count in products.counts.items())
    assert multiplications == 64 * per_token * products_per_weight
    products.time_again()
    assert 0 < products.seconds_per_token < math.inf
