"""All that works on BERT works on its descendants: small random ones, each with its own kind of tokenizer.

The slower tests take only the families that differ most from BERT in what they try.
"""

import json
import pickle
import re

import numpy as np
import onnx
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from minibert import Bert, Classifier, MinibertError, Regressor, Tagger, distill, post_train
from minibert.runtime import has_onednn
from minibert.study import trace as tracing
from minibert.study.values import value_names
from tests.families import FAMILIES, SIZES, small_tokenizer
from tests.support import FAST, examples, tagged_examples, write_csv
from tests.test_serving import served

# Random models learn little in a few steps, and their vocabularies spell few words.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(the model (always|never|finds|does no)|.* (was|were) cut to|.* has no pooler)"
)

TEXTS, LABELS = (column[::8] for column in examples())
QUICK = FAST | {"epochs": 1, "dev_share": 0}
MASKED, OTHER = "i thought about cat [MASK] all day last week", "i thought about dog [MASK] all day last week"
UNIGRAM_BERT = "bert-with-unigram"
LACKS = {
    "distilbert": {"segment"},
    "modernbert": {"position", "segment", "after_attention", "pre_activations"},
}


@pytest.fixture(scope="module", params=[*FAMILIES, UNIGRAM_BERT])
def family(request):
    return request.param


@pytest.fixture(scope="module")
def folder(family, family_folder, tmp_path_factory):
    if family != UNIGRAM_BERT:
        return family_folder(family, "ForMaskedLM")
    folder, words = tmp_path_factory.mktemp(family), small_tokenizer("xlm-roberta")
    torch.manual_seed(0)
    sizes = SIZES | {
        "vocab_size": len(words) + 35,
        "max_position_embeddings": 64,
    }  # Multilingual MiniLM has spare rows.
    config = transformers.BertConfig(initializer_range=0.25, **sizes)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def pretrained(folder):
    return Bert.load(folder, device="cpu")


def fitted(kind, folder, texts, targets, **options):
    return kind(**QUICK | {"model": folder} | options).fit(texts, targets)


def page_data(page):
    return json.loads(re.search(r'\{"model": .*\}', page.html)[0])


def test_masks_traces_and_vectors_are_the_references(folder, pretrained):
    words = transformers.AutoTokenizer.from_pretrained(folder)
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(folder, attn_implementation="eager")
    inputs = words(MASKED.replace("[MASK]", words.mask_token), "cat again", return_tensors="pt")
    with torch.no_grad():
        output = theirs(**inputs, output_attentions=True, output_hidden_states=True)
    trace = pretrained.trace(MASKED, "cat again")
    assert trace.ids == inputs.input_ids[0].tolist() and trace.nsp_logits is None
    assert {"thought", "cat", words.mask_token} <= set(trace.tokens)
    torch.testing.assert_close(trace.attentions, torch.cat(output.attentions), atol=1e-4, rtol=0)
    torch.testing.assert_close(trace.hidden_states[:-1], torch.cat(output.hidden_states[:-1]), atol=1e-4, rtol=0)
    torch.testing.assert_close(trace.mlm_logits, output.logits[0], atol=2e-4, rtol=0)

    [guesses], [from_last_layer] = pretrained.fill_mask(MASKED), pretrained.fill_mask_by_layer(MASKED)[-1]
    assert dict(from_last_layer) == pytest.approx(dict(guesses), abs=1e-5)
    assert not re.search("[Ġ▁Ċ]", "".join(token for token, _ in pretrained.fill_mask(MASKED, top=999)[0][:50]))
    np.testing.assert_allclose(pretrained.embed(TEXTS), SentenceTransformer(str(folder)).encode(TEXTS), atol=1e-4)


def test_a_value_has_one_meaning_or_is_refused_with_the_reason(family, pretrained):
    trace = pretrained.trace(MASKED)
    lacking = [name for name in value_names(trace.layers) if name not in trace.values]
    assert {name.split(".")[-1] for name in lacking} == LACKS.get(family, set())
    for name in lacking[:4]:
        for use in (trace.__getitem__, lambda name: pretrained.activations([MASKED], name)):
            with pytest.raises(MinibertError, match=f"{name} cannot be reached, since .*ModernBERT"):
                use(name)
    value = {name.removeprefix("layers.1."): tensor for name, tensor in trace.values.items()}
    layer = pretrained.network.encoder.layers[1]
    torch.testing.assert_close(value["scores"], value["query"] @ value["key"].mT / 8**0.5)
    torch.testing.assert_close(value["heads"], value["weights"] @ value["value"])
    torch.testing.assert_close(value["feed_forward_output"], layer.feed_forward.contract(value["activations"]))


def test_interventions_patching_probes_and_the_page(pretrained):
    cat = pretrained.token_id("cat")
    clean = pretrained.trace(MASKED)
    with pretrained.intervene(patch={"layers.0.output": clean}):
        assert dict(pretrained.fill_mask(OTHER)[0]) == pytest.approx(dict(pretrained.fill_mask(MASKED)[0]))
    with pretrained.intervene(ablate_heads=[(1, 0)]):
        ablated, vectors = pretrained.trace(MASKED), pretrained.activations([MASKED], "layers.1.output")
    assert not ablated["layers.1.heads"][0].any() and ablated["layers.1.heads"][1].any()
    np.testing.assert_allclose(vectors["layers.1.output"][0], ablated["layers.1.output"], atol=1e-4)

    place = clean.ids.index(pretrained.token_id("[MASK]"))
    patching = pretrained.patching(MASKED, OTHER, lambda trace: trace.mlm_logits[place, cat])
    assert "cat / dog" in patching.columns and patching.effects[-1, place] == pytest.approx(1, abs=1e-3)
    [by_word] = pretrained.activations([("xyz, cat", "a dog")], "embeddings.output", by="word")["embeddings.output"]
    assert len(by_word) == 5
    sentences, tags = (column[::8] for column in tagged_examples())
    assert len(pretrained.probe(sentences, tags).accuracy) == clean.layers + 1

    data = page_data(pretrained.inspect("cat xyz", "a [MASK]"))
    in_second = [word for word, segment in zip(data["words"], data["segments"], strict=True) if segment]
    assert in_second[-3:] == ["a", "[MASK]", None] and "xyz" not in in_second and "##y" in data["tokens"]


@pytest.mark.parametrize(
    ("family", "options"),
    [(UNIGRAM_BERT, {"pairs": True}), ("modernbert", {"aux": "awa", "long": "windows", "max_length": 32})],
    indirect=["family"],
)
def test_a_classifier_resumes_is_explained_and_is_updated(folder, options, tmp_path):
    options = dict(options)
    texts = [(text, "cat again") for text in TEXTS] if options.pop("pairs", False) else TEXTS
    options |= QUICK | {"model": folder, "epochs": 2, "batch_size": 18}
    model = Classifier(**options).fit(texts, LABELS)
    scores = model.predict_proba(texts)

    def stop(step, _):
        if step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Classifier(**options).fit(texts, LABELS, out=tmp_path, on_step=stop)
    resumed = Classifier(**options).fit(texts, LABELS, out=tmp_path, resume=True)
    loaded = Classifier.load(tmp_path, device="cpu", precision="fp32")
    for other in (resumed, loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict_proba(texts), scores)

    parts = [texts[3]] if isinstance(texts[3], str) else texts[3]
    explanation = model.explain(*parts)
    assert [(word.segment, word.text) for word in explanation.words] == [
        (segment, word) for segment, part in enumerate(parts) for word in part.split()
    ]
    change = explanation.logit - explanation.baseline_logit
    assert sum(word.attribution for word in explanation.words) == pytest.approx(change, rel=0.03, abs=1e-4)
    assert model.head_importance(texts[:2], LABELS[:2]).min() > 0
    assert "accuracy" in model.report(texts, LABELS).html
    if has_onednn():
        np.testing.assert_allclose(model.set_params(precision="int8").predict_proba(texts), scores, atol=0.05)
    loaded.set_params(warm_start=True, quiet=True).fit(texts[:4], ["new", *LABELS[1:4]])
    assert "new" in loaded.classes_


@pytest.mark.parametrize(
    ("family", "kind"),
    [("modernbert", Classifier), ("distilbert", Regressor), ("roberta", Tagger)],
    indirect=["family"],
)
def test_every_estimator_is_exported(folder, kind, tmp_path):
    if kind is Tagger:
        sentences, tags = (column[::8] for column in tagged_examples())
        model = fitted(kind, folder, sentences, tags)
        model.export(tmp_path)
        # Each of these words is one piece, after a space.
        words = ["letter", "about", "cat", "again"]
        [expected] = model.predict_proba([words])
        np.testing.assert_allclose(served(tmp_path, [" ".join(words)])[0, 1:-1], expected, atol=1e-4)
        model.save(tmp_path / "saved")
        theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
        assert theirs(words, is_split_into_words=True).input_ids == model.trace(words).ids
    elif kind is Regressor:
        pairs = [(text, "cat </s> [SEP]") for text in TEXTS]
        model = fitted(kind, folder, pairs, np.arange(len(pairs)))
        model.export(tmp_path)
        np.testing.assert_allclose(served(tmp_path, pairs).ravel(), model.predict(pairs), atol=1e-3)
    else:
        model = fitted(kind, folder, TEXTS, [[label] for label in LABELS], aux="aq", multi_label=True)
        model.export(tmp_path, precision="int8")
        np.testing.assert_allclose(served(tmp_path, TEXTS), model.predict_proba(TEXTS), atol=0.05)
        nodes = onnx.load(tmp_path / "model.onnx").graph.node
        rounded = {node.name.split("/")[-2] for node in nodes if node.op_type == "MatMulInteger"}
        assert "expand" in rounded and "contract" not in rounded  # The gate's output would lose too much.


@pytest.mark.parametrize("family", ["xlm-roberta"], indirect=True)
def test_post_training_and_then_teaching_another_family(folder, family_folder, tmp_path):
    documents = [f"{text}. {text} again." for text in examples()[0][::2]]
    options = {"epochs": 1, "lr": 0.01, "max_length": 32, "device": "cpu", "quiet": True}
    report = post_train(documents, tmp_path, model=folder, objective="mlm", **options)
    assert report["mlm_loss_after"] < report["mlm_loss_before"]
    teacher = fitted(Classifier, tmp_path, TEXTS, LABELS)
    other = family_folder("modernbert", "ForMaskedLM")
    student = distill(teacher, TEXTS, copies=1, **QUICK | {"model": other})
    assert student.network.config.family != teacher.network.config.family
    assert list(student.classes_) == list(teacher.classes_)


def test_a_student_with_fewer_positions_reads_long_texts_in_windows(family_folder):
    texts = [f"{text} " + "all day " * 50 for text in TEXTS[:6]]
    teacher = fitted(Classifier, family_folder("modernbert", "ForMaskedLM"), texts, LABELS[:6])
    student = distill(teacher, texts, copies=0, **QUICK | {"model": family_folder("roberta", "ForMaskedLM")})
    assert (teacher.recipe_["long"], student.recipe_["long"]) == ("head", "windows")


def test_a_text_whose_attention_would_fill_the_memory_is_refused_or_cut(family_folder, monkeypatch):
    modern = Bert.load(family_folder("modernbert", "ForMaskedLM"), device="cpu")
    assert len(page_data(modern.inspect(" cat" * 600, layers=[0]))["tokens"]) == 512
    monkeypatch.setattr(tracing, "MAX_ATTENTION_BYTES", 64 * 10**2)  # 4 layers of 2 heads
    modern.trace(" cat" * 8)
    with pytest.raises(MinibertError, match="shorten the text to 10 tokens"):
        modern.trace(" cat" * 9)


@pytest.mark.parametrize("family", ["roberta"], indirect=True)
def test_every_command(folder, cli, tmp_path):
    table = write_csv(tmp_path / "rows.csv", [("text", "label"), *zip(TEXTS, LABELS, strict=True)])
    model, start = tmp_path / "model", ("--model", folder)
    for arguments in (
        ("train", table, "--out", model, "--epochs", 1, *start),
        ("evaluate", model, table),
        ("predict", model, "--text", "a cat"),
        ("explain", model, "a cat"),
        ("heads", model, table),
        ("inspect", "a cat", "--model", model, "--out", tmp_path / "page.html"),
        ("embed", table, "--out", tmp_path / "vectors.npy", *start),
        ("probe", table, *start),
        ("tokenize", "a cat xyz", *start),
        ("fill-mask", MASKED, *start),
    ):
        status, out, err = cli(*arguments)
        assert status == 0 and not re.search("[Ġ▁]", out), (arguments, err)
    status, _, err = cli("next-sentence", "a cat", "a dog", *start)
    assert status != 0 and "is a RoBERTa, which has no NSP" in err


def test_a_tagger_from_elsewhere_is_saved_with_the_spaces_that_it_reads(family_folder, tmp_path):
    tagger = Tagger.load(family_folder("roberta", "ForTokenClassification"))
    tagger.save(tmp_path)
    words = ["letter", "about", "cat"]
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert theirs(words, is_split_into_words=True).input_ids == tagger.trace(words).ids


def test_a_bare_modernbert_passes_its_vectors_on_to_a_new_head(family_folder):
    still = QUICK | {"model": family_folder("modernbert", "Model"), "lr": 1e-30}
    classifier = Classifier(**still, long="windows", pooling="mean").fit(TEXTS, LABELS)
    weight = classifier.network.pooler.dense.weight
    torch.testing.assert_close(weight, torch.eye(len(weight)))
