"""Experiments over many texts give what each text gives alone, in every family."""

import copy
import functools
import re

import numpy as np
import pytest
import torch

from minibert import Bert, MinibertError, Tagger
from minibert.fast import acceleration
from minibert.model import Batch, FeedForward
from minibert.runtime import has_onednn
from tests.families import FAMILIES
from tests.support import FAST, tagged_examples

pytestmark = pytest.mark.filterwarnings("ignore:.* is lost to this model")

TEXTS = ["i thought about cat all day last week", "dog", "about soup", "last day"]
CLEAN = ["about cat [MASK] all day", "about dog [MASK] all week", "about soup all day [MASK]"]
CORRUPTED = ["about dog [MASK] all day", "about cat [MASK] all week", "about cat all day [MASK]"]


@pytest.fixture(scope="module", params=["bert", *FAMILIES])
def model(request, bert, family_folder):
    return bert if request.param == "bert" else Bert.load(family_folder(request.param), device="cpu")


def centred(value):
    """It would give something else if it were shown two texts together."""
    return value - value.mean(dim=-2, keepdim=True)


def logit_at(position):
    return lambda trace: trace.mlm_logits[position, 40] - trace.mlm_logits[position, 41]


def rows_through_feed_forward(monkeypatch):
    """A list that grows by the number of rows whenever a layer runs."""
    rows, forward = [], FeedForward.forward
    monkeypatch.setattr(FeedForward, "forward", lambda self, x: rows.append(len(x)) or forward(self, x))
    return rows


@pytest.mark.parametrize("kind", ["query", "heads", "head_outputs", "output"])
def test_a_replacement_is_of_each_text_and_only_at_its_positions(model, kind):
    name, plain = f"layers.1.{kind}", model.trace(TEXTS[0])
    heads = None if kind == "output" else [1]
    with model.intervene(replace={name: centred}, positions=[1, -1], heads=heads):
        together = model.embed(TEXTS)
        alone = [model.embed([text])[0] for text in TEXTS]
        trace = model.trace(TEXTS[0])
    np.testing.assert_allclose(together, alone, atol=1e-4)
    assert abs(together - model.embed(TEXTS)).max() > 1e-3

    expected = plain[name].clone()
    place = ([1, -1],) if heads is None else (1, [1, -1])
    expected[place] = centred(plain[name])[place]
    torch.testing.assert_close(trace[name], expected)


@pytest.mark.parametrize("name", ["embeddings.word", "layers.0.weights", "layers.0.heads", "layers.1.activations"])
@pytest.mark.filterwarnings("ignore:.*oneDNN")
def test_a_function_is_shown_one_text_whichever_call_runs_it(classifier, name, monkeypatch):
    monkeypatch.setattr(acceleration.linears, "builds_kernels", lambda runtime: True)  # So a batch gets filler.
    classifier, lengths = copy.deepcopy(classifier), []
    batch = Batch.pack([([101, 102], [0, 0]), ([101, 7, 102], [0, 0, 0])])

    def by_hand():
        x = classifier.network.encoder.embeddings(batch)
        for layer in classifier.network.encoder.layers:
            x = layer(x, batch)

    for call, expected in [
        (lambda: classifier.predict(["a dog", "dog", "a big dog ran"]), {3, 4, 6}),
        (lambda: classifier.activations(["a dog", "dog"], "layers.0.output"), {3, 4}),
        (lambda: classifier.explain("a dog"), {4}),
        (lambda: classifier.patching("a dog", "a soup", lambda trace: trace.class_logits[0]), {4}),
        (lambda: classifier.network(batch), {2, 3}),
        (by_hand, {2, 3}),
    ]:
        lengths.clear()
        with classifier.intervene(replace={name: lambda value: lengths.append(value.shape[-2]) or value}):
            call()
        assert set(lengths) == expected


def test_an_intervention_costs_no_more_passes_or_rows(classifier, monkeypatch):
    rows = rows_through_feed_forward(monkeypatch)
    monkeypatch.setattr(acceleration.linears, "builds_kernels", lambda runtime: False)
    classifier = copy.deepcopy(classifier)
    classifier.predict(TEXTS)
    with classifier.intervene(ablate_heads=[(0, 0), (1, 1)], replace={"layers.0.output": centred}):
        classifier.predict(TEXTS)
    assert rows == [21, 4, 21, 4]  # The last layer computes only [CLS].


@pytest.mark.skipif(not has_onednn(), reason="int8 needs oneDNN")
def test_an_intervention_keeps_the_models_precision(bert):
    fast = Bert.load("bert-tiny", device="cpu", precision="int8")
    with fast.intervene(replace={"layers.0.output": lambda value: value}):
        assert np.array_equal(fast.embed(TEXTS), Bert.load("bert-tiny", device="cpu", precision="int8").embed(TEXTS))
    for change in ({"ablate_heads": [(0, 1)], "ablate_layers": [1]}, {"replace": {"layers.0.head_outputs": centred}}):
        with fast.intervene(**change), bert.intervene(**change):
            changed = bert.embed(TEXTS)
            error = np.linalg.norm(fast.embed(TEXTS) - changed)
        assert error < 0.2 * np.linalg.norm(bert.embed(TEXTS) - changed)


def test_head_outputs_sum_to_the_attentions_and_each_is_its_own_heads(model):
    trace = model.trace(TEXTS[0])
    bias = copy.deepcopy(model).network.encoder.layers[1].attention.output.bias
    summed = trace["layers.1.head_outputs"].sum(dim=0) + (0 if bias is None else bias)
    torch.testing.assert_close(summed, trace["layers.1.attention_output"])
    for change in ({"ablate_heads": [(1, 1)]}, {"replace": {"layers.1.head_outputs": torch.zeros_like}, "heads": [1]}):
        with model.intervene(**change):
            lost = trace["layers.1.attention_output"] - model.trace(TEXTS[0])["layers.1.attention_output"]
        torch.testing.assert_close(lost, trace["layers.1.head_outputs"][1])
    with model.intervene(replace={"layers.1.attention_output": torch.neg}):
        assert torch.equal(model.trace(TEXTS[0])["layers.1.head_outputs"], trace["layers.1.head_outputs"])


def test_a_trace_of_a_batch_is_that_of_its_text(model):
    batch = model.batch([("about cat", "all day")])
    ours, expected = model.trace(batch, metric=logit_at(1)), model.trace("about cat", "all day", metric=logit_at(1))
    assert (ours.tokens, ours.segments) == (expected.tokens, expected.segments)
    torch.testing.assert_close((ours.values, ours.gradients), (expected.values, expected.gradients))
    spread = model.trace(batch._replace(positions=2 * batch.positions))
    assert not torch.allclose(spread.mlm_logits, ours.mlm_logits, atol=1e-3)


def test_a_batch_that_cannot_be_traced_is_refused(bert):
    batch = bert.batch(["a dog"])
    for arguments, message in [
        ([bert.batch(["a", "b"])], "this batch has 2"),
        ([batch, "more"], "leave pair out"),
        ([batch._replace(ids=batch.ids + 30500)], "ids must be whole numbers from 0 to 30,521"),
        ([batch._replace(ids=batch.ids[1:])], "ids for each of its tokens"),
        ([batch._replace(segments=batch.segments + 2)], "segments must be"),
        ([Batch.pack([([5] * 513, [0] * 513)])], "positions must be"),
    ]:
        with pytest.raises(MinibertError, match=message):
            bert.trace(*arguments)


@pytest.mark.parametrize(("value", "estimate"), [("output", False), ("heads", False), ("head_outputs", True)])
def test_many_pairs_give_each_ones_map_and_their_mean(model, value, estimate, monkeypatch):
    length = len(model.trace(CLEAN[0]).ids)
    monkeypatch.setattr("minibert.study.patching.TOKENS_PER_PASS", 5 * length)  # Two pairs, or five copies, at a time.
    metrics = [logit_at(3), logit_at(1), logit_at(4)]
    patching = functools.partial(model.patching, value=value, estimate=estimate)
    result = patching(CLEAN, np.array(CORRUPTED), metrics)
    with model.intervene():  # Under an intervention no layer is skipped.
        alone = list(map(patching, CLEAN, CORRUPTED, metrics))
    for ours, expected in zip(result.each, alone, strict=True):
        np.testing.assert_allclose(ours.effects, expected.effects, atol=1e-3)
        assert ours.columns == expected.columns
    np.testing.assert_allclose(result.effects, np.mean([each.effects for each in alone], axis=0), atol=1e-3)
    assert result.clean == pytest.approx(np.mean([each.clean for each in alone]), abs=1e-4)
    if value == "output":
        assert result.columns[0] == alone[0].columns[0] and str(length - 2) in result.columns


@pytest.mark.parametrize("value", ["output", "heads"])
def test_a_metric_may_read_inner_values_below_and_above_the_patch(bert, value):
    def metric(trace):
        return trace["layers.0.weights"][1, 3, 2] + trace.hidden_states[:, 2, 5].sum()

    result, clean = bert.patching(CLEAN[0], CORRUPTED[0], metric, value=value), bert.trace(CLEAN[0])
    for (layer, column), effect in np.ndenumerate(result.effects):
        part = {"heads" if value == "heads" else "positions": [column]}
        with bert.intervene(patch={f"layers.{layer}.{value}": clean}, **part):
            patched = float(metric(bert.trace(CORRUPTED[0])))
        assert effect == pytest.approx((patched - result.corrupted) / (result.clean - result.corrupted), abs=1e-3)


def test_patching_batches_its_copies_and_skips_the_layers_below(bert, monkeypatch):
    rows = rows_through_feed_forward(monkeypatch)
    bert.patching(CLEAN, CORRUPTED, logit_at(3))
    # There are two plain runs through both layers. The patches of the first layer then need only the second.
    assert len(rows) == 2 * 2 + 1


def test_pairs_that_do_not_go_together_are_refused(bert):
    longer = [CLEAN[0], "the cat"], [CORRUPTED[0], "the dog"]
    assert bert.patching(*longer, logit_at(1), value="heads", estimate=True).effects.shape == (2, 2)
    for arguments, message in [
        ((*longer, logit_at(1)), "in pair 1, .* make a call for each length"),
        ((CLEAN, CORRUPTED[:2], logit_at(1)), "there are 3, 2 and 3"),
        ((CLEAN, CORRUPTED, [logit_at(1)]), "there are 3, 3 and 1"),
        (([], [], logit_at(1)), "one or more"),
        ((CLEAN, [*CORRUPTED[:2], "a"], logit_at(1)), "in pair 2, the clean text has 7 tokens"),
        ((CLEAN, [*CORRUPTED[:2], CLEAN[2]], logit_at(1)), "in pair 2, .* no difference"),
    ]:
        with pytest.raises(MinibertError, match=message):
            bert.patching(*arguments)


@pytest.mark.filterwarnings("ignore:the model")
def test_a_tagger_tells_one_texts_words_from_many_texts():
    tagger = Tagger(**FAST | {"epochs": 1, "dev_share": 0}).fit(*(column[::8] for column in tagged_examples()))
    patching = functools.partial(tagger.patching, metric=lambda trace: trace.class_logits[1, 0])
    assert len(patching(["a", "dog"], ["a", "cat"]).each) == 1
    assert len(patching(["a dog", "my dog"], ["a cat", "my cat"]).each) == 2
    assert len(patching([["a", "dog"]] * 3, [["a", "cat"]] * 3).each) == 3


def test_targets_get_their_probabilities_in_the_order_given(model):
    for text in ("[MASK] all day", "about cat[MASK]", "all-[MASK]"):  # In RoBERTa, each spells words its own way.
        [best] = model.fill_mask(text, top=60)
        likeliest = dict(reversed(best))
        chosen = [guess for guess in likeliest.items() if re.fullmatch("(##)?[a-z]+", guess[0])]
        assert chosen and model.fill_mask(text, targets=[token for token, _ in chosen]) == [chosen]
    for wrong, message in [(["zygotically"], "not one word piece"), ("cat", "must be a list"), ([5], "word pieces")]:
        with pytest.raises(MinibertError, match=message):
            model.fill_mask("about [MASK]", targets=wrong)
