"""Updating a model with rows that lack some of its labels."""

import copy
import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from minibert import Classifier, MinibertError, MinibertWarning, Regressor, Tagger
from minibert.checkpoint.hub import SUMMARY_FILE
from minibert.checkpoint.reading import Checkpoint
from minibert.finetuning.summary import Gaussians
from minibert.tasks.likeness import are_unrelated
from tests.support import FAST, FRAMES, THINGS, edit_json, examples, flat_weights, tagged_examples, tiny, write_csv

TEXTS, LABELS = examples()
CITIES = [text for text, label in zip(TEXTS, LABELS, strict=True) if label == "city"]
COLOURS = [frame.format(word) for frame in FRAMES for word in ("red", "blue", "green", "yellow", "purple", "pink")]
SPORTS = [frame.format(word) for frame in FRAMES for word in ("tennis", "golf", "soccer", "hockey", "rugby")]
UPDATE = CITIES + COLOURS, ["city"] * 32 + ["colour"] * 24
BRIEF = {"epochs": 1, "device": "cpu", "precision": "fp32", "quiet": True}


def same_encoder(one, other):
    pairs = zip(one.network.encoder.parameters(), other.network.encoder.parameters(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def test_labels_are_added_twice_over_and_the_old_ones_survive(classifier, saved, cli, tmp_path):
    data = write_csv(tmp_path / "a.csv", [("text", "label"), *zip(*UPDATE, strict=True)])
    said = cli("train", data, "--model", saved, "--out", tmp_path / "m").err
    assert "few or none of animal, food, so only the head is trained" in said
    assert "it has no rows of animal, food, so its score says nothing of them" in said
    model = Classifier(tmp_path / "m", **BRIEF, warm_start=True).fit(SPORTS, ["sport"] * 20)
    assert same_encoder(model, classifier) and model.score(TEXTS, LABELS) > 0.96
    assert model.score(COLOURS, ["colour"] * 24) > 0.7 and model.score(SPORTS, ["sport"] * 20) > 0.7


def test_rows_of_every_label_train_the_whole_model_but_a_token_few_do_not(classifier, saved):
    assert not same_encoder(Classifier(saved, **BRIEF).fit(TEXTS + COLOURS, LABELS + ["colour"] * 24), classifier)
    thin = Classifier(saved, **BRIEF).fit([*UPDATE[0], "dog", "soup"], [*UPDATE[1], "animal", "food"])
    assert same_encoder(thin, classifier)


def test_a_stopped_update_resumes(saved, tmp_path):
    def stop(step, _):
        if step == 110:
            raise InterruptedError

    model = Classifier(saved, **BRIEF | {"epochs": 2, "batch_size": 4})
    whole = flat_weights(model.fit(*UPDATE))
    with pytest.raises(InterruptedError):
        model.fit(*UPDATE, out=tmp_path, on_step=stop)
    assert torch.equal(flat_weights(model.fit(*UPDATE, out=tmp_path, resume=True)), whole)


def test_what_cannot_be_updated_safely_is_refused(classifier, saved, tmp_path):
    older = shutil.copytree(saved, tmp_path / "older")
    (older / SUMMARY_FILE).write_bytes(b"cut short")
    assert Checkpoint(older).digest() == Checkpoint(saved).digest()
    # It seems to have learned from far more rows than these.
    edit_json(older / "config.json", lambda config: config["minibert"]["training"]["history"][0].update(tokens=10**6))
    with pytest.raises(MinibertError, match="none of animal.*without a summary.*add all the earlier rows"):
        Classifier(older, **BRIEF).fit(*UPDATE)
    with pytest.raises(MinibertError, match="without a summary"):
        Classifier(older, **BRIEF).fit(TEXTS + COLOURS, LABELS + ["colour"] * 24)

    edited = copy.deepcopy(classifier).set_params(warm_start=True, epochs=1)
    edited.network.encoder.embeddings.norm.weight.detach().neg_()
    with pytest.raises(MinibertError, match="none of animal, food.*has changed"):
        edited.fit(*UPDATE)


def test_the_remedy_for_an_older_folder_works(classifier, saved, tmp_path):
    older = shutil.copytree(saved, tmp_path / "older", ignore=shutil.ignore_patterns(SUMMARY_FILE))
    model = Classifier(older, **BRIEF).fit(TEXTS + COLOURS, LABELS + ["colour"] * 24)
    assert not same_encoder(model, classifier) and model.score(TEXTS, LABELS) > 0.96


def test_a_label_is_added_under_auxiliary_sentences(tmp_path):
    first = tiny(aux="aa", epochs=6, dev_share=0).fit(TEXTS, LABELS, out=tmp_path / "first")
    Classifier(tmp_path / "first", **BRIEF | {"epochs": 2}).fit(*UPDATE, out=tmp_path / "second")
    model = Classifier.load(tmp_path / "second", device="cpu", precision="fp32", quiet=True)
    assert same_encoder(model, first) and model.score(TEXTS, LABELS) >= first.score(TEXTS, LABELS) - 0.04 > 0.85
    assert model.score(COLOURS, ["colour"] * 24) > 0.7

    # An explanation is of the logit that prediction uses: the scores are the probabilities of yes, scaled.
    yes = torch.tensor([model.explain("red", label=label).logit for label in model.classes_]).sigmoid()
    assert (yes / yes.sum()).tolist() == pytest.approx(model.predict_proba(["red"])[0], abs=1e-4)

    everything = TEXTS + COLOURS, LABELS + ["colour"] * 24
    model.set_params(warm_start=True, epochs=1, dev_share=0).fit(*everything)
    assert not same_encoder(model, first) and model.score(*everything) > 0.9


def test_a_regressor_keeps_the_range_that_the_rows_lack(tmp_path):
    numbers = [{"animal": 10.0, "city": 20.0, "food": 30.0}[label] for label in LABELS]
    first = Regressor(**FAST).fit(TEXTS, numbers, out=tmp_path / "first")
    high = COLOURS, np.linspace(29, 31, 24)
    model = Regressor(tmp_path / "first", **BRIEF).fit(*high, out=tmp_path / "second")
    assert same_encoder(model, first) and model.score(TEXTS, numbers) > first.score(TEXTS, numbers) - 0.04
    assert model.predict(COLOURS).mean() > first.predict(COLOURS).mean() + 1
    assert same_encoder(Regressor(tmp_path / "second", **BRIEF).fit(*high), first)  # It still knows its whole range.
    assert not same_encoder(Regressor(tmp_path / "second", **BRIEF).fit(TEXTS[::5], numbers[::5]), first)


def test_gaussians_have_their_groups_covariances_and_stand_for_no_single_vector():
    rng = np.random.default_rng(0)
    deviations = np.array([[3, 1, 0.2], [0.2, 1, 3]])
    groups = np.array([0] * 2000 + [1] * 2000 + [2])
    vectors = np.vstack([rng.normal(size=(4000, 3)) * deviations[groups[:-1]] + 20 * groups[:-1, None], [[22, 22, 22]]])
    gaussians = Gaussians.fit(vectors.astype(np.float32), groups)
    assert gaussians.sizes.tolist() == [2000, 2001]
    drawn, drawn_groups = gaussians.stand_ins()
    for group in (0, 1):
        assert drawn[drawn_groups == group].std(axis=0) == pytest.approx(deviations[group], rel=0.1)
    assert tiny(dev_share=0).fit(["dog", "paris", "soup"], ["animal", "city", "food"])._fitted.summary is None


def test_missing_columns_are_unknown_and_thresholds_stay():
    table = pd.get_dummies(LABELS).astype(int)
    model = tiny(multi_label=True, threshold=0.34, warm_start=True).fit(TEXTS, table)
    update = pd.DataFrame({"city": [*table["city"], *[0] * 24], "colour": [0] * 96 + [1] * 24})
    model.set_params(threshold=0.5, epochs=1).fit(TEXTS + COLOURS, update)
    predicted = pd.DataFrame(model.predict(TEXTS + COLOURS), columns=model.class_names_)
    assert (predicted[:96][table.columns] == table).to_numpy().mean() > 0.98 and predicted["colour"][96:].mean() > 0.7
    assert model.thresholds_.tolist() == [0.34] * 4 and model.dev_scores_["micro_f1"] > 0.8


def test_a_tagger_keeps_the_kinds_that_the_rows_leave_unmarked():
    sentences, tags = tagged_examples()
    model = Tagger(**FAST, warm_start=True).fit(sentences, tags)
    colours = [text.split() for text in COLOURS]
    known = {word for sentence in sentences for word in sentence}
    colour_tags = [["O" if word in known else "B-colour" for word in sentence] for sentence in colours]
    only_cities = [[tag if tag.endswith("city") else "O" for tag in row] for row in tags]
    model.set_params(epochs=2).fit(sentences + colours, only_cities + colour_tags)
    assert model.score(sentences, tags) > 0.96 and model.score(colours, colour_tags) > 0.7


def test_shared_names_that_the_head_does_not_predict_are_other_labels(saved):
    by_length = ["animal" if len(text) > 25 else "city" for text in TEXTS]
    with pytest.warns(MinibertWarning, match=r"\(animal, city, food\) are dropped, since it does not predict"):
        assert len(Classifier(saved, **BRIEF, dev_share=0).fit(TEXTS, by_length).classes_) == 2
    mistakes = [{"animal": "city", "city": "animal"}[label] for label in LABELS[:16] + LABELS[24:40]]
    assert len(Classifier(saved, **BRIEF, dev_share=0).fit(TEXTS[:16] + TEXTS[24:40], mistakes).classes_) == 3


def test_a_kept_head_moves_on_to_windows(saved):
    texts = ["and so on " * 180 + word for word in ("dog", "paris", "soup")]
    model = Classifier(saved, **BRIEF).fit(texts, ["animal", "city", "food"])
    assert model.recipe_["long"] == "windows"


def test_an_update_may_move_on_to_windows(classifier, saved):
    texts = ["and so on " * 6 + text for text in COLOURS]
    model = Classifier(saved, **BRIEF, warm_start=True, long="windows", max_length=24).fit(texts, ["colour"] * 24)
    assert torch.equal(model.network.pooler.dense.weight, classifier.network.pooler.dense.weight)
    assert model.score(TEXTS, LABELS) > 0.96 and model.score(texts, ["colour"] * 24) > 0.7


def test_a_regressor_keeps_its_head_for_the_far_end_of_its_own_scale_but_not_for_another(tmp_path):
    numbers = np.array([{"animal": 10.0, "city": 20.0, "food": 30.0}[label] for label in LABELS])
    first = Regressor(**FAST).fit(TEXTS, numbers, out=tmp_path)
    foods = [text for text, label in zip(TEXTS, LABELS, strict=True) if label == "food"]
    far_out = np.linspace(70, 110, len(foods))
    for warm_start in (None, True):
        model = Regressor(tmp_path, **BRIEF, warm_start=warm_start).fit(foods, far_out)
        assert same_encoder(model, first) and model.predict(CITIES).mean() == pytest.approx(20, abs=4)

    with pytest.warns(MinibertWarning, match="the numbers of .* are dropped, since the new ones are on another scale"):
        model = Regressor(tmp_path, **BRIEF, dev_share=0).fit(TEXTS, 100 * numbers)
    assert model.predict(TEXTS).mean() == pytest.approx(2000, rel=0.2)

    model = Regressor(tmp_path, **BRIEF, warm_start=True).fit(foods, 1000 * far_out)
    assert model.predict(foods).mean() == pytest.approx(90_000, rel=0.3)
    edit_json(tmp_path / "config.json", lambda config: config.pop("minibert"))  # as `transformers` would save it
    assert Regressor(tmp_path, **BRIEF, warm_start=True).fit(TEXTS, numbers / 2).scale_ > 1


def test_a_classifiers_mistakes_are_seldom_taken_for_another_task_and_another_task_seldom_for_them():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=5000)
    is_true = np.eye(4, dtype=bool)[labels]
    scores = torch.tensor(2 * is_true + rng.normal(size=is_true.shape)).softmax(dim=1).numpy()
    is_given = scores == scores.max(axis=1, keepdims=True)
    mistakes = np.flatnonzero(~is_given[is_true] & (labels < 2))

    corrections, others = [], []
    for _ in range(50):
        rows = rng.choice(mistakes, 40, replace=False)
        corrections.append(are_unrelated(is_true[rows], is_given[rows], scores[rows], own_score=0.8))
        rows = rng.choice(len(labels), 100, replace=False)
        others.append(are_unrelated(is_true[rng.choice(mistakes, 100)], is_given[rows], scores[rows], own_score=0.8))
    assert sum(corrections) == 0 and sum(others) >= 47


@pytest.fixture(scope="module")
def by_column(tmp_path_factory):
    """A folder with a multi-label model that has learned from a column for each label."""
    folder = tmp_path_factory.mktemp("by_column")
    tiny(multi_label=True).fit(TEXTS, pd.get_dummies(LABELS).astype(int), out=folder)
    return folder


def table_of(path, columns):
    table = pd.get_dummies(LABELS + ["colour"] * 24).astype(int)[columns]
    table.assign(text=TEXTS + COLOURS).to_csv(path, index=False)
    return path


def test_shared_names_that_a_multi_label_head_does_not_predict_are_other_labels(by_column):
    by_length = [["animal"] if len(text) > 25 else ["city"] for text in TEXTS]
    with pytest.warns(MinibertWarning, match="are dropped, since it does not predict"):
        assert len(Classifier(by_column, **BRIEF, multi_label=True, dev_share=0).fit(TEXTS, by_length).classes_) == 2


@pytest.mark.parametrize("columns", [["city", "colour"], ["colour"]])
def test_after_an_update_with_some_columns_a_model_is_scored_on_all(columns, by_column, cli, tmp_path):
    flags = [f"--label-column={column}" for column in columns]
    data = table_of(tmp_path / "some.csv", columns)
    cli("train", data, "--model", by_column, "--out", tmp_path / "m", "--epochs", 1, "--warm-start", *flags)

    everything = ["animal", "city", "colour", "food"]
    scores = json.loads(cli("evaluate", tmp_path / "m", table_of(tmp_path / "all.csv", everything), "--json").out)
    assert {name: each["support"] for name, each in scores["per_label"].items()} == dict(
        zip(everything, [32, 32, 24, 32], strict=True)
    )
    assert scores["micro_f1"] > 0.85
    said = cli("evaluate", tmp_path / "m", table_of(tmp_path / "old.csv", ["animal", "city", "food"])).err
    assert "no column is read for colour" in said


def test_test_rows_and_a_student_get_the_labels_whose_columns_the_training_table_lacks(by_column, cli, tmp_path):
    some, whole = table_of(tmp_path / "a.csv", ["animal", "city"]), table_of(tmp_path / "b.csv", list(THINGS))
    flags = ("--epochs", 1, "--json", "--out")
    scores = json.loads(cli("train", some, "--model", by_column, "--test", whole, *flags, tmp_path / "m").out)["test"]
    assert scores["per_label"]["food"]["support"] == 32
    said = cli("distill", by_column, some, "--copies", 0, *flags, tmp_path / "student").err
    assert "no column is read for food, so the teacher's answers alone are learned" in said


def test_a_new_labels_column_is_not_passed_over_in_silence(by_column, cli, tmp_path):
    data = table_of(tmp_path / "a.csv", ["animal", "city", "food", "colour"])
    train = ("train", data, "--model", by_column, "--epochs", 1, "--out")
    [advice] = re.findall("'colour' are not read; if they are labels, give (.*)", cli(*train, tmp_path / "a").err)
    cli(*train, tmp_path / "b", *shlex.split(advice))
    assert sorted(Checkpoint(tmp_path / "b").head.outputs) == ["animal", "city", "colour", "food"]


def test_dev_rows_of_one_label_do_not_rescale_the_scores_of_the_others(saved):
    plain = Classifier(saved, **BRIEF, dev_share=0.2).fit(CITIES, ["city"] * 32)
    with pytest.warns(MinibertWarning, match="not calibrated again, since dev has no rows of animal, food"):
        model = Classifier(saved, **BRIEF, dev_share=0.2, calibrate=True).fit(CITIES, ["city"] * 32)
    assert torch.equal(flat_weights(model), flat_weights(plain))


def test_a_tagger_learns_a_kind_whose_words_it_was_taught_to_leave_unmarked():
    sentences, tags = tagged_examples()
    without_food = [["O" if tag.endswith("food") else tag for tag in row] for row in tags]
    without_cities = [["O" if tag.endswith("city") else tag for tag in row] for row in tags]
    model = Tagger(**FAST, warm_start=True).fit(sentences, without_food)
    model.set_params(epochs=None, lr=None, batch_size=None).fit(sentences, without_cities)
    per_entity = model.evaluate(sentences, tags)["per_entity"]
    assert per_entity["food"]["recall"] > 0.7 and per_entity["city"]["f1"] > 0.96
