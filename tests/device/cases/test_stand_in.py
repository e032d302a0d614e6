"""The stand-in itself: it allows what CUDA allows, and catches a planted fault of each kind."""

import pytest
import torch

from minibert.model import Batch
from minibert.tasks.single_label import CrossEntropy
from tests.device.gpu import NAME, gpu
from tests.device.support import LABELS, TEXTS, small

MIXED = {
    "a sum": lambda x: x + torch.ones(2),
    "a product": lambda x: x @ torch.ones(2),
    "another index": lambda x: x + x.to(f"{NAME}:1"),
    "a stack of 0-dim tensors": lambda x: torch.stack([x[0], torch.tensor(1.0)]),
    "writing to a 0-dim CPU tensor": lambda x: torch.tensor(1.0).add_(x[0]),
    "indices for a CPU tensor": lambda x: torch.ones(3)[x.long()],
    "an embedding of CPU ids": lambda x: torch.embedding(x[:, None], torch.tensor([0])),
}
WAITING = {
    "item": lambda x: x[0].item(),
    "bool": lambda x: bool(x[0]),
    "tolist": lambda x: x.tolist(),
    "cpu": lambda x: x.cpu(),
    "format": lambda x: f"{x[0]:.1f}",
    "nonzero": lambda x: x.nonzero(),
    "unique": lambda x: x.unique(),
    "equal": lambda x: torch.equal(x, x),
    "a mask": lambda x: x[x > 1],
    "repeats": lambda x: x.repeat_interleave(x.long()),
    "CPU indices": lambda x: x[torch.tensor([1, 0])],
    "a list of indices": lambda x: x[[1, 0]],
    "a new tensor": lambda x: torch.tensor([1.0], device=x.device),
    "a blocking copy": lambda x: torch.ones(2).pin_memory().to(x.device),
    "a copy from unpinned memory": lambda x: torch.ones(2).to(x.device, non_blocking=True),
}


def pair():
    """[1, 2], made with no wait, and with all that CUDA lets the CPU add."""
    ones = torch.ones(2).pin_memory().to(NAME, non_blocking=True)
    return (ones * torch.tensor(1.0) + torch.arange(2, device=NAME))[torch.arange(2, device=NAME)]


@pytest.mark.parametrize("operation", MIXED)
def test_two_devices_are_refused(operation):
    with pytest.raises(RuntimeError, match="same device"):
        MIXED[operation](pair())


@pytest.mark.parametrize("operation", WAITING)
def test_a_wait_is_counted(operation):
    x = pair()
    assert not gpu.waits
    WAITING[operation](x)
    assert gpu.waits and x.tolist() == [1, 2]


def test_a_batch_left_on_the_cpu_is_caught(model, monkeypatch):
    classifier = small(model, epochs=1).fit(TEXTS, LABELS)
    monkeypatch.setattr(Batch, "to", lambda batch, device: batch)
    with pytest.raises(RuntimeError, match="same device"):
        classifier.predict(TEXTS)


@pytest.mark.parametrize("fault", [lambda x: x.detach().numpy(), lambda x: x.detach().__array__()])
def test_numpy_in_a_step_is_caught(model, monkeypatch, fault):
    monkeypatch.setattr(CrossEntropy, "row_losses", lambda task, outputs, *_: fault(outputs))
    with pytest.raises(TypeError, match="to numpy"):
        small(model).fit(TEXTS, LABELS)


def test_a_read_in_a_step_is_caught(model, monkeypatch):
    usual, waits = CrossEntropy.row_losses, []
    monkeypatch.setattr("minibert.training.progress.SECONDS_BETWEEN_READS", torch.inf)
    monkeypatch.setattr(CrossEntropy, "row_losses", lambda *inputs: usual(*inputs) * inputs[-1].max().item())
    small(model, epochs=1).fit(TEXTS, LABELS, on_step=lambda *_: waits.append(len(gpu.waits)))
    assert waits == [waits[0], waits[0] + 1, waits[0] + 2]


def test_each_device_has_its_own_generator():
    on_cpu = torch.get_rng_state()
    gpu.manual_seed_all(0)
    first, again, other = (torch.rand(4, device=f"{NAME}:{index}").tolist() for index in (0, 0, 1))
    assert first == other != again and torch.equal(torch.get_rng_state(), on_cpu)
