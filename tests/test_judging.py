"""What tells a user whether a model is any good: the log, the baseline, calibration, and leaving rows unanswered."""

import csv
import json

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from minibert import Classifier, MinibertError
from minibert.data.labels import Labels
from minibert.finetuning.calibration import best_temperature
from minibert.tasks.multi_label import MultiLabel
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
    linear = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    rows = np.array([TEXTS, LABELS])
    expected = linear.fit(*rows[:, ~is_dev]).score(*rows[:, is_dev])
    assert expected < 1 and f"TF-IDF with a linear model scores {expected:.4f}" in cli(*train).out
    assert json.loads(cli(*train, "--multi-label", "--overwrite", "--json").out)["baseline"]["micro_f1"] > 0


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
