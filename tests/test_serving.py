"""What other programs make of our models: ONNX Runtime, transformers and sentence-transformers."""

import json
import random
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import tokenizers
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoModelForSequenceClassification

from minibert import Bert, Classifier, MinibertError, MinibertWarning, QuestionAnswerer, Regressor, Tagger
from minibert.cli.arguments import build_parser
from minibert.export import graph, int8
from minibert.export.check import open_script
from minibert.export.script import script_source
from minibert.model import attention
from minibert.text.standalone import standalone_tokenizer
from tests.families import write_family
from tests.support import FAST, edit_json, examples, tagged_examples, tiny

TEXTS, LABELS = (column[::2] for column in examples())
QUICK = {"epochs": 1, "dev_share": 0}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["README.md", "labels.json", "model.onnx", "serve.py", "tokenizer.json"]
BITS = [
    *"   \n.,-('\"’…¿$7東京😀´\u200b\xa0\ud83d",
    "'s",
    "...",
    " cat",
    " about",
    "Paris",
    "é",
    "e\u0301",
    "</s>",
    "[SEP]",
]
quiet_about_texts = pytest.mark.filterwarnings("ignore:.*(cut to|blank|too long for|windows|unknown|accent|is lost to)")


def odd_texts(count, longest):
    rng = random.Random(0)
    return ["", " ", *("".join(rng.choices(BITS, k=rng.randint(1, longest))) for _ in range(count))]


def exported(model, folder, **options):
    model.export(folder, **options)
    return open_script(folder / "serve.py")


def served(folder, texts):
    """With the tokenizer and the graph alone, in one padded batch."""
    encoded = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: np.array([getattr(each, field) for each in encoded], np.int64) for name, field in fields.items()}
    return onnxruntime.InferenceSession(str(folder / "model.onnx")).run(None, inputs)[0]


@pytest.mark.parametrize(
    "options",
    [{"pooling": "sep", "aux": "aq"}, {"pooling": "mean", "multi_label": True}, {"pooling": "max", "long": "tail"}],
)
@quiet_about_texts
def test_an_export_gives_predict_proba(options, tmp_path):
    model = tiny(**QUICK, **options, max_length=12).fit(TEXTS, LABELS)
    script, texts = exported(model, tmp_path), [*TEXTS, "a [SEP] b", ""]
    np.testing.assert_allclose(served(tmp_path, texts), model.predict_proba(texts), atol=1e-4)
    np.testing.assert_allclose(script.scores(texts), model.predict_proba(texts), atol=1e-4)
    assert script.predict(texts) == model.predict(texts) and script.predict([]) == []
    with pytest.warns(UserWarning, match="cut to 12 tokens"):
        script.predict(["dog " * 20])


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"long": "head-tail", "aux": "aa"}, [len(label) for label in LABELS]),
        (
            {
                "long": "windows",
                "max_windows": 3,
                "aux": "awa",
                "multi_label": True,
                "threshold": {0: 0.2, 1: 0.7, 2: 0.4},
            },
            [[int(label == name) for name in sorted(set(LABELS))] for label in LABELS],
        ),
    ],
)
@quiet_about_texts
def test_the_script_reads_long_texts_as_predict_does(options, labels, family_folder, tmp_path):
    model = tiny(**QUICK, **options, model=family_folder("distilbert"), max_length=32).fit(TEXTS[::5], labels[::5])
    script, texts = exported(model, tmp_path), odd_texts(30, 90)
    np.testing.assert_allclose(script.scores(texts), model.predict_proba(texts), atol=1e-5)
    assert script.predict(texts) == model.predict(texts)


@quiet_about_texts
def test_pairs_and_numbers(tmp_path):
    pairs = [(text, "and so on") for text in TEXTS[::4]]
    model = Regressor(**FAST | QUICK, long="windows", max_length=16).fit(pairs, [1e9 + len(text) for text, _ in pairs])
    script, texts = exported(model, tmp_path), odd_texts(30, 40)
    np.testing.assert_allclose(served(tmp_path, pairs[:3]), model.predict(pairs[:3]), atol=1e-3, rtol=0)
    pairs = list(zip(texts, reversed(texts), strict=True))
    np.testing.assert_allclose(script.predict(pairs), model.predict(pairs), atol=1e-3, rtol=0)
    for wrong in ("one string", ["a single text"]):
        with pytest.raises(ValueError, match="not"):
            script.predict(wrong)


@pytest.mark.parametrize("family", ["distilbert", "roberta", "xlm-roberta"])
@quiet_about_texts
def test_the_script_tags_texts_of_any_length(family, tmp_path):
    tags = dict(enumerate(["O", "B-A", "I-A", "S-B", "B-B", "I-B", "E-B"]))
    folder = write_family(tmp_path / "model", "roberta", "ForTokenClassification", tokenizer=family, id2label=tags)
    model, texts = Tagger.load(folder, precision="fp32"), odd_texts(40, 120)
    with torch.no_grad():  # Every tag becomes about as likely as any other.
        scores = np.concatenate([tagged.scores for tagged in model.stream(texts)])
        model.network.classifier.bias -= torch.from_numpy(np.log(scores).mean(axis=0))
    script = exported(model, tmp_path / "served")
    expected = model.predict(texts)
    assert script.predict(texts) == expected and sum(map(len, expected)) > 200
    sentences = [text.split(" ") for text in texts]
    assert script.predict(sentences) == model.predict(sentences)


@quiet_about_texts
def test_a_tagger_with_numbers_for_tags_is_checked_on_lists_of_words(tmp_path):
    sentences = tagged_examples()[0][::8]
    model = Tagger(**FAST | QUICK).fit(sentences, [[len(word) % 3 for word in words] for words in sentences])
    texts = [["Coca-Cola", "again"] * 200, [], *sentences]
    assert model.export(tmp_path, texts=texts)["agreement"] == 1
    scores = served(tmp_path, ["dog again", "i thought about rice"])
    np.testing.assert_allclose(scores[0, 1:3], model.predict_proba([["dog", "again"]])[0], atol=1e-4)


@quiet_about_texts
def test_a_tagger_without_entities_is_checked_on_strings(tmp_path):
    sentences = tagged_examples()[0][::8]
    model = Tagger(**FAST | QUICK).fit(sentences, [["LONG" if word[3:] else "SHORT" for word in s] for s in sentences])
    texts = ["Coca-Cola, again", *odd_texts(10, 20)]
    assert model.export(tmp_path, texts=texts)["agreement"] == 1
    for text, spans, tagged in zip(texts, model.predict(texts), model.stream(texts), strict=True):
        assert [(text[start:end], tag) for start, end, tag in spans] == list(zip(*tagged[:2], strict=True))
    with pytest.raises(ValueError, match="not a dict"):
        open_script(tmp_path / "serve.py").predict([{"text": "dog"}])


@pytest.mark.parametrize(("family", "may_abstain"), [("distilbert", False), ("xlm-roberta", True)])
@quiet_about_texts
def test_the_script_answers_questions(family, may_abstain, tmp_path):
    folder = write_family(tmp_path / "model", family, "ForQuestionAnswering")
    settings = {"format_version": 3, "answers": {"may_abstain": may_abstain, "max_answer_tokens": 5}}
    edit_json(folder / "config.json", lambda config: config.update(minibert=settings))
    model = QuestionAnswerer.load(folder, precision="fp32")
    pairs = [("which cat?", context) for context in odd_texts(60, 150)]
    ours, expected = exported(model, tmp_path / "served").predict(pairs), model.predict(pairs)
    assert [answer[:3] for answer in ours] == [answer[:3] for answer in expected]
    np.testing.assert_allclose([answer.score for answer in ours], [answer.score for answer in expected], rtol=1e-3)


@quiet_about_texts
def test_a_plain_encoder_gives_what_embed_gives(family_folder, cli, tmp_path):
    Bert.load(family_folder("roberta")).save(tmp_path / "model")
    recipe = {"pooling": "max", "normalize": True, "max_length": 20, "lowercase": True}
    edit_json(tmp_path / "model/config.json", lambda config: config.update(minibert={"vectors": recipe}))
    bert, texts = Bert.load(tmp_path / "model"), ["A Cat", "DOG " * 30, ""]
    assert cli("export", tmp_path / "model", "--out", tmp_path / "own").status == 0
    np.testing.assert_allclose(served(tmp_path / "own", texts), bert.embed(texts), atol=1e-5)
    script = exported(bert, tmp_path / "other", pooling="cls", normalize=False)
    for given in (texts, [("A Cat", "DOG " * 30)]):
        np.testing.assert_allclose(script.predict(given), bert.embed(given, pooling="cls", normalize=False), atol=1e-5)


def test_the_command_and_int8(classifier, saved, table, cli, tmp_path):
    out = tmp_path / "served"
    full = json.loads(cli("export", saved, "--out", out, "--json").out)
    assert "not empty" in cli("export", saved, "--out", out).err
    assert "a folder of its own" in cli("export", saved, "--out", saved, "--overwrite").err
    assert "--pooling is for a plain encoder" in cli("export", saved, "--out", out, "--pooling", "max").err
    result = cli("export", saved, table, "--out", out, "--precision", "int8", "--overwrite", "--json", "--quiet")
    small = json.loads(result.out)
    assert not result.err and small["bytes"] < 0.27 * full["bytes"] and full["difference"] < 1e-4
    assert (small["texts"], small["agreement"]) == (96, 1) and sorted(path.name for path in out.iterdir()) == FILES
    names = json.loads((out / "labels.json").read_text())["labels"]
    assert [names[best] for best in served(out, TEXTS).argmax(axis=1)] == classifier.predict(TEXTS)

    alone = "import runpy, sys; sys.modules.update(torch=None, minibert=None, onnx=None); del sys.argv[0]"
    command = [sys.executable, "-c", f"{alone}; runpy.run_path(sys.argv[0], run_name='__main__')", out / "serve.py"]
    assert subprocess.check_output([*command, "dog", "paris"], text=True).split() == ['"animal"', '"city"']


def test_the_script_reads_a_tables_rows_and_no_keys(classifier, tmp_path):
    script, table = exported(classifier, tmp_path), pd.DataFrame({"text": TEXTS})
    assert script.predict(table) == script.predict(table["text"]) == list(classifier.predict(table))
    for wrong in ({"text": TEXTS}, set(TEXTS), [{"text": "dog"}], [None]):
        with pytest.raises(ValueError, match="give a"):
            script.predict(wrong)


def test_a_script_of_the_users_is_never_replaced(classifier, tmp_path):
    classifier.export(tmp_path)
    script = tmp_path / "serve.py"
    for own in (script.read_bytes().replace(b"threads: int = 0", b"threads: int = 1"), b"print('mine')\n"):
        script.write_bytes(own)
        with pytest.raises(MinibertError, match="serve.py has your own code.*rename it"):
            classifier.export(tmp_path, overwrite=True)
        assert script.read_bytes() == own
    script.rename(tmp_path / "mine.py")
    classifier.export(tmp_path, overwrite=True)


@pytest.mark.parametrize("command", ["export", "predict"])
def test_the_data_may_come_after_a_flag_or_be_left_out(command):
    parse = build_parser().parse_args
    assert parse([command, "model", "--out", "new", "data.csv"]).data == "data.csv"
    assert parse([command, "model", "--out", "new"]).data is None


def test_int8_bears_huge_activations_in_any_batch_and_on_any_processor(saved, tmp_path):
    model = Classifier.load(saved, precision="fp32")
    with torch.no_grad():  # One number grows, as in BERT-base, and the weights that read it shrink to match.
        layer = model.network.encoder.layers[0]
        layer.attention_norm.bias[0] += 60
        layer.feed_forward.expand.weight[:, 0] = 0
        layer.feed_forward.contract.bias[0] -= 60
    script = exported(model, tmp_path, precision="int8")
    alone = np.concatenate([script.scores([text]) for text in TEXTS])
    np.testing.assert_allclose(alone, model.predict_proba(TEXTS), atol=2e-3)
    np.testing.assert_allclose(script.scores(TEXTS), alone, atol=1e-6)
    np.testing.assert_allclose(served(tmp_path, TEXTS), alone, atol=2e-4)

    written = onnx.load(tmp_path / "model.onnx").graph
    names = {node.input[1] for node in written.node if node.op_type.startswith("MatMulInteger")}
    weights = [onnx.numpy_helper.to_array(each) for each in written.initializer if each.name in names]
    assert len(weights) == 8 and all(2 * 255 * abs(each.astype(int)).max() < 2**15 for each in weights)


def test_the_users_texts_show_what_the_trial_texts_do_not(classifier, tmp_path, monkeypatch):
    class Damaged(int8.Int8Embedding):
        def __init__(self, embedding):
            embedding.weight[3899:3900] = embedding.weight[3000:3001]  # "dog" becomes "paris"
            super().__init__(embedding)

    monkeypatch.setattr(int8, "Int8Embedding", Damaged)
    with pytest.raises(MinibertError, match='on your texts: nothing is exported; use precision="fp32"'):
        classifier.export(tmp_path, precision="int8", texts=["dog", "dog again"])
    with pytest.warns(MinibertWarning, match="own answer for only 9"):
        classifier.export(tmp_path, precision="int8", texts=["dog"] + ["soup"] * 40)


@pytest.mark.parametrize("left", [[".saving.lock", ".saving/1/model.onnx"], ["labels.json", ".saved/model.onnx"]])
def test_an_export_runs_again_after_a_kill(classifier, tmp_path, left):
    for name in left:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    classifier.export(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES


def test_a_network_in_bf16_is_exported_in_fp32(saved, tmp_path):
    model = Classifier.load(saved)
    model.network.bfloat16()
    assert model.export(tmp_path)["difference"] < 1e-4 and model.network.classifier.weight.dtype == torch.bfloat16


def test_a_wrong_script_or_graph_leaves_nothing(classifier, tmp_path, monkeypatch):
    wrong = script_source("texts").replace('"tail": 0', '"head": 0')  # It keeps the end of a long text.
    with monkeypatch.context() as patch, pytest.raises(MinibertError, match="answers differ"):
        patch.setattr("minibert.export.folder.script_source", lambda _: wrong)
        classifier.export(tmp_path)
    monkeypatch.setattr("minibert.export.graph.masked", lambda qkv, *_: qkv[:, 2])
    with pytest.raises(MinibertError, match="answers differ"):
        classifier.export(tmp_path)
    assert not list(tmp_path.iterdir())


def test_faults_that_only_other_programs_would_meet_are_refused(classifier, tmp_path, monkeypatch):
    def without_template(*arguments):
        tokenizer = standalone_tokenizer(*arguments)
        tokenizer.post_processor = tokenizers.processors.Sequence([])
        return tokenizer

    def reads_padding(qkv, batch, *rest, masked=graph.masked):
        return masked(qkv, batch._replace(padding=batch.padding * 0), *rest)

    with monkeypatch.context() as patch, pytest.raises(MinibertError, match="tokenizer.json would give other ids"):
        patch.setattr("minibert.export.folder.standalone_tokenizer", without_template)
        classifier.export(tmp_path)
    monkeypatch.setattr(graph, "masked", reads_padding)
    with pytest.raises(MinibertError, match="in a padded batch"):
        classifier.export(tmp_path)


@pytest.mark.filterwarnings("ignore:.*does not work as a stand-in")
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
