import itertools
import json
import shlex
import signal
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from minibert import Bert, MinibertError, MinibertWarning, pretrain
from minibert.checkpoint import migrations
from minibert.text.learning import SPECIAL, learn_tokenizer
from minibert.text.passages import cut_passages
from minibert.training import resuming, run
from tests.support import ROOT, THINGS, TORCHRUN
from tests.test_docs import blocks

STORIES = [
    [f"The {animal} of {city} eats {food}.", f"It likes {food} a lot.", f"Then the {animal} sleeps."]
    for animal, food in zip(THINGS["animal"], THINGS["food"], strict=True)
    for city in THINGS["city"]
]
# Any sentence may come first, so that a token's position does not give it away.
DOCUMENTS = [" ".join(story[index % 3 :] + story[: index % 3]) for index, story in enumerate(STORIES)]
SMALL = {"layers": 1, "hidden_size": 32, "vocab_size": 200, "epochs": 2, "batch_size": 16}
OPTIONS = SMALL | {"device": "cpu", "precision": "fp32", "quiet": True}


def weights(folder):
    return torch.cat([tensor.flatten() for _, tensor in sorted(load_file(folder / "model.safetensors").items())])


def test_the_commonest_pair_is_joined_first_and_ties_do_not_depend_on_order():
    texts = ["Hug hug HUG pug", "pug, bun\tbun"]
    alphabet = ["##u", "##g", "h", "##n", "b", "p", ","]
    for order in (texts, texts[::-1]):
        assert learn_tokenizer(order, 99).vocabulary == [*SPECIAL, *alphabet, "##ug", "hug", "##un", "bun", "pug"]
    assert learn_tokenizer(texts, 13).vocabulary[-1] == "##ug"
    assert learn_tokenizer(texts, 8).vocabulary == [*SPECIAL, *alphabet[:3]]


@pytest.mark.parametrize(("paired", "room"), [(False, 14), (True, 6)])
def test_passages_lose_no_token_and_end_with_a_sentence_or_a_word(paired, room):
    texts, tokenizer = [*DOCUMENTS, "", "the cat", "dogdog " * 9, "dog" * 20], learn_tokenizer(DOCUMENTS, 200)
    store, owners = cut_passages(texts, tokenizer, 16, paired)
    for document, text in enumerate(texts):
        passages = [store[row].tolist() for row in np.flatnonzero(np.array(owners) == document)]
        assert list(itertools.chain(*passages)) == tokenizer.encode(text)
        assert not (paired and text) or len(passages) > 1
        assert text == texts[-1] or not any(tokenizer.vocabulary[ids[0]].startswith("##") for ids in passages)
    assert store.lengths.min() > 0 and store.lengths.max() == room
    assert paired or tokenizer.vocabulary[store[0][-1]] == "."


def test_most_passages_are_short_and_some_fill_the_sequence():
    store, _ = cut_passages(["dog " * 344], learn_tokenizer(DOCUMENTS, 200), 64, paired=False)
    assert store.lengths.tolist() == [62, 22, 22, 22, 22, 22] * 2


@pytest.mark.parametrize("objective", ["mlm", "mlm-nsp"])
def test_it_learns_from_context_and_transformers_agrees(objective, tmp_path):
    report = pretrain(DOCUMENTS, tmp_path, **OPTIONS | {"objective": objective, "epochs": 30, "lr": 1e-2})
    ours, text = Bert.load(tmp_path, device="cpu"), "The dog of Paris eats [MASK]."
    counts = np.array(list(Counter(ours.tokenize(" ".join(DOCUMENTS))).values()))
    without_context = -(counts / counts.sum() * np.log(counts / counts.sum())).sum()
    assert report["mlm_loss_before"] == pytest.approx(np.log(report["vocab_size"]), abs=0.1)
    assert report["mlm_loss_after"] < 0.7 * without_context

    theirs, loading = transformers.BertForPreTraining.from_pretrained(tmp_path, output_loading_info=True)
    nsp_head = {"cls.seq_relationship.weight", "cls.seq_relationship.bias"}
    assert set(loading["missing_keys"]) == (nsp_head if objective == "mlm" else set())
    inputs, trace = transformers.AutoTokenizer.from_pretrained(tmp_path)(text, return_tensors="pt"), ours.trace(text)
    assert inputs["input_ids"].tolist() == [trace.ids]
    torch.testing.assert_close(trace.mlm_logits, theirs(**inputs).prediction_logits[0], atol=1e-4, rtol=0)


def test_the_first_snapshot_has_googles_proportions_and_initial_values(tmp_path):
    pretrain(DOCUMENTS, tmp_path, **OPTIONS | {"hidden_size": 128, "epochs": 1, "snapshot_every": 99})
    network = Bert.load(tmp_path / "snapshots" / "step-0", device="cpu").network
    assert (network.config.heads, network.config.feed_forward_size, network.config.hidden_dropout) == (2, 512, 0.1)
    for name, weight in network.encoder.state_dict().items():
        if weight.dim() > 1:
            assert weight.abs().max() <= 0.04 and 0.015 < weight.std() < 0.02
        else:
            assert (weight == (0 if name.endswith("bias") else 1)).all()


@pytest.mark.parametrize(("how", "step"), [("signal", 3), ("crash", 0), ("crash", 4), ("crash", 6)])
def test_a_stopped_run_ends_with_the_same_weights_and_snapshots(how, step, tmp_path, monkeypatch):
    options, write = OPTIONS | {"snapshot_every": 2, "dropout": 0.1}, run.write_model
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    report = pretrain(DOCUMENTS, whole, **options)

    def interrupt(updates, _):
        if (how, step) == ("signal", updates):
            signal.raise_signal(signal.SIGINT)

    def crash(folder, *model):
        if how == "crash" and folder.name == f"step-{step}":
            raise KeyboardInterrupt
        write(folder, *model)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "write_model", crash)
        pretrain(DOCUMENTS, broken, on_step=interrupt, **options)
    with pytest.raises(MinibertError, match="started with layers 1, not 2"):
        pretrain(DOCUMENTS, broken, resume=True, **options | {"layers": 2})
    with pytest.raises(MinibertError, match="started with other data"):
        pretrain(DOCUMENTS[1:], broken, resume=True, **options)
    for _ in range(2):  # the second finds the work done
        assert pretrain(DOCUMENTS, broken, resume=True, **options) == report
    for folder in ("", *(f"snapshots/step-{number}" for number in range(0, 9, 2))):
        assert torch.equal(weights(whole / folder), weights(broken / folder))
    with pytest.raises(MinibertError, match="snapshots is from another run"):
        pretrain(DOCUMENTS, broken, overwrite=True, **options)
    assert torch.equal(weights(whole), weights(broken))


MARKED = ["फूल", "फल", "パン", "ハン", "ข้าว", "ขาว", "má", "mà", "ma", "schön", "schon"]
MARKED_DOCUMENTS = [" ".join(MARKED[index:] + MARKED[:index]) for index in range(len(MARKED))] * 4


def test_marks_tell_words_apart_here_and_in_transformers(tmp_path):
    pretrain(MARKED_DOCUMENTS, tmp_path, **OPTIONS)
    ours, theirs = Bert.load(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert [ours.tokenize(word.upper()) for word in MARKED] == [[word] for word in MARKED]
    assert ours.batch(MARKED_DOCUMENTS[:1]).ids.tolist() == theirs(MARKED_DOCUMENTS[0])["input_ids"]
    unmarked = learn_tokenizer(["cafe cafe"], 50)
    assert unmarked.encode("café") == unmarked.encode("cafe")


def test_a_run_that_was_begun_without_marks_goes_on_without_them(tmp_path, monkeypatch):
    settings = resuming._settings

    def settings_of_the_release(*arguments):
        return {name: value for name, value in settings(*arguments).items() if name != "keeps_marks"}

    def stop(*_):
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), pytest.warns(MinibertWarning):
        patch.setattr(migrations, "vocabulary_keeps_marks", lambda _: False)
        patch.setattr(resuming, "_settings", settings_of_the_release)
        pretrain(MARKED_DOCUMENTS, tmp_path, on_step=stop, **OPTIONS)
    with pytest.raises(KeyboardInterrupt):
        pretrain(MARKED_DOCUMENTS, tmp_path, resume=True, on_step=stop, **OPTIONS)
    pretrain(MARKED_DOCUMENTS, tmp_path, resume=True, **OPTIONS)
    assert Bert.load(tmp_path).tokenize("má mà") == ["ma", "ma"]


def test_a_vocabulary_too_small_for_the_alphabet_is_reported(tmp_path):
    ideographs = ["".join(chr(0x4E00 + 10 * row + column) for column in range(10)) for row in range(30)]
    with pytest.warns(MinibertWarning, match="91% of the text is lost.*raise vocab_size"):
        pretrain(ideographs, tmp_path, **OPTIONS | {"vocab_size": 32})


def test_two_processes_make_the_same_updates_as_one(tmp_path):
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(DOCUMENTS))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items() if name != "quiet"]
    command = ["-m", "minibert", "pretrain", corpus, "--out", tmp_path / "two", "--snapshot-every=4", "--json", *flags]
    done = subprocess.run([*TORCHRUN, *command], cwd=ROOT, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0 and done.stderr.count("word pieces") == 1, done.stderr
    assert json.loads(done.stdout)["examples"] == pretrain(DOCUMENTS, tmp_path / "one", **OPTIONS)["examples"]
    assert (tmp_path / "one" / "vocab.txt").read_text() == (tmp_path / "two" / "vocab.txt").read_text()
    one, two, start = (weights(tmp_path / name) for name in ("one", "two", "two/snapshots/step-0"))
    assert (one - two).norm() < 1e-3 * (one - start).norm()


@pytest.mark.parametrize(("limit", "value"), [("MAX_CHARACTERS", 35), ("MAX_DOCUMENTS", 3)])
def test_an_endless_corpus_is_refused_at_the_limit(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(f"minibert.data.arrays.{limit}", value)
    with pytest.raises(MinibertError, match="use its first 3 documents"):
        pretrain(itertools.repeat("ten chars."), tmp_path / "out", **OPTIONS)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "flags", "reason"),
    [
        ("a\nb", ["--hidden-size", 200], "--hidden-size 200 cannot be shared among 3 heads: give --heads"),
        ("a\nb", ["--model", "bert-tiny"], "unrecognized arguments"),
        ("a b c", ["--objective", "mlm-nsp"], "there is only one: use --objective mlm"),
        ("\n \n", [], "too few to train on"),
    ],
)
def test_a_mistake_is_one_line(text, flags, reason, cli, tmp_path):
    (tmp_path / "corpus.txt").write_text(text)
    result = cli("pretrain", tmp_path / "corpus.txt", "--out", tmp_path / "out", *flags)
    assert result.status == 2 and reason in result.err and result.err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_the_manuals_examples(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("pretraining.md", "python"), names := {})
    assert names["report"]["mlm_loss_after"] < names["report"]["mlm_loss_before"]
    assert "the model is in demo-bert" in cli(*shlex.split(blocks("pretraining.md", "sh"))[1:]).out
