import csv
import io
import json
import re
import subprocess
import sys

import pytest

from minibert.checkpoint.reading import Checkpoint
from minibert.evaluation import wilson_interval
from tests.support import write_csv

TINY = ("--model", "bert-tiny")
AWKWARD = [
    "type [SEP] or [MASK]",
    "",
    " \t",
    "ok👍",
    "=1+1 stars",
    "@home",
    "<i>x</i>\x1b[2J",
    "two\nlines",
    "cut \ud83d",
]


@pytest.fixture
def awkward(tmp_path):
    path = tmp_path / "awkward.jsonl"
    path.write_text("\n".join(json.dumps({"id": f"+id{n}", "text": text}) for n, text in enumerate(AWKWARD)))
    return path


def test_train_summarises_trains_and_scores(cli, table, tmp_path):
    options = ("--epochs", 3, "--batch-size", 8, "--max-length", 8, "--json")
    status, out, err = cli("train", table, "--out", tmp_path / "model", "--test", table, *TINY, *options)
    assert status == 0 and json.loads(out)["test"]["rows"] == 96 and len(json.loads(out)["history"]) == 3
    summary = ("87 train, 9 dev, 96 test", "animal 29", "longest 13", "25.0% of texts truncated", "0.00% unknown")
    assert all(part in err for part in (*summary, "87 test texts also in train", "tokens/s")), err


def test_evaluate(cli, saved, table):
    scores = json.loads(cli("evaluate", saved, table, "--json").out)
    assert scores.keys() >= {"rows", "accuracy", "macro_f1", "macro_precision", "micro_f1", "per_label"}
    text = " ".join(cli("evaluate", saved, table).out.split())
    low, high = wilson_interval(96 * scores["accuracy"], 96)
    assert f"accuracy {scores['accuracy']:.4f} (95% interval {low:.4f} to {high:.4f}) majority baseline 0.3333" in text
    assert "label precision recall F1 rows" in text and "true \\ predicted animal city food" in text


def test_predict_answers_every_row_in_order(cli, saved, awkward):
    rows = [json.loads(line) for line in cli("predict", saved, awkward, "--json").out.splitlines()]
    assert [(row["row"], row["id"]) for row in rows] == [(n + 1, f"+id{n}") for n in range(len(AWKWARD))]
    assert all(list(row) == ["row", "id", "label", "scores"] for row in rows)
    assert [sum(row["scores"].values()) for row in rows] == pytest.approx([1] * len(AWKWARD))
    out = cli("predict", saved, awkward).out
    assert len(out.splitlines()) == len(AWKWARD) and "\x1b" not in out


def test_no_cell_of_csv_output_is_a_formula(cli, saved, awkward, tmp_path):
    assert cli("predict", saved, awkward, "--out", tmp_path / "out.csv").status == 0
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(AWKWARD) and (rows[4]["id"], rows[4]["text"]) == ("'+id4", "'=1+1 stars")
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


def test_a_bad_row_leaves_the_earlier_output_file_alone(cli, saved, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n{"text"\n')
    (tmp_path / "out.csv").write_text("mine")
    assert "--overwrite" in cli("predict", saved, "--text", "a", "--out", tmp_path / "out.csv").err
    assert "line 2" in cli("predict", saved, tmp_path / "in.jsonl", "--out", tmp_path / "out.csv", "--overwrite").err
    assert (tmp_path / "out.csv").read_text() == "mine" and len(list(tmp_path.iterdir())) == 2


def test_standard_input_and_texts(cli, saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"soup\r\ndog\r\n")))
    out = cli("predict", saved, "-", "--precision", "int8").out
    assert [line.split("\t")[1] for line in out.splitlines()] == ["food", "animal"]
    assert out == cli("predict", saved, "--text", "soup", "dog", "--precision", "int8").out


def test_a_table_on_standard_input_is_pointed_out(cli, saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"id,Message\n1,soup\n")))
    assert "starts like a table" in cli("predict", saved, "-").err


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        (["a", "b", "A, b"], [], "'a, b' is read as one label.*--multi-label"),
        (["a", "b", "a; b"], ["--multi-label"], "'a; b' is read as one label.*commas\n"),
        (range(21), [], "each of the 21 labels has only one row"),
        (["a", "b"], ["--resume"], "no run to resume"),
        (["a", "b"] * 10, ["--multi-label", "--threshold", "tune"], r"thresholds chosen on dev: a 0\.\d+, b"),
    ],
)
def test_train_says_what_might_surprise(cli, tmp_path, labels, flags, message):
    data = write_csv(
        tmp_path / "rows.csv", [("text", "label"), *((f"soup {n}", label) for n, label in enumerate(labels))]
    )
    assert re.search(message, cli("train", data, "--out", tmp_path / "model", "--epochs", 1, *TINY, *flags).err)


def test_a_closed_pipe_ends_quietly(saved, tmp_path):
    (tmp_path / "many.txt").write_text("dog\n" * 5000)
    command = [sys.executable, "-m", "minibert", "predict", saved, tmp_path / "many.txt", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_multi_label_in_every_command(cli, tmp_path):
    rows = [("Story", "Kinds"), ("dog and soup", "animal, food"), ("nothing", ""), ("cat", "animal")]
    data, model = write_csv(tmp_path / "rows.csv", rows), tmp_path / "model"
    columns = ("--text-column", "story", "--label-column", "kinds")
    assert "3 train" in cli("train", data, "--out", model, "--multi-label", *columns, *TINY).err
    prediction = json.loads(cli("predict", model, "--text", "a", "--threshold", 0, "--json").out)
    assert prediction["labels"] == ["animal", "food"]
    assert json.loads(cli("evaluate", model, data, *columns, "--threshold", 0, "--json").out)["micro_f1"] == 2 / 3
    assert json.loads(cli("explain", model, "a dog", "--label", "food", "--json").out)["label"] == "food"
    assert len(json.loads(cli("heads", model, data, *columns, "--json").out)["importance"]) == 2


def test_an_unknown_flag_points_to_its_commands_help(cli):
    result = cli("tokenize", "soup", "--modle", "bert-tiny")
    assert result.status == 2 and "--modle bert-tiny (see minibert tokenize --help)" in result.err


def test_tokenize(cli):
    result = json.loads(cli("tokenize", "Héllo snowboarder", *TINY, "--json").out)
    assert result["tokens"] == ["[CLS]", "hello", "snow", "##board", "##er", "[SEP]"]
    assert result["ids"][:2] == [101, 7592]
    out = cli("tokenize", "Héllo snowboarder", *TINY).out
    assert "normalised  hello snowboarder" in out and "begins 'boarder' is ##board" in out


def test_fill_mask_and_next_sentence_with_the_default_model(cli):
    assert cli("fill-mask", "Paris is the [MASK] of France.").out.splitlines()[1].startswith("capital")
    follows, does_not = (
        json.loads(cli("next-sentence", "He went to the shop.", second, "--json").out)["is_next"]
        for second in ("He bought milk.", "Penguins are flightless birds.")
    )
    assert follows > 0.9 and does_not < 0.1


def test_explain_in_colour_and_inspect(cli, saved, tmp_path, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "mcheese\x1b[0m" in cli("explain", saved, "some cheese").out
    assert cli("inspect", "some cheese", "--model", saved, "--out", tmp_path / "page.html").status == 0
    assert '"rows": [{"name": "food"' in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.csv --out new", "missing.csv is not a file"),
        ("train rows.csv --out .", "not empty"),
        ("train rows.csv --out rows.csv/model", "is a file"),
        ("train rows.csv --out new --epochs many", "invalid int"),
        ("train rows.csv --out new --model bert-tiny --label-column kind", "no column 'kind' among 'text', 'label'"),
        ("train rows.csv --out new --model nothing", "no model 'nothing'"),
        ("evaluate bert-tiny rows.csv", "not a trained classifier"),
        ("predict . rows.csv", "no config.json"),
        ("predict . rows.csv --out new.xlsx", "end its name in .csv"),
        ("predict . rows.csv --out ./rows.csv --overwrite", "is the input too"),
        ("predict bert-tiny soup", "--text"),
        ("train rows.csv --out new --label-word food=meal", "only with --aux"),
        ("post-train rows.csv --out new --model bert-tiny --objective mlm-nsp", "NSP needs"),
        ("inspect soup --model bert-tiny --out picture.png", "end picture.png in .html"),
        ("nothing", "invalid choice"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(cli, table, monkeypatch, command, message):
    monkeypatch.chdir(table.parent)
    monkeypatch.delattr(Checkpoint, "load")
    status, out, err = cli(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert list(table.parent.iterdir()) == [table]
