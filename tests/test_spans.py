"""A tagger on text as people type it: strings beside lists of words, character spans, and names for numbered tags."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minibert import MinibertError, MinibertWarning, Tagger
from minibert.checkpoint.reading import Checkpoint
from minibert.tasks.entities import inner_tags, spans, spans_of_parts, tags_of_span
from minibert.text.inputs import InputFormat
from minibert.text.word_inputs import WordInputs
from minibert.text.words import word_spans
from tests.support import FAST, edit_json, flat_weights

THINGS = [(name, "firm") for name in ("Coca-Cola", "AT&T", "Sony", "Bank of Japan", "Hewlett-Packard Inc")]
THINGS += [(amount, "sum") for amount in ("12.50", "3.99", "7", "1,200")]
FRAMES = ["we saw ( {} ) today .", "{} , she e-mailed", 'is it " {} " ?', "about {} ."]
TYPED = ["we saw ({}) today.", "{}, she e-mailed", 'is it "{}"?', "about {}."]
STRINGS = [frame.format(thing) for frame in TYPED for thing, _ in THINGS]
WORDS = [frame.format(thing).split() for frame in FRAMES for thing, _ in THINGS]
TOKENIZER = Checkpoint("bert-tiny").tokenizer
OPTIONS = FAST | {"epochs": 6, "lr": 2e-3, "dev_share": 0}
BRIEF = OPTIONS | {"epochs": 1}
SCHEMES = {"IOB2": "BBII", "BIOES": "SBIE", "BMES": "SBME", "BILOU": "UBIL"}


def marked_in(frames, things):
    return [[(frame.index("{"), frame.index("{") + len(thing), label)] for frame in frames for thing, label in things]


SPANS = marked_in(TYPED, THINGS)


def tags(scheme="IOB2"):
    single, first, middle, last = SCHEMES[scheme]
    rows = []
    for frame in FRAMES:
        before, after = (["O"] * len(part.split()) for part in frame.split("{}"))
        for thing, label in THINGS:
            marks = first + middle * (thing.count(" ") - 1) + last if " " in thing else single
            rows.append(before + [f"{mark}-{label}" for mark in marks] + after)
    return rows


@pytest.fixture(scope="module")
def from_spans():
    return Tagger(**OPTIONS).fit(STRINGS, SPANS)


@pytest.mark.parametrize("scheme", ["IOB2", "BMES"])
def test_typed_text_gives_the_entities_that_its_words_do(scheme, tmp_path):
    Tagger(**OPTIONS | {"epochs": 10, "lr": 1e-3}).fit(WORDS, tags(scheme), out=tmp_path)
    tagger = Tagger.load(tmp_path, precision="fp32")
    assert tagger.predict(WORDS) == tags(scheme) and tagger.predict(STRINGS) == SPANS
    assert tagger.evaluate(STRINGS, SPANS)["entity_f1"] == tagger.evaluate(WORDS, tags(scheme))["string_entity_f1"] == 1

    # Release 0.2.0 took each part for a word, and so would find three sums here. It refuses format 3.
    [tagged] = tagger.stream(["about 12.50."])
    assert len(spans(tagged.tags)) == 3 and Checkpoint(tmp_path).minibert_section["format_version"] == 3
    edit_json(tmp_path / "config.json", lambda config: config["minibert"].pop("inner_tags"))
    assert [entity.text for entity in Tagger.load(tmp_path).entities("about 12.50.")] == ["12", ".", "50"]


def test_a_lists_scores_show_what_strings_get():
    tagger = Tagger(**OPTIONS | {"epochs": 2, "lr": 1e-3}).fit(WORDS, tags())
    joined = [" ".join(words) for words in WORDS]
    scores = tagger.evaluate(WORDS, tags())
    assert scores["entity_f1"] != scores["string_entity_f1"] == tagger.score(joined, marked_in(FRAMES, THINGS))


@given(st.lists(st.sampled_from(["dog", "Zoe\u0308", "'s", "中", "🙂", "\u200b", *'("-.,) \n\xa0']), max_size=20))
def test_a_string_has_berts_own_tokens_and_words(fragments):
    text = "".join(fragments)
    inputs = WordInputs([text], InputFormat(), TOKENIZER)
    assert inputs.first[0].tolist() == TOKENIZER.encode(text)
    assert list(map(tuple, inputs.parts[0].places.tolist())) == word_spans(TOKENIZER, text)


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta", "modernbert"])
def test_typed_text_has_the_tokens_of_its_words_in_every_family(family, family_folder):
    tokenizer = Checkpoint(family_folder(family)).tokenizer
    texts = [*STRINGS, " Zoë's\n\n(中文)..."]
    typed = WordInputs(texts, InputFormat(), tokenizer)
    listed = WordInputs([*WORDS, ["Zoë", "'s", "(", "中文", ")", "..."]], InputFormat(), tokenizer)
    assert typed.first.ids.tolist() == listed.first.ids.tolist()
    for text, ours, theirs in zip(texts, typed.parts, listed.parts, strict=True):
        assert ours.first_pieces.tolist() == theirs.first_pieces.tolist()
        assert "".join(ours.words(text)) == "".join(text.split())
    assert typed.parts[0].words(texts[0]) == ["we", "saw", "(", "Coca", "-", "Cola", ")", "today", "."]


@given(st.sampled_from(list(SCHEMES.values())), st.lists(st.integers(1, 4), max_size=4))
def test_spans_survive_as_tags_in_every_scheme(marks, lengths):
    known = ["O", *(f"{mark}-x" for mark in marks)]
    row = [tag for length in lengths for tag in tags_of_span("x", length, True, known)]
    assert set(row) <= set(known) and [end - start for start, end, _ in spans(row)] == lengths
    assert spans_of_parts(row, [True] * len(row), inner_tags(known)) == spans(row)


def test_spans_are_learned_and_scored_as_they_are_given(from_spans):
    assert from_spans.classes_.tolist() == ["B-firm", "B-sum", "I-firm", "I-sum", "O"]
    assert from_spans.predict(STRINGS) == SPANS and from_spans.score(STRINGS, map(from_spans.entities, STRINGS)) == 1

    # The spaces at a span's ends do not count. Half a word and an inner entity can never be found.
    texts = ["about Sony.", "about Sony.", "about Bank of Japan.", "about 7."]
    marked = [[(5, 10, "firm")], [(6, 9, "firm")], [(6, 19, "firm"), (14, 19, "firm")], None]
    with pytest.warns(MinibertWarning) as caught:
        report = from_spans.report(texts, marked)
    assert [str(each.message)[:24] for each in caught[:2]] == ["text 1: a span starts or", "text 2: a span overlaps "]
    assert [report.scores[name] for name in ("rows", "entity_precision", "entity_recall")] == [3, 2 / 3, 2 / 4]
    assert report.scores["accuracy"] == 1


def test_a_long_string_is_read_in_windows_and_a_run_resumes(tmp_path):
    starts = np.cumsum([0, *(len(text) + 1 for text in STRINGS)]).tolist()
    whole = [(start + at, end + at, label) for at, [(start, end, label)] in zip(starts, SPANS, strict=False)]
    rows, options = (["\n".join(STRINGS)], [whole]), OPTIONS | {"max_length": 24, "batch_size": 4}

    def stop(step, _):
        if step == 12:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Tagger(**options).fit(*rows, out=tmp_path, on_step=stop)
    assert Tagger(**options).fit(*rows, out=tmp_path, resume=True).score(*rows) > 0.9


def test_an_update_from_spans_adds_a_kind_and_keeps_the_others(from_spans, tmp_path):
    from_spans.save(tmp_path)
    assert Checkpoint(tmp_path).minibert_section["format_version"] == 2  # Each of its kinds has a B and an I.
    days = ["mid-June", "Monday", "mid-May", "Friday", "Sunday", "mid-July"]
    texts = [frame.format(day) for frame in TYPED for day in days]
    marked = marked_in(TYPED, [(day, "day") for day in days])
    tagger = Tagger(tmp_path, quiet=True, dev_share=0).fit([*texts, STRINGS[0]], [*marked, SPANS[0]])
    assert tagger.score(STRINGS, SPANS) > 0.8 and tagger.score(texts, marked) > 0.5


@pytest.mark.parametrize(
    ("texts", "marked", "cause"),
    [
        (["Bo left"], [[(0, 9, "who")]], "text 0: the span from 0 to 9 lies outside"),
        (["Bo left"], [(0, 2, "who")], "takes a list of spans"),
        (["Bo left"], [[("who", 0, 2)]], "text 0: .* is no span"),
        ([["Bo", "left"]], [[(0, 2, "who")]], "a list of words with spans"),
        (["Bo", ["left"]], [[], []], "text 1 is .* where a string is needed"),
    ],
)
def test_bad_spans(texts, marked, cause):
    with pytest.raises(MinibertError, match=cause):
        Tagger(**FAST).fit(texts, marked)


def test_the_commands_take_an_export(cli, tmp_path):
    rows = [{"id": n, "text": text, "label": row} for n, (text, row) in enumerate(zip(STRINGS, SPANS, strict=True))]
    (path := tmp_path / "marked.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ("--model", "bert-tiny", "--epochs", 5, "--lr", 2e-3, "--batch-size", 8, "--dev-share", 0)
    assert cli("train", path, "--out", tmp_path / "m", "--test", path, *flags).status == 0
    assert json.loads(cli("evaluate", tmp_path / "m", path, "--json").out)["per_entity"]["sum"]["f1"] == 1
    assert cli("predict", tmp_path / "m", path).out.startswith("0\tCoca-Cola (firm, ")


def test_numbered_tags_take_their_names(cli, tmp_path):
    names = ["O", "B-sum", "B-firm", "I-firm", "B-unused"]
    numbers = [list(map(names.index, row)) for row in tags()]
    by_name = Tagger(**BRIEF).fit(WORDS, tags())
    assert flat_weights(Tagger(**BRIEF, tag_names=names).fit(WORDS, numbers)).equal(flat_weights(by_name))

    lines = ["".join(map("{} {}\n".format, *row)) for row in zip(WORDS, numbers, strict=True)]
    (path := tmp_path / "numbers.conll").write_text("\n".join(lines))
    command = ("train", path, "--out", tmp_path / "m", "--model", "bert-tiny", "--epochs", 1, "--tag-names")
    assert "the tag 2 has no name: --tag-names" in cli(*command, "O,B-sum").err
    assert cli(*command, ",".join(names)).status == 0
    assert json.loads(cli("evaluate", tmp_path / "m", path, "--json").out)["per_entity"]["firm"]["support"] == 20

    # A model that was trained on the names goes on from the numbers.
    by_name.save(tmp_path / "named")
    assert Tagger(**BRIEF | {"model": tmp_path / "named"}, tag_names=names).fit(WORDS, numbers).history_


def test_several_sentences_are_not_taken_for_one_list_of_words():
    tagger = Tagger("bert-tiny", epochs=1, quiet=True).fit([["Ada", "left"]] * 2, [["B-PER", "O"]] * 2)
    with pytest.raises(MinibertError, match="look like several"):
        tagger.entities(["Ada moved to Rome.", "Bob moved to Paris."])
