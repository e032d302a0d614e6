import itertools
import json

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from minibert import Classifier, MinibertError, MinibertWarning, QuestionAnswerer
from minibert.checkpoint.reading import Checkpoint
from minibert.runtime import has_onednn
from minibert.tasks.answer_metrics import exact_match, word_f1
from minibert.tasks.answering import Answering, answer_places
from minibert.text.inputs import InputFormat
from minibert.text.question_inputs import QuestionInputs
from tests.families import FAMILIES
from tests.support import FAST, THINGS, flat_weights, questions, write_csv

PAIRS, SPANS = questions()
TOKENIZER = Checkpoint("bert-tiny").tokenizer
FILLER = "It rained all day. " * 12
LATE_PAIRS = [(question, FILLER + context) for question, context in PAIRS]
LATE_SPANS = [span and (span[0] + len(FILLER), span[1] + len(FILLER)) for span in SPANS]
CONTEXTS = st.lists(st.sampled_from(["dog", "Unbelievably", " ", "\n", "e\u0301", "東京", "🙂", ","]), max_size=30).map(
    "".join
)


@pytest.fixture(scope="module")
def answerer():
    """It reads 24 tokens at a time, and some of its questions have windows that lack the answer."""
    pairs, spans = PAIRS + LATE_PAIRS[::10], SPANS + LATE_SPANS[::10]
    return QuestionAnswerer(**FAST | {"epochs": 8}, max_length=24, dev_share=0, dropout=0.0).fit(pairs, spans)


@pytest.fixture(scope="module")
def folder(answerer, tmp_path_factory):
    answerer.save(path := tmp_path_factory.mktemp("answerer"))
    return path


def spans_of(answers):
    return [(answer.start, answer.end) if answer.text else None for answer in answers]


@pytest.mark.parametrize(
    ("answer", "right", "exact", "f1"),
    [
        ("The  U.S. Navy!", ["an us navy"], True, 1),
        ("Denver", ["Carolina", "Denver Broncos", "the team from Denver"], False, 2 / 3),
        ("very very very good", ["good, very very"], False, 6 / 7),
        ("theatre", ["atre"], False, 0),
        ("", [], True, 1),
        ("Ada", [], False, 0),
        ("", [".", "Ada"], False, 0),
    ],
)
def test_squads_scores(answer, right, exact, f1):
    assert (exact_match(answer, right), word_f1(answer, right)) == (exact, pytest.approx(f1))


@given(CONTEXTS, st.integers(10, 24), st.booleans(), st.integers(0, 99))
def test_the_answer_is_the_best_span_of_any_window(context, length, may_abstain, seed):
    inputs = QuestionInputs([("Who is?", context)], InputFormat(length), TOKENIZER)
    sequences, rng = inputs.sequences(0), np.random.default_rng(seed)
    logits = [rng.normal(size=(len(tokens.ids), 2)).astype(np.float32) for tokens in sequences]
    for each in logits:
        each[1:5] += 9  # the question, and the [SEP] after it
        each[0] += 1
    [choice] = Answering(may_abstain, max_answer_tokens=3).choices(inputs, [0], np.concatenate(logits))

    spans, read = {}, set()
    for tokens, window, each in zip(sequences, inputs.windows(0), logits, strict=True):
        assert len(tokens.ids) <= length and tokens.ids[1:4].tolist() == TOKENIZER.encode("Who is?")
        assert np.array_equal(tokens.ids, window.tokens.ids)
        read |= {place for start, end in window.offsets for place in range(start, end)}
        for first, last in itertools.combinations_with_replacement(range(len(window.offsets)), 2):
            if last - first < 3:
                spans[each[5 + first, 0] + each[5 + last, 1]] = window.offsets[first, 0], window.offsets[last, 1]
    if may_abstain or not spans:
        spans[min(each[0].sum() for each in logits)] = 0, 0
    text, start, end, score = choice.answer
    assert (start, end) == spans[max(spans)] and text == context[start:end] and 0 < score < 1
    assert read == {place for place, character in enumerate(context) if not character.isspace()}


@given(st.integers(0, 39), st.integers(1, 20), st.integers(10, 24))
def test_every_answer_is_taught_in_some_window(first, words, length):
    context = "dog " * 60
    start, end = 4 * first, 4 * (first + words) - 1
    windows = QuestionInputs([("Who is?", context)], InputFormat(length), TOKENIZER).windows(0)
    taught = []
    for window, places in zip(windows, answer_places(windows, (start, end)), strict=True):
        is_whole = window.offsets[0, 0] <= start and end <= window.offsets[-1, 1]
        if places != (0, 0):
            taught.append((window.offsets[places[0] - 5, 0], window.offsets[places[1] - 5, 1]))
        assert not is_whole or (places != (0, 0) and set(taught) == {(start, end)})
    assert taught and all(start <= own_start < own_end <= end for own_start, own_end in taught)
    assert set(answer_places(windows, (0, 0))) == {(0, 0)}


def test_it_learns_to_answer_and_to_abstain_in_any_window(answerer):
    assert spans_of(answerer.predict(PAIRS)) == SPANS
    assert spans_of(answerer.predict(LATE_PAIRS[::10])) == LATE_SPANS[::10]
    assert answerer.predict([("Which city?", " ")])[0][:3] == ("", 0, 0) and answerer.predict([]) == []
    assert np.concatenate([answerer.predict(PAIRS[:1])] * 2)[1].text == "dog"  # as cross_val_predict joins them
    if has_onednn():
        assert spans_of(answerer.set_params(precision="int8").predict(PAIRS)) == SPANS
        answerer.set_params(precision="fp32")


def test_scores_take_the_best_of_several_answers_and_the_weights(answerer):
    (question, context), (start, end) = PAIRS[0], SPANS[0]
    longer = (start, context.index(" ", end + 1))  # by a word
    scores = answerer.evaluate(
        [(question, context)] * 3, [[longer, (start, end)], longer, None], sample_weight=[1, 2, 1]
    )
    assert scores == {"rows": 3, "exact_match": 0.25, "f1": pytest.approx((1 + 2 * 2 / 3) / 4)}


@pytest.mark.filterwarnings("ignore:the model finds hardly")
def test_it_gives_the_kinds_of_answer_that_it_was_trained_on(folder, tmp_path):
    rows = [("What was the weather?", FILLER)] * 16, [(0, len(FILLER) - 1)] * 16  # of 60 tokens
    QuestionAnswerer(**FAST).fit(*rows, out=tmp_path)
    model = QuestionAnswerer.load(tmp_path)
    assert model.predict(rows[0][:1])[0].text.count("rained") > 6  # which is over 30 tokens
    model.network.classifier.register_forward_hook(lambda _, __, logits: logits.index_fill(0, torch.tensor(0), 99))
    assert model.predict(PAIRS[:1])[0].text
    with pytest.warns(MinibertWarning, match="100% of the questions have no answer, but this model always gives one"):
        model.evaluate(PAIRS[:10], [None] * 10)

    # A model that goes on from another keeps its head, and with it the right to give no answer.
    updated = QuestionAnswerer(**FAST | {"model": folder, "epochs": 1, "lr": 1e-6}).fit(PAIRS[:2], SPANS[:2])
    assert spans_of(updated.predict(PAIRS)) == SPANS


class Stop(Exception):
    pass


@pytest.mark.filterwarnings("ignore:the model finds hardly")
def test_a_resumed_run_is_an_unbroken_one(tmp_path):
    def fit(**arguments):
        model = QuestionAnswerer(**FAST | {"epochs": 2}, max_length=14, dev_share=0.3, accumulate=2)
        return model.fit(PAIRS[:15], SPANS[:15], test=(PAIRS[-6:], SPANS[-6:]), **arguments)

    def stop(step, _):
        if step == len(whole.updates_):
            raise Stop

    whole = fit()
    with pytest.raises(Stop):
        fit(out=tmp_path, on_step=stop)
    resumed = fit(out=tmp_path, resume=True)
    assert flat_weights(resumed).equal(flat_weights(whole)) and resumed.test_scores_ == whole.test_scores_
    dev = {PAIRS[row][1] for row in whole.dev_rows_}  # A context's questions all go to one side.
    assert len(whole.dev_rows_) == sum(context in dev for _, context in PAIRS[:15]) > 0


@pytest.mark.filterwarnings("ignore:the model finds hardly")
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_loss_are_those_of_transformers_both_ways(family, family_folder, tmp_path):
    pair, span = ("Which city?", "She left  paris, by train."), (10, 15)

    def theirs(folder):
        inputs = AutoTokenizer.from_pretrained(folder)(*pair, return_tensors="pt")
        first, last = (torch.tensor([inputs.char_to_token(at, sequence_index=1)]) for at in (span[0], span[1] - 1))
        with torch.no_grad():
            out = AutoModelForQuestionAnswering.from_pretrained(folder)(
                **inputs, start_positions=first, end_positions=last
            )
        return torch.stack([out.start_logits[0], out.end_logits[0]], dim=1), float(out.loss)

    start = family_folder(family, "ForQuestionAnswering")
    logits, loss = theirs(start)
    torch.testing.assert_close(QuestionAnswerer.load(start).trace(*pair).class_logits, logits, atol=1e-4, rtol=1e-4)
    model = QuestionAnswerer(**FAST | {"model": start, "epochs": 2}, dropout=0.0).fit([pair], [span], out=tmp_path)
    assert model.updates_[0]["loss"] == pytest.approx(loss, abs=1e-4)
    assert json.loads((tmp_path / "config.json").read_text())["minibert"]["answers"]["may_abstain"] is False
    torch.testing.assert_close(model.trace(*pair).class_logits, theirs(tmp_path)[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("texts", "spans", "cause"),
    [
        (["Who?"], [None], r"'Who\?' has no context: give \(question, context\)"),
        ([("Who?", "Ada")], [], "1 questions and 0 spans"),
        ([("Who?", "Ada")], ["Ada"], "the answer to question 0 is 'Ada', where"),
        ([("Who?", "Ada")], [(0.0, 2.5)], "the answer to question 0 is"),
        ([("Who?", "Ada")], [(0, 4)], r"the span \(0, 4\) of question 0"),
        ([("Who?", "A da")], [(1, 2)], "holds no text"),
        ([("Who?", "Ada")], [None], "none of the training questions has an answer"),
        ([("Who? " * 300, "Ada")], [(0, 3)], "has 600 tokens, which leaves no room"),
    ],
)
def test_bad_lists(texts, spans, cause):
    with pytest.raises(MinibertError, match=cause):
        QuestionAnswerer(**FAST).fit(texts, spans)


def test_the_commands(cli, answerer, folder, tmp_path):
    answers = [context[slice(*span)] if span else "" for (_, context), span in zip(PAIRS, SPANS, strict=True)]
    rows = [(*pair, answer) for pair, answer in zip(PAIRS, answers, strict=True)]
    data = write_csv(tmp_path / "rows.csv", [("question", "context", "answer"), *rows[:12]])
    trained = cli("train", data, "--model", folder, "--epochs", 1, "--test", data, "--out", tmp_path / "model")
    assert "its head is kept" in trained.err and "exact match  1.0000  (95% interval 0.7575 to" in trained.out

    scores = json.loads(cli("evaluate", folder, data, "--json").out)
    assert scores.pop("intervals").keys() == {"exact_match", "f1"}
    assert scores == {"rows": 12, "exact_match": 1, "f1": 1}
    assert cli("predict", folder, data, "--out", tmp_path / "out.csv").status == 0
    header, first = (tmp_path / "out.csv").read_text().splitlines()[:2]
    assert header.startswith("row,id,answer,start,end,score,") and header.endswith(",input_answer")
    assert first.startswith(f"1,,{answers[0]},{SPANS[0][0]},{SPANS[0][1]},")
    assert cli("predict", folder, "--text", PAIRS[0][0], "--pair", PAIRS[0][1]).out.startswith(f"1\t{answers[0]}\t")
    assert "give the context with --pair" in cli("predict", folder, "--text", "Who?").err
    assert cli("heads", folder, data).status == 0
    unanswered = write_csv(tmp_path / "none.csv", [("question", "context", "answer"), (*PAIRS[0], "")])
    assert "questions has an answer" in cli("train", unanswered, "--model", folder, "--out", tmp_path / "other").err
    with pytest.raises(MinibertError, match="is a question answerer, and not a classifier"):
        Classifier.load(folder)


def test_the_report_shows_mistakes_as_text(answerer):
    question, context = PAIRS[0]
    report = answerer.report([(f"{question} <i>", f"{context} <b>"), PAIRS[2]], [(0, 3), None])
    assert report.scores["exact_match"] == 0.5 and "with none" in report.html
    assert (
        f"<mark>{THINGS['animal'][0]}</mark>" in report.html
        and "? &lt;i&gt;" in report.html
        and "<i>" not in report.html
    )


def test_an_export_answers_a_long_context(answerer, tmp_path):
    answerer.export(tmp_path)
    question, context = LATE_PAIRS[0]
    first = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(question, context)
    windows = [first, *first.overflowing]
    assert all(window.ids[1:4] == TOKENIZER.encode(question) for window in windows)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: np.array([getattr(each, field) for each in windows]) for name, field in fields.items()}
    [logits] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["logits"], inputs)
    assert windows[-1].offsets[logits[-1, :, 0].argmax()][0] == LATE_SPANS[0][0]
    assert json.loads((tmp_path / "labels.json").read_text())["may_abstain"] is True
