"""Users' files through the commands' flags."""

import json
import re
import shlex
from contextlib import nullcontext

import pandas as pd
import pytest

from minibert import MinibertError, MinibertWarning
from minibert.cli.arguments import build_parser
from minibert.cli.sources import Reader
from minibert.data.arrays import as_columns

TEXTS, LABELS = ["a dog; or, a wolf", "cold soup", "the tiger ran"], ["animal", "food", "animal"]
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})
PER_LABEL = "id,text,animal,fast food\n1,a dog,1,0\n2,a dog in the soup,1,1\n3,nothing,0,0\n4,soup,0,1\n"


def lines(form):
    return "".join(form.format(text=text, label=label) + "\n" for text, label in zip(TEXTS, LABELS, strict=True))


def reader(*flags, **settings):
    return Reader(build_parser().parse_args(["evaluate", "model", "data", *flags]), **settings)


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return str(tmp_path / name)

    return write


REFUSED = {
    "headless.tsv": (lines("{text}\t{label}"), ""),
    "label-first.csv": (lines('{label},"{text}"'), ""),
    "numbered.tsv": ("".join(f"{n}\t{TEXTS[n]}\t{LABELS[n]}\n" for n in range(3)), ""),
    "too-few-names.tsv": (lines("web\t{label}\t\t{text}"), "--columns label,text"),
    "too-many-names.csv": (lines('"{text}",{label}'), "--columns id,text,label"),
    "at.txt": (lines("{text}@{label}"), ""),
    "at-named.txt": (lines("{text}@{label}"), "--columns text,label"),
    "at-header.txt": ("text@label\n" + lines("{text}@{label}"), ""),
    "bars.txt": (lines("{label}|||{text}"), "--columns label,text"),
    "apostrophes.csv": (lines("{label};'{text}'"), ""),
    "apostrophes-named.csv": (lines("{label};'{text}'"), "--columns label,text"),
    "apostrophes-header.csv": ("'text','label'\n" + lines("'{text}','{label}'"), ""),
    "wrong-separator.tsv": ("text\tlabel\n" + lines("{text}\t{label}"), "--separator ,"),
    "never-quoted.csv": ("text|label|size\n" + lines('{text}|{label}|"big" one'), ""),
    "pandas.jsonl": (FRAME.to_json(), ""),
    "list.jsonl": (FRAME.to_json(orient="records"), ""),
    "indented.jsonl": (FRAME.to_json(orient="records", indent=2), ""),
}


def advice(path, flags):
    """The flags at the end of the refusal."""
    with pytest.raises(MinibertError) as refusal:
        reader(*flags).labelled(path)
    assert str(refusal.value).startswith(f"{path}, line ") and "\n" not in str(refusal.value)
    return shlex.split(re.search(r".*(?:give|as in) (--.*?)(?:, with which.*)?$", str(refusal.value))[1])


@pytest.mark.parametrize("name", REFUSED)
def test_the_advice_in_a_refusal_leads_to_the_right_rows(file, name):
    path, flags = file(name, REFUSED[name][0]), REFUSED[name][1].split()
    assert reader(*flags, *advice(path, flags)).labelled(path) == (TEXTS, LABELS)


def test_a_column_for_each_label_trains_and_evaluates(cli, file, tmp_path):
    path, model = file("rows.csv", PER_LABEL), tmp_path / "model"
    flags = advice(path, [])
    status, _, err = cli("train", path, "--out", model, "--model", "bert-tiny", "--epochs", 1, *flags)
    assert status == 0 and "read text from 'text'; label from 'animal', 'fast food'" in err
    scores = json.loads(cli("evaluate", model, path, *flags, "--threshold", 0, "--json").out)
    assert (scores["rows"], list(scores["per_label"])) == (4, ["animal", "fast food"])
    assert scores["micro_f1"] == pytest.approx(2 / 3)


def test_a_label_column_of_zeros_is_pointed_out(file):
    per_label = reader("--label-column", "a", "--label-column", "b", multi_label=True)
    with pytest.warns(MinibertWarning, match=r"no row has the label\(s\) b,"):
        per_label.labelled(file("r.csv", "text,a,b\nx,1,0\n"), "train")


def test_commands_name_the_columns_that_they_read(cli, saved, file):
    path = file("rows.csv", "subject,body,kind\nsoup,dog,food\ndog,soup,animal\n")
    flags = ("--text-column", "subject", "--label-column", "kind")
    assert f"{path}: read text from 'subject'; label from 'kind'\n" in cli("evaluate", saved, path, *flags).err
    assert f"{path}: read text from 'body'\n" in cli("predict", saved, path).err
    assert cli("predict", saved, path, "--quiet").err == ""


def test_the_training_files_columns_are_remembered(file, capsys):
    both = file("both.csv", "Subject,body,reply,kind,label\na,b,c,d,e\n")
    training = reader("--text-column", "subject", "--pair-column", "reply", "--label-column", "kind")
    training.labelled(both, "train")
    columns = json.loads(json.dumps(training.columns))
    assert columns == {"text": ["Subject"], "pair": ["reply"], "label": ["kind"]}
    assert reader(columns=columns).labelled(both) == ([("a", "c")], ["d"])
    assert reader("--text-column", "body", columns=columns).labelled(both) == ([("b", "c")], ["d"])

    later = reader(columns=columns)
    with pytest.warns(MinibertWarning, match="training was on pairs"):
        assert later.labelled(file("usual.csv", "body,label\nb,e\n")) == (["b"], ["e"])
    later.tell_columns()
    assert "'body'; label from 'label' (in training: text from 'Subject'; label from 'kind')" in capsys.readouterr().err


def test_remembered_columns_leave_plain_lines_plain(file):
    rows = reader(columns={"text": ["subject"]}).rows(file("texts.txt", "one, two\nthree\n"))
    assert [row.text for row in rows] == ["one, two", "three"]


def test_json_rows_that_change_their_columns_are_pointed_out(file):
    with pytest.warns(MinibertWarning, match="line 2: .*text from 'body'"):
        list(reader().rows(file("rows.jsonl", '{"text": "a", "body": "b"}\n{"body": "c"}\n')))


@pytest.mark.parametrize(
    ("name", "content", "where"),
    [
        ("rows.txt", "dog\n\n \nsoup\n", "line 2, 3"),
        ("fasttext.txt", "__label__a dog\n\n__label__b\n__label__b soup\n", "line 2, 3"),
        ("rows.csv", "id,text\n1,dog\n2,\n3, \n4,soup\n", "line 3, 4"),
        ("one-column.csv", 'text\ndog\n\n" "\nsoup\n\n', "line 3, 4"),
        ("rows.jsonl", '{"text": "dog"}\n{"text": null}\n{"text": NaN}\n{"text": "soup"}\n', "line 2, 3"),
        ("rows.json", '["dog", null, "", "soup"]', "item 2, 3"),
    ],
)
def test_blank_texts_keep_their_places_with_one_warning(cli, saved, file, name, content, where):
    _, out, err = cli("predict", saved, file(name, content), "--json", "--quiet")
    assert [json.loads(line)["label"] for line in out.splitlines()][::3] == ["animal", "food"]
    assert err.count("\n") == 1 and f"2 row(s) have a blank text, on {where};" in err


def test_a_blank_cell_in_a_sheet_of_one_column_keeps_its_place(tmp_path):
    pd.DataFrame({"text": ["dog", None, "soup"]}).to_excel(tmp_path / "rows.xlsx", index=False)
    with pytest.warns(MinibertWarning, match="blank text, on line 3"):
        assert [row.text for row in reader().to_predict(str(tmp_path / "rows.xlsx"))] == ["dog", "", "soup"]


@pytest.mark.parametrize("flags", ["--quote ab", "--separator=", "--encoding hex", "--separator @ --quote @"])
def test_a_flag_that_cannot_be_is_one_line(cli, saved, table, flags):
    status, _, err = cli("evaluate", saved, table, *flags.split())
    assert (status, err.count("\n")) == (2, 1) and re.match(r"--\w+", flags)[0] in err


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("message,type\nhello,image\nthanks,text\nbye,image\n", ["hello", "thanks", "bye"]),
        (",message,type\n0,hello,text\n1,label,id\n", ["hello", "label"]),
        ("message,type\na;text;b,image\n", ["a;text;b"]),
        ("message\nhello\ntext\n", ["hello", "text"]),
    ],
)
def test_the_first_row_is_the_header_if_it_has_the_wanted_columns(file, content, texts):
    later = reader(columns={"text": ["message"], "label": ["label"]})
    assert [row.text for row in later.rows(file("rows.csv", content))] == texts


def test_a_type_that_is_often_text_makes_no_header(file):
    with pytest.raises(MinibertError, match="line 1: no text column among 'note', 'type'"):
        list(reader().rows(file("rows.csv", "note,type\nhello,image\nthanks,text\nbye,text\n")))


def trained_on(read, path, *flags):
    """A reader with no flags, for a model that was trained on this file with these."""
    training = reader(*flags)
    read(training, path, "train")
    return reader(columns=as_columns(training.columns), known_labels=LABELS)


def test_the_flags_of_the_training_file_are_remembered(file, tmp_path, capsys):
    (tmp_path / "a.txt").write_text(lines("{label}@{text} é"), encoding="cp1252")
    flags = "--columns label,text --separator @ --encoding cp1252"
    later = trained_on(Reader.labelled, str(tmp_path / "a.txt"), *flags.split())
    assert [row.text for row in later.rows(str(tmp_path / "a.txt"))] == [f"{text} é" for text in TEXTS]
    later.tell_columns()
    assert f"read text from 'text', with {flags}" in capsys.readouterr().err

    # Files of another layout or encoding are read as they are, and a header is never taken for a row.
    assert later.labelled(file("b.txt", lines("{label}@{text} é"))).texts[1] == "cold soup é"
    assert later.labelled(file("c.txt", "text\tlabel\n" + lines("{text}\t{label}"))) == (TEXTS, LABELS)
    assert [row.text for row in later.rows(file("d.txt", "one\ntwo\n"))] == ["one", "two"]
    with pytest.raises(MinibertError, match="line 1"):
        later.labelled(file("e.txt", "note@kind\n" + lines("{text}@{label}")))


def test_a_taggers_fields_are_remembered(file, capsys):
    path = file("a.conll", "ada Ada NOUN B-PER\nleave left VERB O\n")
    later = trained_on(Reader.tagged, path, "--text-column", "2", "--label-column", "3")
    assert later.tagged(path, "test") == ([["Ada", "left"]], [["NOUN", "VERB"]])
    later.tell_columns()
    assert "text from 'field 2 of 4'; label from 'field 3 of 4', as CoNLL's columns" in capsys.readouterr().err
    assert later.tagged(file("b.conll", "Bo NOUN\nran VERB\n"), "test") == ([["Bo", "ran"]], [["NOUN", "VERB"]])


def test_a_format_without_columns_is_named(file, capsys):
    fasttext = reader()
    fasttext.labelled(file("rows.txt", lines("__label__{label} {text}")))
    fasttext.tell_columns()
    assert "rows.txt: read as fastText's lines" in capsys.readouterr().err


@pytest.mark.parametrize("line", [1, 4])
def test_a_faulty_row_of_tagged_json_is_named_with_no_task(cli, file, tmp_path, line):
    rows = [{"words": ["Ada", "left"], "tags": ["B-PER", "O"][: 2 - (number == line)]} for number in range(1, 6)]
    path = file("rows.jsonl", "\n".join(map(json.dumps, rows)))
    assert f"line {line}: there are 2 words and 1 tags" in cli("train", path, "--out", tmp_path / "m").err


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ("text;score\na;3,5\nb;-1.234,5\nc;1.200\nd;2", [3.5, -1234.5, 1200, 2]),
        ("text;score\na;3,125\nb;1,250", [3.125, 1.25]),
        ("text;score\na;3.125\nb;1.250", [3.125, 1.25]),
        ("text\tscore\na\t0,125\nb\t1,250", [0.125, 1.25]),
        ("text\tscore\na\t3,125\nb\t1,250", None),
        ("text;score\na;3,5\nb;1.5", None),
    ],
)
def test_decimal_commas_are_read_where_they_can_mean_nothing_else(file, content, numbers):
    with nullcontext() if numbers else pytest.raises(MinibertError, match="line 2: .* decimal point"):
        assert reader().numbers(file("rows.csv", content), "train").labels == numbers
