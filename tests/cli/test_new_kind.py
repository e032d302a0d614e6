"""A new kind of task gets the commands from one line in their table."""

import json

import numpy as np

from minibert.api.estimator import Estimator
from minibert.cli.kinds import CLI_KINDS, CliKind
from minibert.data.arrays import each_text
from minibert.tasks.kinds import KINDS, Kind
from minibert.tasks.regression import RegressorOptions
from minibert.tasks.task import Objective, Task
from minibert.tasks.tokenized import Targets
from tests.support import examples, write_csv


class Counting(Task):
    kind = "count"
    names = ["count"]
    usual_metric = "exact_share"

    def encode(self, labels, split):
        return Targets([(int(label),) for label in labels], [True] * len(labels), self.names, unseen=[])

    def objective(self, split):
        return CountingLoss(self, split)

    def answer(self, logits):
        return logits[:, 0]

    def evaluate(self, blocks, truth):
        errors = np.concatenate(list(blocks))[:, 0].round() - np.ravel(truth.rows)
        return {"rows": len(errors), "too_high": int((errors > 0).sum()), "exact_share": float(np.mean(errors == 0))}


class CountingLoss(Objective):
    def describe(self):
        return "targets: counts"

    def target(self, encoded):
        return np.float32(encoded[0]), 1.0

    def row_losses(self, outputs, right, weights):
        return (outputs[:, 0] - right).abs() * weights


def new_task(options, texts, labels, earlier):
    return Counting(), Counting().as_split(texts, labels)


def test_a_new_kind_gets_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "count", Kind("Counter", RegressorOptions, new_task, lambda *_: Counting()))

    class Counter(Estimator, kind="count"):
        def stream(self, texts):
            for logits in self._stream(self._model, each_text(texts)):
                yield from ({"count": round(value)} for value in logits[:, 0].tolist())

    monkeypatch.setitem(CLI_KINDS, "count", CliKind("count", Counter))
    rows = [(text, text.count("day")) for text in examples()[0]]
    data, model = write_csv(tmp_path / "rows.csv", [("text", "label"), *rows]), tmp_path / "model"

    trained = cli("train", data, "--task", "count", "--out", model, "--model", "bert-tiny", "--epochs", 1)
    assert trained.out.startswith("dev exact share "), trained.err
    titles = [line.rsplit(maxsplit=1)[0] for line in cli("evaluate", model, data).out.splitlines()]
    assert titles == ["rows", "too high", "exact share"]

    value = json.loads(cli("predict", model, "--text", "soup", "--json").out)["value"]
    assert list(value) == ["count"]
    assert cli("predict", model, "--text", "soup").out == f"1\t{json.dumps(value)}\tsoup\n"
    assert cli("predict", model, data, "--out", tmp_path / "out.csv").status == 0
    assert (tmp_path / "out.csv").read_text().startswith("row,id,value,text,label\n")

    assert cli("heads", model, data).status == 0
    assert cli("inspect", "soup", "--model", model, "--out", tmp_path / "page.html").status == 0
    assert cli("export", model, "--out", tmp_path / "served").status == 0
    assert "explain is for a classifier or a regressor, and this is a counter" in cli("explain", model, "soup").err
    assert "--threshold is for a classifier," in cli("predict", model, "--text", "soup", "--threshold", 0.5).err
