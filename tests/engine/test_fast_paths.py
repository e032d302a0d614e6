"""Every speed trick against the plain path."""

import copy
import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import Linear

from minibert import MinibertWarning
from minibert.engine import flash, inference
from minibert.engine.batches import pack, pack_for_graph, window_table
from minibert.engine.cpu_attention import by_length, grouped
from minibert.engine.cpu_layers import CheapDropout, OneDnnLinear, has_onednn
from minibert.engine.int8 import Avx2Linear, VnniLinear
from minibert.engine.runtime import Runtime
from minibert.engine.working_copy import for_prediction, for_training, wrap_layers
from minibert.model.attention import explicit, fused
from minibert.model.batch import Batch
from minibert.model.heads import POOLINGS, pool
from tests.support import random_sequences, small_model

CPU = torch.device("cpu")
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


def test_cheap_dropout_has_the_rate_and_the_mean():
    torch.manual_seed(0)
    kept = CheapDropout(0.1)(torch.ones(1001, 999))
    assert (kept == 0).float().mean() == pytest.approx(0.1, abs=0.001) and kept.mean() == pytest.approx(1, abs=0.002)


def test_a_kernel_that_fails_its_check_is_replaced_with_a_warning():
    with pytest.warns(MinibertWarning, match="padded attention"):  # a CPU has no such operator
        assert flash.checked_flash.__wrapped__(CPU, torch.bfloat16, 64) is fused
    with pytest.raises(RuntimeError, match="differs"):
        flash.check_kernel(lambda *inputs: fused(*inputs) * 1.05, CPU, torch.bfloat16, 64)
    with pytest.raises(RuntimeError, match="ignores dropout"):
        flash.check_kernel(lambda qkv, batch, _: fused(qkv, batch, 0.0), CPU, torch.bfloat16, 64)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_poolings_and_the_shortened_last_layer(pooling):
    encoder, batch = small_model().encoder, Batch.pack(random_sequences([5, 1, 9]))
    reduce = {"cls": lambda x: x[0], "sep": lambda x: x[-1], "mean": lambda x: x.mean(0), "max": lambda x: x.amax(0)}
    expected = torch.stack([reduce[pooling](x) for x in encoder(batch).split(batch.lengths)])
    torch.testing.assert_close(pool(encoder, batch, pooling), expected)


@settings(max_examples=30)
@given(lengths=LENGTHS, pooling=st.sampled_from(POOLINGS))
def test_filler_tokens_change_no_logit(lengths, pooling):
    model, sequences = small_model(pooling), random_sequences(lengths)
    alone = torch.cat([model(Batch.pack([tokens])) for tokens in sequences])
    for step, batch in ((16, pack(sequences, 16)), (64, pack_for_graph(sequences, 512))):
        assert len(batch.ids) % step == 0 and 0 < batch.lengths[-1] <= step
        torch.testing.assert_close(model(batch, window_table([[tokens] for tokens in sequences])), alone)


def test_short_batches_fall_into_few_shapes():
    lengths = np.random.default_rng(0).integers(4, 50, (300, 24))
    batches = [pack_for_graph(random_sequences(row), 512) for row in lengths]
    assert len({(len(batch.ids), batch.longest) for batch in batches}) <= 8


@pytest.mark.parametrize(
    ("precision", "checkpointing", "tolerance"), [("fp32", False, 1e-5), ("fp32", True, 1e-5), ("bf16", False, 0.03)]
)
def test_the_working_copy_has_the_plain_models_gradients(precision, checkpointing, tolerance):
    plain, runtime = small_model(hidden_dropout=0.0, attention_dropout=0.0), Runtime.choose("cpu", precision)
    working, batch = for_training(copy.deepcopy(plain), runtime, None), pack(random_sequences([9, 40]), 16)
    wrap_layers(working, compiled=False, checkpointed=checkpointing)

    def gradient(model, logits):
        parts = torch.autograd.grad(logits.float().square().sum(), list(model.parameters()))
        return torch.cat([part.flatten().float() for part in parts])

    with runtime.autocast():
        logits = working(batch)
    ours, expected = gradient(working, logits), gradient(plain, plain(batch))
    assert (ours - expected).norm() < tolerance * expected.norm()


@needs_x86
def test_the_onednn_layer_has_a_plain_ones_gradients():
    torch.manual_seed(0)
    linear, x = Linear(48, 20), torch.randn(16, 48, requires_grad=True)
    inputs = (x, linear.weight, linear.bias)
    ours, plain = (torch.autograd.grad(layer(x).square().sum(), inputs) for layer in (OneDnnLinear(linear), linear))
    torch.testing.assert_close(ours, plain)


@needs_x86
@pytest.mark.parametrize(
    ("avx512", "amd", "layer"), [(True, True, OneDnnLinear), (True, False, Linear), (False, True, Linear)]
)
def test_fp32_training_leaves_mkl_only_for_amds_avx512(avx512, amd, layer, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": avx512, "sse4a": amd})
    working = for_training(small_model(), Runtime.choose("cpu", "fp32"), None)
    assert type(working.encoder.layers[0].attention.qkv) is layer


@needs_x86
@pytest.mark.parametrize("layer", [VnniLinear, Avx2Linear])
@torch.no_grad()
def test_an_int8_layer_rounds_little_and_cannot_overflow(layer):
    torch.manual_seed(0)
    linear, x = Linear(256, 20), torch.randn(16, 256)
    assert (layer(linear)(x) - linear(x)).norm() < 0.02 * linear(x).norm()
    linear.weight.copy_(torch.tensor([1.0, -1.0] * 10)[:, None])
    extremes = torch.tensor([1.0, -1.0, 0.0])[:, None].repeat(1, 256)
    torch.testing.assert_close(layer(linear)(extremes), linear(extremes))


@needs_x86
@torch.no_grad()
def test_int8_is_close_to_fp32():
    model, batch = small_model(), pack(random_sequences([9, 40]), 8)
    plain, ours = model.encoder(batch), for_prediction(model, Runtime.choose("cpu", "int8")).encoder(batch)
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
        answers = inference.Predictor(small_model(), Runtime.choose("cpu", "fp32")).run(documents(), forward)
    assert answers.ravel().tolist() == lengths and max(ahead) <= 8


@pytest.mark.parametrize("checkpointing", [False, True])
def test_layers_compile_once_for_any_token_count_with_no_graph_break(checkpointing, monkeypatch):
    model, graphs = small_model(layers=3).train(), []
    torch.compiler.reset()
    counting = functools.partial(torch.compile, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    monkeypatch.setattr(torch, "compile", counting)
    wrap_layers(model, compiled=True, checkpointed=checkpointing)
    for lengths in ([5, 9, 70], [30, 3, 100], [100, 90, 8]):
        model(pack_for_graph(random_sequences(lengths), 512)).sum().backward()
    assert len(graphs) == 2  # the last layer computes fewer rows than the others
