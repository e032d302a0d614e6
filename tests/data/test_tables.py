"""A file as people really save it gives the rows of a clean one, or a message that names the cause."""

import csv
import gzip
import io
import json
import re
import sys
import warnings
from contextlib import nullcontext

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minibert import MinibertError, MinibertWarning
from minibert.data.columns import Columns
from minibert.data.files import MAX_ROW_CHARACTERS
from minibert.data.labels import Labels
from minibert.data.rows import Source
from minibert.data.tables import NoLabelColumn, SeveralLabels, read_labelled, read_rows

TEXTS, LABELS = ["crème brûlée, twice", "cold soup"], ["yes", "no"]
RECORDS = [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
CLEAN = 'text,label\n"crème brûlée, twice",yes\ncold soup,no\n'


SAVED = {
    "clean.csv": CLEAN,
    "mark.csv": "\ufeff" + CLEAN,
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "no-last-line-end.CSV": CLEAN.strip(),
    "semicolons.csv": "text;label\ncrème brûlée, twice;yes\ncold soup;no\n",
    "hint.csv": "sep=;\ntext;label\ncrème brûlée, twice;yes\ncold soup;no\n",
    "pipes.txt": "text|label\ncrème brûlée, twice|yes\ncold soup|no\n",
    "tabs.csv": "text\tlabel\ncrème brûlée, twice\tyes\ncold soup\tno\n",
    "reordered.tsv": " Category \tstars\tREVIEW\nyes\t5\tcrème brûlée, twice\nno\t1\tcold soup\n",
    "empty-rows.csv": "\n\n" + CLEAN.replace("yes\n", "yes\n,\n\n") + " , \n",
    "dinner.ft.txt": "__label__yes crème brûlée, twice\n\n__label__no cold soup\n",
    "dinner.train": "crème brûlée, twice __label__yes\n__label__no\tcold soup\r\n",
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "really-lines.json": "\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_same_rows_as_a_clean_file(read, name):
    assert read(name, SAVED[name]) == (TEXTS, LABELS)


@pytest.mark.parametrize(("title", "line"), [('Dinner reviews, "May\n\n', 3), ("Review,\n", 2)])
def test_a_title_is_left_out(read, title, line):
    with pytest.warns(MinibertWarning, match=f"the header is on line {line}"):
        assert read("title.csv", title + CLEAN) == (TEXTS, LABELS)


BROKEN = {
    "open-quote.csv": ('text,label\nfine,yes\n"never closed,yes\nswallowed,no\n', "line 3: a quote opens"),
    "two-open-quotes.csv": ('text,label\n"one,yes\n"two,no\n', "line 2: a quote opens"),
    "headless.tsv": ("cold soup\tno\nwarm bread\tyes\n", "line 1: .*no header.*--columns"),
    "other-names.csv": ("dish,verdict\nsoup,no\n", "'dish', 'verdict'.*--text-column"),
    "two-texts.csv": ("review,comment,label\na,b,no\n", "several columns"),
    "one-column.csv": ("text\nsoup, cold\nbread\n", "line 1: no label column among 'text'"),
    "twins.csv": ("text,text,label\na,b,no\n", "rename all but one"),
    "chinese.csv": ("text,label\n汤凉了,差\n".encode("gbk"), "line 2: .* with --encoding$"),
    "bare-comma.csv": ("text,label\nfine,yes\nsoup, cold,no\n", "line 3: 3 cell"),
    "short.csv": ("text,label\nfine,yes\nsoup\n", "line 3: 1 cell"),
    "latin.csv": (CLEAN.encode("cp1252"), "line 2: .*--encoding"),
    "nul.csv": (b"text,label\ngood\0,pos\n", "line 2: there is a NUL character"),
    "wide.csv": (CLEAN.encode("utf-16"), "line 1: .*--encoding"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-9], "cannot read"),
    "empty.csv": ("", "no labelled rows"),
    "cut.jsonl": ('{"text": "a", "label": 1}\n{"text": "b", "lab\n', "line 2: .*not valid JSON"),
    "keyless.jsonl": ('{"text": "a", "label": 1}\n{"label": 2}\n', "line 2: no text column"),
    "several.jsonl": ('{"text": "a", "label": [1, 2]}\n', "line 1: .*--multi-label"),
    "ragged-digits.tsv": ("0100\ta\n010\tb\n", "line 2: 3 classes"),
    "text.xlsx": (CLEAN, "as an Excel workbook"),
    "text.parquet": (CLEAN, "as Parquet"),
    "unknown.dat": (CLEAN, "--format"),
    "huge.csv": ("text,label\n" + "a" * MAX_ROW_CHARACTERS + "aa,no\n", "line 2: .*limit"),
    "huge-cell.csv": (
        'text,note,label\na,"' + ("a" * (MAX_ROW_CHARACTERS // 2) + "\n") * 3 + '",no\n',
        "line 2: .*limit",
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_message_names_the_file_and_the_cause(read, name):
    content, message = BROKEN[name]
    with pytest.raises(MinibertError, match=message) as error:
        read(name, content)
    assert name in str(error.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    assert read("other.csv", CLEAN.encode(encoding), encoding) == (TEXTS, LABELS)


def test_a_row_with_a_label_like_a_column_name_is_not_the_header(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("subject,kind\nIt broke,bug\nHow do I pay,question\nThanks,praise\n")
    with pytest.raises(MinibertError, match="line 1: no text column among 'subject', 'kind'"):
        list(read_rows(Source(str(path), Columns(labelled=False))))
    path.write_text("text\nOne more thing, question\nBye\n")
    assert [row.text for row in read_rows(Source(str(path), Columns(labelled=False)))] == [
        "One more thing, question",
        "Bye",
    ]


def test_a_first_row_that_passes_for_a_header_is_pointed_out(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("How do I pay,question\nIt broke,bug\nWhere is it,question\nAnd when,question\n")
    with pytest.warns(MinibertWarning, match="line 3: the text is 'question'.*no header.*--columns") as caught:
        list(read_rows(Source(str(path), Columns(labelled=False))))
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_a_text_may_be_its_columns_name_under_a_whole_header(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("text,label\ntext,spam\nhello,ham\n")
    assert [row.text for row in read_rows(Source(str(path), Columns(labelled=False)))] == ["text", "hello"]


def test_named_columns(read):
    assert read("headless.tsv", "no\tsoup\nyes\tbread\n", names=("label", "text")) == (["soup", "bread"], ["no", "yes"])
    assert read("pairs.csv", "Q,A,ok\nwhy,so,1\n", text=("q",), pair=("a",), label=("OK",)) == ([("why", "so")], ["1"])


def test_stray_quotes_in_tsv_are_text(read):
    texts = ['"unfinished praise', "plain", 'a 7" single', '"quoted" at first']
    assert read("stray.tsv", "text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts)).texts == texts


def test_a_long_cell(read):
    assert read("long.csv", f'text,label\n"{"a " * 500_000}",no\n').texts == ["a " * 500_000]


CELLS = st.text(st.sampled_from("ab é,;|\"'\t\n\\\x85\u2028="), max_size=10).map(lambda text: text.lstrip(" "))


@given(texts=st.lists(CELLS, min_size=1, max_size=6), separator=st.sampled_from(",;|\t"), quoting=st.integers(0, 1))
def test_whatever_a_spreadsheet_writes_is_read_back(read, texts, separator, quoting):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting)
    writer.writerows([("label", "text"), *(("x", text) for text in texts)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = read("any.csv", file.getvalue()).texts
    # Only a cell with a line break and then a tab can look exactly like two rows.
    is_ambiguous = separator == "\t" and any(re.search("\n.*\t", text) for text in texts)
    assert found == texts or is_ambiguous and "save the table as CSV" in str(caught[0].message)


def test_a_tsv_cell_with_a_tab_and_a_line_break_and_a_quotation_over_two_rows(read):
    assert read("cell.tsv", 'text\tlabel\n"a\tb\tc\nd"\tx\ne\ty\n') == (["a\tb\tc\nd", "e"], ["x", "y"])
    with pytest.warns(MinibertWarning, match="lines 2 to 3: read as rows"):
        assert read("rows.tsv", 'text\tlabel\n"One.\tx\nTwo."\ty\n') == (['"One.', 'Two."'], ["x", "y"])


@given(st.lists(st.text(), min_size=1, max_size=5), st.booleans())
def test_any_text_in_json_lines_is_read_back(read, texts, escaped):
    lines = [json.dumps({"text": text, "label": 1}, ensure_ascii=escaped) for text in texts]
    assert read("any.jsonl", "\n".join(lines)).texts == texts


@given(content=st.binary(max_size=30) | CELLS.map(str.encode), name=st.sampled_from(["csv", "tsv", "json", "jsonl"]))
@pytest.mark.filterwarnings("ignore:.*blank label")
def test_damage_is_refused_or_loses_no_earlier_row(read, content, name):
    start = CLEAN if name.endswith("sv") else SAVED["really-lines.json"] + "\n"
    try:
        assert read(f"damaged.{name}", start.encode() + content).texts[:2] == TEXTS
    except MinibertError as error:
        assert f"damaged.{name}, line" in str(error)


def test_parquet_excel_and_folders(tmp_path):
    pd.DataFrame(RECORDS).to_parquet(tmp_path / "rows.parquet")
    book = openpyxl.Workbook()
    for row in (["Reviews of May"], [], ["Text", "Label"], *zip(TEXTS, LABELS, strict=True)):
        book.active.append(row)
    book.save(tmp_path / "rows.xlsx")
    for text, label in zip(TEXTS, LABELS, strict=True):
        (tmp_path / "classes" / label).mkdir(parents=True)
        (tmp_path / "classes" / label / "1.txt").write_text(text + "\n", encoding="utf-8")
        (tmp_path / "classes" / label / ".DS_Store").write_bytes(b"\0")
    for name in ("rows.parquet", "rows.xlsx", "classes"):
        with pytest.warns(MinibertWarning, match="header is on line 3") if name == "rows.xlsx" else nullcontext():
            texts, labels = read_labelled(Source(str(tmp_path / name)))
        assert dict(zip(texts, labels, strict=True)) == dict(zip(TEXTS, LABELS, strict=True))


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(MinibertError, match=r"\[excel\]"):
        read("rows.xlsx", "")


def test_every_line_of_plain_text_is_a_row(tmp_path):
    (tmp_path / "texts.txt").write_text('one, "two\n\nthree\x85four\n', encoding="utf-8")
    rows = read_rows(Source(str(tmp_path / "texts.txt"), Columns(labelled=False)))
    assert [row.text for row in rows] == ['one, "two', "", "three\x85four"]


def test_a_blank_label_is_reported_by_line(read):
    with pytest.warns(MinibertWarning, match="blank label, on line 4"):
        assert read("blank.csv", CLEAN + "undecided, \n") == (TEXTS, LABELS)


def test_several_labels_in_a_cell_a_list_or_digits(read):
    files = {
        "cells.csv": 'text,label\na,"0, 3"\nb,\nc,3\n',
        "pandas.csv": "text,label\na,\"['0', '3']\"\nb,[]\nc,['3']\n",
        "lists.json": json.dumps([{"text": "a", "labels": row} for row in ([0, 3], [], [3])]),
        "digits.tsv": '1001\t"a\r\n0000\tb\r\n0001\tc\r\n',
    }
    for name, content in files.items():
        rows = read(name, content, multi_label=True).labels
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            labels = Labels.discover(rows, multi_label=True)
        assert labels.names == ["0", "3"] and labels.encode(rows) == ([(0, 1), (), (1,)], [])


def test_several_labels_are_refused_with_a_cause_that_has_no_remedy(read):
    with pytest.raises(SeveralLabels, match="several labels: train with --multi-label$") as error:
        read("several.jsonl", '{"text": "a", "label": [1, 2]}')
    assert error.value.cause.endswith("several.jsonl, line 1: the row has several labels")


@pytest.mark.parametrize(
    ("suffix", "writer"), [("csv", "to_csv"), ("json", "to_json"), ("parquet", "to_parquet"), ("xlsx", "to_excel")]
)
def test_a_missing_label_column_has_its_own_class(tmp_path, suffix, writer):
    path = tmp_path / f"rows.{suffix}"
    getattr(pd.DataFrame({"text": TEXTS}), writer)(path)
    with pytest.raises(NoLabelColumn):
        read_labelled(Source(str(path)))
    with pytest.raises(MinibertError, match="no column 'topic'") as error:
        read_labelled(Source(str(path), Columns(label=("topic",))))
    assert not isinstance(error.value, NoLabelColumn)
