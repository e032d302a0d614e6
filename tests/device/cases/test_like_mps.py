"""Training where the stand-in lacks what PyTorch's backend for Apple's GPUs lacks."""

import pytest
import torch
import torch.nn.functional as F

from minibert import Bert, train_steps
from minibert.runtime import Runtime
from tests.device.gpu import gpu
from tests.device.support import LABELS, TEXTS, own_job, small, weights


@pytest.fixture(autouse=True)
def like_mps(stand_in, monkeypatch):
    attend = F.scaled_dot_product_attention

    def no_dropout_without_gradient(query, key, value, mask, dropout):
        if dropout and not query.requires_grad:
            raise NotImplementedError("scaled_dot_product_attention for MPS does not support dropout.")
        return attend(query, key, value, mask, dropout)

    gpu._initialized = gpu.has_float64 = False
    monkeypatch.setattr(Runtime, "is_cuda_like", False)
    monkeypatch.setattr(F, "scaled_dot_product_attention", no_dropout_without_gradient)


def test_fit_gives_the_cpus_results(model):
    ours, plain = (small(model, device=device).fit(TEXTS, LABELS) for device in ("auto", "cpu"))
    assert gpu.used and ours.predict_proba(TEXTS) == pytest.approx(plain.predict_proba(TEXTS), abs=1e-5)


def test_frozen_layers_train_with_dropout(model):
    network, loss, batches = own_job(Bert.load(model))
    for layer in network["encoder"].requires_grad_(False).layers:
        layer.attention.dropout = 0.5
    steps = train_steps(network, loss, batches[:1] * 2, lr=1e-12, precision="fp32")
    first, second = (float(step.loss) for step in steps)
    assert abs(first - second) > 1e-4  # by dropout alone


def test_gradient_checkpointing_draws_the_same_dropout_again(model):
    kept, recomputed = (small(model, epochs=1, dropout=0.3, gradient_checkpointing=is_on) for is_on in (False, True))
    assert torch.equal(*(weights(each.fit(TEXTS, LABELS).network) for each in (kept, recomputed)))
