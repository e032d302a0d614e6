"""What tells a user whether a model is any good: the log, the baseline, calibration, and leaving rows unanswered."""

import csv
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from minibert import Classifier, MinibertError, load_dataset
from minibert.cli.baseline import baseline, train_svm
from minibert.cli.uncertainty import sampled_number_intervals
from minibert.data.labels import Labels, labels_of
from minibert.data.rows import Split
from minibert.finetuning.calibration import best_temperature
from minibert.tasks.intervals import label_intervals, number_intervals
from minibert.tasks.metrics import multi_label_scores, single_label_scores
from minibert.tasks.multi_label import MultiLabel
from minibert.tasks.regression import regression_scores
from minibert.tasks.single_label import SingleLabel
from minibert.tasks.tokenized import Truth
from tests.support import examples, tiny, write_csv

TEXTS, LABELS = examples()


def test_a_resumed_runs_log_is_an_unbroken_ones(classifier, tmp_path):
    def stop(step, _):
        if step == 15:
            raise InterruptedError

    model = tiny(log=tmp_path / "run" / "log.jsonl")
    with pytest.raises(InterruptedError):
        model.fit(TEXTS, LABELS, out=tmp_path / "run", on_step=stop)
    model.fit(TEXTS, LABELS, out=tmp_path / "run", resume=True)
    logged = [json.loads(line) for line in model.log.read_text().splitlines()]
    assert logged == model.updates_ == classifier.updates_ and [each["update"] for each in logged] == [*range(1, 45)]
    assert np.mean([each["loss"] for each in logged[:11]]) == pytest.approx(model.history_[0]["loss"])
    assert logged[0]["lr"] < logged[3]["lr"] == 1e-3 > logged[-1]["lr"]


def test_a_log_replaces_no_other_file(table, tmp_path):
    with pytest.raises(MinibertError, match="rows.csv exists"):
        tiny(log=table).fit(TEXTS, LABELS, out=tmp_path / "run", overwrite=True)
    with pytest.raises(MinibertError, match="must end in .jsonl"):
        tiny(log=tmp_path / "run" / "config.json").fit(TEXTS, LABELS, out=tmp_path / "run")


def test_the_baseline_is_scored_on_the_same_dev_rows(cli, table, tmp_path):
    train = ("train", table, "--out", tmp_path / "m", "--model", "bert-tiny", "--epochs", 1, "--dev-share", 0.6)
    is_dev = np.isin(np.arange(96), tiny(epochs=3, dev_share=0.6).fit(TEXTS, LABELS).dev_rows_)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_df=0.999)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, max_df=0.999)
    linear = make_pipeline(make_union(words, characters), LinearSVC())
    rows = np.array([TEXTS, LABELS])
    expected = linear.fit(*rows[:, ~is_dev]).score(*rows[:, is_dev])
    assert expected < 1 and f"TF-IDF with a linear model scores {expected:.4f} (95% interval" in cli(*train).out
    assert json.loads(cli(*train, "--multi-label", "--overwrite", "--json").out)["baseline"]["micro_f1"] > 0


def baseline_of(rows, dev, multi_label=False):
    names = sorted({label for row in rows.labels for label in labels_of(row, multi_label)})
    model = SimpleNamespace(classes_=names, class_names_=names, thresholds_=[0.5] if multi_label else None)
    model.dev_rows_ = []
    return baseline(train_svm, "score", model, rows, dev, dev)


def test_the_baseline_is_not_starved_by_a_few_short_texts():
    demo = load_dataset("demo")
    assert baseline_of(demo.train, demo.dev)["score"] >= 0.45  # Whole words alone score 0.25.
    assert baseline_of(demo.train, demo.dev, multi_label=True)["test"]["score"] >= 0.45


def test_the_baseline_reads_whole_texts_and_fewer_of_them(monkeypatch):
    labels = ["granted", "refused"] * 10
    rows = Split([f"{'and so it went on ' * 700}{label}" for label in labels], labels)
    monkeypatch.setattr("minibert.cli.baseline.MAX_CHARACTERS", 130_000)
    result = baseline_of(rows, rows)
    assert (result["score"], result["train_rows"], result["is_sample"]) == (1, 10, True)


def test_no_score_is_printed_from_a_handful_of_rows(cli, saved, tmp_path):
    data = write_csv(tmp_path / "rows.csv", [("text", "label"), *zip(TEXTS[::16], LABELS[::16], strict=True)])
    flags = ("--out", tmp_path / "m", "--model", "bert-tiny", "--epochs", 1, "--dev", data, "--test", data)
    commands = [("train", data, *flags), ("evaluate", saved, data), ("probe", data, "--model", saved, "--test", data)]
    for command in commands:
        out = cli(*command).out
        assert "are too few for a score" in out and not re.search(r"\d\.\d{4}", out)
    assert json.loads(cli("evaluate", saved, data, "--json").out)["accuracy"] > 0.5


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_interval_from_counts_holds_the_true_score(multi_label):
    rng = np.random.default_rng(0)

    def scores(rows):
        true = rng.choice(4, (rows, 1 + multi_label), p=[0.6, 0.2, 0.1, 0.1])
        chosen = np.where(rng.random((rows, 1)) < 0.7, true, rng.integers(4, size=true.shape))
        true, chosen = ([tuple(sorted(set(row))) for row in each.tolist()] for each in (true, chosen))
        measure = multi_label_scores if multi_label else single_label_scores
        return measure(Truth(true, list("abcd"), np.ones(rows)), chosen)

    whole = scores(20_000)
    samples = [label_intervals(scores(150)) for _ in range(200)]
    for name in samples[0]:
        assert np.mean([each[name][0] < whole[name] < each[name][1] for each in samples]) > 0.9, name
        assert np.mean([each[name][1] - each[name][0] for each in samples]) < 0.25, name


def test_a_sample_of_many_numbers_gives_their_intervals(monkeypatch):
    rng = np.random.default_rng(0)
    true = rng.normal(size=1200)
    predicted = true + rng.normal(size=1200) / 2
    monkeypatch.setattr("minibert.tasks.intervals.MAX_RESAMPLED_ROWS", 300)
    scores = regression_scores(predicted, true, np.ones(1200))
    sampled = sampled_number_intervals(lambda rows: predicted[rows], true, scores)
    for name, interval in number_intervals(predicted, true).items():
        assert np.ptp(sampled[name]) == pytest.approx(np.ptp(interval), rel=0.3)


@pytest.mark.parametrize("factor", [0.3, 4])
@pytest.mark.parametrize("kind", [SingleLabel, MultiLabel])
def test_the_temperature_undoes_a_known_factor(kind, factor):
    rng = np.random.default_rng(0)
    logits, names = rng.normal(0, 2, (4000, 3)), list("abc")
    if kind is MultiLabel:
        rows = [tuple(np.flatnonzero(row)) for row in rng.random(logits.shape) < expit(logits)]
    else:
        rows = [(rng.choice(3, p=row),) for row in softmax(logits, axis=1)]
    found = best_temperature(
        kind.of(Labels(names, kind is MultiLabel)), logits * factor, Truth(rows, names, np.ones(4000))
    )
    assert found == pytest.approx(factor, rel=0.05)


@pytest.mark.parametrize("options", [{}, {"aux": "aa"}, {"multi_label": True, "threshold": "tune"}])
@pytest.mark.filterwarnings("ignore:the model (always|never)")
def test_calibration_changes_no_label_and_is_saved(options, tmp_path):
    noisy = [label if row % 4 else LABELS[row - 8] for row, label in enumerate(LABELS)]
    plain, model = (tiny(**options, calibrate=each, epochs=3) for each in (False, True))
    plain.fit(TEXTS, LABELS, dev=(TEXTS, noisy))
    model.fit(TEXTS, LABELS, dev=(TEXTS, noisy), out=tmp_path)
    is_true = np.array(noisy)[:, None] == model.classes_
    scored = (is_true.ravel(), np.ravel) if "multi_label" in options else (is_true, np.asarray)
    before, after = (log_loss(scored[0], scored[1](each.predict_proba(TEXTS))) for each in (plain, model))
    assert after < before and model.predict(TEXTS) == plain.predict(TEXTS)
    assert np.array_equal(Classifier.load(tmp_path, precision="fp32").predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_less_certain_rows_keep_their_place_and_their_columns(classifier, saved, cli, tmp_path):
    best = classifier.predict_proba(TEXTS).max(axis=1)
    least = float(np.median(best))
    expected = [label if score >= least else None for label, score in zip(classifier.predict(TEXTS), best, strict=True)]
    assert classifier.predict(np.array(TEXTS), min_score=least).tolist() == expected
    data = write_csv(
        tmp_path / "in.csv", [("id", "text", "label", "note", "note"), *((7, t, "x", "=1", 2) for t in TEXTS)]
    )
    flags = ("--min-score", least, "--precision", "fp32", "--out")
    assert cli("predict", saved, data, *flags, tmp_path / "a.csv").status == 0
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["label"] or None for row in rows] == expected
    assert list(rows[0].items())[-4:] == [("text", "dog"), ("input_label", "x"), ("note", "'=1"), ("note_5", "2")]
    assert "--min-score must be a number from 0 to 1" in cli("predict", saved, data, "--min-score", 80).err


def test_a_column_that_a_late_row_of_json_brings_is_kept(saved, cli, tmp_path):
    (data := tmp_path / "in.jsonl").write_text('{"text": "dog"}\n{"text": "rice", "row": 9, "tags": {"a": [1]}}\n')
    assert cli("predict", saved, data, "--out", tmp_path / "a.csv").status == 0
    assert cli("predict", saved, data, "--out", tmp_path / "a.jsonl").status == 0
    first, second = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (first["tags"], second["tags"], second["input_row"]) == ("", '{"a": [1]}', "9")
    last = json.loads((tmp_path / "a.jsonl").read_text().splitlines()[1])
    assert (last["row"], last["label"], last["text"], last["tags"]) == (2, "food", "rice", {"a": [1]})


@pytest.mark.parametrize(
    ("flags", "labels"),
    [((), LABELS), (("--class-weights", "food=3"), LABELS), (("--task", "regress"), list(map(len, TEXTS)))],
)
def test_each_epochs_score_has_its_interval_and_so_has_the_json_of_evaluate(flags, labels, cli, tmp_path):
    data = write_csv(tmp_path / "rows.csv", [("text", "label"), *zip(TEXTS[::4], labels[::4], strict=True)])
    said = cli("train", data, "--dev", data, "--out", tmp_path / "m", "--model", "bert-tiny", "--epochs", 1, *flags).err
    metric, *shown = re.search(r"epoch 1: .*dev (\w+) (\S+) \(95% interval (\S+) to (\S+)\)", said).groups()
    score, low, high = map(float, shown)
    assert low <= score <= high and low < high
    if not metric.startswith("weighted"):  # Only training weighs the labels.
        scores = json.loads(cli("evaluate", tmp_path / "m", data, "--json").out)
        assert scores["intervals"][metric] == pytest.approx([low, high], abs=1e-3)


def test_the_mlm_loss_has_its_interval_and_is_not_printed_for_a_few_sentences(cli, table, tmp_path, monkeypatch):
    command = ("pretrain", table, "--out", tmp_path / "m", "--epochs", 1, "--hidden-size", 16, "--overwrite")
    out = cli(*command).out
    assert "5 held-out sentences are too few" in out and not re.search(r"\d\.\d{4}", out)
    monkeypatch.setattr("minibert.tasks.masked_lm.HELD_OUT_SHARE", 0.5)
    assert cli(*command).out.count("95% interval") == 2
    result = json.loads(cli(*command, "--resume", "--json").out)
    low, high = result["intervals"]["mlm_loss_after"]
    assert low < result["mlm_loss_after"] < high < low + 1
