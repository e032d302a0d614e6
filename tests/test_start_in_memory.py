"""A fit starts from a network in memory: a `Bert`'s, or an earlier fit's."""

import copy
import pickle
import tempfile

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch import nn
from torch.nn.utils import prune

from minibert import Bert, Classifier, MinibertError, Regressor, Tagger, distill, post_train
from tests.support import FAST, examples, flat_weights, tagged_examples, tiny

TEXTS, LABELS = examples()
SHORT = FAST | {"epochs": 1, "dev_share": 0}
ROWS = {
    Classifier: (TEXTS, LABELS),
    Regressor: (TEXTS, [len(text) for text in TEXTS]),
    Tagger: tagged_examples(),
}
every_estimator = pytest.mark.parametrize("estimator", ROWS)


class Gated(nn.Module):
    """A module of the user's, with a weight of its own."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner
        self.gate = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.gate * self.inner(x)


@pytest.fixture
def own():
    """A `Bert` that a test may edit."""
    return Bert.load("bert-tiny", device="cpu")


def gate(bert_or_estimator):
    layer = bert_or_estimator.network.encoder.layers[0]
    layer.feed_forward = Gated(layer.feed_forward)


def stop_at(step):
    def stop(updates, _):
        if updates == step:
            raise InterruptedError

    return stop


def weights_of(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


@every_estimator
def test_an_unedited_bert_gives_the_model_that_its_name_gives_and_stays_as_it_was(estimator, own):
    before = flat_weights(own)
    options = SHORT | {"dropout": 0.2}
    from_bert = estimator(**options | {"model": own}).fit(*ROWS[estimator])
    assert torch.equal(flat_weights(from_bert), flat_weights(estimator(**options).fit(*ROWS[estimator])))
    assert torch.equal(flat_weights(own), before) and own.network.encoder.layers[0].dropout.p == 0.1


@every_estimator
def test_the_users_modules_are_trained_and_frozen_weights_stay(estimator, own):
    gate(own)
    own.network.encoder.embeddings.requires_grad_(False)
    own.network.encoder.layers[1].attention.qkv.weight.requires_grad_(False)
    start = own.network.encoder
    trained = estimator(**SHORT | {"model": own, "freeze": 0}).fit(*ROWS[estimator]).network.encoder
    assert trained.layers[0].feed_forward.gate != 1 and start.layers[0].feed_forward.gate == 1
    for (name, weight), before in zip(trained.named_parameters(), start.parameters(), strict=True):
        assert weight.requires_grad == before.requires_grad, name
        assert torch.equal(weight, before) != weight.requires_grad, name


def test_a_frozen_pooler_is_not_set_to_the_identity(own):
    own.network.requires_grad_(False)
    model = Classifier(**SHORT | {"model": own, "long": "windows", "pooling": "mean"}).fit(TEXTS, LABELS)
    assert torch.equal(weights_of(model.network.pooler), weights_of(own.network.pooler))


def test_a_removed_layer_stays_removed_and_the_folder_names_no_path(saved, tmp_path):
    bert = Bert.load(saved, device="cpu")
    del bert.network.encoder.layers[1]
    model = Classifier(**SHORT | {"model": bert}).fit(TEXTS, LABELS, out=tmp_path)
    loaded = Classifier.load(tmp_path, precision="fp32")
    assert len(loaded.network.encoder.layers) == 1
    assert np.array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert str(saved.parent) not in (tmp_path / "config.json").read_text()
    with pytest.raises(MinibertError, match="out is the folder of model"):
        Classifier(**SHORT | {"model": bert}).fit(TEXTS, LABELS, out=saved, overwrite=True)


def test_a_network_that_no_folder_can_hold_is_refused_before_training(own, tmp_path):
    gate(own)
    refusal = "could not be saved in out: encoder.layers.0.feed_forward is Gated"
    with pytest.raises(MinibertError, match=refusal):
        tiny(model=own).fit(TEXTS, LABELS, out=tmp_path / "model", on_step=stop_at(1))
    with pytest.raises(MinibertError, match=refusal):
        post_train(TEXTS, tmp_path / "model", model=own, quiet=True, on_step=stop_at(1))
    assert not (tmp_path / "model").exists()


def test_a_run_from_a_bert_resumes_only_from_that_bert(own, tmp_path):
    own.network.encoder.layers[0].requires_grad_(False)
    model = Classifier(**SHORT | {"model": own, "epochs": 2})
    whole = flat_weights(model.fit(TEXTS, LABELS))
    with pytest.raises(InterruptedError):
        model.fit(TEXTS, LABELS, out=tmp_path, on_step=stop_at(15))

    thawed, edited = copy.deepcopy(own), copy.deepcopy(own)
    thawed.network.requires_grad_(True)
    edited.network.pooler.dense.bias.detach().add_(1)
    for other, refusal in ((thawed, "other weights frozen"), (edited, "other files of the model")):
        with pytest.raises(MinibertError, match=refusal):
            clone(model).set_params(model=other).fit(TEXTS, LABELS, out=tmp_path, resume=True)
    assert torch.equal(flat_weights(model.fit(TEXTS, LABELS, out=tmp_path, resume=True)), whole)


def test_post_training_takes_a_bert(own, tmp_path):
    options = {"epochs": 1, "lr": 1e-3, "quiet": True, "device": "cpu", "precision": "fp32"}
    by_name = post_train(TEXTS, tmp_path / "by-name", model="bert-tiny", **options)
    assert post_train(TEXTS, tmp_path / "same", model=own, **options) == by_name

    own.network.encoder.layers[0].requires_grad_(False)
    post_train(TEXTS, tmp_path / "frozen", model=own, **options)
    after, before = Bert.load(tmp_path / "frozen").network.encoder.layers, own.network.encoder.layers
    assert [torch.equal(weights_of(after[n]), weights_of(before[n])) for n in (0, 1)] == [True, False]
    assert own.network.nsp.weight.requires_grad


def test_a_student_may_be_a_bert(classifier, own):
    del own.network.encoder.layers[1]
    student = distill(classifier, TEXTS, **SHORT | {"model": own, "copies": 0})
    assert len(student.network.encoder.layers) == 1 and student.classes_.tolist() == classifier.classes_.tolist()


def test_an_estimator_with_a_bert_is_cloned_and_pickled(own):
    model = Classifier(**SHORT | {"model": own}).fit(TEXTS, LABELS)
    assert torch.equal(flat_weights(clone(model).fit(TEXTS, LABELS)), flat_weights(model))
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS) == model.predict(TEXTS)


def test_what_cannot_be_a_start_is_refused(own, classifier):
    for wrong in (classifier, own.network, None):
        with pytest.raises(MinibertError, match="model must be a name, a folder or a Bert"):
            tiny(model=wrong).fit(TEXTS, LABELS)
    with own.intervene(ablate_layers=[0]), pytest.raises(MinibertError, match="intervention would not reach"):
        tiny(model=own).fit(TEXTS, LABELS)


@every_estimator
def test_a_warm_start_goes_on_in_the_users_own_network_and_through_no_folder(estimator, monkeypatch):
    model = estimator(**SHORT).fit(*ROWS[estimator])
    gate(model)
    network = model.network
    frozen = nn.ModuleList([network.encoder.layers[1], network.classifier]).requires_grad_(False)
    before = weights_of(frozen)
    monkeypatch.delattr(tempfile, "mkdtemp")
    model.set_params(warm_start=True).fit(*ROWS[estimator])
    assert model.network is network and network.encoder.layers[0].feed_forward.gate != 1
    assert torch.equal(weights_of(frozen), before) and not any(weight.requires_grad for weight in frozen.parameters())


def test_an_edit_after_a_warm_start_is_seen(classifier):
    model = copy.deepcopy(classifier)
    network = model.network
    model.set_params(warm_start=True, epochs=1, dev_share=0).fit([*TEXTS, "a song"], [*LABELS, "art"])
    before = model.predict_proba(["a dog"])  # One text alone is read with packed weights on every x86 processor.
    assert before.shape == (1, 4) and model.score(TEXTS, LABELS) > 0.9
    network.encoder.layers[0].feed_forward.expand.weight.detach().zero_()
    assert not np.array_equal(model.predict_proba(["a dog"]), before)


def test_a_warm_start_that_fails_changes_nothing(classifier):
    model = copy.deepcopy(classifier).set_params(warm_start=True, dropout=0.3)
    with pytest.raises(InterruptedError):
        model.fit(["a song", "a dog"] * 9, ["art", "animal"] * 9, on_step=stop_at(3))
    assert torch.equal(flat_weights(model), flat_weights(classifier)) and model.network.dropout.p == 0.1


def test_frozen_weights_that_would_have_to_learn_are_refused(classifier):
    model = copy.deepcopy(classifier).set_params(warm_start=True, dev_share=0)
    model.network.classifier.requires_grad_(False)
    with pytest.raises(MinibertError, match="classifier is frozen, so it could not learn art"):
        model.fit(["a song", "a dog"], ["art", "animal"])
    model.network.requires_grad_(False)
    with pytest.raises(MinibertError, match="every weight of the network is frozen"):
        model.fit(TEXTS, LABELS)
    model.network.encoder.layers[0].requires_grad_(True)
    with pytest.raises(MinibertError, match="every weight of the network is frozen"):
        model.set_params(freeze=2).fit(TEXTS, LABELS)


@pytest.fixture(params=["from a Bert", "warm start"])
def edited_and_fit(request, own, classifier):
    """A network to edit, and a function that fits from it and returns the network that was trained."""
    if request.param == "from a Bert":
        return own.network, lambda: Classifier(**SHORT | {"model": own}).fit(TEXTS, LABELS).network
    model = copy.deepcopy(classifier).set_params(**SHORT, warm_start=True)
    return model.network, lambda: model.fit(TEXTS, LABELS).network


def test_a_hook_trains_what_it_reaches_through_its_module_and_is_refused_otherwise(edited_and_fit):
    network, fit = edited_and_fit
    layer = network.encoder.layers[0]
    layer.shift = shift = nn.Parameter(torch.zeros(128))
    closure = layer.register_forward_hook(lambda module, _, output: output + shift)
    with closure, pytest.raises(MinibertError, match="holds on to encoder.layers.0.shift"):
        fit()
    layer.register_forward_hook(lambda module, _, output: output + module.shift)
    assert fit().encoder.layers[0].shift.any()


def test_a_hook_on_a_gradient_holds(edited_and_fit):
    network, fit = edited_and_fit
    names = ["encoder.embeddings.word.weight", "encoder.layers.0.attention.qkv.weight"]
    before = [network.get_parameter(name).detach().clone() for name in names]
    for name in names:
        network.get_parameter(name).register_hook(torch.zeros_like)
    trained = fit()
    for name, weight in zip(names, before, strict=True):  # Only the weight decay is left.
        torch.testing.assert_close(trained.get_parameter(name), weight, rtol=2e-4, atol=0)


def test_a_pruned_layer_stays_pruned(edited_and_fit):
    network, fit = edited_and_fit
    prune.l1_unstructured(network.encoder.layers[0].feed_forward.expand, "weight", 0.5)
    before = network.encoder.layers[0].feed_forward.expand.weight_orig.detach().clone()
    expand = fit().encoder.layers[0].feed_forward.expand
    assert expand.weight_mask.mean() == 0.5 and not torch.allclose(expand.weight_orig, before, atol=1e-3)


def test_a_warm_start_hands_back_buffers_and_options_and_keeps_hooks_on_a_head_that_grows(classifier):
    def count(module, *_):
        module.calls = module.calls + module.training

    model = copy.deepcopy(classifier).set_params(**SHORT, warm_start=True, dropout=0.3, pooling="mean")
    network = model.network
    network.classifier.register_buffer("calls", torch.zeros(1), persistent=False)
    network.classifier.register_forward_hook(count)
    model.fit([*TEXTS, "a song"], [*LABELS, "art"])
    assert (network.classifier.calls.item(), network.classifier.out_features) == (len(model.updates_), 4)
    assert (network.pooling, network.dropout.p, network.encoder.layers[1].attention.dropout) == ("mean", 0.3, 0.3)


@every_estimator
def test_a_last_layer_of_the_users_own_is_refused_before_a_warm_start_could_damage_it(estimator):
    model = estimator(**SHORT).fit(*ROWS[estimator]).set_params(warm_start=True)
    model.network.classifier = Gated(model.network.classifier)
    with pytest.raises(MinibertError, match="must be a plain nn.Linear"):
        model.fit(*ROWS[estimator], on_step=stop_at(1))


def test_a_part_that_a_classifier_does_not_take_is_no_reason_to_refuse_its_folder(own, tmp_path):
    for layer in own.network.encoder.layers:
        layer.feed_forward.activation = nn.ReLU()
    Classifier(**SHORT | {"model": own}).fit(TEXTS, LABELS, out=tmp_path)
    assert Classifier.load(tmp_path).network.config.activation == "relu"
