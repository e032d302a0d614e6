"""A checkpoint gives here what it gives in transformers. `make parity` prints the errors.

Any checkpoint is compared with transformers as the test runs. Google's are also held to stored values.
"""

import copy
import os
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from experiments.runner.machine import best_precision
from experiments.runner.records import read_json, save_measurement
from minibert import MinibertError, QuestionAnswerer, train_steps
from minibert.checkpoint.names import stored_names
from minibert.checkpoint.reading import Checkpoint
from minibert.fast.acceleration import Hints, accelerated
from minibert.inference import predicting
from minibert.model.batch import Batch
from minibert.model.heads import ClassifierModel, PretrainingModel
from minibert.runtime import Runtime
from minibert.study.taps import tapped
from tests.reference import cases, regenerate
from tests.reference.comparison import compare, tokenize

HIDDEN_TOLERANCE, LOGIT_TOLERANCE = 1e-4, 2e-4
FP32 = Runtime.choose("cpu", "fp32")


def wanted_models():
    names = os.environ.get("MINIBERT_PARITY_MODELS", "").replace(",", " ").split()
    if "all" in names:
        names = [*cases.MODELS, *cases.DESCENDANTS, *(name for name in names if name != "all")]
    return list(dict.fromkeys(names or cases.TRAINED_MODELS))


@pytest.mark.parametrize("name", wanted_models())
def test_every_value_beside_transformers(name):
    errors = {}
    try:
        for difference in compare(name, gradients=name not in cases.MODELS):  # Google's have stored gradients.
            errors[difference.where.removeprefix(f"{name}, ")] = difference.error
            print(f"\n{difference}", end=" ")
            if not difference.is_rounding:
                pytest.fail(str(difference), pytrace=False)
    except MinibertError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    if name in cases.DESCENDANTS and (folder := os.environ.get("MINIBERT_PARITY_RECORDS")):
        path = Path(folder, "family-parity.json")
        earlier = read_json(path)["errors"] if path.exists() else {}
        save_measurement(path, transformers=transformers.__version__, errors=earlier | {name: errors})


@pytest.fixture(scope="module", params=[name for name in wanted_models() if name in cases.MODELS])
def setup(request):
    checkpoint = Checkpoint(request.param)
    model, absent = checkpoint.load(lambda: PretrainingModel(checkpoint.config))
    assert not absent
    with torch.device("meta"):
        classifier = ClassifierModel(checkpoint.config, 3).eval()
    classifier.encoder, classifier.pooler = model.encoder, model.pooler
    weight, bias = cases.head(checkpoint.config.hidden_size)
    classifier.classifier.load_state_dict({"weight": weight, "bias": bias}, assign=True)

    def sequences(case):
        return [tokenize(checkpoint, row, 512) for row in cases.CASES[case]]

    reference = load_file(cases.path(request.param))
    return SimpleNamespace(
        name=request.param, model=model, classifier=classifier, sequences=sequences, reference=reference
    )


@torch.no_grad()
def errors(setup, case):
    """The largest error of the hidden states, and of the logits."""
    batch, hidden = Batch.pack(setup.sequences(case)), []
    names = ["embeddings.output", *(f"layers.{n}.output" for n in range(setup.model.config.layers))]
    with tapped(setup.model.encoder, dict.fromkeys(names, lambda value: hidden.append(value) or value)):
        mlm, nsp = setup.model(batch, torch.arange(len(batch.ids)))
    ours = {"hidden": cases.sample(torch.stack(hidden)), "mlm": cases.sample(mlm), "nsp": nsp}
    ours["classifier"] = setup.classifier(batch)
    found = {key: float((value - setup.reference[f"{case}.{key}"]).abs().max()) for key, value in ours.items()}
    return found.pop("hidden"), max(found.values())


@pytest.mark.parametrize("case", cases.CASES)
def test_ids_hidden_states_and_logits(setup, case):
    batch = Batch.pack(setup.sequences(case))
    assert batch.ids.tolist() == setup.reference[f"{case}.ids"].tolist()
    assert batch.segments.tolist() == setup.reference[f"{case}.segments"].tolist()
    assert (batch.longest == 512) == (case == "longest")
    hidden, logits = errors(setup, case)
    print(f"\n{setup.name}, {case}: hidden states within {hidden:.1e}, logits within {logits:.1e}", end=" ")
    assert hidden < HIDDEN_TOLERANCE and logits < LOGIT_TOLERANCE


def errors_of_the_fast_copy(setup, precision):
    """For each case, the errors of the MLM logits: [tokens, words]."""
    batches = {case: Batch.pack(setup.sequences(case)) for case in cases.CASES}
    with predicting(setup.model, Runtime.choose("cpu", precision)) as fast:
        logits = {case: cases.sample(fast(batch, torch.arange(len(batch.ids)))[0]) for case, batch in batches.items()}
    return [(case, ours - setup.reference[f"{case}.mlm"]) for case, ours in logits.items()]


def test_the_fast_copy_that_predicts_in_fp32(setup):
    for case, error in errors_of_the_fast_copy(setup, "fp32"):
        assert error.abs().max() < LOGIT_TOLERANCE, case


class RoundedProducts(torch.overrides.TorchFunctionMode):
    """A product in bf16 is summed in fp32 and then rounded. Where PyTorch only emulates it, this is much quicker."""

    def __torch_function__(self, function, types, inputs=(), options=None):
        if function is not torch.nn.functional.linear or inputs[0].dtype != torch.bfloat16:
            return function(*inputs, **options or {})
        return function(*(each.float() for each in inputs if each is not None)).bfloat16()


@pytest.fixture
def quick_products(setup):
    """For both libraries alike. BERT tiny keeps PyTorch's own products on every processor."""
    keeps_own = setup.name == "bert-tiny" or best_precision("cpu") == "bf16"
    with nullcontext() if keeps_own else RoundedProducts():
        yield


def test_the_fast_copy_that_predicts_in_bf16(setup, quick_products):
    # Processors round bf16 differently, and a [SEP] token magnifies it: transformers' own error on the pair is 1.3 on
    # one and 2.7 on another. So the whole error is compared on this processor, and only the median with stored values.
    theirs = regenerate.load(transformers.BertForPreTraining, setup.name, dtype=torch.bfloat16)
    for case, error in errors_of_the_fast_copy(setup, "bf16"):
        exact = setup.reference[f"{case}.mlm"]
        here, stored = regenerate.mlm_logits(theirs, setup.name, case), setup.reference[f"{case}.mlm_bf16"]
        assert 0 < error.norm() <= 2 * (here - exact).norm(), case
        assert error.abs().median() <= (stored - exact).abs().median(), case


def test_a_model_with_tanh_gelu_fails(setup, monkeypatch):
    for layer in setup.model.encoder.layers:
        monkeypatch.setattr(layer.feed_forward.activation, "approximate", "tanh")
    hidden, logits = errors(setup, "single")
    assert hidden > HIDDEN_TOLERANCE and logits > LOGIT_TOLERANCE


def test_gradients_and_five_updates(setup):
    if setup.name not in cases.TRAINED_MODELS:
        pytest.skip("updates are compared for BERT tiny and base")
    model, sequences = copy.deepcopy(setup.classifier), setup.sequences("mixed")
    batch = Batch.pack(sequences)

    def sample(get):
        tensors = {}
        for name, weight in model.named_parameters():
            theirs = stored_names(name)
            tensors.update(zip(theirs, get(weight).chunk(len(theirs)), strict=True))
        return cases.sample_weights(tensors, batch.ids.unique())

    def loss(model, batch):
        return torch.nn.functional.cross_entropy(model(batch), torch.tensor(cases.TARGETS))

    loss(model, batch).backward()
    torch.testing.assert_close(sample(lambda weight: weight.grad), setup.reference["gradients"], atol=1e-5, rtol=1e-3)
    model.zero_grad()

    for layer in model.encoder.layers:
        layer.dropout.p = layer.attention.dropout = 0.0
    model.dropout.p = model.encoder.embeddings.dropout.p = 0.0
    before = sample(torch.Tensor.detach)
    with accelerated(model, FP32, training=True, hints=Hints(used_ids=np.union1d(batch.ids, [0]))):
        assert len(list(train_steps(model, loss, [batch] * 5, lr=cases.LR, device="cpu", precision="fp32"))) == 5
    ours, theirs = sample(torch.Tensor.detach) - before, setup.reference["trained"] - before
    assert (ours - theirs).norm() < 2e-3 * theirs.norm()


@pytest.mark.skipif(cases.DESCENDANTS[0] not in wanted_models(), reason="make parity MODELS=all downloads these models")
def test_published_answerers_abstain_only_if_they_were_trained_to():
    context = "In 1843, Ada Lovelace wrote notes on the engine."
    pairs = [("Who wrote the notes?", context), ("Where was Napoleon born?", context)]
    found, none = QuestionAnswerer.load("deepset/bert-base-cased-squad2", precision="fp32").predict(pairs)
    assert found[:3] == ("Ada Lovelace", 9, 21) and none[:3] == ("", 0, 0)

    model = QuestionAnswerer.load("distilbert/distilbert-base-cased-distilled-squad", precision="fp32")
    assert model.predict(pairs)[0][:3] == ("Ada Lovelace", 9, 21)
    with pytest.raises(MinibertError, match="one window, of 384 tokens"):
        model.trace("Who?", "Ada " * 400)
    model.network.classifier.register_forward_hook(lambda _, __, logits: logits.index_fill(0, torch.tensor(0), 99))
    assert model.predict(pairs)[0].text == "Ada Lovelace"
