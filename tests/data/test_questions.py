import gzip
import json

import pandas as pd
import pytest

from minibert import MinibertError
from minibert.data.columns import Columns
from minibert.data.questions import has_questions, read_questions
from minibert.data.rows import Source
from tests.support import DATA, needs_data

CONTEXT = "Adam met Ada in 1843, and Ada left."
QUESTIONS = ["Who left?", "When?", "Why?"]
ANSWERS = [[("Ada", 26)], [("1843", 16)], []]
SPANS = [[(26, 29)], [(16, 20)], []]


def objects(answers):
    return [{"text": text, "answer_start": start} for text, start in answers]


def squad(answers=ANSWERS):
    qas = [
        {"id": f"q{n}", "question": question, "answers": objects(own), "is_impossible": not own}
        for n, (question, own) in enumerate(zip(QUESTIONS, answers, strict=True))
    ]
    qas[2]["plausible_answers"] = objects([("left", 30)])
    return {"version": "v2.0", "data": [{"title": "Ada", "paragraphs": [{"context": CONTEXT, "qas": qas}]}]}


def frame(**columns):
    return pd.DataFrame({"question": QUESTIONS, "context": CONTEXT, **columns})


HUB = frame(answers=[{"text": [text for text, _ in own], "answer_start": [at for _, at in own]} for own in ANSWERS])
FLAT = frame(answer=["Ada", 1843, None], answer_start=[26, 16, None])
WRITERS = {
    "squad.json": lambda path: path.write_text(json.dumps(squad(), indent=1)),
    "squad.json.gz": lambda path: path.write_bytes(gzip.compress(json.dumps(squad()).encode())),
    "hub.jsonl": lambda path: HUB.to_json(path, orient="records", lines=True),
    "hub.parquet": HUB.to_parquet,
    "hub.csv": HUB.to_csv,
    "marked.csv": FLAT.fillna({"answer": "left"}).assign(is_impossible=[False, False, True]).to_csv,
    "flat.json": lambda path: FLAT.to_json(path, orient="records"),
    "flat.csv": FLAT.to_csv,
    "flat.xlsx": FLAT.to_excel,
    "renamed.tsv": lambda path: FLAT.rename(columns={"context": "Text"}).to_csv(path, sep="\t"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_gives_the_same_rows(name, tmp_path):
    WRITERS[name](tmp_path / name)
    source = Source(str(tmp_path / name))
    rows = list(read_questions(source))
    assert [row.text for row in rows] == [(question, CONTEXT) for question in QUESTIONS]
    assert [row.label for row in rows] == SPANS and has_questions(source)


def test_named_columns_and_answers_without_offsets(tmp_path):
    row = {"q": "Who?", "c": CONTEXT, "a": [" Ada ", "dam"], "answer": "not this"}
    (path := tmp_path / "rows.jsonl").write_text(json.dumps(row))
    [row] = read_questions(Source(str(path), Columns(("q",), ("c",), ("a",))))
    assert row.label == [(9, 12), (1, 4)] and row.columns == {"text": ["q"], "pair": ["c"], "label": ["a"]}


@pytest.mark.parametrize("columns", [Columns(), Columns(label=("answer",))])
def test_a_file_with_faults_is_still_taken_for_questions(columns, tmp_path):
    FLAT.assign(answer_start=[27, 17, None]).to_csv(tmp_path / "from one.csv")
    pd.concat([frame(answer=["Ada", "1843", "left"])] * 3 + [frame(answer="Bob")[:1]]).to_csv(tmp_path / "typo.csv")
    assert all(has_questions(Source(str(path), columns)) for path in tmp_path.iterdir())


def test_a_classifiers_table_is_not_taken_for_questions(tmp_path):
    FLAT.assign(label=1).to_csv(tmp_path / "graded.csv")
    frame(answer=["1", "0", "1"]).to_csv(tmp_path / "true.csv")
    assert not has_questions(Source(str(tmp_path / "graded.csv")))
    assert not has_questions(Source(str(tmp_path / "true.csv"), Columns(label=("answer",))))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.json",
            json.dumps(squad([[("Ada", 26)], [("1843", 15)], [("Bob", 0)]])),
            r"a.json, item 2 \(id 'q1'\): the answer '1843' is not at its offset, 15, but first at character 16.*"
            "1 more row.* on item 3",
        ),
        ("a.json", '{"data": [{"paragraphs": [{"context": "Ada"}]}]}', "a.json, article 1, paragraph 1: .*'qas'"),
        ("a.csv", "question,context,answer\nWho?,Ada,Ada\nWho?,Ada,ada", "line 3: the answer 'ada' is not in its"),
        ("a.csv", "question,context,answer,start\nWho?,Ada,a,-1", "line 2: the answer 'a' is not at its offset"),
        ("a.csv", "question,x,answer\nWho?,Ada,Ada", "line 2: no context column among .* --pair-column"),
        ("a.csv", "question,context,x\nWho?,Ada,Ada\nWho?,Ada,Ada", "line 2: no answer column .* --label-column$"),
        ("a.jsonl", '{"question": "Who?", "context": "Ada", "answer": {"x": 1}}', "line 1: an answer must be"),
        ("a.csv", "question,context,answers\nWho?,Ada,{'text': array(['Ada'])}", "line 2: .* as JSON Lines"),
        ("a.txt", "Who?", "line 1: a row needs a question and a context"),
    ],
    ids=range(9),
)
def test_a_fault_is_reported_with_its_place(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(MinibertError, match=cause):
        list(read_questions(Source(str(tmp_path / name))))


@needs_data
def test_squad_itself():
    rows = list(read_questions(Source(str(DATA / "squad/dev-v1.1.json.gz"))))
    assert len(rows) == 10_570 and rows[0].text[1][slice(*rows[0].label[0])] == "Denver Broncos"
