"""What a user does to `network` shows in training, prediction, traces and saves."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from minibert import Bert, Classifier, MinibertError, MinibertWarning, post_train, train_steps
from minibert.model import FeedForward, Layer
from minibert.model.attention import explicit
from minibert.runtime import has_onednn
from tests.support import examples, flat_weights, tiny

TEXTS, LABELS = examples()
SOME = TEXTS[::13]


class Halved(nn.Linear):
    def forward(self, x):
        return super().forward(x) / 2


class Doubled(Layer):
    def forward(self, *inputs):
        return 2 * super().forward(*inputs)


def relu(network):
    for layer in network.encoder.layers:
        layer.feed_forward.activation = nn.ReLU()


def first(network):
    return network.encoder.layers[0]


EXPRESSIBLE = {
    "relu": relu,
    "data": lambda network: first(network).attention.qkv.weight.data.mul_(0.5),
    "fewer layers": lambda network: network.encoder.layers.pop(1),
    "a layer twice": lambda network: network.encoder.layers.append(first(network)),
}
INEXPRESSIBLE = {
    "layers.0.feed_forward.activation is Tanh": lambda network: setattr(
        first(network).feed_forward, "activation", nn.Tanh()
    ),
    "layers.1.feed_forward.activation is GELU": lambda network: (
        setattr(first(network).feed_forward.activation, "approximate", "tanh")
        or first(network).feed_forward.expand.weight.data.mul_(1.5)
    ),
    "expand is Halved": lambda network: setattr(first(network).feed_forward.expand, "__class__", Halved),
    "layers.0 is Doubled": lambda network: setattr(first(network), "__class__", Doubled),
    "expand has a hook": lambda network: first(network).feed_forward.expand.register_forward_hook(
        lambda *io: io[2] / 2
    ),
    "encoder has a hook": lambda network: network.encoder.register_forward_hook(lambda *io: io[2] / 2),
    "the network has a hook": lambda network: network.register_forward_hook(lambda *io: io[2] / 2),
    "attention has a kernel": lambda network: setattr(
        first(network).attention, "kernel", lambda *inputs: -explicit(*inputs)
    ),
    "feed_forward has a forward": lambda network: setattr(first(network).feed_forward, "forward", torch.sin),
}
EDITS = EXPRESSIBLE | INEXPRESSIBLE


@pytest.fixture
def model(saved):
    """One that has predicted, and so has packed weights."""
    loaded = Classifier.load(saved, device="cpu", precision="fp32")
    loaded.predict(SOME)
    return loaded


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_shows_in_prediction_and_in_a_trace(model, bert, edit):
    network, before = model.network, model.predict_proba(SOME)
    EDITS[edit](network)
    expected = network(bert.batch(SOME)).softmax(dim=1).detach().numpy()
    assert abs(expected - before).max() > 1e-4
    np.testing.assert_allclose(model.predict_proba(SOME), expected, atol=2e-6)
    np.testing.assert_allclose(model.trace(SOME[0]).class_logits.softmax(dim=0), expected[0], atol=2e-6)
    np.testing.assert_allclose(model.set_params(precision="bf16").predict_proba(SOME), expected, atol=0.05)
    if has_onednn():
        is_known = edit in EXPRESSIBLE or edit.endswith("is GELU")
        with contextlib.nullcontext() if is_known else pytest.warns(MinibertWarning, match="int8 is left out of [12] "):
            np.testing.assert_allclose(model.set_params(precision="int8").predict_proba(SOME), expected, atol=0.05)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_shows_in_training(model, bert, edit):
    network, batch, labels = model.network, bert.batch(SOME), torch.arange(len(SOME)) % 3
    EDITS[edit](network)
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        if isinstance(module, Layer):
            module.attention.dropout = 0.0

    def loss(network, batch):
        return F.cross_entropy(network(batch), labels)

    expected = loss(network, batch)
    gradients = [
        each for each in torch.autograd.grad(expected, network.parameters(), allow_unused=True) if each is not None
    ]
    [step] = train_steps(network, loss, [batch], device="cpu", precision="fp32")
    torch.testing.assert_close(
        (step.loss, step.gradient_norm), (expected, nn.utils.get_total_norm(gradients)), rtol=1e-4, atol=0
    )


@pytest.mark.parametrize("edit", EXPRESSIBLE)
def test_an_edit_is_saved_for_both_libraries(model, edit, tmp_path):
    EDITS[edit](model.network)
    model.save(tmp_path)
    ours = model.predict_proba(SOME)
    np.testing.assert_allclose(Classifier.load(tmp_path, precision="fp32").predict_proba(SOME), ours, atol=1e-6)
    theirs = transformers.BertForSequenceClassification.from_pretrained(tmp_path)(
        torch.tensor([model.trace(SOME[0]).ids])
    )
    np.testing.assert_allclose(theirs.logits.softmax(dim=1).detach()[0], ours[0], atol=1e-5)


@pytest.mark.parametrize("edit", INEXPRESSIBLE)
def test_an_edit_that_no_folder_can_express_is_refused_by_name(model, edit, tmp_path):
    EDITS[edit](model.network)
    with pytest.raises(MinibertError, match=edit.replace("layers.0.feed_forward.activation is", "activation is")):
        model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("part", "name", "value", "message"),
    [
        ("encoder.embeddings", "word", nn.Embedding(30000, 128), "30,522 tokens"),
        ("encoder.embeddings", "position", nn.Embedding(64, 128), "64 positions"),
        ("", "pooling", "average", "pooling must be one of"),
    ],
)
def test_no_folder_is_written_that_could_not_be_used(model, part, name, value, message, tmp_path):
    setattr(model.network.get_submodule(part), name, value)
    with pytest.raises(MinibertError, match=message):
        model.save(tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_edit_to_the_source_is_what_runs(saved, bert, monkeypatch):
    monkeypatch.setattr(FeedForward, "forward", lambda self, x: self.contract(F.relu(self.expand(x))))
    model = Classifier.load(saved, device="cpu", precision="fp32")
    ours = model.predict_proba(SOME)
    np.testing.assert_allclose(ours, model.network(bert.batch(SOME)).softmax(dim=1).detach(), atol=2e-6)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_hook_sees_its_own_module_and_no_filler(model, bert, precision):
    layer, seen, batch = first(model.network), [], bert.batch(["three word text"])
    layer.register_forward_hook(lambda module, _, output: seen.append((module, len(output))))
    model.set_params(precision=precision).predict(["three word text"])
    list(train_steps(model.network, lambda network, batch: network(batch).sum(), [batch], precision=precision))
    assert seen == [(layer, 5)] * 2


def test_a_network_left_in_training_mode_predicts_without_dropout(model):
    before = model.predict_proba(SOME)
    model.network.train()
    assert np.array_equal(model.predict_proba(SOME), before)
    assert torch.equal(model.trace("dog").class_logits, model.trace("dog").class_logits)
    assert all(module.training for module in model.network.modules())


def test_copies_are_their_own(model):
    before = model.predict_proba(SOME)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        relu(other.network)
        assert not np.array_equal(other.predict_proba(SOME), before)
    assert np.array_equal(model.predict_proba(SOME), before)


def test_the_main_job_gives_the_same_with_every_trick_off(monkeypatch):
    def job():
        model = tiny(dropout=0.0, epochs=2).fit(TEXTS, LABELS)
        with torch.profiler.profile() as profiler:
            scores = model.predict_proba(SOME)
        return flat_weights(model), scores, any("mkldnn" in event.name for event in profiler.events())

    fast_weights, fast_scores, is_packed = job()
    monkeypatch.setenv("MINIBERT_PLAIN", "1")
    for name in ("_speed_up_training", "_kept_twin", "fast_attention"):
        monkeypatch.delattr(f"minibert.fast.acceleration.{name}")
    weights, scores, is_still_packed = job()
    assert is_packed == has_onednn() and not is_still_packed
    np.testing.assert_allclose(fast_scores, scores, atol=1e-3)
    assert (fast_weights - weights).norm() < 1e-4 * weights.norm()


def test_batch_and_token_id(bert):
    batch = bert.batch([("a dog", "it barks"), ("one", "[MASK]")])
    assert batch.lengths == (8, 7) and batch.segments.tolist() == [0] * 4 + [1] * 4 + [0] * 3 + [1] * 4
    assert batch.ids[:3].tolist() == [bert.token_id(piece) for piece in ("[CLS]", "a", "Dog")] == [101, 1037, 3899]
    assert bert.token_id("##er") == 2121 and bert.token_id("[MASK]") not in batch.ids
    with pytest.raises(MinibertError, match="not one word piece.*'snow', '##board'"):
        bert.token_id("snowboarder")
    with pytest.warns(MinibertWarning, match="cut to 512"):
        assert bert.batch(["word " * 600]).longest == 512


def test_berts_own_head_must_have_the_activation_of_its_layers(tmp_path):
    bert = Bert.load("bert-tiny", device="cpu")
    relu(bert.network)
    with pytest.raises(MinibertError, match="mlm.activation is GELU.*implies ReLU"):
        bert.save(tmp_path)
    bert.network.mlm.activation = nn.ReLU()
    bert.save(tmp_path)
    assert Bert.load(tmp_path, device="cpu").fill_mask("a [MASK] dog") == bert.fill_mask("a [MASK] dog")


def test_a_head_with_random_weights_is_never_saved_until_it_is_trained(saved, tmp_path):
    bert = Bert.load(saved, device="cpu")
    bert.save(tmp_path / "untrained")
    with pytest.warns(MinibertWarning, match="has no mlm weights"):
        post_train(TEXTS, tmp_path / "mlm", model=saved, epochs=1, quiet=True)
    for name in ("untrained", "mlm"):
        with pytest.raises(MinibertError, match="no nsp weights"):
            Bert.load(tmp_path / name).next_sentence("a", "b")

    def nsp_loss(network, batch):
        return network(batch, batch.first_rows)[1][0, 1]

    list(train_steps(bert.network, nsp_loss, [bert.batch([("a", "b")])], device="cpu"))
    bert.save(tmp_path / "trained")
    assert Bert.load(tmp_path / "trained", device="cpu").next_sentence("a", "b") == bert.next_sentence("a", "b")
