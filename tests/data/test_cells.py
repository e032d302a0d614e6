"""Cells that are not plain strings."""

import datetime
import decimal
import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minibert import MinibertError, MinibertWarning
from minibert.data.columns import Columns
from minibert.data.rows import Source
from minibert.data.tables import read_rows

NAN = float("nan")


def workbook(*rows, header=("text", "label"), saved=None):
    """`saved` gives every formula a value, as a spreadsheet would: a cell's type, and its content."""
    book, plain, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (header, *rows):
        book.active.append(row)
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            if saved:
                xml = xml.replace("><f>", f' t="{saved[0]}"><v>{saved[1]}</v><f>')
                xml = xml.replace("<v />", "").replace("<v/>", "").replace("<v></v></c>", "</c>")
            target.writestr(name, xml)
    return edited.getvalue()


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("one_x000D_\ntwo", "one\r\ntwo"),
        ("ok _xD83D__xDC4D_", "ok 👍"),
        (datetime.date(2024, 3, 1), "2024-03-01"),
        (datetime.datetime(2024, 3, 1, 9, 30), "2024-03-01 09:30:00"),
        (datetime.time(9, 30), "09:30:00"),
        (False, "FALSE"),
        (0, "0"),
        (1.1 * 3, "3.3"),
    ],
)
def test_a_workbooks_cell_reads_as_the_sheet_shows_it(read, cell, shown):
    texts, labels = read("cells.xlsx", workbook((cell, cell)))
    assert texts == [shown] and str(labels[0]) == shown


@pytest.mark.parametrize("saved", [None, ("n", 0)])
def test_a_text_that_was_saved_as_a_formula(read, saved):
    with pytest.warns(MinibertWarning, match=r"read as they are written \(A3\)"):
        texts, _ = read("cells.xlsx", workbook(("soup", "no"), ("=) so tasty", "yes"), saved=saved))
    assert texts == ["soup", "=) so tasty"]


def test_a_formula_gives_its_saved_value(read):
    assert read("cells.xlsx", workbook(("=C2", "no"), saved=("str", "soup"))).texts == ["soup"]
    assert read("cells.xlsx", workbook(("=C2", "no"), saved=("str", ""))).texts == [""]
    assert read("cells.xlsx", workbook(("soup", "=1-1"), saved=("n", 0))).labels == [0]
    with pytest.raises(MinibertError, match="cell B2 is a formula with no saved value"):
        read("cells.xlsx", workbook(("soup", "=1-1")))


def test_an_error_value_matters_only_where_it_is_read(read):
    header = ("text", "label", "ratio")
    assert read("cells.xlsx", workbook(("soup", "no", "#DIV/0!"), header=header)) == (["soup"], ["no"])
    with pytest.raises(MinibertError, match="cell B3 holds the error #N/A"):
        read("cells.xlsx", workbook(("soup", "no"), ("tea", "#N/A")))
    with pytest.warns(MinibertWarning, match="line 3: #N/A is read as a label"):
        read("exported.csv", "text,label\nsoup,no\ntea,#N/A\n")


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (["café".encode(), None], ["café", ""]),
        (pa.array(["tea", None]).dictionary_encode(), ["tea", ""]),
        ([1.5, NAN], ["1.5", ""]),
        ([datetime.date(2024, 3, 1), None], ["2024-03-01", ""]),
    ],
)
def test_texts_in_parquet(read, column, texts):
    assert read("cells.parquet", parquet(text=column, label=[1, 2])).texts == texts


@pytest.mark.parametrize(
    ("column", "label"),
    [
        ([b"hot", None], "hot"),
        (pa.array(["hot", None]).dictionary_encode(), "hot"),
        ([2.0, NAN], 2),
        ([False, None], False),
        ([decimal.Decimal("1.5"), None], "1.5"),
        ([[b"hot"], []], "hot"),
    ],
)
def test_labels_in_parquet(read, column, label):
    with pytest.warns(MinibertWarning, match="blank label, on row 2"):
        assert read("cells.parquet", parquet(text=["tea", "soup"], label=column)) == (["tea"], [label])


def test_bytes_in_parquet_have_the_named_encoding(read):
    content = parquet(text=[b"tea", "café".encode("cp1252")], label=[1, 2])
    with pytest.raises(MinibertError, match="row 2: .*--encoding"):
        read("cells.parquet", content)
    assert read("cells.parquet", content, "cp1252").texts == ["tea", "café"]


def test_values_in_json(tmp_path):
    cells = ["null", "NaN", "0", "4.5", "false"]
    (tmp_path / "cells.jsonl").write_text("".join(f'{{"id": {cell}, "text": {cell}}}\n' for cell in cells))
    rows = read_rows(Source(str(tmp_path / "cells.jsonl"), Columns(labelled=False)))
    assert [(row.id, row.text) for row in rows] == [(None, ""), (None, ""), (0, "0"), (4.5, "4.5"), (False, "False")]


NESTED = {
    "words.jsonl": ('{"text": "a", "label": 1}\n{"text": ["a"], "label": 1}', "line 2: the text in 'text' is a list"),
    "object.json": ('[{"text": "a", "label": {"b": 1}}]', "item 1: the label is an object"),
    "objects.jsonl": ('{"text": "a", "label": [{"b": 1}]}', "line 1: the label is an object"),
    "words.parquet": (parquet(text=[["a", "b"]], label=[1]), "row 1: the text in 'text' is a list"),
    "struct.parquet": (parquet(text=["a"], label=[{"b": 1}]), "row 1: the label is an object"),
}


@pytest.mark.parametrize("name", NESTED)
def test_a_nested_value_is_refused_with_its_place(read, name):
    content, message = NESTED[name]
    with pytest.raises(MinibertError, match=f"{name}, {message}"):
        read(name, content)
