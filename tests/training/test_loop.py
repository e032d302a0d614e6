import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from minibert import Bert, MinibertError, Passes, train_steps
from minibert.model.attention import explicit
from minibert.runtime import Runtime

CPU = {"device": "cpu", "precision": "fp32"}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Dropout(0.2), nn.Linear(8, 1))


def batches(count=10):
    return list(torch.randn(count, 6, 4, generator=torch.Generator().manual_seed(0)))


def loss(model, x):
    return F.mse_loss(model(x)[:, 0], 5 * x.sum(dim=1))


def weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


def test_any_module_trains_as_in_a_loop_written_by_hand():
    ours = network()
    steps = list(train_steps(ours, loss, batches(20), lr=0.01, **CPU))

    theirs = network()
    groups = [[weight for weight in theirs.parameters() if weight.dim() == dim] for dim in (2, 1)]
    optimizer = torch.optim.AdamW([{"params": groups[0]}, {"params": groups[1], "weight_decay": 0}], eps=1e-6)
    for number, (x, step) in enumerate(zip(batches(20), steps, strict=True), 1):
        for group in optimizer.param_groups:
            group["lr"] = rate = 0.01 * min(number / 2, (21 - number) / 19)
        (value := loss(theirs, x)).backward()
        norm = nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        assert tuple(map(float, step)) == pytest.approx((number, value.item(), rate, norm.item()), rel=1e-4)
    torch.testing.assert_close(weights(ours), weights(theirs))


def test_weighted_passes_make_one_update():
    whole, parts = network(), network()
    whole[2].p = parts[2].p = 0.0
    list(train_steps(whole, loss, batches(), lr=0.01, **CPU))
    list(train_steps(parts, loss, [Passes([(4 / 6, x[:4]), (2 / 6, x[4:])]) for x in batches()], lr=0.01, **CPU))
    torch.testing.assert_close(weights(parts), weights(whole))


def test_a_broken_loop_goes_on_from_start():
    def run(stops):
        model = network()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for start, stop in zip([0, *stops], stops, strict=False):
            for step in train_steps(model, loss, batches(), optimizer=optimizer, start=start, **CPU):
                if step.number == stop:
                    break
        return weights(model)

    assert torch.equal(run([10]), run([3, 4, 10]))


def test_no_schedule_and_no_clipping():
    model, x = network(), batches(1)[0]
    model[2].p = 0.0
    expected = weights(model) - 0.1 * torch.cat(
        [g.flatten() for g in torch.autograd.grad(loss(model, x), model.parameters())]
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    next(train_steps(model, loss, iter([x]), steps=100, optimizer=optimizer, schedule=None, clip=None, **CPU))
    torch.testing.assert_close(weights(model), expected)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_at_each_yield_the_model_is_plain_whole_and_in_its_own_mode(precision):
    bert, modes = Bert.load("bert-tiny", device="cpu"), []
    encoder = bert.network.encoder
    encoder.embeddings.requires_grad_(False)
    modules, frozen, before = list(encoder.modules()), weights(encoder.embeddings), bert.embed(["a dog"])

    def smallness(model, texts):
        modes.append(model.layers[0].dropout.training)
        return model(bert.batch(texts))[:, 0].square().mean()

    with torch.no_grad():
        steps = train_steps(encoder, smallness, [["a dog", "two cats"]] * 9, lr=1e-3, device="cpu", precision=precision)
        next(steps), next(steps)
    assert modes == [True, True] and list(encoder.modules()) == modules
    assert not any(module.training or "forward" in vars(module) for module in modules)
    assert all(layer.attention.kernel is explicit for layer in encoder.layers)
    assert {weight.dtype for weight in encoder.parameters()} == {torch.float32}
    assert torch.equal(weights(encoder.embeddings), frozen) and abs(bert.embed(["a dog"]) - before).max() > 0.01


@pytest.mark.parametrize("fused_optimizer", [False, True])
def test_an_update_that_is_not_finite_is_skipped(fused_optimizer):
    model, data = network(), batches(3)
    data[1] = data[1] * torch.inf
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused_optimizer)
    after = [weights(model) for _ in train_steps(model, loss, data, optimizer=optimizer, **CPU)]
    assert torch.equal(after[0], after[1]) and not torch.equal(after[1], after[2]) and after[2].isfinite().all()


def test_fp16_overflows_and_recovers_through_the_real_scaler(monkeypatch):
    monkeypatch.setattr(Runtime, "choose", lambda *_, **__: Runtime(torch.device("cpu"), torch.float16))
    model, scaler = network(), torch.amp.GradScaler("cpu", init_scale=2.0**18)
    start, skipped = copy.deepcopy(model), 0
    for step in train_steps(model, loss, batches(1) * 40, lr=0.05, scaler=scaler):
        skipped += not step.gradient_norm.isfinite()
        assert torch.equal(weights(model), weights(start)) == (skipped == step.number)
    assert 2 < skipped < 15 and scaler.get_scale() == 2.0 ** (18 - skipped)
    assert loss(model.eval(), batches(1)[0]) < 0.5 * loss(start.eval(), batches(1)[0])


def test_the_optimizers_rates_stay_the_users():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for peak in (0.1, 0.001):
        assert max(step.lr for step in train_steps(model, loss, batches(), optimizer=optimizer, **CPU)) == peak
        optimizer.param_groups[0]["lr"] /= 100
    own, rates = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5), []
    for step in train_steps(model, loss, batches(3), optimizer=optimizer, schedule=None, **CPU):
        rates.append(step.lr)
        own.step()
    assert rates == pytest.approx([1e-5, 5e-6, 2.5e-6])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda model: torch.optim.AdamW(copy.deepcopy(model).parameters()), "none of the model's weights"),
        (lambda model: torch.optim.AdamW(model[0].requires_grad_(False).parameters()), "are frozen"),
        (lambda model: torch.optim.SparseAdam(model.parameters()), "SparseAdam takes only sparse"),
        (lambda model: torch.optim.LBFGS(model.parameters()), "LBFGS computes the loss many times"),
    ],
)
def test_an_optimizer_that_could_not_train_the_model_is_refused(make, message):
    model = network()
    with pytest.raises(MinibertError, match=message):
        next(train_steps(model, loss, batches(), optimizer=make(model), **CPU))


def test_mistakes_are_named(bert):
    model = network()
    for wrong, message in (({"clip": -1}, "clip must"), ({"start": 11}, "past the last")):
        with pytest.raises(MinibertError, match=message):
            next(train_steps(model, loss, batches(), **wrong))
    with pytest.raises(MinibertError, match="bert.network"):
        next(train_steps(bert, loss, batches()))
    with pytest.raises(MinibertError, match="give steps"):
        next(train_steps(model, loss, iter(batches())))
    with pytest.raises(MinibertError, match="optimizer's rate is 0.1"):
        next(train_steps(model, loss, batches(), lr=0.2, optimizer=torch.optim.SGD(model.parameters(), lr=0.1)))
