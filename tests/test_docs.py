"""The manual's examples run, its links lead somewhere, and its figures are those of the records."""

import inspect
import re
import shlex

import numpy as np
import pytest
import torch

from experiments.report import pages
from minibert import Bert, Classifier
from minibert.checkpoint.hub import DEFAULT_MODEL, SHORT_NAMES
from tests.support import ROOT

PAGES = {path.name: path for path in pages.pages()}


def text(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text(name), re.DOTALL))


@pytest.fixture
def small_default(monkeypatch, tmp_path):
    """BERT tiny stands in for BERT-base, which would train for minutes."""
    monkeypatch.setitem(SHORT_NAMES, DEFAULT_MODEL, SHORT_NAMES["bert-tiny"])
    monkeypatch.setattr("minibert.checkpoint.hub.WEIGHTS", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("README.md", "cat.html"),
        ("command-line.md", "answers.csv"),
        ("defaults.md", "tiny-support"),
        ("judging.md", "report.html"),
        ("serving.md", "vectors.npy"),
    ],
)
def test_the_commands(name, made, cli, small_default, tmp_path, monkeypatch):
    if name != "defaults.md":  # Only that page shows what the recipe is.
        monkeypatch.setattr("minibert.finetuning.recipe.MAX_EPOCHS", 4)
    for program, *arguments in (shlex.split(line, comments=True) for line in blocks(name, "sh").splitlines()):
        if program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text(encoding="utf-8")
        else:
            assert (result := cli(*arguments)).status == 0
    assert (tmp_path / made).exists()
    if name == "defaults.md":
        assert re.search("recipe: .*", result.err)[0] in text(name)
    if name == "serving.md":
        exec(blocks(name, "python"), names := {})
        assert names["scores"].sum(axis=1) == pytest.approx([1, 1], abs=1e-5)


@pytest.mark.parametrize(("name", "made"), [("README.md", "my-model"), ("python.md", "aa-model")])
def test_the_python_examples(name, made, small_default, monkeypatch):
    monkeypatch.setattr("minibert.finetuning.recipe.MAX_EPOCHS", 8)
    exec(blocks(name, "python"), {})
    assert Classifier.load(made).classes_.tolist() == ["account", "billing", "bug", "delivery"]


def test_numbers_and_tags(capsys):
    names = {}
    exec(blocks("scores-and-tags.md", "python"), names)
    assert names["regressor"].dev_scores_["spearman"] > 0.5 and "London LOC 22 28" in capsys.readouterr().out


def test_questions(capsys, family_folder):
    """A small random model stands in for the published one, which `make parity MODELS=all` tries."""
    names, small = {}, family_folder("roberta", "ForQuestionAnswering")
    exec(blocks("questions.md", "python").replace("deepset/bert-base-cased-squad2", small.as_posix()), names)
    assert len(capsys.readouterr().out.splitlines()) == 3
    assert names["answerer"].score(names["pairs"], names["spans"]) == 1


def test_a_head_and_a_loss_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    names = {}
    exec(blocks("your-own-model.md", "python"), names)
    assert (np.array(names["answers"]) == names["data"].test.labels).mean() > 0.6  # of four labels

    # LoRA has changed only the weights that it corrects, and the saved model answers as the one that was trained.
    saved, (texts, labels) = Classifier.load("lora-model", precision="fp32"), names["data"].test
    np.testing.assert_allclose(saved.predict_proba(texts), names["with_lora"], atol=1e-4)
    assert saved.score(texts, labels) > 0.6
    start = Bert.load("bert-tiny").network.encoder.state_dict()
    changed = [name for name, weight in saved.network.encoder.state_dict().items() if not weight.equal(start[name])]
    assert changed == [f"layers.{layer}.attention.qkv.weight" for layer in (0, 1)]


def test_the_experiments(small_default, tmp_path):
    names = {}
    exec(blocks("experiments.md", "python"), names)
    assert names["vectors"]["layers.1.output"][0].shape == (3, 128) and (tmp_path / "agreement.svg").exists()


def test_every_option_is_documented():
    assert all(f"`{option}`" in text("python.md") for option in inspect.signature(Classifier).parameters)


@pytest.mark.parametrize("name", PAGES)
def test_figures_and_links(name):
    assert text(name) == pages.filled(text(name)), "run make pages"
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", re.sub(r"(?s)```.*?```", "", text(name))):
        target = PAGES[name].parent / (file or name)
        assert target.exists()
        if anchor:  # GitHub leaves a heading's punctuation out
            assert f"#-{anchor}\n" in re.sub("['?:]", "", target.read_text(encoding="utf-8").lower().replace(" ", "-"))
