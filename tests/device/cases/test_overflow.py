"""A gradient that is not finite never reaches the weights, and the host does not wait to learn of it."""

import pytest
import torch

from minibert import Bert, MinibertError, train_steps
from minibert.training.optimizer import adamw
from tests.device.gpu import gpu
from tests.device.support import LABELS, TEXTS, own_job, small, weights


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_step_that_is_not_finite_is_skipped_with_no_wait(model, precision):
    network, loss, batches = own_job(Bert.load(model))
    optimizer, factors = adamw(network, 1e-3), iter([1.0, torch.inf, 1.0])
    steps = train_steps(
        network, lambda *job: loss(*job) * next(factors), batches, optimizer=optimizer, precision=precision
    )

    def everything():
        moments = [value.cpu().flatten() for state in optimizer.state.values() for value in state.values()]
        return torch.cat([weights(network), *moments])

    next(steps)
    before = everything()
    gpu.waits.clear()
    skipped = next(steps)
    assert not gpu.waits
    assert not skipped.gradient_norm.isfinite() and torch.equal(everything(), before)
    next(steps)
    assert everything().isfinite().all() and not torch.equal(everything(), before)
    steps.close()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_run_that_never_recovers_ends_with_an_error_and_no_model(model, tmp_path, precision):
    gpu.faults["tanh"] = lambda result: result * torch.nan
    with pytest.raises(MinibertError, match="no longer a number"):
        small(model, precision=precision).fit(TEXTS, LABELS, out=tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
