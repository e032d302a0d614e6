"""Gradients, activations and patching."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
import torch
import transformers

from minibert import Bert, MinibertError, MinibertWarning
from minibert.checkpoint.hub import SHORT_NAMES
from minibert.study.values import KERNEL_VALUES, LAYER_VALUES, is_by_head, value_names
from tests.support import examples, tiny

CLEAN, CORRUPTED = "the dogs by the door [MASK] loud .", "the dog by the door [MASK] loud ."


def are_less_is(trace):
    return trace.mlm_logits[6, 2024] - trace.mlm_logits[6, 2003]


def gradients_in_transformers(name, ids):
    """By our names, for the values that are some module's output there, and the attention weights."""
    repository, revision = SHORT_NAMES[name]
    model = transformers.BertForPreTraining.from_pretrained(repository, revision=revision, attn_implementation="eager")
    places = {"embeddings.word": "embeddings.word_embeddings", "embeddings.output": "embeddings"}
    places |= {
        "embeddings.position": "embeddings.position_embeddings",
        "embeddings.segment": "embeddings.token_type_embeddings",
    }
    in_layer = {kind: f".attention.self.{kind}" for kind in ("query", "key", "value")}
    in_layer |= {
        "heads": ".attention.self",
        "attention_output": ".attention.output.dense",
        "after_attention": ".attention.output",
    }
    in_layer |= {
        "pre_activations": ".intermediate.dense",
        "activations": ".intermediate",
        "feed_forward_output": ".output.dense",
        "output": ".output",
    }
    for n in range(model.config.num_hidden_layers):
        places |= {f"layers.{n}.{kind}": f"encoder.layer.{n}{place}" for kind, place in in_layer.items()}
    values = {}
    for ours, place in places.items():
        model.bert.get_submodule(place).register_forward_hook(
            lambda _m, _i, x, ours=ours: values.update({ours: x[0] if isinstance(x, tuple) else x})
        )
    output = model(torch.tensor([ids]), output_attentions=True)
    values |= {f"layers.{n}.weights": weights for n, weights in enumerate(output.attentions)}
    metric = output.prediction_logits[0, 6, 2024] - output.prediction_logits[0, 6, 2003]
    found = {
        key: gradient[0]
        for key, gradient in zip(values, torch.autograd.grad(metric, list(values.values())), strict=True)
    }
    for n, weights in enumerate(output.attentions):
        for key in (f"layers.{n}.{kind}" for kind in ("query", "key", "value", "heads")):
            found[key] = found[key].unflatten(1, (model.config.num_attention_heads, -1)).transpose(0, 1)
        found[f"layers.{n}.head_outputs"] = found[f"layers.{n}.attention_output"].expand(len(weights[0]), -1, -1)
        outer = found[f"layers.{n}.weights"]  # back through the softmax, by hand
        found[f"layers.{n}.scores"] = weights[0].detach() * (
            outer - (outer * weights[0].detach()).sum(-1, keepdim=True)
        )
    return found


@pytest.mark.parametrize("name", ["bert-tiny", "bert-base-uncased"])
def test_every_gradient_is_that_of_transformers(name):
    trace = Bert.load(name, device="cpu").trace(CLEAN, metric=are_less_is)
    theirs = gradients_in_transformers(name, trace.ids)
    assert theirs.keys() == set(value_names(trace.layers))
    torch.testing.assert_close({key: trace.gradient(key) for key in theirs}, theirs, atol=1e-4, rtol=0)
    assert trace.metric == float(are_less_is(trace)) and not trace.hidden_states.requires_grad


def test_gradients_of_inner_values_with_frozen_weights_and_a_patch(classifier):
    bert = Bert.load("bert-tiny", device="cpu")
    expected = bert.trace(CLEAN, metric=are_less_is)
    assert all(weight.grad is None for weight in bert.network.requires_grad_(False).parameters())
    with torch.inference_mode():
        torch.testing.assert_close(bert.trace(CLEAN, metric=are_less_is).gradients, expected.gradients)
    with bert.intervene(patch={"layers.0.output": expected}):
        patched = bert.trace(CORRUPTED, metric=are_less_is)
    torch.testing.assert_close(patched.gradient("layers.0.output"), expected.gradient("layers.0.output"))
    assert not patched.gradient("embeddings.output").any()

    inner = classifier.trace("a dog", metric=lambda trace: trace.hidden_states[1, 2].sum())
    assert inner.gradient("layers.0.output").sum(dim=1).tolist() == [0, 0, 128, 0]
    with pytest.raises(MinibertError, match="no gradients"):
        bert.trace(CLEAN).gradient("layers.0.output")
    with pytest.raises(MinibertError, match="one number"):
        bert.trace(CLEAN, metric=lambda trace: trace.mlm_logits[6])


@pytest.mark.parametrize("left_out", [(), ("pre_activations", "head_outputs")])  # Packed weights hide those.
def test_activations_by_token_are_the_traces(bert, left_out):
    texts = [*examples()[0][::2], CLEAN, "", ("a pair", "of texts")]
    names = [name for name in value_names(2) if name.split(".")[-1] not in left_out]
    found = bert.activations(texts, names)
    assert list(found) == names
    for index in (0, 17, 47, 48, 49, 50):
        trace = bert.trace(*([texts[index]] if isinstance(texts[index], str) else texts[index]))
        for name in names:
            np.testing.assert_allclose(found[name][index], trace[name], atol=5e-5)
    assert all(value.base is None for value in found["layers.0.output"])  # so none keeps its whole batch alive


def test_activations_by_word(bert):
    names, trace = ["layers.1.output", "layers.0.key", "layers.1.weights"], bert.trace("The snowboarder's [MASK]")
    pieces = [[1], [2, 3, 4], [5], [6], [7]]
    found = bert.activations(
        ["The snowboarder's [MASK]", ["The", "snowboarder's", "[MASK]"], ["\u200b", "a"], []], names, by="word"
    )
    vectors, keys, weights = (found[name] for name in names)
    np.testing.assert_allclose(vectors[0], [trace[names[0]][rows].mean(0) for rows in pieces], atol=1e-5)
    np.testing.assert_allclose(vectors[1][1], trace[names[0]][2:7].mean(0), atol=1e-5)
    np.testing.assert_allclose(keys[0][:, 1], trace[names[1]][:, 2:5].mean(1), atol=1e-5)
    np.testing.assert_allclose(weights[1][:, 1, 1], trace[names[2]][:, 2:7, 2:7].sum(2).mean(1), atol=1e-5)
    assert [len(each) for each in vectors] == [5, 3, 2, 0]


def test_activations_honour_interventions_and_name_mistakes(bert, classifier):
    with classifier.intervene(ablate_heads=[(1, 0)]):
        for heads in classifier.activations(["a dog", "two more cats"], "layers.1.heads")["layers.1.heads"]:
            assert not heads[0].any() and heads[1].all()
    with pytest.warns(MinibertWarning, match="1 of 1 texts were cut"):
        assert len(bert.activations(["word " * 600], ["layers.0.output"], by="word")["layers.0.output"][0]) == 510
    with pytest.raises(MinibertError, match="words would be lost"):
        bert.activations([["word"] * 600], ["layers.0.output"], by="word")
    with pytest.raises(MinibertError, match="no value is called 'layers.2.output'"):
        bert.activations([], ["layers.2.output"])


@pytest.mark.parametrize("value", [*KERNEL_VALUES, *LAYER_VALUES])
def test_a_patching_map_is_each_patch_made_alone(bert, value, monkeypatch):
    monkeypatch.setattr("minibert.study.patching.TOKENS_PER_PASS", 40)  # several passes, the last one short
    result, clean = bert.patching(CLEAN, CORRUPTED, are_less_is, value=value), bert.trace(CLEAN)
    low, part = are_less_is(bert.trace(CORRUPTED)), "heads" if is_by_head(value) else "positions"
    assert result.effects.shape == (2, 2 if is_by_head(value) else 10)
    for (layer, column), effect in np.ndenumerate(result.effects):
        with bert.intervene(patch={f"layers.{layer}.{value}": clean}, **{part: [column]}):
            alone = (are_less_is(bert.trace(CORRUPTED)) - low) / (are_less_is(clean) - low)
        assert effect == pytest.approx(float(alone), abs=1e-4)


def test_a_patch_takes_only_the_chosen_positions_and_heads(bert):
    name, clean, plain = "layers.0.heads", bert.trace(CLEAN), bert.trace(CORRUPTED)
    with bert.intervene(patch={name: clean}, positions=[2, -1], heads=[1]):
        ours = bert.trace(CORRUPTED)[name]
    expected = plain[name].clone()
    expected[1, [2, 9]] = clean[name][1, [2, 9]]
    assert torch.equal(ours, expected)
    for wrong in (
        {"patch": {name: clean}, "positions": [10]},
        {"patch": {"layers.0.output": clean}, "heads": [0]},
        {"heads": [0]},
        {"patch": {name: clean}, "positions": torch.tensor(clean.ids) == 103},
        {"patch": {name: clean}, "positions": 2},
        {"ablate_layers": [False, True]},
    ):
        with pytest.raises(MinibertError), bert.intervene(**wrong):
            pass


def test_the_last_layer_restores_all_at_the_mask_also_under_an_intervention(bert):
    with bert.intervene(ablate_heads=[(0, 0)], replace={"embeddings.output": lambda x: x * torch.ones(10, 1)}):
        result = bert.patching(CLEAN, CORRUPTED, are_less_is)
    np.testing.assert_allclose(result.effects[-1], np.eye(10)[6], atol=1e-4)
    assert result.columns[2] == "dogs / dog"
    with pytest.raises(MinibertError, match="10 tokens, and the corrupted one 3"):
        bert.patching(CLEAN, "a", are_less_is)
    with pytest.raises(MinibertError, match="no difference"):
        bert.patching(CLEAN, CLEAN, are_less_is)


@pytest.mark.parametrize("value", ["output", "heads"])
def test_the_estimate_is_exact_for_a_small_change(value):
    bert = Bert.load("bert-tiny", device="cpu")
    words, (dog, dogs) = bert.network.encoder.embeddings.word.weight.data, map(bert.token_id, ("dog", "dogs"))
    words[dogs] = words[dog].lerp(words[dogs], 0.02)
    exact, estimate = (
        bert.patching(CLEAN, CORRUPTED, are_less_is, value=value, estimate=each) for each in (False, True)
    )
    np.testing.assert_allclose(estimate.effects, exact.effects, atol=0.03)
    assert abs(exact.effects).max() > 0.3


def test_under_aa_both_texts_are_asked_about_one_label():
    model = tiny(aux="aa", epochs=10, lr=3e-4, batch_size=16).fit(*examples())
    assert model.predict(["dog", "soup"]) == ["animal", "food"]
    result = model.patching("dog", "soup", lambda trace: trace.class_logits.diff())
    assert result.columns == ["[CLS]", "dog / soup", "[SEP]", "animal", "[SEP]"] and result.clean > 0 > result.corrupted
    with model.intervene(ablate_layers=[0]), pytest.raises(MinibertError, match="fit outside it"):
        model.fit(*examples())


def test_a_map_draws_itself(classifier, tmp_path):
    result = classifier.patching("$ < dog $", "$ < soup $", lambda trace: trace.class_logits[0])
    assert {"$", "<", "dog / soup"} <= set(ElementTree.fromstring(result._repr_svg_()).itertext())
    result.save(tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(MinibertError, match="exists"):
        result.save(tmp_path / "map.png")


def test_a_list_is_never_read_as_the_two_segments_of_one_text(bert):
    texts = [CLEAN, CORRUPTED]
    for call in (lambda given: bert.patching([given], [given[::-1]], are_less_is), bert.trace, bert.inspect):
        with pytest.raises(MinibertError, match="a list is many texts"):
            call(texts)
    for call in (bert.fill_mask, bert.fill_mask_by_layer, bert.tokenize):
        with pytest.raises(MinibertError, match="give one text, as a string"):
            call(texts)
    assert bert.patching((CLEAN, "so"), (CORRUPTED, "so"), are_less_is, estimate=True).columns.count("[SEP]") == 2


@pytest.mark.parametrize("name", ["layers.0.output", "layers.0.heads"])
def test_a_patch_may_be_a_tensor(bert, name):
    source, logits = bert.trace(CLEAN), []
    for given in (source, source[name]):
        with bert.intervene(patch={name: given}, positions=[2]):
            logits.append(bert.trace(CORRUPTED).mlm_logits)
    assert torch.equal(*logits)
    for wrong in ({"patch": {name: source[name][0]}}, {"patch": source}, {"replace": {name: source[name]}}):
        with pytest.raises(MinibertError, match="patch"), bert.intervene(**wrong):
            pass


def test_next_sentence_reads_a_mask_as_a_trace_and_a_page_do(bert):
    expected = bert.trace(CLEAN, "A [MASK] sang.").nsp_logits.softmax(dim=0)[0]
    assert bert.next_sentence(CLEAN, "A [MASK] sang.") == pytest.approx(float(expected), abs=1e-4)
