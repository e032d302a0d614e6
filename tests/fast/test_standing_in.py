"""A trick stands in for a part of `model/` only if it does what that part does, as it is written now."""

import inspect
import itertools
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from minibert import MinibertWarning, train_steps
from minibert.fast import kernels, linears
from minibert.fast.acceleration import Hints, accelerated
from minibert.fast.known import replaced
from minibert.fast.trial import Job, KernelFailure, check_kernel
from minibert.inference import predicting
from minibert.model import Attention, Batch, Embeddings, FeedForward, attention
from minibert.runtime import Runtime, has_onednn
from minibert.study.taps import tapped
from tests.support import random_sequences, small_model

FP32, BF16 = Runtime.choose("cpu", "fp32"), Runtime.choose("cpu", "bf16")
BATCH = Batch.pack(random_sequences([9, 40]))
SOURCE = inspect.getsource(attention.explicit)

# Each edit is (what `explicit` says, what it says instead).
SOFTMAX = "scores.softmax(dim=-1)"
DROPOUT = "F.dropout(weights, dropout) @ value"
DISTANCE = "(torch.arange(len(sequence))[:, None] - torch.arange(len(sequence)))"
EDITS = {
    "no scaling": (" / math.sqrt(query.shape[-1])", ""),
    "the scaling of BERT-base's heads": ("math.sqrt(query.shape[-1])", "8"),
    "a slight temperature": (SOFTMAX, "(scores / 1.001).softmax(dim=-1)"),
    "causal": (SOFTMAX, f"scores.masked_fill({DISTANCE} < 0, -math.inf).softmax(dim=-1)"),
    "a wide window": (SOFTMAX, f"scores.masked_fill({DISTANCE}.abs() > 500, -math.inf).softmax(dim=-1)"),
    "a position bias": (SOFTMAX, f"(scores - {DISTANCE}.abs() / 1000).softmax(dim=-1)"),
    "a clamp": (SOFTMAX, "scores.clamp(max=30).softmax(dim=-1)"),
    "no fourth head": (DROPOUT, f"{DROPOUT} * (torch.arange(len(value)) != 3)[:, None, None]"),
    "nothing from [SEP]": ("torch.cat(outputs)", "torch.cat(outputs) * (batch.ids != 102)[:, None, None]"),
    "nothing from segment B": ("torch.cat(outputs)", "torch.cat(outputs) * (batch.segments == 0)[:, None, None]"),
}
EDITS_TO_TRAINING = {
    "no dropout": (DROPOUT, "weights @ value"),
    "less dropout": (DROPOUT, "F.dropout(weights, dropout * 0.9) @ value"),
    "a rate of its own": (DROPOUT, "F.dropout(weights, 0.5 if dropout else 0) @ value"),
    "dropout that does not rescale": (DROPOUT, f"{DROPOUT} * (1 - dropout)"),
    "dropout on the scores": (DROPOUT, "F.dropout(scores, dropout).softmax(dim=-1) @ value"),
    "dropout on the values": (DROPOUT, "weights @ F.dropout(value, dropout)"),
    "dropout on the output": (DROPOUT, "F.dropout(weights @ value, dropout)"),
    "dropout of whole heads": (DROPOUT, "F.dropout1d(weights.flatten(1), dropout).view_as(weights) @ value"),
    "dropout of whole rows": (DROPOUT, "weights * F.dropout(torch.ones_like(weights[..., :1]), dropout) @ value"),
    "one mask for all heads": (DROPOUT, "weights * F.dropout(torch.ones_like(weights[0]), dropout) @ value"),
    "no gradient through the weights": (DROPOUT, "F.dropout(weights.detach(), dropout) @ value"),
    "no gradient at all": ("torch.cat(outputs)", "torch.cat(outputs).detach()"),
}


@pytest.fixture(autouse=True)
def new_process():
    """No kernel has been tried yet, and no verdict is left for other tests."""
    kernels._verdict.cache_clear()
    yield
    kernels._verdict.cache_clear()
    kernels._complained.clear()


def edited(*edits):
    source, names = SOURCE, dict(vars(attention))
    for old, new in edits:
        assert source.count(old) == 1
        source = source.replace(old, new)
    exec(source, names)
    return names["explicit"]


def predict(model, runtime=FP32, hints=None):
    with predicting(model, runtime, hints) as fast:
        return fast(BATCH)


def train(model, precision="fp32"):
    """The loss of one update."""
    steps = train_steps(model, lambda model, batch: model(batch).sum(), [BATCH], device="cpu", precision=precision)
    [step] = steps
    return step.loss


def without_dropout():
    return small_model(hidden_dropout=0.0, attention_dropout=0.0)


def job(runtime=FP32, *, training):
    return Job(runtime, 4, 8, gradients=training, dropout=training)


@pytest.mark.parametrize("runtime", [FP32, BF16], ids=["fp32", "bf16"])
@pytest.mark.parametrize("edit", EDITS)
def test_after_an_edit_explicit_itself_predicts_with_one_warning(edit, runtime, monkeypatch):
    monkeypatch.setattr(attention, "explicit", edited(EDITS[edit]))
    model = without_dropout()
    with pytest.warns(MinibertWarning, match="differs.*`explicit` in model/attention.py is used") as caught:
        ours = predict(model, runtime)
        loss = train(without_dropout(), runtime.precision)
    assert len(caught) == 1
    tolerance = {} if runtime is FP32 else {"atol": 0.03, "rtol": 0}
    torch.testing.assert_close((ours, loss), (model(BATCH), model(BATCH).sum()), **tolerance)


@pytest.mark.parametrize("edit", EDITS_TO_TRAINING)
def test_after_an_edit_to_dropout_or_gradients_explicit_itself_trains(edit, monkeypatch):
    monkeypatch.setattr(attention, "explicit", edited(EDITS_TO_TRAINING[edit]))
    assert kernels.proven_kernel(job(training=False)) is kernels.by_length
    with pytest.warns(MinibertWarning, match="grouped attention.*differs"):
        assert kernels.proven_kernel(job(training=True)) is kernels._explicit_in_fp32


@pytest.mark.parametrize("runtime", [FP32, BF16], ids=["fp32", "bf16"])
@pytest.mark.parametrize(("heads", "head_size"), [(1, 1), (2, 64), (12, 26)])
def test_every_kernel_passes_with_explicit_written_another_way(runtime, heads, head_size, monkeypatch):
    monkeypatch.setattr(attention, "explicit", edited(("query @ key.mT", 'torch.einsum("hqd,hkd->hqk", query, key)')))
    for kernel in (kernels.grouped, attention.fused):
        check_kernel(kernel, Job(runtime, heads, head_size, gradients=True, dropout=True))
    for kernel in (kernels.by_length,) if runtime is FP32 else (kernels.by_length, kernels.unfused):
        check_kernel(kernel, Job(runtime, heads, head_size, gradients=False, dropout=False))


@pytest.mark.parametrize("error", [NotImplementedError, TypeError, AttributeError, KeyError])
@pytest.mark.parametrize("use", [predict, train])
def test_an_error_in_explicit_surfaces_every_time(use, error, monkeypatch):
    monkeypatch.setattr(attention, "explicit", edited(("outputs = []", f"raise {error.__name__}('mine')")))
    for _ in range(2):
        with pytest.raises(error, match="mine") as raised:
            use(small_model())
        assert raised.type is error


@pytest.mark.parametrize("default", ["", " = 1.0"])
def test_explicit_may_take_another_argument(default, monkeypatch):
    def forward(self, x, batch, rows=None):
        heads = self.kernel(self.qkv(x).unflatten(-1, (3, self.heads, -1)), batch, 0.0, 0.01)
        return self.output((heads if rows is None else heads[rows]).flatten(1))

    parameter = ("dropout: float,", f"dropout: float, temperature{default},")
    monkeypatch.setattr(attention, "explicit", edited(parameter, (SOFTMAX, "(scores / temperature).softmax(dim=-1)")))
    monkeypatch.setattr(Attention, "forward", forward)
    model = small_model()
    expected = model(BATCH)
    with pytest.warns(MinibertWarning, match="takes other arguments") as caught:
        torch.testing.assert_close((train(without_dropout()), predict(model)), (expected.sum(), expected))
    assert len(caught) == 1


def test_a_patch_of_explicit_reaches_a_model_that_was_built_before_it(monkeypatch):
    model = without_dropout()
    monkeypatch.setattr(attention, "explicit", edited(EDITS["causal"]))
    expected = without_dropout()(BATCH)
    with pytest.warns(MinibertWarning):
        torch.testing.assert_close((predict(model), train(model)), (expected, expected.sum()))


def test_a_notebook_that_reloads_explicit_changes_a_model_that_has_predicted(monkeypatch):
    model, hints = small_model(), Hints()
    before = predict(model, hints=hints)
    monkeypatch.setattr(attention.explicit, "__code__", edited(EDITS["causal"]).__code__)
    with pytest.warns(MinibertWarning):
        after = predict(model, hints=hints)
    torch.testing.assert_close(after, model(BATCH))
    assert not torch.allclose(after, before)


def test_a_long_text_gets_a_trial_of_its_own(monkeypatch):
    monkeypatch.setattr(attention, "explicit", edited(EDITS["a wide window"]))
    model, long = small_model(), Batch.pack(random_sequences([512]))
    with predicting(model, FP32) as fast:
        torch.testing.assert_close(fast(BATCH), model(BATCH))
        with pytest.warns(MinibertWarning, match="differs"):
            torch.testing.assert_close(fast.encoder(long), model.encoder(long))


def test_a_kernel_is_tried_once_and_explicit_is_then_left_alone(monkeypatch):
    calls, explicit = [], attention.explicit
    monkeypatch.setattr(attention, "explicit", lambda *inputs: calls.append(1) or explicit(*inputs))
    for use in (predict, train):
        use(small_model())
        assert calls
        calls.clear()
        use(small_model())
        assert not calls
    monkeypatch.setenv("MINIBERT_PLAIN", "1")
    predict(small_model())
    train(small_model())
    assert len(calls) == 4  # two layers, twice


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode, lambda: torch.autocast("cpu", torch.bfloat16)])
def test_a_trial_neither_heeds_the_callers_mode_nor_draws_its_random_numbers(mode):
    before = torch.get_rng_state()
    with mode():
        assert kernels.proven_kernel(job(training=True)) is kernels.grouped
    assert torch.equal(torch.get_rng_state(), before)


def test_a_kernel_that_fails_gives_way_to_the_next_with_one_warning(monkeypatch):
    monkeypatch.setattr(Runtime, "is_ampere_or_newer", True)
    with pytest.warns(MinibertWarning, match="flash attention does not work") as caught:  # A CPU has no such operator.
        assert kernels.proven_kernel(job(BF16, training=True)) is kernels.grouped
        assert kernels.proven_kernel(job(BF16, training=False)) is kernels.by_length
    assert len(caught) == 1

    def wrong_in_half_precision(qkv, batch, dropout):
        return attention.fused(qkv, batch, dropout) * (1 if qkv.dtype == torch.float32 else 1.05)

    monkeypatch.setattr(kernels, "by_length", wrong_in_half_precision)
    assert kernels.proven_kernel(job(training=False)) is wrong_in_half_precision
    with pytest.warns(MinibertWarning, match="differs") as caught:
        assert kernels.proven_kernel(job(BF16, training=False)) is kernels._explicit_in_fp32
    assert len(caught) == 1


def test_the_trial_finds_a_kernels_own_faults():
    def wrong_on_short_texts_in_prediction(qkv, batch, dropout):
        return attention.fused(qkv, batch, dropout) * (1.1 if batch.longest <= 8 and not qkv.requires_grad else 1)

    with pytest.raises(KernelFailure, match="it differs"):
        check_kernel(wrong_on_short_texts_in_prediction, job(training=True))
    with pytest.raises(KernelFailure, match="its dropout differs"):
        check_kernel(lambda qkv, batch, _: attention.fused(qkv, batch, 0.0), job(BF16, training=True))


def test_fused_attention_does_not_mind_which_positions_the_tokens_have():
    qkv, batch = torch.randn(49, 3, 2, 8), BATCH._replace(positions=torch.zeros_like(BATCH.positions))
    torch.testing.assert_close(attention.fused(qkv, batch, 0.0), attention.explicit(qkv, batch, 0.0))


def wrap(name):
    def edit(model):
        for layer in model.encoder.layers:
            layer.attention.add_module(name, nn.Sequential(layer.attention.get_submodule(name)))
        return nullcontext()

    return edit


ADDITIONS = {
    "a module around qkv": wrap("qkv"),
    "a module around output": wrap("output"),
    "a hook on attention": lambda model: model.encoder.layers[0].attention.register_forward_hook(lambda *_: None),
    "a hook on the network": lambda model: model.register_forward_hook(lambda *_: None),
    "a global hook": lambda model: nn.modules.module.register_module_forward_hook(lambda *_: None),
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_a_layer_with_the_users_own_parts_still_gets_a_fast_kernel(addition, monkeypatch):
    calls, explicit = [], attention.explicit
    monkeypatch.setattr(attention, "explicit", lambda *inputs: calls.append(inputs[1]) or explicit(*inputs))
    model = small_model()
    expected = model(BATCH)
    calls.clear()
    with ADDITIONS[addition](model):
        torch.testing.assert_close(predict(model), expected)
        train(model)
    assert calls and not any(batch.lengths[:2] == BATCH.lengths for batch in calls)  # only the trials' batches
    assert all(layer.attention.kernel is attention.explicit for layer in model.encoder.layers)


@pytest.mark.parametrize("addition", ADDITIONS)
def test_an_edit_shows_in_a_layer_with_the_users_own_parts(addition, monkeypatch):
    monkeypatch.setattr(attention, "explicit", edited(EDITS["causal"]))
    model = without_dropout()
    expected = model(BATCH)
    with ADDITIONS[addition](model), pytest.warns(MinibertWarning) as caught:
        torch.testing.assert_close((predict(model), train(model)), (expected, expected.sum()))
    assert len(caught) == 1


@pytest.mark.skipif(not has_onednn(), reason="needs an x86 processor")
@pytest.mark.parametrize("addition", ADDITIONS)
def test_int8_says_how_many_layers_run_in_fp32(addition):
    model, count = small_model(), 1 if addition == "a hook on attention" else 2
    with ADDITIONS[addition](model), pytest.warns(MinibertWarning, match=f"left out of {count} of the layers.*fp32"):
        predict(model, Runtime.choose("cpu", "int8"))


def test_a_trial_may_begin_inside_gradient_checkpointing():
    def gradient(run):
        model = small_model().train()
        wrap("qkv")(model)
        with accelerated(model, FP32, training=True):
            run(model).sum().backward()
        return model.encoder.embeddings.word.weight.grad

    recomputed = gradient(lambda model: checkpoint(model, BATCH, use_reentrant=False))
    assert torch.equal(recomputed, gradient(lambda model: model(BATCH)))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_blocks_that_replace_a_kernel_may_end_in_any_order(order):
    module = small_model().encoder.layers[0].attention
    blocks = {number: replaced(module, "kernel", number) for number in range(3)}
    for block in blocks.values():
        block.__enter__()
    for number in order:
        blocks.pop(number).__exit__(None, None, None)
        assert module.kernel == max(blocks, default=attention.explicit)


FEED_FORWARDS = {
    "a clamp": lambda self, x: self.contract(self.activation(self.expand(x)).clamp(max=6)),
    "tokens mixed": lambda self, x: self.contract(self.activation(self.expand(x))) + (x - x[:1]),
    "a weight read directly": lambda self, x: self.contract(self.activation(F.linear(x, self.expand.weight))),
}


@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize("edit", FEED_FORWARDS)
def test_packed_weights_honour_an_edit_to_the_feed_forward_step(edit, avx512, monkeypatch):
    monkeypatch.setattr(linears, "has_avx512", lambda: avx512)
    monkeypatch.setattr(linears, "_for_prediction", linears._for_prediction.__wrapped__)
    model, hints = small_model(), Hints()
    model.encoder.layers[0].feed_forward.expand.weight.data.mul_(3)
    model.encoder.layers[0].attention_norm.weight.data.mul_(3)
    before = predict(model, hints=hints)
    monkeypatch.setattr(FeedForward, "forward", FEED_FORWARDS[edit])
    assert not torch.allclose(model(BATCH), before)
    torch.testing.assert_close(predict(model, hints=hints), model(BATCH))


WORDS = {
    "scaled by the size": lambda self, batch: self.word(batch.ids) * self.word.embedding_dim**0.5,
    "less the table's mean": lambda self, batch: self.word(batch.ids) - self.word.weight.mean(dim=0),
    "a word that the data lack": lambda self, batch: self.word(batch.ids) + self.word(torch.tensor(98)),
}


@pytest.mark.parametrize("edit", WORDS)
def test_training_only_the_used_words_honours_an_edit_to_the_embeddings(edit, monkeypatch):
    monkeypatch.setattr(Embeddings, "forward", WORDS[edit])
    model, batch = without_dropout().train(), Batch.pack([(np.array([3, 5, 8]), np.zeros(3))])
    expected = model(batch)
    with accelerated(model, FP32, training=True, hints=Hints(used_ids=np.array([0, 3, 5, 8]))):
        torch.testing.assert_close(model(batch), expected)


def test_an_intervention_that_asks_for_nothing_inside_attention_gets_a_fast_kernel(monkeypatch):
    calls, explicit = [], attention.explicit
    monkeypatch.setattr(
        attention, "explicit", lambda *inputs, **tap: calls.append(inputs[1]) or explicit(*inputs, **tap)
    )
    model = small_model()
    with tapped(model.encoder, {"layers.0.output": torch.neg, "layers.1.weights": torch.zeros_like}):
        predict(model)
    assert sum(batch is BATCH for batch in calls) == 1  # for layer 1 alone
