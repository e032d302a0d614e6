import copy

import numpy as np
import pytest
import torch
import transformers

from minibert import Bert, MinibertError, MinibertWarning
from minibert.checkpoint.hub import SHORT_NAMES
from tests.support import examples, tiny

TEXT, OTHER = "the cat sat on the [MASK] .", "a storm hit near the [MASK] !"


@pytest.mark.parametrize("name", ["bert-tiny", "bert-base-uncased"])
def test_a_whole_trace_matches_transformers(name):
    repository, revision = SHORT_NAMES[name]
    theirs = transformers.BertForPreTraining.from_pretrained(repository, revision=revision, attn_implementation="eager")
    trace = Bert.load(name, device="cpu").trace(TEXT, pair="It purred.")
    with torch.no_grad():
        inputs = {"input_ids": torch.tensor([trace.ids]), "token_type_ids": torch.tensor([trace.segments])}
        output = theirs(**inputs, output_attentions=True, output_hidden_states=True)
    torch.testing.assert_close(trace.attentions, torch.cat(output.attentions), atol=1e-4, rtol=0)
    torch.testing.assert_close(trace.hidden_states, torch.cat(output.hidden_states), atol=1e-4, rtol=0)
    torch.testing.assert_close(trace.mlm_logits, output.prediction_logits[0], atol=2e-4, rtol=0)
    torch.testing.assert_close(trace.nsp_logits, output.seq_relationship_logits[0], atol=2e-4, rtol=0)


def test_the_named_values_are_what_their_names_say(bert):
    trace, layer = bert.trace(TEXT), bert.network.encoder.layers[1]
    value = {name.removeprefix("layers.1."): tensor for name, tensor in trace.values.items()}
    summed = value["embeddings.word"] + value["embeddings.position"] + value["embeddings.segment"]
    expected = {
        "embeddings.output": bert.network.encoder.embeddings.norm(summed),
        "scores": value["query"] @ value["key"].mT / 8,
        "weights": value["scores"].softmax(-1),
        "heads": value["weights"] @ value["value"],
        "attention_output": layer.attention.output(torch.cat(list(value["heads"]), dim=1)),
        "after_attention": layer.attention_norm(value["layers.0.output"] + value["attention_output"]),
        "feed_forward_output": layer.feed_forward.contract(value["activations"]),
        "output": layer.feed_forward_norm(value["after_attention"] + value["feed_forward_output"]),
    }
    torch.testing.assert_close({name: value[name] for name in expected}, expected)


def test_tracing_leaves_the_logits_unchanged(bert, classifier):
    best = bert.trace(TEXT).mlm_logits[6].softmax(0).max()
    assert bert.fill_mask(TEXT)[0][0].probability == pytest.approx(float(best), abs=1e-5)
    np.testing.assert_allclose(
        classifier.trace("dog").class_logits.softmax(0), classifier.predict_proba(["dog"])[0], atol=1e-5
    )
    assert bert.fill_mask_by_layer(TEXT)[-1][0][0].probability == pytest.approx(float(best), abs=1e-5)


def test_ablating_a_head_equals_zeroing_its_weights(bert):
    zeroed = copy.deepcopy(bert)
    zeroed.network.encoder.layers[0].attention.output.weight.data[:, 64:] = 0
    with bert.intervene(ablate_heads=[(0, 1)]):
        torch.testing.assert_close(bert.trace(TEXT).mlm_logits, zeroed.trace(TEXT).mlm_logits)
        ablated = bert.embed([TEXT, "two"])
    np.testing.assert_allclose(ablated, zeroed.embed([TEXT, "two"]), atol=1e-5)
    assert not np.allclose(ablated, bert.embed([TEXT, "two"]), atol=0.01)


def test_ablating_a_layer_and_replacing_a_value(bert):
    with bert.intervene(ablate_layers=[1], replace={"layers.0.scores": torch.zeros_like}):
        trace = bert.trace(TEXT)
    assert torch.equal(trace.hidden_states[2], trace.hidden_states[1])
    assert trace.attentions[0].flatten().tolist() == pytest.approx([1 / 9] * 162)


@pytest.mark.parametrize("name", ["embeddings.output", "layers.0.output", "layers.1.output"])
def test_patching_a_whole_layer_gives_the_other_texts_output(bert, name):
    other = bert.trace(OTHER)
    with bert.intervene(patch={name: other}):
        assert torch.equal(bert.trace(TEXT).mlm_logits, other.mlm_logits)
        with pytest.raises(MinibertError, match="as many tokens"):
            bert.trace("short")


def test_nothing_stays_attached_even_after_an_error(bert):
    kernels = [layer.attention.kernel for layer in bert.network.encoder.layers]
    with (
        pytest.raises(ZeroDivisionError),
        bert.intervene(ablate_heads=[(0, 0)], replace={"layers.1.key": lambda _: 1 / 0}),
    ):
        bert.trace(TEXT)
    for wrong in ({"ablate_heads": [(0, 2)]}, {"ablate_layers": [0, 2]}, {"replace": {"layers.0.nothing": abs}}):
        with pytest.raises(MinibertError), bert.intervene(**wrong):
            pass
    assert not any(module._forward_hooks or "forward" in vars(module) for module in bert.network.modules())
    assert not any(module._forward_pre_hooks for module in bert.network.modules())
    assert [layer.attention.kernel for layer in bert.network.encoder.layers] == kernels


def test_head_importance_is_the_slope_of_the_loss(classifier):
    def loss(gate):
        with classifier.intervene(replace={"layers.1.heads": lambda x: x * torch.tensor([gate, 1.0])[:, None, None]}):
            return -np.log(classifier.predict_proba(["a dog in paris"])[0, 2])

    importance = classifier.head_importance(["a dog in paris"], ["food"])
    assert importance[1, 0] == pytest.approx(abs(loss(1.01) - loss(0.99)) / 0.02, rel=0.02)


@pytest.mark.parametrize(
    "options",
    [{}, {"aux": "aq"}, {"aux": "awa"}, {"multi_label": True}, {"long": "windows", "max_length": 8}, {"max_length": 8}],
)
@pytest.mark.filterwarnings("ignore:.*were cut to 8 tokens")
def test_attributions_sum_to_the_change_in_the_logit(options):
    text = "Unbelievably, the naïve  rabbit came back for more"
    explanation = tiny(epochs=2, dev_share=0, **options).fit(*examples()).explain(text, label="city")
    change = explanation.logit - explanation.baseline_logit
    assert sum(word.attribution for word in explanation.words) == pytest.approx(change, rel=0.05)
    assert [word.text for word in explanation.words][:2] == ["Unbelievably", ","]
    assert all(text[word.start : word.end] == word.text for word in explanation.words)


def test_attributions_add_up_where_max_pooling_makes_the_gradient_jump(monkeypatch):
    model = tiny(epochs=1, dev_share=0, pooling="max").fit(*examples())
    for word in ("dog", "paris", "soup", "the", "seven"):
        for label in model.classes_:
            explanation = model.explain(word, label=label)
            change = explanation.logit - explanation.baseline_logit
            assert explanation.words[0].attribution == pytest.approx(change, rel=0.02, abs=2e-5)
    monkeypatch.setattr("minibert.study.attribution.TOLERANCE", 0)
    monkeypatch.setattr("minibert.study.attribution.MOST_POINTS", 20)
    with pytest.warns(MinibertWarning, match="the attributions sum to"):
        model.explain("a dog in paris")


def test_the_deciding_word_gets_the_most(classifier):
    explanation = classifier.explain("we talked about cheese for hours")
    assert explanation.label == "food" and max(explanation.words, key=lambda word: word.attribution).text == "cheese"


def test_a_text_too_long_to_explain_in_memory_is_refused_with_a_length_that_works(classifier, monkeypatch):
    monkeypatch.setattr("minibert.study.attribution.MAX_KEPT_BYTES", 200_000)
    with pytest.raises(MinibertError, match="12 tokens would take .* shorten the text to 11 tokens"):
        classifier.explain("dog " * 10)
    assert len(classifier.explain("dog " * 9).words) == 9
