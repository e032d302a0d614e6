"""Each setting of a checkpoint is honoured as `transformers` honours it, or refused by name."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import AddedToken

from minibert import Bert, Classifier, MinibertError, MinibertWarning
from minibert.checkpoint.reading import Checkpoint
from minibert.checkpoint.writing import Contents, write_model
from minibert.model.heads import ClassifierModel, PretrainingModel
from tests.support import ROOT, edit_json, tiny

TEXT = "The Cats covid-19 COVID-19s, <E1>dog <e1> new york xgene gene [unused0] café 中中 word7 word1999."
LONG = ["the cat " * 5 + "dog " * 20]
CLASSIFIER = "BertForSequenceClassification"


def their_ids(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)(TEXT, add_special_tokens=False).input_ids


def their_scores(folder):
    pipeline = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")
    [answers] = pipeline(LONG, truncation=True)
    answers.sort(key=lambda answer: answer["label"])
    return [[answer["score"] for answer in answers]]


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def put(folder, file, key, value):
    content = section = read(folder / file) if (folder / file).exists() else {}
    *outer, last = key.split(".")
    for name in outer:
        section[name] = section.get(name) or {}
        section = section[name]
    section[last] = value
    (folder / file).write_text(json.dumps(content))


def saved_again(folder):
    checkpoint = Checkpoint(folder)
    out = folder.with_name("ours")
    model, _ = checkpoint.load(lambda: PretrainingModel(checkpoint.config))
    contents = Contents(model.state_dict(), model.config, checkpoint.tokenizer, {}, max_length=checkpoint.max_length)
    write_model(out, contents)
    assert contents.digest() == Checkpoint(out).digest()
    return out


def fit(model, out=None, **options):
    return tiny(epochs=1, **options).set_params(model=model).fit(["the cat", "dog"], ["a", "b"], out=out)


def as_version_4(folder, decoder=True):
    """vocab.txt and added_tokens.json; and from 4.34 on, the tokens' flags in tokenizer_config.json."""
    pipeline = read(folder / "tokenizer.json")
    pieces = pipeline["model"]["vocab"]
    added = {token.pop("id"): token for token in pipeline["added_tokens"]}
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join(sorted(pieces, key=pieces.get)) + "\n", encoding="utf-8")
    new = {token["content"]: index for index, token in added.items() if index >= len(pieces)}
    (folder / "added_tokens.json").write_text(json.dumps(new, sort_keys=True))
    if decoder:
        put(folder, "tokenizer_config.json", "added_tokens_decoder", added)


@pytest.mark.parametrize("layout", [lambda _: None, as_version_4, lambda folder: as_version_4(folder, False)])
@pytest.mark.parametrize("count", [0, 2000])
def test_added_tokens_are_honoured_and_saved(written, layout, count):
    added = ["covid-19", "new york", AddedToken("gene", single_word=True), *(f"word{n}" for n in range(count))]
    folder = written(added=added, special=["<E1>", "[unused0]"])
    layout(folder)
    expected = their_ids(folder)
    assert {5, 20, 21, 22, 23 + count} <= set(expected)
    assert Checkpoint(folder).tokenizer.encode(TEXT) == expected

    ours = saved_again(folder)
    again = Checkpoint(ours)
    assert again.tokenizer.encode(TEXT) == their_ids(ours) == expected
    assert again.minibert_section["format_version"] == 2
    assert " ".join(Bert.load(ours).tokenize("[SEP][CLS] [MASK] <E1>")) == "[ sep ] [ cls ] [ mask ] <E1>"


def test_special_tokens_that_only_the_map_names(written):
    folder = written()
    as_version_4(folder, decoder=False)
    put(folder, "special_tokens_map.json", "additional_special_tokens", ["[unused0]"])
    assert Bert.load(folder).tokenize("cat[unused0]") == ["cat", "[unused0]"]


def test_added_tokens_survive_training(written, tmp_path):
    folder = written(added=["covid-19"])
    fit(folder, tmp_path / "out")
    assert Checkpoint(tmp_path / "out").tokenizer.encode(TEXT) == their_ids(tmp_path / "out") == their_ids(folder)


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize(
    "options", [{"do_lower_case": False}, {"strip_accents": False}, {"tokenize_chinese_chars": False}]
)
def test_normalization_is_found_in_either_file(written, options, general):
    folder = written(tokenizer=options)
    expected = their_ids(folder)
    assert expected != their_ids(written(name="usual"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}' if general else "{}")
    assert Checkpoint(folder).tokenizer.encode(TEXT) == their_ids(saved_again(folder)) == expected


@pytest.mark.parametrize("kind", ["BertTokenizer", "PreTrainedTokenizerFast"])
def test_where_files_disagree_the_one_that_transformers_follows_counts(written, kind):
    folder = written()
    put(folder, "tokenizer.json", "normalizer.lowercase", False)
    put(folder, "tokenizer_config.json", "tokenizer_class", kind)
    assert Checkpoint(folder).tokenizer.encode(TEXT) == their_ids(folder)


REFUSED = {
    "config.json": [
        ("num_hidden_layers", 1_000_000),
        ("num_hidden_layers", 900),
        ("num_hidden_layers", 1),
        ("num_hidden_layers", True),
        ("num_attention_heads", 3),
        ("hidden_size", 10**12),
        ("intermediate_size", 10**8),
        ("max_position_embeddings", 64),
        ("vocab_size", 10**6),
        ("layer_norm_eps", "1e-12"),
        ("classifier_dropout", 2),
        ("hidden_act", ["gelu"]),
        ("pruned_heads", {"0": [1]}),
        ("add_cross_attention", True),
        ("is_decoder", True),
        ("position_embedding_type", "relative_key"),
        ("auto_map", {"AutoModel": "own.Model"}),
        ("quantization_config", {"bits": 4}),
        ("tie_word_embeddings", False),
        ("do_lower_case", "false"),
        ("architectures", 3),
        ("minibert", [1]),
        ("minibert.format_version", "1"),
    ],
    "tokenizer_config.json": [
        ("do_lower_case", "false"),
        ("strip_accents", 0),
        ("tokenizer_class", "BertJapaneseTokenizer"),
        ("do_basic_tokenize", False),
        ("never_split", ["e.g."]),
        ("cls_token", "the"),
        ("truncation_side", "left"),
        ("model_input_names", "input_ids"),
        ("model_max_length", "long"),
        ("model_max_length", 0),
        ("added_tokens_decoder", {"x": {}}),
    ],
    "special_tokens_map.json": [("sep_token", {"content": "</s>"})],
    "tokenizer.json": [
        ("model.type", "Unigram"),
        ("model.continuing_subword_prefix", "@@"),
        ("model.max_input_chars_per_word", 5),
        ("normalizer.type", "NFKC"),
        ("normalizer.clean_text", False),
        ("pre_tokenizer.type", "Whitespace"),
        ("post_processor", {"type": "RobertaProcessing"}),
        ("truncation.direction", "Left"),
    ],
}


@pytest.mark.parametrize(("file", "key", "value"), [(file, *case) for file in REFUSED for case in REFUSED[file]])
def test_a_setting_that_cannot_be_honoured_is_named(written, file, key, value):
    folder = written()
    put(folder, file, key, value)
    with pytest.raises(MinibertError) as error:
        Bert.load(folder)
    assert key in str(error.value).replace(str(folder), "") and file in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("index", "cause"), [(20, "beyond the vocab_size"), (25, "does not fit")])
def test_an_added_token_without_an_embedding(written, index, cause):
    folder = written()
    put(folder, "added_tokens.json", "covid", index)
    with pytest.raises(MinibertError, match=f"added_tokens.json has the added token 'covid'.*{cause}"):
        Checkpoint(folder)


def test_untied_weights_matter_only_to_the_mlm_head(written):
    folder = written(tie_word_embeddings=False)
    fit(folder)
    put(folder, "config.json", "tie_word_embeddings", True)
    with pytest.raises(MinibertError, match="own cls.predictions.decoder.weight"):
        Bert.load(folder)
    Bert.load(written("BertModel", name="bare", tie_word_embeddings=False))


def test_the_classifiers_own_dropout(written, tmp_path):
    folder = written(classifier_dropout=0.4)
    assert ClassifierModel(Checkpoint(folder).config, 2).dropout.p == 0.4
    for dropout, expected in ((None, 0.4), (0.2, 0.2)):
        fit(folder, tmp_path / str(dropout), dropout=dropout)
        assert getattr(transformers, CLASSIFIER).from_pretrained(tmp_path / str(dropout)).dropout.p == expected


def test_their_length_is_read(written):
    folder = written(CLASSIFIER, tokenizer={"model_max_length": 8})
    with pytest.warns(MinibertWarning, match="8 tokens"):
        scores = Classifier.load(folder, device="cpu", precision="fp32").predict_proba(LONG)
    np.testing.assert_allclose(scores, their_scores(folder), atol=1e-5)
    assert Checkpoint(written(name="unlimited")).max_length == 32
    again = Checkpoint(saved_again(folder))
    assert (again.max_length, again.minibert_section["format_version"]) == (8, 2)


def test_our_length_is_written_and_binds_no_later_run(written, tmp_path):
    fit(written(), tmp_path / "out", max_length=8)
    with pytest.warns(MinibertWarning, match="8 tokens"):
        scores = Classifier.load(tmp_path / "out", device="cpu", precision="fp32").predict_proba(LONG)
    np.testing.assert_allclose(scores, their_scores(tmp_path / "out"), atol=1e-5)
    checkpoint = Checkpoint(tmp_path / "out")
    assert (checkpoint.max_length, checkpoint.minibert_section["format_version"]) == (32, 1)
    put(tmp_path / "out", "tokenizer_config.json", "model_max_length", 12)
    with pytest.raises(MinibertError, match="model_max_length is 12.*make them equal"):
        Checkpoint(tmp_path / "out")


def test_labels_that_are_only_counted_and_a_single_logit(written):
    folder = written(CLASSIFIER, num_labels=3)
    edit_json(folder / "config.json", lambda config: config.update(id2label=None, label2id=None, num_labels=3))
    assert Classifier.load(folder).classes_.tolist() == ["LABEL_0", "LABEL_1", "LABEL_2"]
    folder = written(CLASSIFIER, name="ranker", num_labels=1)
    with pytest.raises(MinibertError, match="is a regressor, and not a classifier"):
        Classifier.load(folder)
    fit(folder)


def edit_lines(path, change):
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


CHANGES = {
    "a line lost": lambda lines: lines[:9] + lines[10:],
    "cut short": lambda lines: lines[:-1],
    "two lines swapped": lambda lines: [*lines[:9], lines[10], lines[9], *lines[11:]],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_vocabulary_is_refused_even_with_spare_rows(written, change):
    folder = saved_again(written(vocab_size=24))
    Checkpoint(folder)
    edit_lines(folder / "vocab.txt", CHANGES[change])
    with pytest.raises(MinibertError, match="vocab.txt is not the vocabulary"):
        Checkpoint(folder)


def test_a_line_lost_from_a_folder_without_a_checksum(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format-1/single", tmp_path / "old")
    edit_lines(folder / "vocab.txt", CHANGES["a line lost"])
    with pytest.raises(MinibertError, match="vocab.txt has 17 tokens"):
        Checkpoint(folder)


def test_a_first_release_folder_was_trained_without_the_files_left_in_it(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format-1/single", tmp_path / "old")
    put(folder, "added_tokens.json", "covid", 18)
    with pytest.warns(MinibertWarning, match="trained without"):
        assert Checkpoint(folder).tokenizer.added == []


def test_two_vocabularies_that_differ(written):
    folder = written()
    shutil.copy(saved_again(folder) / "vocab.txt", folder)
    Checkpoint(folder)
    edit_lines(folder / "vocab.txt", lambda lines: lines[::-1])
    with pytest.raises(MinibertError, match="vocab.txt and tokenizer.json hold different"):
        Checkpoint(folder)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf")])
def test_a_weight_that_is_not_a_number(written, value, dtype):
    path = written() / "model.safetensors"
    name = "bert.encoder.layer.1.attention.self.value.weight"
    tensors = {key: tensor.to(dtype, copy=True) for key, tensor in load_file(path).items()}
    tensors[name][3, 4] = value
    save_file(tensors, path)
    with pytest.raises(MinibertError, match=f"model.safetensors is damaged .the tensor {name} holds NaN"):
        Bert.load(path.parent)


def test_a_model_is_known_by_its_content(written, tmp_path, monkeypatch):
    folder = written(name="base")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "copy")
    same = [Checkpoint(name) for name in ("base", "./base", folder, "copy", saved_again(folder))]
    assert [each.public_name for each in same] == ["base", "base", "base", "copy", "ours"]
    assert len({each.digest() for each in same}) == 1
    changes = [{"seed": 1}, {"hidden_act": "relu"}, {"added": ["cat"]}]
    changes += [{"tokenizer": {"do_lower_case": False}}, {"tokenizer": {"model_max_length": 8}}]
    others = {Checkpoint(written(name=f"other{n}", **change)).digest() for n, change in enumerate(changes)}
    assert len(others - {same[0].digest()}) == len(changes)
    assert Checkpoint("bert-tiny").public_name == "bert-tiny"


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "dslim/bert-base-NER"])
def test_the_tokenizers_of_community_models(name):
    assert Checkpoint(name).tokenizer.encode(TEXT) == their_ids(name)  # no weights are downloaded
