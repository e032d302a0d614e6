"""Columns, separators and quotes other than the plainest."""

import csv
import gzip
import json

import pandas as pd
import pytest

from minibert import MinibertError, MinibertWarning
from minibert.data.columns import Columns
from minibert.data.rows import Source
from minibert.data.tables import NoLabelColumn, read_labelled, read_rows
from tests.support import DATA, needs_data

TEXTS, LABELS = ["warm, fresh bread", "cold soup", "no salt; no pepper"], ["yes", "no", "no"]
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})


@pytest.mark.parametrize("separator", [",", ";", "|", "\t", "@", " ||| ", "::"])
@pytest.mark.parametrize("quote", ['"', "'"])
def test_no_header_with_any_separator_and_quote(read, separator, quote):
    content = "".join(f"{label}{separator}{quote}{text}{quote}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    options = {"names": ("label", "text"), "quote": quote}
    assert read("rows.txt", content, separator=separator, **options) == (TEXTS, LABELS)
    if separator in ",;|\t":
        assert read("rows.csv", content, **options) == (TEXTS, LABELS)


def test_no_quoting(read):
    assert read("rows.csv", 'text,label\n"open,a\n"whole",b\n', quote="").texts == ['"open', '"whole"']


def test_two_separators_that_both_fit_are_pointed_out(read):
    with pytest.warns(MinibertWarning, match="split at ','.*--separator ';'"):
        read("rows.csv", "yes;warm, fresh\nno;cold, stale\n", names=("label", "text"))
    assert read("rows.csv", "yes\twarm, fresh\nno\tcold, stale\n", names=("label", "text")).labels == ["yes", "no"]


def test_a_header_under_named_columns_is_no_row(read):
    with pytest.warns(MinibertWarning, match="line 1: left out"):
        assert read("rows.csv", "Text,Label\nsoup,no\n", names=("text", "label")) == (["soup"], ["no"])


@pytest.mark.parametrize("header", ["label,text,,", "label,text,Unnamed: 2,Unnamed: 3"])
def test_cells_that_spill_into_unnamed_columns(read, header):
    with pytest.warns(MinibertWarning, match=r"1 row\(s\) run into unnamed columns.*line 3:"):
        assert read("rows.csv", f"{header}\nyes,bread,,\nno,cold, thin, grey soup\n").texts == ["bread", "cold"]
    assert read("indexed.csv", FRAME.to_csv()) == (TEXTS, LABELS)


def test_a_quotation_over_two_cells(read):
    content = 'label\tsentence1\tsentence2\tnote\n1\t"It rains.\tIt is wet."\tnone\n0\t"a\tb"\tc\tnone\n'
    assert read("pairs.tsv", content).texts == [('"It rains.', 'It is wet."'), ("a\tb", "c")]


@needs_data
@pytest.mark.parametrize("split", ["train", "dev"])
@pytest.mark.parametrize(
    ("task", "columns", "text_at", "label_at"),
    [
        ("mrpc", Columns(), (3, 4), 0),
        ("rte", Columns(), (1, 2), 3),
        ("stsb", Columns(label=("score",)), (7, 8), 9),
        ("cola", Columns(names=("source", "label", "mark", "text")), (3,), 1),
    ],
)
def test_glues_files_give_every_row(task, split, columns, text_at, label_at):
    path = DATA / task / f"{split}.tsv.gz"
    if not path.exists():
        pytest.skip(f"there is no copy of {task}")
    rows = [line.decode().split("\t") for line in gzip.decompress(path.read_bytes()).splitlines()]
    rows = rows if columns.names else rows[1:]
    texts = [tuple(row[at] for at in text_at) if len(text_at) == 2 else row[text_at[0]] for row in rows]
    assert read_labelled(Source(str(path), columns, quote="")) == (texts, [row[label_at] for row in rows])
    usual = read_labelled(Source(str(path), columns))  # which takes the quotes off a cell that they enclose
    assert usual.labels == [row[label_at] for row in rows]
    assert ["".join(text).replace('"', "") for text in usual.texts] == ["".join(t).replace('"', "") for t in texts]


@pytest.mark.parametrize(
    "names", ["sentence1,sentence2", "Sentence_A,Sentence_B", "text1,text2", "premise,hypothesis", "question,sentence"]
)
def test_the_usual_names_of_a_pair(read, names):
    first, second = names.split(",")
    content = f"{second},{first},label\nso,why,1\n"
    assert read("pairs.csv", content).texts == read("pairs.csv", content, pair=(second,)).texts == [("why", "so")]
    assert read("pairs.csv", content, text=(first,)).texts == ["why"]


def test_several_text_columns_are_joined_in_the_order_given(read):
    content = "a,b,c,label\none,two,three,x\n,five,six,y\n"
    assert read("rows.csv", content, text=("c", "a", "b")).texts == ["three one two", "six five"]


def test_names_that_differ_only_in_case_can_be_told_apart(read):
    assert read("rows.csv", "Text,text,label\nA,a,x\n", text=("Text",)).texts == ["A"]


def test_all_that_is_missing_is_named_at_once(read):
    with pytest.raises(NoLabelColumn, match="no column 'b', 'c' and no column 'd' and no label column among 'a', 'z'"):
        read("rows.csv", "a,z\n1,2\n", text=("a", "b", "c"), pair=("d",))


def test_a_column_for_each_label(read):
    options = {"label": ("hot", "sweet"), "multi_label": True}
    content = "text,Hot,sweet\ntea,1,1.0\nwater,0,\nsoup,TRUE,no\ncake,false,x\n"
    assert read("rows.csv", content, **options).labels == [["Hot", "sweet"], [], ["Hot"], ["sweet"]]
    assert read("rows.jsonl", '{"text": "tea", "hot": true, "sweet": null}', **options).labels == [["hot"]]
    with pytest.raises(MinibertError, match="line 3: 'sweet' is '-1'"):
        read("rows.csv", "text,hot,sweet\ntea,1,1\nsoup,1,-1\n", **options)


def test_fasttexts_lines(read):
    content = "__label__hot __label__sweet tea, with honey\nwater\n__label__hot soup\n"
    expected = (["tea, with honey", "water", "soup"], [["hot", "sweet"], [], ["hot"]])
    assert read("drinks.txt", content, multi_label=True) == expected
    assert read("table.tsv", "label\ttext\n__label__a\ttea\n__label__b\tsoup\n").labels == ["__label__a", "__label__b"]


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
def test_every_shape_of_pandas_json(read, orient):
    content = FRAME.set_axis([7, 2, 11]).to_json(orient=orient)
    assert read("rows.json", content, names=("text", "label") if orient == "values" else ()) == (TEXTS, LABELS)


def test_a_json_object_of_lists_and_a_single_row(read):
    assert read("rows.json", json.dumps(FRAME.to_dict("list"))) == (TEXTS, LABELS)
    assert read("row.json", '{"text": "soup", "label": ["no"]}') == (["soup"], ["no"])


def test_a_folder_of_parquet_parts(tmp_path):
    FRAME[:2].to_parquet(tmp_path / "train-0.parquet")
    FRAME[2:].to_parquet(tmp_path / "train-1.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_labelled(Source(str(tmp_path))) == (TEXTS, LABELS)
    FRAME.to_parquet(tmp_path / "test-0.parquet")
    with pytest.raises(MinibertError, match="several splits"):
        read_labelled(Source(str(tmp_path)))


def test_parquet_parts_in_a_folder_for_each_label(tmp_path):
    FRAME.replace("no", "no/never").to_parquet(tmp_path / "parts", partition_cols=["label"])
    assert read_labelled(Source(str(tmp_path / "parts"))) == ([*TEXTS[1:], TEXTS[0]], ["no/never", "no/never", "yes"])


def test_a_folder_of_tables_is_not_read_as_texts(tmp_path):
    FRAME.to_csv(tmp_path / "part-0.csv")
    with pytest.raises(MinibertError, match=r"holds tables \(part-0.csv\)"):
        list(read_rows(Source(str(tmp_path), Columns(labelled=False))))


def test_the_sheet_with_the_rows_is_found(tmp_path):
    def read_sheets(**sheets):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False)
        return read_labelled(Source(str(tmp_path / "book.xlsx")))

    notes = pd.DataFrame({"About": ["collected in May"]})
    assert read_sheets(Empty=pd.DataFrame(), Rows=FRAME) == (TEXTS, LABELS)
    for sheets in ({"Notes": notes, "Rows": FRAME}, {"Rows": FRAME, "More": FRAME[:1]}):
        with pytest.warns(MinibertWarning, match="only the sheet 'Rows'"):
            assert read_sheets(**sheets) == (TEXTS, LABELS)
    with pytest.raises(MinibertError, match=r"several sheets of rows \(May, June\)"):
        read_sheets(Notes=notes, May=FRAME, June=FRAME)
    with pytest.raises(NoLabelColumn, match="sheet 'Notes'.*sheet 'Rows', no label column"):
        read_sheets(Notes=notes, Rows=FRAME[["text"]])


def test_the_csv_modules_limit_is_neither_changed_nor_obeyed(tmp_path):
    (tmp_path / "long.csv").write_text("text,label\n" + f"{'a' * 140_000},x\n" * 40)
    before = csv.field_size_limit(1000)
    try:
        for row in read_rows(Source(str(tmp_path / "long.csv"))):
            assert (len(row.text), csv.field_size_limit()) == (140_000, 1000)
    finally:
        csv.field_size_limit(before)


def test_the_csv_modules_limit_is_put_back_after_an_error(read):
    before = csv.field_size_limit(1000)
    try:
        with pytest.raises(MinibertError, match="a quote opens"):
            read("open.csv", 'text,label\n"never closed,yes\n')
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)
