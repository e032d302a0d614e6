"""What other programs make of our models: ONNX Runtime, transformers and sentence-transformers."""

import json

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoModelForSequenceClassification

from minibert import Bert, Classifier, MinibertError, MinibertWarning, Regressor, Tagger
from minibert.model import attention
from minibert.text.sequences import windows
from tests.support import FAST, edit_json, examples, tagged_examples, tiny

TEXTS, LABELS = (column[::2] for column in examples())
QUICK = {"epochs": 1, "dev_share": 0}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def served(folder, texts):
    """As the manual says to."""
    encoded = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(texts)
    return run(folder, *([getattr(each, name) for each in encoded] for name in ("ids", "attention_mask", "type_ids")))


def run(folder, *columns, output=0):
    names = ("input_ids", "attention_mask", "token_type_ids")
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
    inputs = {name: np.array(each, np.int64) for name, each in zip(names, columns, strict=True)}
    return session.run(None, inputs)[output]


@pytest.mark.parametrize(
    "options",
    [{"pooling": "sep", "aux": "aq"}, {"pooling": "mean", "multi_label": True}, {"pooling": "max", "long": "tail"}],
)
@pytest.mark.filterwarnings("ignore:.* were cut to 12 tokens")
def test_an_export_gives_predict_proba(options, tmp_path):
    model = tiny(**QUICK, **options, max_length=12).fit(TEXTS, LABELS)
    model.export(tmp_path)
    texts = [*TEXTS, "a [SEP] b", ""]
    with pytest.warns(MinibertWarning, match="blank"):
        np.testing.assert_allclose(served(tmp_path, texts), model.predict_proba(texts), atol=1e-4)


def test_windows_numbers_and_tags(tmp_path):
    pairs = [(text, "and so on") for text in TEXTS]
    regressor = Regressor(**FAST | QUICK).fit(pairs, [1e9 + len(text) for text in TEXTS])
    regressor.export(tmp_path / "numbers")
    np.testing.assert_allclose(served(tmp_path / "numbers", pairs), regressor.predict(pairs), atol=1e-3, rtol=0)

    tagger = Tagger(**FAST | QUICK).fit(*tagged_examples())
    tagger.export(tmp_path / "tags")
    scores = served(tmp_path / "tags", ["dog again", "i thought about rice"])
    np.testing.assert_allclose(scores[0, 1:3], tagger.predict_proba([["dog", "again"]])[0], atol=1e-4)

    model, text = tiny(**QUICK, long="windows", max_length=12).fit(TEXTS, LABELS), " ".join(TEXTS[:20])
    model.export(tmp_path / "windows")
    bert = Bert.load("bert-tiny")
    ids = np.array(
        [[101, *part, 102] for part in windows(np.array(list(map(bert.token_id, bert.tokenize(text)))), 10, 16)]
    )
    whole = run(tmp_path / "windows", ids, ids > 0, 0 * ids, output=1)
    np.testing.assert_allclose(whole, model.predict_proba([text]), atol=1e-4)
    np.testing.assert_allclose(served(tmp_path / "windows", TEXTS[:3]), model.predict_proba(TEXTS[:3]), atol=1e-4)


def test_the_command_and_int8(classifier, saved, cli, tmp_path):
    full = json.loads(cli("export", saved, "--out", tmp_path, "--json").out)
    assert "not empty" in cli("export", saved, "--out", tmp_path).err
    assert "a folder of its own" in cli("export", saved, "--out", saved, "--overwrite").err
    result = cli("export", saved, "--out", tmp_path, "--precision", "int8", "--overwrite", "--json")
    assert not result.err and json.loads(result.out)["bytes"] < 0.27 * full["bytes"] and full["difference"] < 1e-4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.json", "model.onnx", "tokenizer.json"]
    names = json.loads((tmp_path / "labels.json").read_text())["labels"]
    assert [names[best] for best in served(tmp_path, TEXTS).argmax(axis=1)] == classifier.predict(TEXTS)


@pytest.mark.parametrize("left", [[".saving.lock", ".saving/1/model.onnx"], ["labels.json", ".saved/model.onnx"]])
def test_an_export_runs_again_after_a_kill(classifier, tmp_path, left):
    for name in left:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    classifier.export(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.json", "model.onnx", "tokenizer.json"]


def test_a_network_in_bf16_is_exported_in_fp32(saved, tmp_path):
    model = Classifier.load(saved)
    model.network.bfloat16()
    assert model.export(tmp_path)["difference"] < 1e-4 and model.network.classifier.weight.dtype == torch.bfloat16


def test_a_wrong_graph_and_a_form_that_none_can_hold_leave_nothing(classifier, tmp_path, monkeypatch):
    with pytest.raises(MinibertError, match="once per label"):
        tiny(**QUICK, aux="aa").fit(TEXTS, LABELS).export(tmp_path)
    monkeypatch.setattr("minibert.export.graph.masked", lambda qkv, *_: qkv[:, 2])
    with pytest.raises(MinibertError, match="answers differ"):
        classifier.export(tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_edited_attention_is_not_exported_as_the_old_one(saved, tmp_path, monkeypatch):
    explicit = attention.explicit

    def unscaled(qkv, batch, dropout):
        query, key, value = qkv.unbind(dim=1)
        return explicit(torch.stack([query * query.shape[-1] ** 0.5, key, value], dim=1), batch, dropout)

    monkeypatch.setattr(attention, "explicit", unscaled)
    with pytest.raises(MinibertError, match="nothing is exported.*`masked` in export/graph.py"):
        Classifier.load(saved).export(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"pooling": "mean"}, {"aux": "aq"}, {"aux": "aa"}, {"long": "windows"}])
def test_a_head_that_transformers_would_misuse_is_hidden_from_it(options, tmp_path):
    model = tiny(**QUICK, **options).fit(TEXTS, LABELS, out=tmp_path)
    theirs, loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path, output_loading_info=True)
    assert "classifier.weight" in loaded["missing_keys"] and theirs.config.architectures == ["BertModel"]
    assert AutoModel.from_pretrained(tmp_path).pooler.dense.weight.equal(model.network.pooler.dense.weight)
    assert json.loads((tmp_path / "config.json").read_text())["minibert"]["format_version"] == 2
    assert np.array_equal(Classifier.load(tmp_path, precision="fp32").predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_embed_gives_the_vectors_of_sentence_transformers(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("minibert.text.store.CHUNK_TEXTS", 2)
    texts = [*TEXTS[:4], "and so on " * 100]
    (tmp_path / "a.txt").write_text("\n".join(texts))
    result = cli("embed", tmp_path / "a.txt", "--model", MINILM, "--out", tmp_path / "v.npy")
    assert "1 of 5 texts were cut to 256" in result.err
    theirs = SentenceTransformer(MINILM, device="cpu")
    np.testing.assert_allclose(np.load(tmp_path / "v.npy"), theirs.encode(texts), atol=1e-5)

    theirs.max_seq_length = 4
    theirs.save(str(tmp_path / "theirs"), create_model_card=False)  # in its newest layout
    edit_json(tmp_path / "theirs/1_Pooling/config.json", lambda config: config.update(pooling_mode="max"))
    Bert.load(tmp_path / "theirs").save(tmp_path / "ours")
    with pytest.warns(MinibertWarning, match="cut to 4"):
        ours = Bert.load(tmp_path / "ours").embed(texts)
    np.testing.assert_allclose(
        ours, SentenceTransformer(str(tmp_path / "theirs"), device="cpu").encode(texts), atol=1e-5
    )

    edit_json(tmp_path / "theirs/modules.json", lambda modules: modules.append({"type": "x.Dense", "path": "3"}))
    bert = Bert.load(tmp_path / "theirs")
    with pytest.raises(MinibertError, match="Dense.*give pooling"):
        bert.embed(["a"])
    assert np.linalg.norm(bert.embed(["a"], pooling="mean", normalize=True)) == pytest.approx(1)
