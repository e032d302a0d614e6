import gzip
import json
import re
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import sequence_labeling
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from minibert import MinibertError, MinibertWarning, Tagger
from minibert.checkpoint.reading import Checkpoint
from minibert.tasks.entities import spans
from minibert.text.inputs import InputFormat
from minibert.text.word_inputs import WordInputs
from tests.support import DATA, FAST, edit_json, flat_weights, needs_data, tagged_examples

SENTENCES, TAGS = tagged_examples()
TOKENIZER = Checkpoint("bert-tiny").tokenizer


@pytest.fixture(scope="module")
def tagger():
    return Tagger(**FAST).fit(SENTENCES, TAGS)


def theirs(folder, words):
    """The probabilities at each word's first piece."""
    inputs = AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForTokenClassification.from_pretrained(folder)(**inputs).logits[0]
    return logits, logits[[inputs.word_ids().index(word) for word in range(len(words))]].softmax(dim=1)


@given(st.lists(st.sampled_from(["O", "B-A", "I-A", "B-C-D", "I-C-D", "E-A", "S-A"]), max_size=12))
def test_entities_are_those_of_seqeval(tags):
    assert spans(tags) == [(start, last + 1, label) for label, start, last in sequence_labeling.get_entities(tags)]


@given(
    st.lists(st.lists(st.sampled_from(["dog", "unbelievably", "", "\u200b", "a-b-c-d-e"]), max_size=30), max_size=3),
    st.integers(3, 20),
)
def test_each_word_is_tagged_once_at_its_first_piece(texts, length):
    inputs = WordInputs(texts, InputFormat(length), TOKENIZER)
    for row, words in enumerate(texts):
        windows = [inputs.window(number) for number in inputs.windows_of([row])]
        parts = [part for word in words for part in re.split("(-)", word)]
        assert [part for window in windows for part in parts[window.parts]] == parts
        firsts = np.array([piece for window in windows for piece in window.tokens.ids[window.firsts]])
        assert firsts.tolist() == [(TOKENIZER.encode(part) or [TOKENIZER.unk])[0] for part in parts]
        of_words = firsts[inputs.parts[row].starts_word].tolist()
        assert of_words == [(TOKENIZER.encode(word) or [TOKENIZER.unk])[0] for word in words]
        assert all(len(window.tokens.ids) <= length for window in windows)


def test_scores_are_seqevals(tagger):
    wrong = [
        ["O"] * len(tags) if n % 5 == 0 else [tag.replace("B-", "I-") for tag in tags] for n, tags in enumerate(TAGS)
    ]
    wrong[1] = [*wrong[1][:-1], "B-new"]
    with pytest.warns(MinibertWarning, match="labels that the training data lack"):
        scores = tagger.evaluate(SENTENCES, wrong)
    ours = tagger.predict(SENTENCES)
    for name in ("f1", "precision", "recall"):
        assert 1 > scores[f"entity_{name}"] == pytest.approx(getattr(sequence_labeling, f"{name}_score")(wrong, ours))
    assert scores["accuracy"] == pytest.approx(sequence_labeling.accuracy_score(wrong, ours))
    assert tagger.score(SENTENCES, TAGS) > 0.9


def test_a_text_of_many_windows_is_learned_and_tagged_whole():
    words, tags = sum(SENTENCES, []), sum(TAGS, [])
    model = Tagger(**FAST | {"epochs": 6}, max_length=16).fit([words], [tags])
    [ours, none, invisible] = model.predict([words * 2, [], ["", "\u200b"]])
    assert (np.array(ours) == tags * 2).mean() > 0.95 and none == [] and len(invisible) == 2


def test_accumulating_changes_no_update():
    def weights(**options):
        model = Tagger(**FAST | options | {"epochs": 1, "dropout": 0.0, "dev_share": 0})
        return flat_weights(model.fit(SENTENCES[::4], TAGS[::4]))

    torch.testing.assert_close(weights(batch_size=2, accumulate=4), weights(batch_size=8), atol=2e-5, rtol=0)


def test_offsets_are_into_the_text_as_given(tagger):
    text = "  🙂 I thought about\tPa\u0301ris\u0301 all day"
    [entity] = tagger.entities(text)
    assert entity[:2] == (text[entity.start : entity.end], "city") == ("Pa\u0301ris\u0301", "city")
    assert tagger.entities(["i", "thought", "about", "new", "york"])[0][:4] == ("new york", "city", 16, 24)
    assert tagger.entities("") == []


def test_transformers_opens_our_folder(tagger, tmp_path):
    tagger.save(tmp_path)
    words = ["Unbelievably", ",", "rabbit-like", "Paris"]
    logits, scores = theirs(tmp_path, words)
    np.testing.assert_allclose(tagger.trace(words).class_logits, logits, atol=2e-4)
    np.testing.assert_allclose(Tagger.load(tmp_path, precision="fp32").predict_proba([words])[0], scores, atol=1e-5)


def test_a_tagger_from_the_hub():
    name, text = "dslim/bert-base-NER", "Ada Lovelace wrote to the Royal Society from Saint-Étienne, in French."
    tagger = Tagger.load(name, precision="fp32")
    np.testing.assert_allclose(tagger.trace(text).class_logits, theirs(name, text.split())[0], atol=2e-4)
    found = pipeline("token-classification", name, aggregation_strategy="first")(text)
    assert [each[1:4] for each in tagger.entities(text)] == [(e["entity_group"], e["start"], e["end"]) for e in found]
    assert [each.score for each in tagger.entities(text)] == pytest.approx([e["score"] for e in found], abs=1e-4)
    assert tagger.entities(text)[0].text == "Ada Lovelace"


def test_tags_come_back_in_their_type_and_need_not_mark_entities():
    numbers = [np.array([int(tag != "O") for tag in tags]) for tags in TAGS]
    model = Tagger(**FAST).fit(SENTENCES, numbers)
    assert model.predict([["dog", "again"]]) == [[1, 0]] and model.evaluate(SENTENCES, numbers)["entity_f1"] is None
    with pytest.raises(MinibertError, match="mark no entities"):
        model.entities("dog again")


@pytest.mark.parametrize(
    ("texts", "tags", "cause"),
    [
        (["a b"], [["O", "X"]], "a list of words is needed"),
        ([["a", "b"]], [["O"]], "text 0 has 2 words and 1 tags"),
        ([["a", "b"]], ["OX"], "must be a list"),
        ([["a", "b"]], [["O", "O"]], "1 tag"),
    ],
)
def test_bad_lists(texts, tags, cause):
    with pytest.raises(MinibertError, match=cause):
        Tagger(**FAST).fit(texts, tags)


def columns(between="\t", end="\n", gap=""):
    rows = (zip(words, tags, strict=True) for words, tags in zip(SENTENCES, TAGS, strict=True))
    return "".join("".join(f"{word}{between}{tag}{end}" for word, tag in row) + gap + end for row in rows)


def conllu():
    lines = []
    for words, tags in zip(SENTENCES, TAGS, strict=True):
        rows = [f"{n}\t{word}\t_\t{tag}" for n, (word, tag) in enumerate(zip(words, tags, strict=True), 1)]
        lines += ["# text = x", *(row + "\t_" * 6 for row in ("1-2\tspan\t_\t_", *rows, "2.1\tunsaid\t_\tX")), ""]
    return "\n".join(lines)


FILES = {
    "plain.conll": columns(),
    "windows.txt": "\ufeff" + columns(end="\r\n", gap="\t"),
    "conll2003.train": "-DOCSTART- -X- -X- O\n\n" + columns(" NN I-NP "),
    "comments.conll": "token\tner_tag\n# newdoc id = 3\n# id 309f\tdomain=en\n" + columns(),
    "annotators.iob2": "".join(
        "".join(f"{n}\t{word}\t{tag}\t-\tx\n" for n, (word, tag) in enumerate(zip(*row, strict=True), 1)) + "\n"
        for row in zip(SENTENCES, TAGS, strict=True)
    ),
    "tree.conllu": conllu(),
    "rows.jsonl": "\n".join(
        json.dumps({"text": "x", "tokens": w, "ner_tags": t}) for w, t in zip(SENTENCES, TAGS, strict=True)
    ),
    "list.json": json.dumps([{"words": w, "tags": t} for w, t in zip(SENTENCES, TAGS, strict=True)], indent=1),
}


@pytest.fixture(scope="module")
def folder(tagger, tmp_path_factory):
    tagger.save(path := tmp_path_factory.mktemp("tagger"))
    return path


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_words_and_tags(name, cli, tagger, folder, tmp_path):
    (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(FILES[name].encode()))
    flags = ("--json", "--precision", "fp32")
    scores = json.loads(cli("evaluate", folder, path, *flags).out)
    assert "entity_f1" in scores.pop("intervals") and scores == tagger.evaluate(SENTENCES, TAGS)
    rows = [json.loads(line) for line in cli("predict", folder, path, *flags).out.splitlines()]
    assert [row["words"] for row in rows] == SENTENCES and [row["tags"] for row in rows] == tagger.predict(SENTENCES)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.conll", "a\tO\nb\tO\n\nc\n", "line 4: found 1 field"),
        ("a.conllu", conllu().replace("\t_\n", "\n", 2), "line 2: found 9 field"),
        ("a.conllu", conllu().replace("\n1\t", "\none\t", 1), "line 3: 'one' is no word's number"),
        (
            "a.jsonl",
            '{"words": ["a"], "tags": ["O"]}\n{"words": ["a", "b"], "tags": ["O"]}',
            "line 2: there are 2 words",
        ),
        ("a.jsonl", '{"words": "a b", "tags": ["O", "O"]}', "line 1: 'words' must be a list"),
        ("a.jsonl", '{"words": ["a"], "tags": [[1]]}', "line 1: 'tags' must be a list of tags"),
        ("a.jsonl", '{"words": ["a"], "x": ["O"]}', "line 1: no list of tags among 'words', 'x'"),
    ],
    ids=range(7),
)
def test_a_malformed_file(name, content, cause, cli, tmp_path):
    (tmp_path / name).write_text(content)
    result = cli("train", tmp_path / name, "--task", "tag", "--out", tmp_path / "out", "--model", "bert-tiny")
    assert result.status == 2 and f"{name}, {cause}" in result.err


def test_only_what_is_plainly_tagged_is_taken_for_it(cli, folder, tmp_path):
    def words(name, content):
        (tmp_path / name).write_text(content)
        return [
            json.loads(line)["words"] for line in cli("predict", folder, tmp_path / name, "--json").out.splitlines()
        ]

    assert words("letter.txt", "Dear Ada\nHello there\n\nBest wishes\nBob Smith")[3:] == [
        ["Best", "wishes"],
        ["Bob", "Smith"],
    ]
    assert words("ten.tsv", "id\ttext" + "\tx" * 8 + "\n1\ta dog" + "\t_" * 8 + "\n") == [["a", "dog"]]
    assert words("numbered.conll", "1\tAda\n2\tleft") == [["Ada", "left"]]
    assert words("excel.conll", '""""\tO\n","\tO\n"\tO') == [['"', ",", '"']]
    (tmp_path / "a.jsonl").write_text(FILES["rows.jsonl"])
    assert (
        "tags:"
        in cli("train", tmp_path / "a.jsonl", "--out", tmp_path / "m", "--model", "bert-tiny", "--epochs", 1).err
    )


@pytest.mark.parametrize("none", [None, -100, np.nan])
def test_a_word_with_no_tag_is_passed_over(tagger, none):
    scores = tagger.evaluate([["new", "-", "york", "again"]], [["B-city", none, "I-city", "O"]])
    assert scores["words"] == 3 and scores["per_entity"]["city"]["support"] == 1


def test_tags_that_were_renamed_in_the_folder(tagger, tmp_path):
    tagger.save(tmp_path)
    edit_json(tmp_path / "config.json", lambda config: config["id2label"].update({"0": "B-pet"}))
    assert Tagger.load(tmp_path).entities("dog again")[0].label == "pet"


def test_plain_text_is_split_and_stays_text(cli, folder, tmp_path):
    assert cli("predict", folder, "--text", "= paris again", "", "--out", tmp_path / "a.csv").status == 0
    rows = [line.split(",")[:4] for line in (tmp_path / "a.csv").read_text().splitlines()]
    assert [row[2] for row in rows] == ["word", "'=", "paris", "again", ""] and rows[2] == ["1", "", "paris", "B-city"]
    assert re.fullmatch(r"1\tparis \(city, [01]\.\d{3}\)\n", cli("predict", folder, "--text", "paris again").out)


@needs_data
def test_parts_of_speech_from_a_real_treebank(cli, tmp_path):
    train, test = (DATA / f"ud_ewt/en_ewt-ud-{name}.conllu.gz" for name in ("dev", "test"))
    flags = ("--model", "bert-tiny", "--lr", 1e-3, "--epochs", 2, "--label-column", "xpos", "--json")
    assert cli("train", train, "--out", tmp_path, *flags).status == 0
    scores = json.loads(cli("evaluate", tmp_path, test, "--json").out)  # the model remembers its column
    assert scores["rows"] == 2077 and scores["accuracy"] > 0.75 and "NNP" in scores["per_label"]


def test_the_scores_that_a_stream_holds_are_bounded_by_the_number_of_tags(tagger, monkeypatch):
    monkeypatch.setattr("minibert.api.tagger.LOGITS_PER_BLOCK", 10 * len(tagger.classes_))
    texts = iter(["paris again"] * 100)
    next(tagger.stream(texts))
    assert len(list(texts)) > 90


def test_a_report_never_holds_every_words_score_for_every_tag(monkeypatch):
    rng = np.random.default_rng(0)
    words = rng.choice(["dog", "paris", "again", "new", "york"], (100, 20)).tolist()
    tags = np.arange(2000).astype(str).reshape(100, 20).tolist()
    tagger = Tagger("bert-tiny", epochs=1, batch_size=100, dev_share=0, quiet=True).fit(words, tags)
    monkeypatch.setattr("minibert.finetuning.models.LOGITS_PER_BLOCK", 100 * 2000)

    tracemalloc.start()
    page = tagger.report(words * 3, tags * 3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6000 * 2000 * 4  # the logits of all the words
    assert page.scores["words"] == 6000


def test_a_report_in_blocks_has_the_scores_of_predict_proba(tagger, monkeypatch):
    monkeypatch.setattr("minibert.finetuning.models.LOGITS_PER_BLOCK", 4 * len(tagger.classes_))
    words = [["dog"], ["new", "york", "again"], ["paris", "again"], ["the", "dog"]]
    scores = np.concatenate(tagger.predict_proba(words))  # [words, tags]
    second, best = scores.argsort(axis=1)[:, -2:].T
    runners_up = iter(tagger.classes_[second])
    page = tagger.report(words, [[next(runners_up) for _ in text] for text in words])

    shown = re.findall(r"labelled [^(]*\((0\.\d+)\); predicted [^(]*\(([01]\.\d+)\)", page.html)
    expected = [(row[true], row[chosen]) for row, true, chosen in zip(scores, second, best, strict=True)]
    assert {(float(true), float(chosen)) for true, chosen in shown} == set(map(tuple, np.round(expected, 3).tolist()))
