import json
import os
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from minibert import Bert, Classifier, MinibertError, MinibertWarning
from minibert.checkpoint import writing
from minibert.checkpoint.config import Head
from minibert.checkpoint.hub import SHORT_NAMES, Source
from minibert.checkpoint.reading import Checkpoint
from minibert.model import TaggerModel
from tests.support import edit_json, examples, tiny

TEXTS = ["The Café in Paris.", "a dog"]


@pytest.fixture
def folder(tmp_path):
    for name in ("config.json", "vocab.txt", "model.safetensors"):
        shutil.copyfile(Source("bert-tiny").require(name), tmp_path / name)
    return tmp_path


def rewrite(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors")


def without(tensors, word):
    return {name: tensor for name, tensor in tensors.items() if word not in name}


def renamed(rename):
    return lambda folder: rewrite(folder, lambda tensors: {rename(name): value for name, value in tensors.items()})


def pickled(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def sharded(folder):
    transformers.BertModel.from_pretrained(folder).save_pretrained(folder / "new", max_shard_size="1MB")
    (folder / "model.safetensors").unlink()
    shutil.copytree(folder / "new", folder, dirs_exist_ok=True)
    assert len(list(folder.glob("*.safetensors"))) > 1


FORMS = {
    "gamma and beta": renamed(lambda name: name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")),
    "no prefix": renamed(lambda name: name.removeprefix("bert.")),
    "pickled": pickled,
    "sharded": sharded,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_checkpoint_gives_the_same_model(bert, folder, form):
    FORMS[form](folder)
    assert np.array_equal(Bert.load(folder, device="cpu").embed(TEXTS), bert.embed(TEXTS))


def test_a_hub_id(bert):
    assert np.array_equal(Bert.load(SHORT_NAMES["bert-tiny"][0], device="cpu").embed(TEXTS), bert.embed(TEXTS))


def config(**changes):
    return lambda folder: edit_json(folder / "config.json", lambda content: content.update(changes))


@pytest.mark.parametrize("activation", ["relu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python", "swish"])
def test_other_activations_give_what_transformers_gives(folder, activation):
    config(hidden_act=activation)(folder)
    ours = Bert.load(folder, device="cpu")
    trace = ours.trace(TEXTS[0])
    with torch.no_grad():
        theirs = transformers.BertForPreTraining.from_pretrained(folder)(
            torch.tensor([trace.ids]), output_hidden_states=True
        )
    torch.testing.assert_close(trace.mlm_logits, theirs.prediction_logits[0], atol=2e-4, rtol=0)
    np.testing.assert_allclose(ours.embed(TEXTS[:1]), theirs.hidden_states[-1].mean(dim=1), atol=1e-5)


class NotATensor:
    pass


def with_an_object(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"weight": NotATensor()}, folder / "pytorch_model.bin")


KEY = "bert.encoder.layer.1.attention.self.key.bias"
DAMAGE = {
    f"lacks the tensor {KEY}": lambda folder: rewrite(folder, lambda tensors: without(tensors, KEY)),
    f"{KEY} has shape": lambda folder: rewrite(folder, lambda tensors: tensors | {KEY: torch.zeros(3)}),
    "model.safetensors is damaged": lambda folder: os.truncate(folder / "model.safetensors", 99_999),
    "pytorch_model.bin is damaged": with_an_object,
    "config.json is damaged": lambda folder: os.truncate(folder / "config.json", 20),
    "cut short": lambda folder: os.truncate(folder / "vocab.txt", 9999),
    "has no vocab.txt": lambda folder: (folder / "vocab.txt").unlink(),
    "runs only BERT": config(model_type="albert"),
    "hidden_act is 'mish'": config(hidden_act="mish"),
    "has no place": config(num_hidden_layers=1),
    "format 4.*upgrade": config(minibert={"format_version": 4}),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_folder_gets_one_clear_line(folder, message):
    DAMAGE[message](folder)
    with pytest.raises(MinibertError, match=message) as error:
        Bert.load(folder)
    assert "\n" not in str(error.value)


def test_an_unknown_model_and_no_network(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(MinibertError, match="no model 'bert-huge'.*bert-base-uncased"):
        Bert.load("bert-huge")
    with pytest.raises(MinibertError, match="check the network"):
        Bert.load("someone/never-cached")


def test_a_cached_model_needs_no_network_and_no_reference_library(bert):
    script = (
        "import socket, sys; socket.socket.connect = socket.getaddrinfo = lambda *_: sys.exit('used the network')\n"
        "from minibert import Bert; import minibert.cli.main; Bert.load('bert-tiny').fill_mask('a [MASK]')\n"
        "assert not {'transformers', 'sklearn', 'matplotlib', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_cased_vocabulary_with_no_settings_is_not_lower_cased(folder):
    (folder / "vocab.txt").write_bytes((folder / "vocab.txt").read_bytes().replace(b"\nparis\n", b"\nParis\n"))
    with pytest.warns(MinibertWarning, match="not lower-cased"):
        assert Bert.load(folder).tokenize("Paris") == ["Paris"]


def test_a_part_that_starts_from_random_values_is_reported(folder):
    rewrite(folder, lambda tensors: without(tensors, "pooler"))
    with pytest.warns(MinibertWarning, match="no pooler"):
        tiny(epochs=1).set_params(model=folder).fit(["a", "b"], [0, 1])
    with pytest.raises(MinibertError, match="no pooler weights"):
        Bert.load(folder).next_sentence("a", "b")


@pytest.mark.parametrize("multi_label", [False, True])
def test_classifiers_go_to_transformers_and_back(tmp_path, multi_label):
    ours = tiny(epochs=1, multi_label=multi_label).fit(*examples(), out=tmp_path / "ours")
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "ours"), top_k=None, device="cpu")
    theirs = [[each["score"] for each in sorted(row, key=lambda each: each["label"])] for row in pipeline(TEXTS)]
    np.testing.assert_allclose(ours.predict_proba(TEXTS), theirs, atol=1e-5)

    del pipeline.model.config.minibert
    pipeline.save_pretrained(tmp_path / "theirs")
    back = Classifier.load(tmp_path / "theirs", device="cpu", precision="fp32")
    np.testing.assert_allclose(back.predict_proba(TEXTS), theirs, atol=1e-5)
    assert back.predict(TEXTS) == ours.predict(TEXTS)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_kind_of_head_that_transformers_lacks(written, tmp_path, multi_label):
    start = Checkpoint(written())
    network, _ = start.load(lambda: TaggerModel(start.config, 2))
    head = Head("span", ["start", "end"], multi_label)
    contents = writing.Contents(network.state_dict(), start.config, start.tokenizer, {}, head)
    writing.write_model(tmp_path / "span", contents)

    saved = Checkpoint(tmp_path / "span")
    loaded, absent = saved.load(lambda: TaggerModel(saved.config, 2), seed=1)
    assert saved.head == head._replace(is_plain=False) and not absent
    assert saved.digest() == contents.digest() and saved.minibert_section["format_version"] == 2
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=0, rtol=0)

    encoder = transformers.AutoModel.from_pretrained(tmp_path / "span")
    assert encoder.config.architectures == ["BertModel"]
    batch = Bert.load(start.name, device="cpu").batch(["the cat"])
    torch.testing.assert_close(encoder(batch.ids[None]).last_hidden_state[0], loaded.encoder(batch))
    _, report = transformers.BertForTokenClassification.from_pretrained(tmp_path / "span", output_loading_info=True)
    assert set(report["missing_keys"]) == {"classifier.weight", "classifier.bias"}


def test_a_full_disk_leaves_the_previous_model_whole(classifier, tmp_path, monkeypatch):
    classifier.save(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def fill_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writing, "save_file", fill_disk)
    with pytest.raises(MinibertError, match="No space left"):
        classifier.save(tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_nothing_of_the_users_is_overwritten(classifier, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(MinibertError, match="overwrite=True"):
        classifier.save(tmp_path)
    classifier.save(tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_mlm_bias_may_be_stored_as_the_decoders(folder, bert):
    rewrite(
        folder, lambda old: {name.replace("predictions.bias", "predictions.decoder.bias"): old[name] for name in old}
    )
    assert Bert.load(folder, device="cpu").fill_mask("a [MASK] dog") == bert.fill_mask("a [MASK] dog")


def test_a_head_that_is_left_out_is_reported(written):
    with pytest.warns(MinibertWarning, match="is a BertForMultipleChoice.*only its encoder"):
        Bert.load(written("BertForMultipleChoice"))


def add_sentence_files(folder, encoder=None, library=None):
    """Makes a folder one of `sentence-transformers`, whose vectors are those of [CLS], at length 1."""
    (folder / "pooling").mkdir()
    files = {
        "modules.json": [
            {"type": f"models.{kind}", "path": kind.lower()} for kind in ("Transformer", "Pooling", "Normalize")
        ],
        "pooling/config.json": {"pooling_mode_cls_token": True},
        "sentence_bert_config.json": encoder or {},
        "config_sentence_transformers.json": library or {},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("tokenizer_lowers", [True, False])
def test_a_sentence_model_may_ask_for_lower_case(written, tmp_path, tokenizer_lowers):
    folder = written("BertModel", tokenizer={"do_lower_case": tokenizer_lowers})
    expected = Bert.load(folder).embed(["the cat"], pooling="cls", normalize=True)
    Bert.load(add_sentence_files(folder, encoder={"do_lower_case": True})).save(tmp_path / "ours")
    for model in (folder, tmp_path / "ours"):
        np.testing.assert_array_equal(Bert.load(model).embed(["the Cat"]), expected)


def test_the_advice_to_name_a_pooling_keeps_a_sentence_models_normalising(written):
    model = Bert.load(add_sentence_files(written("BertModel"), library={"default_prompt_name": "query"}))
    with pytest.raises(MinibertError, match="default_prompt_name.*give pooling"):
        model.embed(["the cat"])
    assert np.linalg.norm(model.embed(["the cat"], pooling="cls")) == pytest.approx(1)
