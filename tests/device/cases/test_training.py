"""Whole runs on the stand-in give the CPU's results, and no step of theirs makes the host wait."""

import numpy as np
import pytest
import torch

from minibert import Bert, Regressor, Tagger, post_train, train_steps
from minibert.fast.acceleration import accelerated
from minibert.model import Batch
from minibert.runtime import Runtime
from minibert.training import progress, trainer
from tests.device.gpu import NAME, gpu
from tests.device.support import LABELS, TEXTS, USUAL, losses, own_job, small, weights
from tests.support import random_sequences, small_modern_model

SETS = [[label, "short"] if len(text) < 12 else [label] for text, label in zip(TEXTS, LABELS, strict=True)]
JOBS = {
    "single label": {"class_weights": {"city": 2.0}, "prior_bias": True},
    "multi-label": {"multi_label": True, "threshold": "tune", "pooling": "mean"},
    "per pair": {"aux": "aa", "batch_size": 24, "pooling": "sep"},
    "multi-label per pair": {"aux": "aa", "multi_label": True, "negatives": 1, "batch_size": 24, "threshold": "tune"},
    "windows": {"long": "windows", "max_length": 8, "pooling": "max"},
    "accumulation": {"accumulate": 2, "batch_size": 4},
    "gradient checkpointing": {"gradient_checkpointing": True},
}
HALVES = {"T4": ((7, 5), "fp16", torch.float16), "A100": ((8, 0), "bf16", torch.bfloat16)}


@pytest.fixture
def watch(monkeypatch):
    """An `on_step` that fails if the host has waited since the last step, unless an epoch of three ended there."""
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_READS", torch.inf)

    def on_step(number, _tokens):
        assert number % 3 == 1 or not gpu.waits
        gpu.waits.clear()

    return on_step


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.filterwarnings("ignore:the model (always|never|finds)")  # it trains very little
def test_fit_gives_the_cpus_results(model, watch, job):
    rows = (TEXTS, SETS if "multi_label" in JOBS[job] else LABELS)
    plain, ours = (
        small(model, device=device, **JOBS[job]).fit(*rows, dev=rows, test=rows, on_step=watch)
        for device in ("cpu", NAME)
    )
    assert gpu.ran["_fused_adamw_", torch.float32]
    assert losses(ours) == pytest.approx(losses(plain), abs=1e-5)
    np.testing.assert_allclose(ours.predict_proba(TEXTS), plain.predict_proba(TEXTS), atol=1e-5)
    assert ours.predict(TEXTS) == plain.predict(TEXTS)
    assert ours.evaluate(*rows) == ours.test_scores_ == plain.test_scores_


@pytest.mark.parametrize("card", HALVES)
def test_auto_is_fp16_on_an_old_device_and_bf16_with_flash_on_a_new_one(model, watch, card, monkeypatch):
    # Only training is watched here. The summary is made as predictions are, with the pooler in fp32.
    monkeypatch.setattr("minibert.finetuning.head.Head.summarise", lambda *_: None)
    gpu.capability, _, dtype = HALVES[card]
    ours, plain = (
        small(model, device=device, precision=precision).fit(TEXTS, LABELS, on_step=watch)
        for device, precision in (("auto", "auto"), ("cpu", "fp32"))
    )
    assert gpu.dtypes("addmm") == {dtype} and gpu.dtypes("native_layer_norm") == {torch.float32}
    assert gpu.dtypes("_flash_attention_backward") == ({dtype} if card == "A100" else set())
    assert bool(gpu.dtypes("_amp_update_scale_")) == (card == "T4")
    assert weights(ours.network).dtype == torch.float32
    np.testing.assert_allclose(ours.predict_proba(TEXTS), plain.predict_proba(TEXTS), atol=torch.finfo(dtype).eps)


@pytest.mark.parametrize("card", HALVES)
def test_modernberts_window_gives_the_cpus_results(card):
    gpu.capability, precision, dtype = HALVES[card]
    batch, results = Batch.pack(random_sequences([30, 3, 70])), []
    for device in ("cpu", NAME):
        network = small_modern_model().to(device).train()
        runtime = Runtime.choose(device, "fp32" if device == "cpu" else precision)
        with accelerated(network, runtime, training=True):
            placed = batch.to(device)
            gpu.waits.clear()
            with runtime.autocast():
                logits = network(placed).float()
            [gradient] = torch.autograd.grad(logits.square().sum(), network.encoder.embeddings.word.weight)
            assert not gpu.waits
        results.append(gradient.cpu())
    plain, ours = results
    assert (ours - plain).norm() < 4 * torch.finfo(dtype).eps * plain.norm()
    assert gpu.dtypes("_flash_attention_backward") == ({dtype} if card == "A100" else set())


@pytest.mark.parametrize("card", HALVES)
def test_gradient_checkpointing_draws_the_same_dropout_again(model, watch, card):
    gpu.capability, precision, _ = HALVES[card]
    kept, recomputed = (
        small(model, epochs=1, dropout=0.3, precision=precision, gradient_checkpointing=is_on)
        for is_on in (False, True)
    )
    assert torch.equal(*(weights(each.fit(TEXTS, LABELS, on_step=watch).network) for each in (kept, recomputed)))


def test_the_meter_reads_once_at_each_look(model, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_READS", 0)
    waits = []
    small(model, epochs=1).fit(TEXTS, LABELS, on_step=lambda *_: waits.append(len(gpu.waits)))
    assert np.diff(waits).tolist() == [1, 1]


@pytest.mark.parametrize("objective", ["mlm", "mlm-nsp"])
def test_post_training_gives_the_cpus_results(model, tmp_path, watch, objective):
    documents = [f"{TEXTS[row]}. {TEXTS[-row]}.".title() for row in range(24 if objective == "mlm-nsp" else 12)]
    options = USUAL | {"model": model, "objective": objective, "max_length": 32, "on_step": watch}
    plain, ours = (post_train(documents, tmp_path / device, **options | {"device": device}) for device in ("cpu", NAME))
    assert ours == pytest.approx(plain, rel=1e-5) and ours["mlm_loss_after"] != ours["mlm_loss_before"]
    vectors = (Bert.load(tmp_path / device, device="cpu").embed(TEXTS) for device in ("cpu", NAME))
    np.testing.assert_allclose(*vectors, atol=1e-4)


@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-5), ("fp16", 1e-3), ("bf16", 8e-3)])
def test_your_own_loop_never_waits_and_gives_the_cpus_losses(model, precision, tolerance):
    plain = train_steps(*own_job(Bert.load(model, device="cpu")), lr=1e-3, device="cpu", precision="fp32")
    ours = train_steps(*own_job(Bert.load(model)), lr=1e-3, precision=precision)
    steps = [next(ours)]  # which moves the model, and tries the kernel
    gpu.waits.clear()
    steps += ours
    assert not gpu.waits and {step.loss.device.type for step in steps} == {NAME}
    assert [float(step.loss) for step in steps] == pytest.approx([float(step.loss) for step in plain], rel=tolerance)


def test_a_network_follows_the_part_of_it_that_a_loop_has_moved(model):
    guesses = []
    for device in (NAME, "cpu"):
        bert = Bert.load(model, device="cpu")
        list(train_steps(*own_job(bert), lr=1e-3, device=device, precision="fp32"))
        guesses.append(dict(bert.fill_mask("[MASK] again")[0]))
    assert guesses[0] == pytest.approx(guesses[1], abs=1e-5)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_resumed_run_ends_as_an_unbroken_one(model, tmp_path, monkeypatch, precision):
    scalers = []

    def restless_scaler(runtime):  # its scale and its count both differ from a new one's when the run stops
        scalers.append(torch.amp.GradScaler(NAME, 2.0**8, growth_interval=3, enabled=precision == "fp16"))
        return scalers[-1]

    def stop(number, _tokens):
        if number == 4:
            raise InterruptedError

    def fit(device=NAME, **given):
        return small(model, dropout=0.2, precision=precision, device=device).fit(TEXTS, LABELS, **given)

    monkeypatch.setattr(trainer, "loss_scaler", restless_scaler)
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    unbroken, numbers = fit(), []
    with pytest.raises(InterruptedError):
        fit(out=tmp_path, on_step=stop)
    resumed = fit(f"{NAME}:1", out=tmp_path, resume=True, on_step=lambda number, _: numbers.append(number))
    assert numbers == [5, 6] and torch.equal(weights(resumed.network), weights(unbroken.network))
    assert scalers[2].get_scale() == scalers[0].get_scale() == (2.0**10 if precision == "fp16" else 1)


@pytest.mark.parametrize("kind", [Regressor, Tagger])
@pytest.mark.filterwarnings("ignore:the model does no better")  # it trains very little
def test_numbers_and_tags_give_the_cpus_results(model, watch, kind):
    words = [text.split() for text in TEXTS]
    rows = (TEXTS, list(map(len, TEXTS))) if kind is Regressor else (words, [list(map(len, each)) for each in words])
    plain, ours = (
        kind(model, **USUAL | {"device": device}).fit(*rows, dev=rows, on_step=watch) for device in ("cpu", NAME)
    )
    assert gpu.ran["_fused_adamw_", torch.float32] and losses(ours) == pytest.approx(losses(plain), rel=1e-4)
    assert ours.score(*rows) == pytest.approx(plain.score(*rows), abs=1e-4)
