"""ModernBERT on the fast path: its window, each trick against the plain path, and the memory of long sequences."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from minibert import MinibertWarning
from minibert.fast import kernels
from minibert.fast.acceleration import Hints, accelerated
from minibert.fast.kernels import banded, grouped
from minibert.fast.used_rows import UsedRows
from minibert.inference import predicting
from minibert.model import Batch, attention
from minibert.model.attention import explicit, fused
from minibert.runtime import Runtime, has_onednn
from minibert.training import gradient_checkpointing as checkpointing
from tests.support import random_sequences, small_modern_model

FP32 = Runtime.choose("cpu", "fp32")
BATCH = Batch.pack(random_sequences([9, 70, 3]))


def gradient(model, batch=BATCH):
    torch.manual_seed(0)
    weights = [weight for name, weight in model.named_parameters() if ".word." not in name]
    return torch.cat([part.flatten() for part in torch.autograd.grad(model(batch).square().sum(), weights)])


@pytest.mark.parametrize("kernel", [fused, banded])
@settings(max_examples=25)
@given(lengths=st.lists(st.integers(1, 8) | st.integers(1, 200), min_size=1, max_size=5), window=st.integers(1, 70))
def test_a_kernel_takes_the_window(kernel, lengths, window):
    torch.manual_seed(0)
    batch, qkv = Batch.pack(random_sequences(lengths)), torch.randn(sum(lengths), 3, 2, 8, requires_grad=True)
    direction = torch.randn(sum(lengths), 2, 8)
    ours, plain = kernel(qkv, batch, 0.0, window=window), explicit(qkv, batch, 0.0, window=window)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(output, qkv, direction) for output in (ours, plain)))


def test_a_local_layer_computes_only_its_window(monkeypatch):
    model, usual, scores = small_modern_model(global_layers=()), kernels.F.scaled_dot_product_attention, []

    def counted(query, key, *others):
        scores.append(query[:, 0, :, 0].numel() * key.shape[2])
        return usual(query, key, *others)

    with predicting(model, FP32) as fast:
        batch = Batch.pack(random_sequences([1024]))
        fast(batch)  # The trial is not counted.
        monkeypatch.setattr(kernels.F, "scaled_dot_product_attention", counted)
        fast(batch)
    assert scores == [1024 * (4 + kernels.BLOCK + 4)] * 3


def test_an_edit_to_the_window_shows_in_prediction(monkeypatch):
    def narrower(qkv, batch, dropout, window=None):
        return explicit(qkv, batch, dropout, window=window and window - 1)

    model = small_modern_model()
    before = model(BATCH)
    monkeypatch.setattr(attention, "explicit", narrower)
    for layer in model.encoder.layers:
        layer.attention.kernel = narrower
    with pytest.warns(MinibertWarning, match="banded attention does not work"), predicting(model, FP32) as fast:
        found = fast(BATCH)
    torch.testing.assert_close(found, model(BATCH))
    assert not torch.allclose(found, before, atol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.02), ("int8", 0.03)])
def test_the_twin_predicts_as_the_plain_model_does(precision, tolerance):
    if precision == "int8" and not has_onednn():
        pytest.skip("needs an x86 processor")
    model = small_modern_model()
    with predicting(model, Runtime.choose("cpu", precision)) as fast:
        found, expected = fast.encoder(BATCH).float(), model.encoder(BATCH)
    error = (found - expected).norm() / expected.norm()
    assert error < tolerance and (precision == "fp32" or error > 1e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.03)])
def test_the_tricks_give_the_plain_models_gradients(precision, tolerance):
    model, runtime = small_modern_model().train(), Runtime.choose("cpu", precision)
    hints = Hints(used_ids=np.union1d(BATCH.ids, [0]))
    with accelerated(model, runtime, training=True, hints=hints), runtime.autocast():
        assert type(model.encoder.embeddings.word) is UsedRows
        assert model.encoder.layers[1].attention.kernel.args[0].func is banded
        ours = gradient(model)
    expected = gradient(model)
    assert (ours - expected).norm() < tolerance * expected.norm()


def kept_bytes(run):
    """What a forward pass keeps for the backward one."""
    storages = {}

    def keep(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        _output = run()
    return sum(storages.values())


def test_a_pass_that_is_too_large_is_recomputed_unasked_and_gives_the_same_gradient(monkeypatch):
    model, kept = small_modern_model(hidden_dropout=0.1).train(), []
    expected = gradient(model)
    one_layer = checkpointing.KEPT_VECTORS * 32 * 4 * len(BATCH.ids)
    for limit in (3 * one_layer, one_layer, 0):
        monkeypatch.setattr(checkpointing, "KEPT_BYTES", limit)
        with checkpointing.gradient_checkpointing(model, FP32, enabled=False):
            torch.testing.assert_close(gradient(model), expected)
            kept.append(kept_bytes(functools.partial(model, BATCH)))
    assert kept[0] == kept_bytes(functools.partial(model, BATCH)) > 2 * kept[1] > 4 * kept[2]

    expected = gradient(model.eval())  # Sequences that are run singly draw other dropout.
    monkeypatch.setattr(checkpointing, "MAX_TOKENS", 50)
    with checkpointing.gradient_checkpointing(model, FP32, enabled=False):
        torch.testing.assert_close(gradient(model), expected)
        assert kept_bytes(functools.partial(model, BATCH)) < kept[2] / 2


def test_attention_with_dropout_keeps_no_weights_of_a_long_sequence(monkeypatch):
    monkeypatch.setattr(kernels, "STRIP", 48)
    torch.manual_seed(0)
    batch, qkv = Batch.pack(random_sequences([200])), torch.randn(200, 3, 2, 4, requires_grad=True)
    ours, plain = grouped(qkv, batch, 0.0), explicit(qkv, batch, 0.0)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(output.square().sum(), qkv) for output in (ours, plain)))
    assert kept_bytes(lambda: grouped(qkv, batch, 0.1)) < 200 * 200 * 4
    # The output is linear in the values, so this holds only if the backward pass draws the same dropout again.
    output = grouped(qkv, batch, 0.5).sum()
    [of_qkv] = torch.autograd.grad(output, qkv)
    torch.testing.assert_close((of_qkv * qkv)[:, 2].sum(), output, atol=1e-3, rtol=0)
