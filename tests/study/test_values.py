"""In a network of the user's, a value is what its name says, or there is no such value."""

import copy
import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from minibert import MinibertError
from minibert.model import Attention, FeedForward, Layer
from minibert.model.attention import explicit
from minibert.study.trace import Tracer
from minibert.study.values import KERNEL_VALUES, LAYER_VALUES, value_names
from minibert.text.sequences import join

TEXT, OTHER = "the cat sat on the [MASK] .", "the dog sat on the [MASK] ."


def pre_norm(self, x, batch, rows=None):
    x = x + self.attention(self.attention_norm(x), batch)
    x = x + self.feed_forward(self.feed_forward_norm(x))
    return x if rows is None else x[rows]


class PreNorm(Layer):
    forward = pre_norm


class AnotherClass(nn.Module):
    forward = pre_norm


class NormsSwapped(Layer):
    """Its attention_norm is given the residual sum, as in BERT, but the stream goes round it."""

    def forward(self, x, batch, rows=None):
        x = x + self.attention(self.feed_forward_norm(x), batch)
        return x + self.feed_forward(self.attention_norm(x))


class AttendsTwice(Layer):
    def forward(self, x, batch, rows=None):
        return super().forward(self.attention(x, batch), batch, rows)


class Gated(FeedForward):
    def forward(self, x):
        wide = self.expand(x)
        return self.contract(self.activation(wide.flip(-1)) * wide)


class WithoutKernel(Attention):
    def forward(self, x, batch, rows=None):
        return self.output(x)


class Described(Layer):
    def extra_repr(self):
        return "mine"


class Rewritten(Layer):
    def forward(self, x, batch, rows=None):
        middle = self.attention_norm(self.attention(x, batch) + x)
        return self.feed_forward_norm(torch.add(self.feed_forward(middle), middle))


class Halved(Attention):
    def forward(self, x, batch, rows=None):
        return super().forward(x, batch, rows) / 2


class Corrected(nn.Linear):
    def forward(self, x):
        return super().forward(x) + x


def without_tap(qkv, batch, dropout):
    return explicit(qkv, batch, dropout)


def showing_only_weights(qkv, batch, dropout, tap=lambda name, value: value):
    return explicit(qkv, batch, dropout, lambda name, value: tap(name, value) if name == "weights" else value)


def showing_other_shapes(qkv, batch, dropout, tap=lambda name, value: value):
    return explicit(qkv, batch, dropout, lambda name, value: tap(name, value[None])[0])


def with_kernel(kernel):
    return lambda layers: setattr(layers[0].attention, "kernel", kernel)


def becomes(path, kind):
    return lambda layers: setattr(layers.get_submodule(path), "__class__", kind)


# Each edit, and the values that it takes from the first layer.
EDITS = {
    "a pre-norm subclass": (becomes("0", PreNorm), ["after_attention"]),
    "another class": (becomes("0", AnotherClass), ["after_attention"]),
    "a replaced forward": (
        lambda layers: setattr(layers[0], "forward", functools.partial(pre_norm, layers[0])),
        ["after_attention"],
    ),
    "swapped norms": (becomes("0", NormsSwapped), ["after_attention"]),
    "attention twice": (
        becomes("0", AttendsTwice),
        [*KERNEL_VALUES, "head_outputs", "attention_output", "after_attention"],
    ),
    "a gate": (becomes("0.feed_forward", Gated), ["pre_activations", "activations"]),
    "a step after the mixing": (becomes("0.attention", Halved), ["head_outputs"]),
    "a correction to the mixing": (becomes("0.attention.output", Corrected), ["head_outputs"]),
    "a kernel with no tap": (with_kernel(without_tap), KERNEL_VALUES[:5]),
    "a kernel that shows one value": (with_kernel(showing_only_weights), KERNEL_VALUES[:4]),
    "a kernel that shows other shapes": (with_kernel(showing_other_shapes), KERNEL_VALUES[:5]),
    "no kernel": (becomes("0.attention", WithoutKernel), [*KERNEL_VALUES, "head_outputs"]),
}


@pytest.fixture
def mine(bert):
    return copy.deepcopy(bert)


def missing(trace):
    return [name for name in value_names(trace.layers) if name not in trace.values]


def first_logit(trace):
    return trace.mlm_logits[6, 2000]


@pytest.mark.parametrize("edit", EDITS)
def test_a_value_with_another_meaning_is_refused_everywhere(mine, edit):
    change, lost = EDITS[edit]
    change(mine.network.encoder.layers)
    trace = mine.trace(TEXT, metric=first_logit)
    assert missing(trace) == [f"layers.0.{kind}" for kind in lost]

    name = f"layers.0.{lost[-1]}"

    def replace():
        with mine.intervene(replace={name: torch.ones_like}):
            mine.fill_mask(TEXT)

    for use in (
        lambda: trace[name],
        lambda: trace.gradient(name),
        lambda: mine.activations([TEXT], name),
        lambda: mine.patching(TEXT, OTHER, lambda trace: trace.hidden_states[-1, 2, 0], value=lost[-1]),
        replace,
    ):
        with pytest.raises(MinibertError, match=f"{name} cannot be reached, since"):
            use()


def test_an_edit_to_the_layers_own_source_is_noticed_and_explained(mine, monkeypatch):
    assert not missing(mine.trace(TEXT))
    monkeypatch.setattr(Layer, "forward", pre_norm)
    trace = mine.trace(TEXT)
    assert missing(trace) == ["layers.0.after_attention", "layers.1.after_attention"]
    for use in (lambda: trace["layers.1.after_attention"], lambda: mine.activations([TEXT], missing(trace))):
        with pytest.raises(MinibertError, match="residual stream only in a post-norm layer"):
            use()


@pytest.mark.parametrize("kind", [Described, Rewritten])
def test_a_subclass_that_computes_the_same_keeps_every_value(bert, mine, kind):
    mine.network.encoder.layers[0].__class__ = kind
    assert not missing(mine.trace(TEXT))
    torch.testing.assert_close(mine.trace(TEXT).values, bert.trace(TEXT).values)


def causal(qkv, batch, dropout, tap=lambda name, value: value):
    def masking_tap(name, value):
        if name == "scores":
            value = value.masked_fill(torch.ones_like(value).triu(1).bool(), -torch.inf)
        return tap(name, value)

    return explicit(qkv, batch, dropout, masking_tap)


class CausalModule(nn.Module):
    forward = staticmethod(causal)


@pytest.mark.parametrize("kernel", [causal, CausalModule()])
def test_a_kernel_with_a_tap_is_traced_changed_and_drawn(mine, kernel):
    text = "the cat sat"
    attention = mine.network.encoder.layers[0].attention
    attention.kernel = kernel
    trace = mine.trace(text)
    assert not missing(trace) and mine.inspect(text).html
    assert not trace["layers.0.weights"].triu(1).any() and trace["layers.1.weights"].triu(1).any()
    np.testing.assert_allclose(mine.embed([text])[0], trace["layers.1.output"].mean(dim=0), atol=1e-5)

    with mine.intervene(replace={"layers.0.query": torch.zeros_like}):
        with ThreadPoolExecutor(1) as pool:  # Another thread still gets this kernel, and no faster one in its place.
            [vector] = pool.submit(mine.embed, [text]).result()
        for weights in mine.activations([text, "a dog"], "layers.0.weights")["layers.0.weights"]:
            np.testing.assert_allclose(weights[0, 1, :3], [0.5, 0.5, 0])
    np.testing.assert_allclose(vector, trace["layers.1.output"].mean(dim=0), atol=1e-5)
    assert attention.kernel is kernel


def test_a_layer_in_two_places_has_no_values(mine):
    layers = mine.network.encoder.layers
    layers.append(layers[0])
    trace = mine.trace(TEXT, metric=first_logit)
    assert missing(trace) == [f"layers.{n}.{kind}" for n in (0, 2) for kind in (*KERNEL_VALUES, *LAYER_VALUES)]
    with pytest.raises(MinibertError, match="shared between layers"):
        trace["layers.2.output"]


def test_neither_dropout_nor_nan_hides_the_residual_stream(mine):
    with mine.intervene(replace={"layers.0.after_attention": torch.neg}):
        mine.network.train().encoder(mine.batch([TEXT]))
    with mine.intervene(replace={"layers.0.scores": lambda scores: scores * np.nan}):
        assert not missing(mine.trace(TEXT))


@pytest.mark.parametrize(("per_token", "shape"), [(False, (3,)), (True, (4, 3))])
def test_a_new_kind_of_network_is_traced(bert, mine, per_token, shape):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = mine.network.encoder

        def forward(self, batch):
            return self.encoder(batch, None if per_token else batch.first_rows)[:, :3]

    trace = Tracer(Network(), bert._tokenizer).trace(join(bert._tokenizer, [2000, 2001]))
    assert trace.class_logits.shape == shape


class Doubled(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, batch):
        return 2 * self.inner(batch)


def test_embeddings_of_the_users_lose_only_what_needs_the_word_table(bert, mine):
    embeddings = mine.network.encoder.embeddings
    mine.network.encoder.embeddings = Doubled(embeddings)
    trace = mine.trace(TEXT, OTHER)
    assert missing(trace) == ["embeddings.word", "embeddings.position", "embeddings.segment"]
    torch.testing.assert_close(trace["embeddings.output"], 2 * bert.trace(TEXT, OTHER)["embeddings.output"])
    assert trace.mlm_logits is None and mine.inspect(TEXT)
    assert mine.next_sentence(TEXT, OTHER) == pytest.approx(float(trace.nsp_logits.softmax(dim=0)[0]), abs=1e-4)
    for fill in (mine.fill_mask, mine.fill_mask_by_layer):
        with pytest.raises(MinibertError, match="keep the word embeddings under that name"):
            fill(TEXT)

    mine.network.encoder.embeddings.word = embeddings.word
    assert mine.fill_mask(TEXT)[0][0].token == mine.fill_mask_by_layer(TEXT)[-1][0][0].token
