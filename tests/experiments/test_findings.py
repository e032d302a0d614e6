import json
from types import SimpleNamespace

import numpy as np
import pytest

from experiments.findings import __main__ as findings
from experiments.findings import blimp, layers, pretraining, pruning, syntax, trec
from experiments.runner.samples import Split
from minibert import Bert, Classifier, load_dataset
from tests.support import examples, needs_data


def test_a_head_that_follows_a_relation_is_found_in_its_direction():
    """Head 1 looks at the next word, though more at its own; head 0 looks at the first."""
    weights = np.stack([np.eye(4)[[0] * 4], 0.6 * np.eye(4) + 0.4 * np.eye(4, k=1)])
    bert = SimpleNamespace(
        network=SimpleNamespace(config=SimpleNamespace(layers=1)),
        activations=lambda texts, names, by: {names[0]: [weights] * len(texts)},
    )
    sentence = syntax.Sentence(["the", "dog", "saw", "cats"], [], [1, 2, -1, 2], ["det", "nsubj", "root", "obj"])
    right, offsets = syntax.count_hits(bert, [sentence] * 3)
    assert right["det"][:, 0, 1].tolist() == [3, 0] and right["obj"][:, 0].tolist() == [[0, 0], [0, 3]]
    assert offsets["obj"] == {-1: 3}


@needs_data
def test_the_findings_run_with_bert_tiny_and_are_kept(tmp_path, capsys):
    names = ["parts-of-speech", "dependencies", "agreement"]
    arguments = ["--model", "bert-tiny", "--sentences", "12", "--out", str(tmp_path), "--findings", ",".join(names)]
    assert findings.main(arguments) == 0
    tags, heads, agreement = (json.loads((tmp_path / f"{name}.json").read_text()) for name in names)
    assert max(tags["accuracy"]) > max(tags["control"]) + 0.2 and heads["relations"]["det"]["offset"] > 0
    assert agreement["effects"][-1][agreement["roles"].index("[MASK]")] == 1 and agreement["sentences"] == 12
    assert findings.main(arguments) == 0
    printed = capsys.readouterr()
    assert printed.err.count("is kept") == 3 and "of the 12 pairs" in printed.out
    assert len(list(tmp_path.glob("*.svg"))) == 3


@pytest.mark.filterwarnings("ignore:the model (never|always) predicts")  # after a few updates
def test_pre_training_chooses_its_rate_on_dev_and_repeats_no_work(tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "load_dataset", lambda name: load_dataset("demo"))
    monkeypatch.setattr(pretraining, "PRETRAINING", {"layers": 1, "hidden_size": 32, "epochs": 1})
    monkeypatch.setitem(pretraining.FINE_TUNING, "epochs", 1)
    monkeypatch.setattr(pretraining, "RATES", [1e-5, 3e-3])
    monkeypatch.setattr(pretraining, "SEEDS", 2)
    records = []
    for _ in range(2):
        assert findings.main(["--findings", "pretraining", "--sentences", "40", "--out", str(tmp_path)]) == 0
        records.append(json.loads((tmp_path / "pretraining.json").read_text()))
        (tmp_path / "pretraining.json").unlink()
    assert records[0] == records[1] and records[0]["pretraining"]["tokens"] > 0
    assert list(records[0]["fine_tuning"]) == ["pretrained", "random", "bert-tiny"]
    for model in records[0]["fine_tuning"].values():
        assert [(run["seed"], run["lr"]) for run in model["seeds"]] == [(0, model["lr"]), (1, model["lr"])]
        assert model["seeds"][0]["dev_accuracy"] == max(run["dev_accuracy"] for run in model["grid"])


@pytest.fixture
def minimal_pairs(tmp_path, monkeypatch):
    """Two files in BLiMP's form. One pair is the wrong way round, and one is a tie."""
    files = {
        "subject_verb_agreement": [("The men are here.", "The men here are the is."), ("It is.", "It is.")],
        "s-selection": [("Snowboarders fall.", "Snowboarders fall of the."), ("You thank of to.", "Thank you.")],
    }
    (tmp_path / "blimp").mkdir()
    for term, pairs in files.items():
        rows = [{"sentence_good": good, "sentence_bad": bad, "linguistics_term": term} for good, bad in pairs]
        (tmp_path / "blimp" / f"{term}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setenv("MINIBERT_DATA", str(tmp_path))


def test_blimp_scores_each_sentence_once_and_both_ways_only_if_a_word_is_split(minimal_pairs, tmp_path, monkeypatch):
    scored = []
    real = Bert.pseudo_log_likelihood

    def spy(bert, texts, method="original"):
        scored.extend((method, text) for text in texts)
        return real(bert, texts, method=method)

    monkeypatch.setattr(Bert, "pseudo_log_likelihood", spy)
    out = tmp_path / "out"
    arguments = ["--findings", "blimp", "--models", "bert-tiny", "--out", str(out)]
    assert findings.main([*arguments, "--sentences", "1"]) == 0
    (out / "blimp.json").unlink()
    assert findings.main(arguments) == 0
    assert len(scored) == len(set(scored)) == 7 + 2

    [saved] = (out / "blimp").iterdir()
    tiny = Bert.load("bert-tiny")
    for method, scores in json.loads(saved.read_text()).items():
        assert list(scores.values()) == pytest.approx(real(tiny, list(scores), method=method), abs=1e-3)
        result = json.loads((out / "blimp.json").read_text())["models"]["bert-tiny"][method]
        assert list(result) == ["argument_structure", "subject_verb_agreement", "all"]
        assert result["all"] == {"pairs": 4, "accuracy": 0.5, "interval": pytest.approx([0.15, 0.85], abs=1e-3)}


def test_blimp_counts_a_pair_for_its_own_phenomenon_if_the_good_sentence_wins():
    pairs = [blimp.Pair("high", "low", "binding"), blimp.Pair("low", "high", "ellipsis")]
    result = blimp.summary(pairs, {"original": {"high": -1.0, "low": -2.0}})["original"]
    assert {name: each["accuracy"] for name, each in result.items()} == {"binding": 1, "ellipsis": 0, "all": 0.5}


def test_blimp_says_where_to_put_its_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINIBERT_DATA", str(tmp_path))
    assert findings.main(["--findings", "blimp", "--out", str(tmp_path)]) == 2
    assert f"in {tmp_path / 'blimp'}, or set MINIBERT_DATA" in capsys.readouterr().err


@pytest.fixture
def small_trec(monkeypatch):
    """The examples of the `classifier` fixture stand in for every split of TREC."""
    rows = Split(*examples()).every(5)
    monkeypatch.setattr(trec, "whole_split", lambda name, split: rows)
    return rows


def run(name, out, *flags):
    assert findings.main(["--findings", name, "--model", "bert-tiny", "--out", str(out), *map(str, flags)]) == 0
    return json.loads((out / f"{name}.json").read_text())


def test_heads_are_ranked_within_their_layers():
    importance = np.array([[30.0, 40.0], [1.0, 0.1]])
    assert pruning.least_important_first(importance).tolist() == [3, 0, 1, 2]


def test_pruning_scores_as_if_the_heads_weights_were_zero(small_trec, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "SHARES", (0, 0.25, 0.5, 0.75))
    monkeypatch.setattr(pruning, "RANDOM_ORDERS", 1)
    # Unlike accuracy, a probability tells every set of heads from every other.
    monkeypatch.setattr(trec, "accuracy", lambda model, rows: float(model.predict_proba(rows.texts[:1])[0, 0]))
    record = run("pruning", tmp_path, "--fine-tuned", saved)
    assert record["pruned"] == [0, 1, 2, 3] and record["model"] == "bert-tiny" and str(saved) not in str(record)

    model = Classifier.load(saved, device="cpu", precision="fp32")
    expected = [trec.accuracy(model, small_trec)]
    for index in pruning.least_important_first(model.head_importance(*small_trec))[:3]:
        layer, head = divmod(index, 2)
        model.network.encoder.layers[layer].attention.output.weight.data[:, 64 * head : 64 * (head + 1)] = 0
        expected.append(trec.accuracy(model, small_trec))
    assert record["by_importance"] == pytest.approx(expected, abs=1e-5)

    (tmp_path / "pruning.json").unlink()
    monkeypatch.delattr(trec, "accuracy")  # A second run has nothing left to score.
    assert run("pruning", tmp_path, "--fine-tuned", saved) == record


def test_the_one_layer_that_was_changed_is_found(small_trec, saved, tmp_path):
    model = Classifier.load(saved, device="cpu", precision="fp32")
    model.network.encoder.load_state_dict(Bert.load("bert-tiny").network.encoder.state_dict())
    unchanged = model.score(*small_trec)
    for weight in model.network.encoder.layers[1].parameters():
        weight.data *= -1
    model.save(tmp_path / "model")

    record = run("layers", tmp_path, "--fine-tuned", tmp_path / "model")
    assert record["weight_change"] == pytest.approx([0, 2])
    for cosines in (record["cls_cosine"], record["piece_cosine"]):
        assert cosines[0] == pytest.approx(1) and cosines[1] < 0.9
    assert record["restored_accuracy"] == [record["accuracy"], unchanged] and unchanged != record["accuracy"]


def test_the_cosines_of_cls_and_of_the_pieces_leave_out_sep():
    before = np.array([[1.0, 0], [1, 0], [1, 0], [1, 0]])
    after = np.array([[0.0, 3], [2, 0], [0, 1], [-1, 0]])
    assert layers.similarity([before], [after]) == (0, 0.5)


@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")  # of so few rows
def test_with_no_fine_tuned_model_one_is_made(small_trec, tmp_path):
    record = run("layers", tmp_path, "--sentences", 1)  # The other labels must be added, or it could not be trained.
    assert min(record["weight_change"]) > 0 and record["recipe"]["epochs"] >= 3


def test_a_model_of_another_task_or_start_is_refused(small_trec, saved, tmp_path, monkeypatch, capsys):
    arguments = ["--findings", "layers", "--fine-tuned", str(saved), "--out", str(tmp_path)]
    assert findings.main(arguments) == 2
    assert "from bert-tiny: give that as --model" in capsys.readouterr().err
    monkeypatch.setattr(trec, "whole_split", lambda name, split: Split(["Who?"], ["HUM"]))
    assert findings.main(arguments) == 2
    assert "on TREC: leave out --fine-tuned" in capsys.readouterr().err
