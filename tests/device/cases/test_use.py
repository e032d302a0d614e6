"""Using, studying, saving and moving a model on the stand-in gives what the CPU gives."""

import pickle
import re

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from minibert import Bert, Classifier
from tests.device.gpu import NAME, gpu
from tests.device.support import LABELS, TEXTS, small, weights

MASKED = "i thought about [MASK] all day"


@pytest.fixture(autouse=True)
def no_float64(stand_in):
    gpu.has_float64 = False  # as on MPS


@pytest.fixture
def berts(model):
    return Bert.load(model, device=NAME), Bert.load(model, device="cpu")


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    small(model, device="cpu").fit(TEXTS, LABELS, out=(folder := tmp_path_factory.mktemp("classifier")))
    return folder


@pytest.fixture
def classifiers(folder):
    return [Classifier.load(folder, device=device, precision="fp32", quiet=True) for device in (NAME, "cpu")]


def place(holder):
    return {str(weight.device) for weight in holder.network.parameters()}


@pytest.mark.parametrize("pooling", ["cls", "sep", "mean", "max"])
def test_embed(berts, pooling):
    assert_close(*(bert.embed(TEXTS, pooling=pooling) for bert in berts))


def test_prediction_reads_once_however_many_batches(classifiers):
    ours, _ = classifiers
    ours.predict(TEXTS)
    gpu.waits.clear()
    gpu.ran.clear()
    ours.predict(TEXTS * 22)
    assert gpu.ran["tanh", torch.float32] == 2 and gpu.waits == ["_to_copy"]


def test_fill_mask_and_next_sentence(berts):
    for guess in (lambda bert: bert.fill_mask(MASKED)[0], lambda bert: bert.fill_mask_by_layer(MASKED)[1][0]):
        ours, plain = (dict(guess(bert)) for bert in berts)
        assert ours == pytest.approx(plain, abs=1e-5)
    assert_close(*(bert.next_sentence("dog", "cat again") for bert in berts), atol=1e-5, rtol=0)


def test_a_trace_is_in_fp32_and_on_the_cpu(model, berts, classifiers):
    ours, plain = Bert.load(model, precision="bf16").trace(MASKED), berts[1].trace(MASKED)
    assert_close((ours.values, ours.mlm_logits, ours.nsp_logits), (plain.values, plain.mlm_logits, plain.nsp_logits))
    assert_close(*(each.trace(TEXTS[7]).class_logits for each in classifiers))


@pytest.mark.parametrize("kind", ["ablate_heads", "ablate_layers", "replace", "patch"])
def test_intervene(berts, kind):
    vectors, usual = [], berts[1].embed(["dog again"])
    for bert in berts:
        changes = {
            "ablate_heads": [(0, 1)],
            "ablate_layers": [1],
            "replace": {"layers.0.weights": lambda value: torch.ones(value.shape)},  # on the CPU
            "patch": {"layers.0.output": bert.trace("rice again")},
        }
        with bert.intervene(**{kind: changes[kind]}):
            vectors.append(bert.embed(["dog again"]))
    assert_close(*vectors)
    assert not np.allclose(vectors[0], usual, atol=1e-3)


def test_explain_and_head_importance(classifiers):
    assert_close(*(torch.tensor([word.attribution for word in each.explain(TEXTS[7]).words]) for each in classifiers))
    assert_close(*(each.head_importance(TEXTS[:6], LABELS[:6]) for each in classifiers))


def test_inspect(berts, classifiers):
    for pair in (berts, classifiers):
        ours, plain = (re.sub(r"-?\d+\.\d+(e-?\d+)?", "", each.inspect(MASKED).html) for each in pair)  # but rounding
        assert ours == plain


def test_the_device_does_not_show_in_a_saved_folder(berts, classifiers, tmp_path):
    for name, (ours, plain) in {"bert": berts, "classifier": classifiers}.items():
        ours.save(tmp_path / name / "ours")
        plain.save(tmp_path / name / "plain")
        files = [{file.name: file.read_bytes() for file in side.iterdir()} for side in (tmp_path / name).iterdir()]
        assert place(ours) == {f"{NAME}:0"} and files[0] == files[1]


def test_a_model_trained_on_the_device_loads_on_the_cpu(model, tmp_path):
    ours = small(model, precision="bf16").fit(TEXTS, LABELS, dev=(TEXTS, LABELS), out=tmp_path)
    assert torch.equal(weights(Classifier.load(tmp_path, device="cpu").network), weights(ours.network))


def test_pickling(folder):
    ours = Classifier.load(folder)
    scores, copy = ours.predict_proba(TEXTS), pickle.loads(pickle.dumps(ours))
    assert np.array_equal(copy.predict_proba(TEXTS), scores) and place(copy) == {f"{NAME}:0"}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_changing_the_device_after_loading(folder, precision):
    classifier = Classifier.load(folder, device=NAME, precision=precision)
    first = classifier.predict_proba(TEXTS)
    for device, used in ((f"{NAME}:1", {1}), ("cpu", set()), (NAME, {0})):
        classifier.set_params(device=device).predict(TEXTS)
        gpu.used.clear()
        tolerance = 1e-5 if precision == "fp32" else torch.finfo(torch.bfloat16).eps
        np.testing.assert_allclose(classifier.predict_proba(TEXTS), first, atol=tolerance)
        assert {index for index, _ in gpu.used} == used
