"""Each exercise's check fails on the blank and on typical mistakes, saying where, and passes on a solution."""

import inspect
import re
import runpy
import sys

import pytest

from tests.course import solutions
from tests.course.check import main
from tests.course.exercises import CHECKS
from tests.support import ROOT

BLANKS = ROOT / "docs" / "exercises"
NAMES = dict(enumerate(CHECKS, 1))
SOLUTIONS = inspect.getsource(solutions)

# The exercise, a part of the solution, what a student might write there, and what the check must then say.
MISTAKES = [
    (1, "max(lengths)", "min(lengths)", "The pieces of 'snow' should be ['snow']"),
    (1, '"##" if pieces else ""', '""', "The pieces of 'snowboarder'"),
    (1, 'return ["[UNK]"]', 'return [*pieces, "[UNK]"]', "[UNK] stands for the whole word"),
    (1, "[segment] * (len(pieces) + 1)", "[segment] * len(pieces) + [1]", "The segments of '[CLS] the snow"),
    (2, "batch.positions))\n    seg", "torch.arange(len(word))))\n    seg", "differs is position."),
    (2, "word + position + segment", "word + position", "differs is the result of embed."),
    (2, "def embed(", "def embedding(", "The file has no `embed`"),
    (3, " / math.sqrt(query.shape[-1])", "", "differs is scores of sequence 0."),
    (3, "softmax(dim=-1)", "softmax(dim=1)", "differs is weights of sequence 0."),
    (3, "qkv.split(batch.lengths)", "[qkv]", "Its shape should be [2, 11, 64], and yours is [2, 25, 64]"),
    (3, "heads.transpose(0, 1)", "heads.reshape(-1, 2, 64)", "differs is the result of attention."),
    (3, 'tap("weights", scores.softmax(dim=-1))', "scores", "differs is heads of sequence 0."),
    (3, 'tap("scores"', 'tap("score"', "no value called 'score': tap query, key, value, scores"),
    (3, "key.mT", "key", "ERROR  RuntimeError"),
    (3, "math.sqrt(query.shape[-1])", "8", "Read head_size from the shape"),
    (3, "F.dropout(weights, dropout)", "F.dropout(weights)", "Give F.dropout its rate"),
    (4, "layer.attention(x,", "layer.attention(layer.attention_norm(x),", "differs is attention_output."),
    (4, "F.gelu(widened)", "F.gelu(widened, approximate='tanh')", "differs is activations."),
    (4, "stream + narrowed", "x + narrowed", "adds after_attention, not x"),
    (4, 'tap("activations", F.gelu(widened))', "widened", "differs is feed_forward_output."),
    (4, "return layer.feed_forward_norm", "layer.feed_forward_norm", "you gave None, which is no tensor"),
    (5, " + network.mlm.bias", "", "differs is the result of mlm_logits."),
    (5, ".tanh()", "", "differs is pooled."),
    (5, 'tap("pooled", network.pooler.dense(x[batch.first_rows]).tanh())', "x[batch.first_rows]", "tap pooled"),
    (6, "ids.clone()", "ids", "mask has changed `ids`"),
    (6, "~is_special & ", "", "A [CLS] or a [SEP] is picked"),
    (6, "is_picked.nonzero().flatten()", "is_picked", "The rows should be integers"),
    (6, "is_picked.nonzero()", "(masked == mask_id).nonzero()", "not among the rows"),
    (6, "is_picked.nonzero()", "(masked != ids).nonzero()", "that are picked should be 15%, and yours is 13."),
    (6, "(draws >= 0.9)", "(draws >= 0.8) & (torch.rand(len(ids)) < 0.1)", "a random one should be 10%"),
    (6, "ids.shape)[is_swapped]", "())", "Each random token should be a draw of its own"),
    (6, "    is_picked =", "    torch.manual_seed(1)\n    is_picked =", "Two calls pick the same rows"),
    (6, "nonzero().flatten()", "nonzero().squeeze()", "do not squeeze"),
    (6, "draws = torch.rand(len(ids))", "draws = torch.linspace(0, 1, len(ids))", "not depend on where it stands"),
    (6, "randint(vocab_size,", "randint(vocab_size + 1,", "vocab_size"),
    (7, "    optimizer.zero_grad()\n", "    network.train()\n    optimizer.zero_grad()\n", "Leave train() and eval()"),
    (7, "cross_entropy(logits,", "cross_entropy(logits.softmax(dim=1),", "differs is the loss."),
    (7, "    optimizer.step()\n", "", "No weight moved in the first step"),
    (7, "parameters(), 1.0)", "parameters(), torch.inf)", "differs is the first update's length."),
    (7, "    optimizer.zero_grad()\n", "", "differs is the second update's direction."),
    (8, "x.chunk(2, dim=-1)", "x[..., ::2], x[..., 1::2]", "differs is the result of rotate."),
    (8, "(size // 2) / size", "(size // 2) / 64", "Read D from the shape"),
    (8, "x.chunk(2, dim=-1)", "x.detach().chunk(2, dim=-1)", "cut the gradient"),
    (8, "rotate(key, batch.positions)", "key", "differs is key of sequence 0."),
    (8, "heads = heads[rows]", "pass", "take the `rows`"),
]


def checked(path, capsys):
    status = main([str(path)])
    return status, capsys.readouterr().out


@pytest.mark.parametrize("name", CHECKS)
def test_a_blank_fails_and_a_solution_passes(name, tmp_path, capsys):
    status, said = checked(BLANKS / name, capsys)
    assert status == 1 and said.startswith("TO DO  Write `")

    (tmp_path / name).write_text(SOLUTIONS, encoding="utf-8")
    status, said = checked(tmp_path / name, capsys)
    assert status == 0 and said.endswith(f"{name} passes.\n"), said


@pytest.mark.parametrize(("number", "correct", "mistaken", "expected"), MISTAKES)
def test_a_typical_mistake_is_named(number, correct, mistaken, expected, tmp_path, capsys):
    assert SOLUTIONS.count(correct) == 1
    path = tmp_path / NAMES[number]
    path.write_text(SOLUTIONS.replace(correct, mistaken), encoding="utf-8")
    status, said = checked(path, capsys)
    assert status == 1 and expected in said, said
    assert "site-packages" not in said and "feedback.py" not in said


def test_the_solutions_answer_the_blanks_that_there_are():
    assert sorted(path.name for path in BLANKS.glob("e*.py")) == list(CHECKS)
    for name in CHECKS:
        for function in runpy.run_path(BLANKS / name, run_name="blank").values():
            if inspect.isfunction(function) and function.__module__ == "blank":
                solution = getattr(solutions, function.__name__)
                assert list(inspect.signature(function).parameters) == list(inspect.signature(solution).parameters)


@pytest.mark.parametrize(("file", "remedy"), [("mine.py", "e1_wordpiece.py"), ("e4_layer.py", "copy the blank")])
def test_a_file_that_cannot_be_checked(file, remedy, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path / file)])
    assert remedy in capsys.readouterr().err.splitlines()[-1]


def test_bert_runs_and_is_drawn_with_a_students_attention(bert, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "e3_attention", solutions)
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"(?s)```python\n(.*?)```", BLANKS.with_suffix(".md").read_text(encoding="utf-8"))
    exec(example.replace("bert-base-uncased", "bert-tiny"), names := {})
    assert (tmp_path / "my-attention.html").exists()
    assert names["bert"].trace("Look inside.").attentions.allclose(bert.trace("Look inside.").attentions, atol=1e-5)


def test_the_last_experiment_runs_on_the_solutions(tmp_path, monkeypatch, capsys):
    """For a few steps, and on the bundled examples."""
    for name in ("e6_masking", "e7_training", "e8_rotary"):
        monkeypatch.setitem(sys.modules, name, solutions)
    monkeypatch.chdir(tmp_path)
    script = {"__name__": "script"}
    exec((BLANKS / "pretrain_small.py").read_text(encoding="utf-8"), script)
    demo = script["load_dataset"]("demo")
    script |= {"EPOCHS": 1, "load_dataset": lambda name: demo}
    script["main"]()

    assert capsys.readouterr().out.count("attention to the next token") == 2
    assert (script["OUT"] / "learned.html").read_bytes() != (script["OUT"] / "rotary.html").read_bytes()
    trace = script["untrained"](is_rotary=True).trace("a a")
    assert trace["embeddings.output"][1].equal(trace["embeddings.output"][2])
    assert not trace["layers.0.query"][:, 1].allclose(trace["layers.0.query"][:, 2])
