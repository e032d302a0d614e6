"""BERT's descendants, both ways: what `transformers` wrote answers alike here, and what is saved here does there."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers

from minibert import Bert, Classifier, MinibertError, Tagger, post_train
from minibert.checkpoint.reading import Checkpoint
from minibert.model import Batch
from minibert.text.sequences import join
from tests.families import FAMILIES, write_family
from tests.reference.comparison import compare, load_reference
from tests.support import FAST, edit_json, examples, tagged_examples, tiny

HEADS = ("ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")
TEXTS = ["paris again", "she wrote a long and careful letter about the dog and the cat last week"]
pytestmark = pytest.mark.filterwarnings("ignore:the model (always|never|finds)")  # They train very little.


@pytest.fixture(autouse=True)
def short_long_text(monkeypatch):
    """It is still far beyond the small ModernBERT's window. One test takes the whole text."""
    monkeypatch.setattr("tests.reference.comparison.LONGEST", 80)


def assert_parity(folder, gradients=False):
    differences = list(compare(str(folder), gradients))
    assert [str(difference) for difference in differences if not difference.is_rounding] == []
    return differences


def their_logits(folder, task):
    model, loading = getattr(transformers, f"AutoModel{task}").from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    return model(**inputs).logits.detach()[1]  # That text has no padding.


@pytest.mark.parametrize(
    ("family", "head"), [(family, head) for family in FAMILIES for head in HEADS[: 1 if "xlm" in family else 4]]
)
def test_values_logits_and_gradients(family_folder, family, head):
    assert len(assert_parity(family_folder(family, head), gradients=True)) == 6


def test_modernbert_beyond_512_tokens(family_folder, monkeypatch):
    monkeypatch.setattr("tests.reference.comparison.LONGEST", 600)
    assert_parity(family_folder("modernbert"))


ROPE = {"full_attention": {"rope_type": "default", "rope_theta": 50.0}}
LOCAL_FIRST = ["sliding_attention", "full_attention", "full_attention", "sliding_attention"]


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("distilbert", "ForMaskedLM", {"activation": "relu", "sinusoidal_pos_embds": True}),
        ("roberta", "ForMaskedLM", {"hidden_act": "relu", "layer_norm_eps": 0.01, "type_vocab_size": 2}),
        ("xlm-roberta", "Model", {"pad_token_id": 3, "max_position_embeddings": 40, "tokenizer": "roberta"}),
        ("modernbert", "Model", {"layer_types": LOCAL_FIRST, "local_attention": 5, "rope_parameters": ROPE}),
        ("modernbert", "ForMaskedLM", {"hidden_activation": "relu", "classifier_activation": "silu", "norm_eps": 0.01}),
    ],
)
def test_a_setting_is_honoured_and_is_saved_again(tmp_path, family, head, settings):
    folder = write_family(tmp_path / "theirs", family, head, **settings)
    assert_parity(folder)
    Bert.load(folder, device="cpu").save(tmp_path / "ours")
    (before, _, heads), (after, _, saved_heads) = load_reference(str(folder)), load_reference(str(tmp_path / "ours"))
    ids = torch.arange(5, 35)[None]
    assert heads == saved_heads
    if not heads:
        before, after = before.base_model, after.base_model
    torch.testing.assert_close(after(ids)[0], before(ids)[0], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("distilbert", {"num_attention_heads": 4}),
        ("modernbert", {"layer_types": None, "global_attn_every_n_layers": 2, "sliding_window": 2}),
        ("modernbert", {"rope_parameters": None, "global_rope_theta": 30.0, "local_rope_theta": 7.0}),
    ],
)
def test_a_setting_under_another_key_is_honoured(family_folder, tmp_path, family, change):
    folder = shutil.copytree(family_folder(family), tmp_path / "edited")
    edit_json(folder / "config.json", lambda config: config.update(change))
    assert Checkpoint(folder).config != Checkpoint(family_folder(family)).config
    assert_parity(folder)


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("distilbert", "n_heads", 3),
        ("distilbert", "n_layers", 3),
        ("distilbert", "activation", "mish"),
        ("distilbert", "tie_word_embeddings", False),
        ("roberta", "is_decoder", True),
        ("roberta", "pad_token_id", None),
        ("roberta", "pad_token_id", 65),
        ("roberta", "max_position_embeddings", 64),
        ("roberta", "model_type", "camembert"),
        ("modernbert", "attention_bias", True),
        ("modernbert", "decoder_bias", False),
        ("modernbert", "is_causal", True),
        ("modernbert", "head_dim", 4),
        ("modernbert", "classifier_pooling", "max"),
        ("modernbert", "local_attention", 1),
        ("modernbert", "layer_types", ["full_attention"]),
        ("modernbert", "rope_scaling", {"rope_type": "linear", "factor": 2.0}),
        ("modernbert", "rope_parameters", {"full_attention": {"rope_type": "yarn"}}),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(family_folder, tmp_path, family, key, value):
    folder = shutil.copytree(family_folder(family), tmp_path / "edited")
    edit_json(folder / "config.json", lambda config: config.update({key: value}))
    with pytest.raises(MinibertError, match=key):
        Bert.load(folder, device="cpu")


@pytest.mark.parametrize("family", FAMILIES)
def test_our_classifier_and_tagger_answer_alike_in_transformers(family_folder, tmp_path, family):
    bert = Bert.load(family_folder(family), device="cpu")
    classifier = tiny(model=family_folder(family), epochs=1, batch_size=48).fit(*examples(), out=tmp_path / "labels")
    expected = their_logits(tmp_path / "labels", "ForSequenceClassification")
    torch.testing.assert_close(classifier.network(bert.batch(TEXTS))[1], expected)
    assert classifier._model.contents().digest() == Checkpoint(tmp_path / "labels").digest()

    tagger = Tagger(**FAST | {"model": bert, "epochs": 1, "batch_size": 48}).fit(*tagged_examples())
    tagger.save(tmp_path / "tags")
    expected = their_logits(tmp_path / "tags", "ForTokenClassification")
    tokenizer = Checkpoint(tmp_path / "tags").tokenizer  # A tagger's puts a space before the first word too.
    batch = Batch.pack([join(tokenizer, tokenizer.encode(TEXTS[1]))])
    torch.testing.assert_close(tagger.network(batch), expected)


@pytest.mark.parametrize(
    ("family", "pooling", "architecture"),
    [
        ("roberta", "mean", "RobertaModel"),
        ("modernbert", "max", "ModernBertModel"),
        ("modernbert", "mean", "ModernBertForSequenceClassification"),
    ],
)
def test_a_pooling_opens_as_a_classifier_only_where_transformers_has_it(
    family_folder, tmp_path, family, pooling, architecture
):
    options = {"model": family_folder(family), "epochs": 1, "batch_size": 48, "pooling": pooling}
    expected = tiny(**options).fit(*examples(), out=tmp_path).predict_proba(TEXTS)
    assert json.loads((tmp_path / "config.json").read_text())["architectures"] == [architecture]
    np.testing.assert_allclose(Classifier.load(tmp_path, precision="fp32").predict_proba(TEXTS), expected, atol=1e-6)
    if "For" in architecture:
        theirs = their_logits(tmp_path, "ForSequenceClassification").softmax(dim=0)
        np.testing.assert_allclose(theirs, expected[1], atol=1e-6)


def test_their_modernbert_classifier_pools_as_it_says_and_has_no_mlm_head(tmp_path):
    write_family(tmp_path, "modernbert", "ForSequenceClassification", classifier_pooling="mean")
    ours = Classifier.load(tmp_path, precision="fp32").predict_proba(TEXTS)[1]
    np.testing.assert_allclose(ours, their_logits(tmp_path, "ForSequenceClassification").softmax(dim=0), atol=1e-6)
    with pytest.raises(MinibertError, match="no mlm"):
        Bert.load(tmp_path).fill_mask("a [MASK]")


def test_post_training_saves_the_head_that_it_trained_and_refuses_nsp(family_folder, tmp_path):
    folder, texts = family_folder("modernbert"), examples()[0]
    options = {"model": folder, "epochs": 1, "max_length": 32, "lr": 1e-3, "device": "cpu", "quiet": True}
    post_train(texts, tmp_path / "mlm", **options)
    before, after = (Bert.load(each).network for each in (folder, tmp_path / "mlm"))
    assert torch.equal(after.pooler.dense.weight, after.mlm.head.dense.weight)
    assert not torch.equal(after.pooler.dense.weight, before.pooler.dense.weight)
    with pytest.raises(MinibertError, match="ModernBERT, which has no NSP"):
        post_train(texts, tmp_path / "nsp", objective="mlm-nsp", **options)


def set_every_epsilon(network):
    for module in network.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = 0.1


@pytest.mark.parametrize(
    ("family", "edit", "message"),
    [
        ("distilbert", set_every_epsilon, "eps=0.1"),
        ("modernbert", lambda network: setattr(network.encoder.layers[1].attention, "window", 2), "window=2"),
    ],
)
def test_an_edit_that_the_family_cannot_state_is_not_saved(family_folder, tmp_path, family, edit, message):
    bert = Bert.load(family_folder(family), device="cpu")
    edit(bert.network)
    with pytest.raises(MinibertError, match=message):
        bert.save(tmp_path)
