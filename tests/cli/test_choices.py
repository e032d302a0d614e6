"""What a command chooses for the user: the model to start from, and the advice that it can follow."""

import re
import shutil

import pytest

from minibert import Classifier, MinibertError
from minibert.checkpoint.hub import DEFAULT_MODEL, SHORT_NAMES
from minibert.checkpoint.reading import Checkpoint
from minibert.cli.default_model import MULTILINGUAL_MODEL
from minibert.errors import argument
from minibert.training.trainer import Trainer
from tests.support import examples, write_csv

RUSSIAN = [("посылка пришла поздно вечером", "delay"), ("крышка треснула при доставке", "damage")] * 2


@pytest.fixture
def train(cli, monkeypatch, tmp_path):
    """BERT tiny stands in for both defaults. Gives the model that a run began with, and what the command said."""
    for name in (DEFAULT_MODEL, MULTILINGUAL_MODEL):
        monkeypatch.setitem(SHORT_NAMES, name, SHORT_NAMES["bert-tiny"])
    monkeypatch.setattr("minibert.checkpoint.hub.WEIGHTS", tmp_path)

    def run(rows, *flags, command=("train",)):
        data = write_csv(tmp_path / "rows.csv", [("text", "label"), *rows])
        status, _, err = cli(*command, data, "--out", tmp_path / "m", "--epochs", 2, *flags)
        record = Checkpoint(tmp_path / "m").minibert_section.get("training", {}) if status == 0 else {}
        return record.get("run", {}).get("model"), err

    return run


def test_the_default_model_can_read_the_texts(train):
    model, err = train(RUSSIAN)
    assert model == MULTILINGUAL_MODEL and f"so {MULTILINGUAL_MODEL} is used" in err.splitlines()[0]
    assert train(RUSSIAN, "--resume")[0] == MULTILINGUAL_MODEL
    assert train(RUSSIAN, "--overwrite", "--model", DEFAULT_MODEL)[0] == DEFAULT_MODEL
    assert train([("the parcel is late", "delay"), ("the lid broke", "damage")], "--overwrite")[0] == DEFAULT_MODEL
    numbered = [(f"{text} {number}", label) for number, (text, label) in enumerate(RUSSIAN * 6)]
    assert train(numbered, "--overwrite", command=("post-train",))[0] == MULTILINGUAL_MODEL


def test_a_run_that_began_in_english_goes_on_so(train, monkeypatch):
    def stop(*arguments):
        end_epoch(*arguments)
        raise KeyboardInterrupt

    end_epoch = Trainer.end_epoch
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "end_epoch", stop)
        assert "stopped" in train(RUSSIAN, "--model", DEFAULT_MODEL)[1]
    model, err = train(RUSSIAN, "--resume")
    assert model == DEFAULT_MODEL and "is used" not in err


def test_advice_for_another_command_says_so_and_works(cli, tmp_path):
    texts, labels = (column[::12] for column in examples())
    data = write_csv(tmp_path / "rows.csv", [("text", "label"), *zip(texts, labels, strict=True)])
    flags = ("--model", "bert-tiny", "--epochs", 1, "--long", "windows", "--max-length", 16)
    predict = ("predict", tmp_path / "m", "--text", "and so on " * 20)
    assert "new run" not in cli("train", data, "--out", tmp_path / "m", *flags, "--max-windows", 2).err
    flag, command = re.search(r"raise (\S+), in a new run of minibert (\w+)", cli(*predict).err).groups()
    shutil.rmtree(tmp_path / "m")
    assert cli(command, data, "--out", tmp_path / "m", *flags, flag, 8).status == 0
    assert cli(*predict).err == ""


def test_a_remedy_that_the_command_lacks_is_left_out(cli, saved, table, tmp_path, monkeypatch):
    def never_predicts(*_, **__):
        raise MinibertError(f"try more {argument('epochs')}, or {argument('class_weights', 'balanced')}")

    monkeypatch.setattr(Classifier, "_fit", never_predicts)
    flags = (table, "--out", tmp_path / "m", "--model", "bert-tiny")
    assert cli("distill", saved, *flags, "--copies", 0).err.endswith("try more --epochs\n")
    assert cli("train", *flags).err.endswith("try more --epochs, or --class-weights balanced\n")
