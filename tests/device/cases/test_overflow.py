"""A gradient that is not finite never reaches the weights, and the host does not wait to learn of it."""

import pytest
import torch

from minibert import Bert, MinibertError, train_steps
from minibert.training import progress, trainer
from minibert.training.optimizer import adamw
from tests.device.gpu import gpu
from tests.device.support import LABELS, TEXTS, losses, own_job, small, weights


def test_fp16_overflows_until_the_scale_has_fallen_and_then_learns(model, monkeypatch):
    scalers, scales, finite, count = [], [], [], progress.Meter.count
    usual = trainer.loss_scaler
    monkeypatch.setattr(trainer, "loss_scaler", lambda runtime: scalers.append(usual(runtime)) or scalers[0])

    def note(self, step, tokens):
        scales.append(scalers[0].get_scale())
        finite.append(bool(step.gradient_norm.isfinite()))
        count(self, step, tokens)

    monkeypatch.setattr(progress.Meter, "count", note)
    heavy = dict.fromkeys(LABELS, 100.0)  # times the first scale, more than fp16 can hold
    classifier = small(model, precision="fp16", epochs=8, class_weights=heavy).fit(TEXTS, LABELS)
    assert not finite[0] and finite.count(True) > len(finite) / 2
    assert scales == [2.0 ** (14 - finite[: done + 1].count(False)) for done in range(24)]
    assert weights(classifier.network).isfinite().all() and losses(classifier)[-1] < 0.95 * losses(classifier)[0]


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


@pytest.mark.parametrize("options", [{"epochs": 2}, {"epochs": 6, "patience": 1}])
def test_a_run_that_ends_before_the_scale_has_settled_is_an_error(model, options):
    classifier = small(model, precision="fp16", class_weights=dict.fromkeys(LABELS, 1e9), **options)
    with pytest.raises(MinibertError, match='every update overflowed.*"fp32"'):
        classifier.fit(TEXTS, LABELS, dev=(TEXTS, LABELS))
