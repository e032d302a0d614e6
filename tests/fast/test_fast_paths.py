"""Every speed trick against the plain path."""

import functools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import Linear

from minibert import MinibertWarning, inference
from minibert.fast import linears
from minibert.fast.acceleration import accelerated
from minibert.fast.dropout import cheap_dropout
from minibert.fast.filler import filled
from minibert.fast.kernels import LONG, by_length, grouped, unfused
from minibert.fast.linears import (
    Int8Convolution,
    Int8Linear,
    PackedForFewRows,
    PackedLinear,
    int8_linear,
    onednn_linear,
)
from minibert.model.attention import explicit, fused
from minibert.model.batch import Batch
from minibert.model.heads import POOLINGS, pool
from minibert.runtime import Runtime, has_onednn
from tests.support import random_sequences, small_model

needs_x86 = pytest.mark.skipif(not has_onednn(), reason="needs an x86 processor")
KERNELS = [fused, by_length, grouped]
LENGTHS = st.lists(st.integers(1, 8) | st.integers(1, 200), min_size=1, max_size=8)


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=30)
@given(lengths=LENGTHS)
def test_a_kernel_computes_what_the_explicit_one_does(kernel, lengths):
    torch.manual_seed(0)
    batch, qkv = Batch.pack(random_sequences(lengths)), torch.randn(sum(lengths), 3, 2, 8, requires_grad=True)
    direction = torch.randn(sum(lengths), 2, 8)
    ours, plain = kernel(qkv, batch, 0.0), explicit(qkv, batch, 0.0)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(output, qkv, direction) for output in (ours, plain)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_unfused_attention_rounds_as_bf16_does_and_ignores_the_other_texts(dtype):
    torch.manual_seed(0)
    lengths = [5, LONG - 1, LONG, LONG, 200]
    batch, qkv = Batch.pack(random_sequences(lengths)), torch.randn(sum(lengths), 3, 2, 8).to(dtype)
    ours, plain = unfused(qkv, batch, 0.0), explicit(qkv.float(), batch, 0.0)
    assert ours.dtype == dtype
    for alone, output, expected in zip(*(each.split(lengths) for each in (qkv, ours, plain)), strict=True):
        assert (output - expected).norm() < torch.finfo(torch.bfloat16).eps * expected.norm()
        assert torch.equal(output, unfused(alone, Batch.pack(random_sequences([len(alone)])), 0.0))


@pytest.mark.parametrize("kernel", [explicit, *KERNELS])
def test_every_kernel_applies_attention_dropout_at_its_rate(kernel):
    model, batch = small_model(hidden_dropout=0.0, attention_dropout=0.5).train(), Batch.pack(random_sequences([9, 4]))
    for layer in model.encoder.layers:
        layer.attention.kernel = kernel
    assert not torch.equal(model(batch), model(batch))
    # With equal scores and one-hot values, the output is the weights themselves.
    qkv = torch.zeros(64, 3, 16, 64)
    qkv[:, 2] = torch.eye(64)[:, None]
    weights = kernel(qkv, Batch.pack(random_sequences([64])), 0.1)
    assert (weights == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert weights.max() == pytest.approx(1 / 64 / 0.9)


def test_attention_dropout_has_the_gradient_of_a_product_with_its_mask(monkeypatch):
    torch.manual_seed(0)
    mask, qkv = (torch.rand(2, 16, 16) > 0.25).float(), torch.randn(16, 3, 2, 4, requires_grad=True)
    monkeypatch.setattr("minibert.fast.kernels.dropout_mask", lambda like, rate: mask[None].clone())
    batch = Batch.pack(random_sequences([16]))
    ours = grouped(qkv, batch, 0.25)
    plain = explicit(qkv, batch, 0.0, lambda name, value: value * mask / 0.75 if name == "weights" else value)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(output.square().sum(), qkv) for output in (ours, plain)))


def test_cheap_dropout_has_the_rate_and_the_mean():
    torch.manual_seed(0)
    kept = cheap_dropout(torch.nn.Dropout(0.1), torch.ones(1001, 999))
    assert (kept == 0).float().mean() == pytest.approx(0.1, abs=0.001) and kept.mean() == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_poolings_and_the_shortened_last_layer(pooling):
    encoder, batch = small_model().encoder, Batch.pack(random_sequences([5, 1, 9]))
    reduce = {"cls": lambda x: x[0], "sep": lambda x: x[-1], "mean": lambda x: x.mean(0), "max": lambda x: x.amax(0)}
    expected = torch.stack([reduce[pooling](x) for x in encoder(batch).split(batch.lengths)])
    torch.testing.assert_close(pool(encoder, batch, pooling), expected)


@settings(max_examples=30)
@given(lengths=LENGTHS)
def test_filler_tokens_change_no_output(lengths):
    encoder, batch, seen = small_model().encoder, Batch.pack(random_sequences(lengths)), []
    for rows in (None, batch.first_rows, batch.positions == 0, torch.tensor([-1])):
        expected = encoder(batch, rows)
        with encoder.embeddings.register_forward_hook(lambda _module, _inputs, x: seen.append(len(x))):
            torch.testing.assert_close(filled(encoder, 16, batch, rows), expected)
    assert len(seen) == 4 and all(count % 16 == 0 and count - sum(lengths) < max(16, count / 32) for count in seen)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.03)])
@pytest.mark.parametrize(("dropout", "kernel"), [(0.0, by_length), (1e-12, grouped)])  # Neither rate drops anything.
def test_the_tricks_give_the_plain_models_gradients(precision, tolerance, dropout, kernel):
    model, runtime = (
        small_model(hidden_dropout=0.0, attention_dropout=dropout).train(),
        Runtime.choose("cpu", precision),
    )
    batch, before = Batch.pack(random_sequences([9, 40])), [dict(vars(module)) for module in model.modules()]

    def gradient(logits):
        parts = torch.autograd.grad(logits.float().square().sum(), list(model.parameters()))
        return torch.cat([part.flatten() for part in parts])

    with accelerated(model, runtime, training=True):
        assert model.encoder.layers[0].attention.kernel.args[0] is kernel
        with runtime.autocast():
            logits = model(batch)
        ours = gradient(logits)
    assert [vars(module) for module in model.modules()] == before
    expected = gradient(model(batch))
    assert (ours - expected).norm() < tolerance * expected.norm()


@needs_x86
@pytest.mark.parametrize("twice", [False, True])
def test_the_onednn_product_has_a_plain_ones_gradients(twice):
    torch.manual_seed(0)
    linear, x = Linear(48, 20), torch.randn(16, 48, requires_grad=True)

    def gradients(output):
        loss = output.square().sum()
        if twice:
            loss = torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()
        return torch.autograd.grad(loss, (x, linear.weight, linear.bias))

    torch.testing.assert_close(gradients(onednn_linear(linear, x)), gradients(linear(x)))


@needs_x86
@pytest.mark.parametrize(
    ("avx512", "amd", "product"), [(True, True, onednn_linear), (True, False, None), (False, True, None)]
)
def test_fp32_training_leaves_mkl_only_for_amds_avx512(avx512, amd, product, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": avx512, "sse4a": amd})
    assert linears.for_training.__wrapped__(Runtime.choose("cpu", "fp32")) is product


@needs_x86
@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize("lengths", [[1], [9, 40], [200, 57], [200, 200, 31]])
def test_each_kind_of_processor_predicts_as_the_plain_model(avx512, lengths, monkeypatch):
    monkeypatch.setattr(linears, "has_avx512", lambda: avx512)
    monkeypatch.setattr(linears, "_for_prediction", linears._for_prediction.__wrapped__)
    model, batch = small_model(), Batch.pack(random_sequences(lengths))
    with inference.predicting(model, Runtime.choose("cpu", "fp32")) as fast:
        product = fast.encoder.layers[0].attention.qkv.forward.__self__
        assert type(product) is (PackedLinear if avx512 else PackedForFewRows)
        first = fast(batch)
        torch.testing.assert_close(first, model(batch))
        assert torch.equal(first, fast(batch))  # packed by now


@needs_x86
@pytest.mark.parametrize(("precision", "name"), [("fp32", "PackedLinear"), ("int8", "int8_linear")])
@pytest.mark.parametrize("broken", [lambda *_: torch.ops.mkldnn.gone, lambda weight, *_: lambda x: x @ weight.T])
def test_a_private_operator_that_fails_gives_way_with_a_warning(precision, name, broken, monkeypatch):
    monkeypatch.setattr(linears, name, broken)
    monkeypatch.setattr(linears, "_can_pack", functools.cache(linears._can_pack.__wrapped__))
    monkeypatch.setattr(linears, "_for_prediction", functools.cache(linears._for_prediction.__wrapped__))
    model, batch = small_model(), Batch.pack(random_sequences([9, 40]))
    with (
        pytest.warns(MinibertWarning, match="does not work here"),
        inference.predicting(model, Runtime.choose("cpu", precision)) as fast,
    ):
        torch.testing.assert_close(fast(batch), model(batch))


@needs_x86
@pytest.mark.parametrize("layer", [int8_linear, Int8Linear, Int8Convolution])
@torch.no_grad()
def test_an_int8_layer_rounds_little_and_cannot_overflow(layer):
    torch.manual_seed(0)
    linear, x = Linear(256, 20), torch.randn(16, 256)
    assert (layer(linear.weight, linear.bias)(x) - linear(x)).norm() < 0.02 * linear(x).norm()
    linear.weight.copy_(torch.tensor([1.0, -1.0] * 10)[:, None])
    extremes = torch.tensor([1.0, -1.0, 0.0])[:, None].repeat(1, 256)
    torch.testing.assert_close(layer(linear.weight, linear.bias)(extremes), linear(extremes))


@needs_x86
@torch.no_grad()
def test_int8_is_close_to_fp32():
    model, batch = small_model(), Batch.pack(random_sequences([9, 40]))
    with inference.predicting(model, Runtime.choose("cpu", "int8")) as fast:
        plain, ours = model.encoder(batch), fast.encoder(batch)
    assert 0 < (ours - plain).norm() < 0.02 * plain.norm()


@settings(max_examples=30)
@given(lengths=st.lists(st.integers(1, 500), max_size=40))
def test_prediction_answers_in_order_and_reads_only_a_window_ahead(lengths):
    read = []

    def documents():
        for tokens in random_sequences(lengths):
            read.append(tokens)
            yield [tokens]

    def forward(model, batch, windows):
        ahead.append(len(read) - sum(done))
        done.append(len(windows))
        return torch.tensor(batch.lengths)[windows]

    ahead, done = [0], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "SORT_WINDOW", 7)
        answers = inference.run_batched(small_model(), Runtime.choose("cpu", "fp32"), None, documents(), forward)
    assert answers.ravel().tolist() == lengths and max(ahead) <= 8


def test_one_long_text_does_not_pad_hundreds_of_short_ones():
    documents, runtime = [[tokens] for tokens in random_sequences([5] * 300 + [500])], Runtime.choose("cpu", "fp32")
    padded = inference.run_batched(
        small_model(),
        runtime,
        None,
        documents,
        lambda _, batch, rows: torch.full(rows.shape, len(rows) * batch.longest),
    )
    assert padded.max() == 1020  # A full pass of short texts, and not the rest of them at 500 each.
