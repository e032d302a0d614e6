"""Which device and kernel are chosen, what happens if they fail, and which device is current meanwhile."""

import gc

import numpy as np
import pytest
import torch

from minibert import Bert, MinibertError, MinibertWarning, train_steps
from minibert.fast import kernels, trial
from minibert.fast.trial import BATCHES, LONGEST
from minibert.runtime import Runtime
from tests.device.gpu import NAME, gpu
from tests.device.support import LABELS, TEXTS, own_job, small, weights


def no_kernel(_result):
    raise RuntimeError("no kernel image is available for execution on the device\nand some advice")


FLASH_FAULTS = {
    "it raises": ("_flash_attention_forward", no_kernel),
    "a wrong output": ("_flash_attention_forward", lambda result: (result[0] * 1.05, *result[1:])),
    "a wrong gradient": ("_flash_attention_backward", lambda result: (result[0] * 0, *result[1:])),
    "NaN": ("_flash_attention_forward", lambda result: (result[0] * torch.nan, *result[1:])),
}


@pytest.mark.parametrize("fault, cause", [(no_kernel, "no kernel image"), (torch.zeros_like, "it gave a wrong sum")])
def test_a_device_that_cannot_compute_is_passed_over_by_auto_and_refused_by_name(model, fault, cause):
    gpu.faults["mm"] = fault
    with pytest.warns(MinibertWarning, match=f"cannot run on {NAME}:0 .{cause}.*not used") as warnings:
        classifier = small(model, device="auto").fit(TEXTS, LABELS)
    assert len(warnings) == 1 and all(weight.is_cpu for weight in classifier.network.parameters())
    with pytest.raises(MinibertError, match=f'^PyTorch cannot run on {NAME}:0 .{cause}.*: use device="cpu"$'):
        small(model, device=NAME).fit(TEXTS, LABELS)


def test_a_device_that_is_not_there_is_refused(model):
    with pytest.raises(MinibertError, match=f"finds no device {NAME}:2"):
        Bert.load(model, device=f"{NAME}:2")


def test_flash_passes_the_whole_trial(monkeypatch, untried_kernels):
    monkeypatch.setattr(trial, "BATCHES", BATCHES)
    monkeypatch.setattr(trial, "LONGEST", LONGEST)
    job = trial.Job(Runtime.choose(NAME, "bf16"), heads=2, head_size=8, gradients=True, dropout=True)
    assert kernels.proven_kernel(job) is kernels.flash


@pytest.fixture(scope="module")
def cpus_scores(model):
    return small(model, device="cpu", epochs=1).fit(TEXTS, LABELS).predict_proba(TEXTS)


@pytest.mark.parametrize("fault", FLASH_FAULTS)
def test_a_failing_flash_kernel_gives_way(model, cpus_scores, fault, untried_kernels):
    gpu.faults.update([FLASH_FAULTS[fault]])
    with pytest.warns(MinibertWarning, match="flash attention does not work") as warnings:
        ours = small(model, precision="bf16", epochs=1).fit(TEXTS, LABELS).predict_proba(TEXTS)
    assert len(warnings) == 1
    np.testing.assert_allclose(ours, cpus_scores, atol=torch.finfo(torch.bfloat16).eps)


def test_wrong_fused_attention_gives_way_to_the_explicit_kernel(model, untried_kernels):
    gpu.faults["_safe_softmax"] = lambda weights: weights.flip(-1)  # only PyTorch's attention uses it
    with pytest.warns(MinibertWarning, match="fused attention does not work"):
        ours = Bert.load(model).embed(TEXTS)
    torch.testing.assert_close(ours, Bert.load(model, device="cpu").embed(TEXTS))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_each_fit_has_its_own_device_current_from_start_to_test_scores(model, precision, untried_kernels):
    for index in (0, 1):  # minibert's first trial of a device is not a part of any run
        Bert.load(model, device=f"{NAME}:{index}")
    classifier, trained, rows = small(model, precision=precision, dropout=0.2, epochs=1), [], (TEXTS, LABELS)
    for index in (1, 0):
        gpu.used.clear()
        gpu.current, states = 1 - index, [gpu.get_rng_state(each) for each in (0, 1)]
        classifier.set_params(device=f"{NAME}:{index}").fit(*rows, dev=rows, test=rows)
        assert gpu.used == {(index, index)} and gpu.current == 1 - index
        assert all(torch.equal(gpu.get_rng_state(each), states[each]) for each in (0, 1))
        trained.append(weights(classifier.network))
    assert torch.equal(*trained)


def test_a_failed_run_leaves_the_current_device_alone(model):
    def fail(*_):
        raise InterruptedError

    try:
        small(model, device=f"{NAME}:1").fit(TEXTS, LABELS, on_step=fail)
    except InterruptedError:
        assert gpu.current == 0
    gc.collect()  # the traceback has kept the run's frames until now
    assert gpu.current == 0 and (1, 1) in gpu.used


def test_a_loss_may_leave_autocast_where_flash_is_chosen(model):
    def first_loss(precision):
        network, loss, batches = own_job(Bert.load(model))
        in_fp32 = torch.autocast(NAME, enabled=False)(loss)
        [step] = train_steps(network, in_fp32, batches[:1], precision=precision)
        return float(step.loss)

    assert first_loss("bf16") == first_loss("fp32")
