"""Files for a tagger: texts with spans, a word in each row, and CoNLL's less usual layouts."""

import json
from contextlib import nullcontext

import pandas as pd
import pytest

from minibert import MinibertError, MinibertWarning
from minibert.data.columns import Columns
from minibert.data.rows import Source
from minibert.data.tagged import is_tagged, read_tagged

TEXTS = ["Nobody came.", "Grace Hopper flew to Wilkes-Barre.", "🚀🚀 Ng's parcel, 4.20"]
SPANS = [[], [(0, 12, "who"), (21, 33, "where")], [(3, 5, "who"), (16, 20, "sum")]]


@pytest.fixture
def read(tmp_path):
    def read(name, content, is_recognised=True, **columns):
        if not isinstance(content, str | None):
            content = json.dumps(content) if name.endswith(".json") else "\n".join(map(json.dumps, content))
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        source = Source(str(tmp_path / name), Columns(**columns))
        assert is_tagged(source) == is_recognised
        rows = list(read_tagged(source))
        return [row.text for row in rows], [row.label for row in rows]

    return read


def values(text, spans):
    return [{"start": start, "end": end, "text": text[start:end], "labels": [label]} for start, end, label in spans]


def annotation(text, spans, **more):
    results = [{"from_name": "marks", "type": "labels", "value": value} for value in values(text, spans)]
    others = [{"type": "relation", "from_id": "a"}, {"from_name": "mood", "value": {"choices": ["calm"]}}]
    return {"id": 7, "was_cancelled": False, "result": others + results} | more


def in_utf16(text, spans):
    return [[len(text[:at].encode("utf-16-le")) // 2 for at in span[:2]] + [span[2]] for span in spans]


EXPORTS = {
    "doccano.jsonl": lambda text, spans: {"id": 1, "text": text, "label": spans[::-1], "Comments": []},
    "browser.jsonl": lambda text, spans: {"data": text, "label": in_utf16(text, spans)},
    "relations.jsonl": lambda text, spans: {
        "text": text,
        "entities": [{"label": label, "start_offset": start, "end_offset": end} for start, end, label in spans],
        "relations": [{"id": 1, "from_id": 3, "to_id": 3, "type": "is"}],
    },
    "studio.json": lambda text, spans: {
        "id": 1,
        "data": {"text": text, "label": "imported"},
        "annotations": [annotation(text, [(0, 1, "no")], was_cancelled=True), annotation(text, spans)],
        "predictions": [annotation(text, [(0, 1, "no")])],
    },
    "reviewed.json": lambda text, spans: {
        "data": {"text": text},
        "annotations": [annotation(text, spans, ground_truth=True), annotation(text, [(0, 1, "no")])],
    },
    "studio-min.json": lambda text, spans: (
        {"text": text, "id": 1, "annotation_id": 7} | ({"marks": values(text, spans)} if spans else {})
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_tools_export_gives_the_same_spans(name, read):
    assert read(name, list(map(EXPORTS[name], TEXTS, SPANS))) == (TEXTS, SPANS)
    assert read(name, None, labelled=False)[0] == TEXTS


@pytest.mark.parametrize(
    "row", [{"data": {"text": "Ada"}, "annotations": []}, {"text": "Ada", "annotation_id": ""}, {"text": "Ada"}]
)
def test_a_text_that_nobody_annotated_is_not_taught_as_having_no_entities(row, read):
    with pytest.warns(MinibertWarning, match="left out as not annotated, on item 1"):
        assert read("a.json", [row, {"text": "Bo", "label": [[0, 2, "who"]]}]) == (["Bo"], [[(0, 2, "who")]])


@pytest.mark.parametrize(
    ("spans", "kind", "message"),
    [
        ([[0, 4, "who"]], MinibertWarning, "line 2: a span starts or ends inside a word, as 'Grac' does"),
        ([[0, 12, "who"], [6, 12, "name"]], MinibertWarning, "line 2: a span overlaps another"),
        ([[0, 99, "who"]], MinibertError, "line 2: the span from 0 to 99 lies outside"),
        ([[5, 5, "who"]], MinibertError, "line 2: the span from 5 to 5 holds no text"),
        ([[0, "5", "who"]], MinibertError, "line 2: .* is no span"),
        ([{"start": 1, "end": 6, "text": "Grace", "labels": ["who"]}], MinibertError, "line 2: .* should be 'Grace'"),
        ([{"start": 0, "end": 5, "labels": ["who", "what"]}], MinibertError, "line 2: .* give it one name"),
        ([[0, 6, "who"], [0, 5, "who"]], None, ""),
    ],
)
def test_a_faulty_span_is_reported_by_its_line(spans, kind, message, read):
    expected = {MinibertWarning: pytest.warns, MinibertError: pytest.raises}
    with expected[kind](kind, match=message) if kind else nullcontext():
        _, [_, found] = read("a.jsonl", [{"text": "a", "label": []}, {"text": TEXTS[1], "label": spans}])
    assert kind or found == [(0, 5, "who")]


def test_a_choice_of_spans_is_the_users(read):
    rows = [{"text": "Bo", "annotation_id": 1, "a": [[0, 2, "x"]], "b": [[0, 2, "y"]], "mood": "calm"}]
    with pytest.raises(MinibertError, match="several keys hold spans"):
        read("a.json", rows)
    assert read("a.json", rows, label=("b",))[1] == [[(0, 2, "y")]]
    with pytest.raises(MinibertError, match="no text in .* has spans"):
        read("a.json", rows, is_recognised=False, label=("mood",))


WORDS = [["Bo", "left", "San", "Remo"], ["None", ",", "Ng"], ["Word", "2"]]
TAGS = [["B-who", "O", "B-where", "I-where"], ["O", "O", "B-who"], ["B-what", "O"]]


def table(ids="every"):
    rows = []
    for number, sentence in enumerate(zip(WORDS, TAGS, strict=True)):
        for place, (word, tag) in enumerate(zip(*sentence, strict=True)):
            rows.append([number if ids == "every" else None if place else f"Sentence: {number}", word, "X", tag])
    return pd.DataFrame(rows, columns=["sentence_id" if ids == "every" else "Sentence #", "Word", "POS", "Tag"])


@pytest.mark.parametrize("ids", ["every", "first"])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_a_word_in_each_row(ids, suffix, read, tmp_path):
    path, frame = tmp_path / f"a.{suffix}", table(ids)
    if suffix in ("csv", "tsv"):
        frame.to_csv(path, sep="," if suffix == "csv" else "\t")
    else:
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=False)
    assert read(path.name, None) == (WORDS, TAGS)
    assert read(path.name, None, text=("Word",), label=("POS",))[1] == [["X"] * len(words) for words in WORDS]
    assert read(path.name, None, labelled=False)[0] == WORDS


def test_a_table_shows_where_its_sentences_end(read):
    assert read("a.csv", "token;ner\nBo;B-who\nleft;O\n;\nNg;B-who\n") == (
        [["Bo", "left"], ["Ng"]],
        [["B-who", "O"], ["B-who"]],
    )
    with pytest.raises(MinibertError, match="does not show where its sentences end"):
        read("a.csv", "word,label\nBo,B-who\nleft,O\n")
    assert read("a.csv", "1,Bo,N\n1,left,V\n2,Go,V\n", names=("sentence", "word", "tag"))[0] == [["Bo", "left"], ["Go"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lexicon.csv", "id,word,label\n1,good,pos\n2,bad,neg\n"),
        ("senses.csv", "sentence,word,label\nthe bank was shut,bank,hard\nthe bank was shut,shut,easy\n"),
        ("reviews.csv", "doc_id,text,label\n1,very good,pos\n1,very bad,neg\n"),
        ("chinese.csv", "doc_id,text,label\n1,很好,pos\n1,太贵了,neg\n"),
        ("twice.csv", "id,word,label\n1,good,pos\n1,good,pos\n2,bad,neg\n3,ill,neg\n"),
        ("topics.jsonl", '{"text": "a", "labels": []}\n{"text": "b", "labels": ["x", "y", "z"]}'),
    ],
)
def test_a_classifiers_file_is_not_taken_for_a_taggers(name, content, tmp_path):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert not is_tagged(Source(str(tmp_path / name)))


def test_lists_in_parquet(read, tmp_path):
    numbers = [[1, 0, 2, 3], [0, 0, 1], [4, 0]]
    pd.DataFrame({"tokens": WORDS, "ner_tags": numbers}).to_parquet(tmp_path / "a.parquet")
    assert read("a.parquet", None) == (WORDS, numbers)


NESTED = "#\tsource\t[1999]\n1\tPort\tB-org\tO\n2\tLyon\tI-org\tB-loc\n\n# two\n1\t#\tO\tO\n2\tBo\tB-who\tO\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("nested.tsv", NESTED),
        ("nested.conll", NESTED.replace("\t", " ")),
        ("inner-first.conll", "Port O B-org\nLyon B-loc I-org\n\n# a note of several words\n# O O\nBo O B-who\n"),
        ("chunks.txt", "Port B-NP B-org\nLyon I-NP I-org\n\n# B-NP O\nBo B-NP B-who\n"),
    ],
)
def test_of_nested_entities_the_outer_are_read(name, content, read):
    assert read(name, content) == ([["Port", "Lyon"], ["#", "Bo"]], [["B-org", "I-org"], ["O", "B-who"]])


def test_fields_that_are_not_nested_are_the_users_choice(read):
    content = "Bo B-who O\nran O B-deed\n"
    with pytest.raises(MinibertError, match="fields 2 and 3 mark entities: .* --label-column"):
        read("a.conll", content)
    assert read("a.conll", content, label=("3",))[1] == [["O", "B-deed"]]
