"""A refusal's advice is followed to the letter, and the command then reads all of the rows."""

import json
import re
import shlex
import shutil

import pytest

from minibert import MinibertError
from minibert.cli.advice import FLAG, for_command
from minibert.cli.arguments import build_parser
from minibert.errors import in_command
from minibert.runtime import advice_on_memory
from tests.support import examples, tagged_examples, tiny, write_csv

TEXTS, LABELS = (column[::8] for column in examples())
ROWS = list(zip(TEXTS, LABELS, strict=True))
TRAIN = "train --out new --model bert-tiny --epochs 1 --dev-share 0"

# Each command is refused, and its message has the advice that follows. After a "=" comes what the user fills in.
ADVICE = [
    (f"{TRAIN} several.jsonl", "--multi-label"),
    (f"{TRAIN} tags.conll --task classify", "--task tag"),
    (f"{TRAIN} rows.csv --negatives 1", "--aux aa"),
    (f"{TRAIN} rows.csv --threshold 0.3", "--multi-label"),
    (f"{TRAIN} rows.csv --patience 1", "--dev=rows.csv"),
    (f"{TRAIN} rows.csv --precision int8", "--precision auto"),
    (f"{TRAIN} rows.csv --device cuda:99", "--device cpu"),
    (f"{TRAIN} rows.csv --log taken.jsonl", "--overwrite"),
    (f"{TRAIN} rows.csv --out old", "--overwrite"),
    (f"{TRAIN} named.csv --text-column note", "--label-column=kind"),
    (f"{TRAIN} named.csv --text-column note --label-column kind --task regress", "--label-column=size"),
    (f"{TRAIN} rows.csv --max-length 600", "--max-length 512"),
    (f"{TRAIN} rows.dat", "--format=csv"),
    (f"{TRAIN} windows.csv", "--encoding=cp1252"),
    (f"{TRAIN} open.csv", "--quote none"),
    ("post-train rows.csv --out new --model bert-tiny --epochs 1 --objective mlm-nsp", "--objective mlm"),
    ("post-train rows.csv --out new --model bert-tiny --epochs 1 --max-length 600", "--max-length 512"),
    ("pretrain rows.csv --out new --epochs 1 --hidden-size 200", "--heads=2"),
    ("evaluate pairs named.csv --text-column note --label-column kind", "--pair-column=size"),
    ("predict pairs named.csv --text-column note", "--pair-column=size"),
    ("evaluate old both.csv", "--text-column=sentence2"),
    ("predict pairs --text see", "--pair=dog"),
    ("explain pairs see", "--pair=dog"),
    ("inspect see --model pairs --out new.html", "--pair=dog"),
    ("predict old rows.csv --out taken.jsonl", "--overwrite"),
]


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    tiny(epochs=1, dev_share=0).fit([("see", text) for text in TEXTS], LABELS, out=folder)
    return folder


@pytest.fixture
def files(saved, pairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(saved, "old")  # One command replaces it.
    (tmp_path / "pairs").symlink_to(pairs)
    table = write_csv(tmp_path / "rows.csv", [("text", "label"), *ROWS]).read_text()
    write_csv("named.csv", [("note", "kind", "size"), *((text, label, len(text)) for text, label in ROWS)])
    write_csv("both.csv", [("sentence1", "sentence2", "label"), *(("see", *row) for row in ROWS)])
    sentences = zip(*(column[-len(ROWS) :] for column in tagged_examples()), strict=True)
    contents = {
        "rows.dat": table,
        "windows.csv": table.replace("dog", "dog é"),
        "open.csv": table.replace("dog", '"dog', 1),
        "several.jsonl": "\n".join(json.dumps({"text": text, "label": [label, "all"]}) for text, label in ROWS),
        "tags.conll": "\n\n".join("\n".join(map(" ".join, zip(*each, strict=True))) for each in sentences),
        "taken.jsonl": "",
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content, encoding="cp1252")


@pytest.mark.parametrize(("command", "advice"), ADVICE)
def test_the_advice_works(command, advice, cli, files):
    arguments = shlex.split(command)
    status, _, message = cli(*arguments, "--quiet")
    assert (status, message.count("\n")) == (2, 1)
    assert advice.partition("=")[0] in message
    usage = build_parser().parse_args(arguments).command.format_usage()
    assert set(re.findall(FLAG, message)) <= set(re.findall(FLAG, usage))

    if "--label-column kind --task" in command:  # This flag adds a column, so a user would replace it.
        arguments = shlex.split(command.replace("--label-column kind", ""))
    status, _, said = cli(*arguments, *advice.split())
    assert status == 0, said
    assert arguments[0] != "train" or f"{len(ROWS)} train" in said


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("train rows.csv --model old --out old", "choose another folder"),
        ("distill old rows.csv --out old", "choose another folder"),
        ("post-train tags.conll --model bert-tiny --out new", "a text on each line"),
        ("embed tags.conll --model bert-tiny --out new.npy", "a text on each line"),
        ("probe absent.csv --model bert-tiny", "demo"),
    ],
)
def test_no_flag_is_advised_where_none_would_help(command, remedy, cli, files):
    assert cli(*command.split()).err.endswith(f"{remedy}\n")


def test_post_training_out_of_memory_is_not_sent_to_another_command():
    command = build_parser().parse_args(["post-train", "corpus", "--out", "new"]).command
    before = in_command.set(True)
    with pytest.raises(MinibertError) as refusal, advice_on_memory():
        raise MemoryError
    in_command.reset(before)
    assert for_command(str(refusal.value), command).endswith(
        "--max-length, or a smaller --batch-size and a larger --accumulate"
    )


def test_a_flag_for_a_second_file_is_said_to_hold_for_the_first_too(cli, files):
    said = cli(*TRAIN.split(), "rows.csv", "--test", "windows.csv").err
    assert said.endswith("--encoding; but a flag holds for rows.csv too, so it is best to save both alike\n")
    assert "both alike" not in cli(*TRAIN.split(), "windows.csv").err
