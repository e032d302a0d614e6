"""Most faults lie where two features meet. Options are drawn at random, and taken through all that a model can do."""

import numpy as np
import pytest

from minibert import Classifier, Regressor, Tagger
from minibert.runtime import has_onednn
from tests.support import FAST, examples, tagged_examples, tiny

CHOICES = {
    "aux": ["none", "none", "aq", "aa", "awa"],
    "pooling": ["cls", "sep", "mean", "max"],
    "long": ["head", "tail", "head-tail", "windows"],
    "max_length": [None, 14],
    "multi_label": [False, True],
    "class_weights": [None, "balanced"],
    "prior_bias": [None, True, False],
    "head_lr": [None, 0.01],
    "accumulate": [1, 3],
    "gradient_checkpointing": [False, True],
    "dropout": [None, 0.0],
    "precision": ["fp32", "fp32", "bf16"],
    "metric": [None, "macro_f1"],
    "patience": [None, 1],
}


def draw(rng):
    def pick(choices):
        return choices[rng.integers(len(choices))]

    options = {name: pick(choices) for name, choices in CHOICES.items()}
    options["negatives"] = pick([None, 1]) if options["aux"] in ("aa", "awa") else None
    options["threshold"] = pick([0.5, 0.3, "tune", "per-label"]) if options["multi_label"] else 0.5
    texts, kinds = (column[::3] for column in examples())
    names = dict(zip(("animal", "city", "food"), pick([("b", "C", "a"), (10, 2, 1)]), strict=True))
    labels = [names[kind] for kind in kinds]
    if options["multi_label"]:
        labels = [[label, *[names["food"]] * (row % 5 == 0)][: row % 7] for row, label in enumerate(labels)]
    if options["aux"] == "none" and pick([False, True]):
        texts = [("look at", text) for text in texts]
    return options, texts, labels, pick([None, rng.random(len(texts)) + 0.5])


class Stop(Exception):
    pass


@pytest.mark.filterwarnings("ignore:(the model (always|never|finds)|.* were cut to 14 tokens)")  # it trains very little
@pytest.mark.parametrize("seed", range(16))
def test_fit_resume_save_load_predict_explain_and_inspect(seed, tmp_path):
    options, texts, labels, weights = draw(np.random.default_rng(seed))
    settings, steps = {"epochs": 2, "dev_share": 0.25, **options}, []
    given = {"sample_weight": weights, "test": (texts, labels)}
    model = tiny(**settings).fit(texts, labels, **given, on_step=lambda step, _: steps.append(step))
    scores = model.predict_proba(texts)
    assert np.isfinite(scores).all() and (options["multi_label"] or np.allclose(scores.sum(axis=1), 1))

    def stop(step, _):
        if step == steps[-1]:
            raise Stop

    with pytest.raises(Stop):
        tiny(**settings).fit(texts, labels, **given, out=tmp_path / "run", on_step=stop)
    resumed = tiny(**settings).fit(texts, labels, **given, out=tmp_path / "run", resume=True)
    model.save(tmp_path / "saved")
    loaded = [
        Classifier.load(tmp_path / name, device="cpu", precision=options["precision"]) for name in ("run", "saved")
    ]
    for other in (resumed, *loaded):
        assert np.array_equal(other.predict_proba(texts), scores) and other.predict(texts) == model.predict(texts)
        assert other.evaluate(texts, labels)["micro_f1"] == model.test_scores_["micro_f1"]

    model = loaded[1].set_params(precision="fp32")
    text, label = (texts[0],) if isinstance(texts[0], str) else texts[0], model.classes_[seed % 3]
    explanation = model.explain(*text, label=label)
    assert explanation.scores[str(label)] == pytest.approx(scores[0, seed % 3], abs=0.02)
    change = explanation.logit - explanation.baseline_logit
    assert sum(word.attribution for word in explanation.words) == pytest.approx(change, rel=0.02, abs=1e-4)
    assert '"dog"' in model.inspect(*text).html and model.head_importance(texts[:2], labels[:2]).max() > 0
    if has_onednn():
        np.testing.assert_allclose(model.set_params(precision="int8").predict_proba(texts), scores, atol=0.05)


@pytest.mark.filterwarnings("ignore:(the model (does no|finds)|.* were cut to 8 tokens)")  # it trains very little
@pytest.mark.parametrize("seed", range(8))
def test_the_same_for_numbers_and_tags(seed, tmp_path):
    rng, kind = np.random.default_rng(seed), (Regressor, Tagger)[seed % 2]
    choices = CHOICES | {"metric": [None], "max_length": [None, 8]}
    options = {name: each[rng.integers(len(each))] for name, each in choices.items() if name in kind().get_params()}
    rows = (examples()[0], rng.normal(50, 9, 96)) if kind is Regressor else tagged_examples()
    texts, targets = (column[::3] for column in rows)
    settings, steps = FAST | {"epochs": 2, "dev_share": 0.25} | options, []
    given = {"sample_weight": rng.random(len(texts)) + 0.5, "test": (texts, targets)}
    model = kind(**settings).fit(texts, targets, **given, on_step=lambda step, _: steps.append(step))

    def answers(model):
        return model.predict(texts) / 9 if kind is Regressor else np.concatenate(model.predict_proba(texts))

    def stop(step, _):
        if step == steps[-1]:
            raise Stop

    with pytest.raises(Stop):
        kind(**settings).fit(texts, targets, **given, out=tmp_path, on_step=stop)
    resumed, ended = (kind(**settings).fit(texts, targets, **given, out=tmp_path, resume=True) for _ in range(2))
    loaded = kind.load(tmp_path, device="cpu", precision=options["precision"])
    for other in (resumed, ended, loaded):
        assert np.array_equal(answers(other), answers(model)) and other.evaluate(texts, targets) == model.test_scores_
    assert loaded.set_params(precision="fp32").head_importance(texts[:2], targets[:2]).max() > 0
    assert '"dog"' in loaded.inspect("a dog").html
    if has_onednn():
        np.testing.assert_allclose(answers(loaded.set_params(precision="int8")), answers(model), atol=0.05)
