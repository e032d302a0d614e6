"""Programs written for a release keep working, and the package keeps its shape."""

import ast
import inspect
import json
import re

import minibert
from minibert import Classifier, QuestionAnswerer, Regressor, Tagger
from minibert.api.classifier import Prediction
from minibert.api.tagger import Entity, Tagged
from minibert.cli.arguments import build_parser
from minibert.data.datasets import Dataset
from minibert.data.pages import Page
from minibert.data.rows import Split
from minibert.evaluation.report import Report
from minibert.study.attribution import Explanation, Word
from minibert.study.lens import Guess
from minibert.study.patching import Patching
from minibert.study.probes import Probe
from minibert.study.trace import Trace
from minibert.tasks.answering import Answer
from minibert.training.loop import Step
from tests.support import ROOT

STORED = ROOT / "tests" / "stored"


def interface():
    """Each function's parameters, each result's fields, and each command's arguments, as lists of strings."""
    found = {"minibert": minibert.__all__, "minibert.model": minibert.model.__all__}
    functions = {each.__qualname__: each for each in (minibert.post_train, minibert.load_dataset, minibert.train_steps)}
    functions |= {"pretrain": minibert.pretrain, "distill": minibert.distill}
    functions |= {"Classifier": Classifier, "Regressor": Regressor, "Tagger": Tagger, "Page.save": Page.save}
    functions |= {"QuestionAnswerer": QuestionAnswerer}
    for kind in (minibert.Bert, Classifier, Regressor, Tagger, QuestionAnswerer):
        functions |= {f"{kind.__name__}.{name}": getattr(kind, name) for name in dir(kind) if name[0] != "_"}
    for name, function in functions.items():
        if isinstance(function, property):
            found[name] = []
        elif callable(function):  # and not an option's default
            found[name] = [
                f"{'*' if each.kind == each.KEYWORD_ONLY else place} {each.replace(annotation=each.empty)}".split(
                    " at 0x"
                )[0]
                for place, each in enumerate(inspect.signature(function).parameters.values())
            ]
    for kind in (
        Answer,
        Dataset,
        Split,
        Explanation,
        Word,
        Guess,
        Page,
        Trace,
        Step,
        Prediction,
        Patching,
        Probe,
        Entity,
        Tagged,
        Report,
    ):
        found[kind.__name__] = [name for name in dict.fromkeys([*kind.__annotations__, *vars(kind)]) if name[0] != "_"]
    for command, parser in build_parser()._subparsers._group_actions[0].choices.items():
        found[f"minibert {command}"] = [
            f"{name} {choice}".strip()
            for action in parser._actions
            for name in action.option_strings or [action.metavar.strip("[]")]
            for choice in action.choices or [""]
        ]
    return found


def test_the_public_interface_is_the_pinned_one():
    """Flags and keywords may come in any order. The others carry their places."""
    pinned, found = json.loads((STORED / "interface.json").read_text()), interface()
    assert {name: sorted(found[name]) for name in found} == {name: sorted(pinned[name]) for name in pinned}


def test_every_public_name_has_a_docstring_and_every_option_is_in_it():
    named = [getattr(module, name) for module in (minibert, minibert.model) for name in module.__all__]
    named += [
        getattr(kind, name)
        for kind in (minibert.Bert, Classifier, Regressor, Tagger)
        for name in dir(kind)
        if name[0] != "_"
    ]
    assert not [each for each in named if (callable(each) or isinstance(each, property)) and not each.__doc__]
    for function in (
        Classifier,
        Regressor,
        Tagger,
        minibert.post_train,
        minibert.pretrain,
        minibert.distill,
        minibert.train_steps,
    ):
        assert all(name in function.__doc__ for name in inspect.signature(function).parameters)


ROOMS = [
    {"model", "errors"},
    {"text", "data"},
    {"checkpoint"},
    {"runtime"},
    {"fast"},
    {"inference"},
    {"training"},
    {"tasks"},
    {"finetuning"},
    {"evaluation"},
    {"study"},
    {"export"},
    {"api"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]


def nodes(folder):
    for path in (ROOT / folder).rglob("*.py"):
        yield from ((path, node) for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def is_private(node):
    return isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")


def test_experiments_and_commands_use_no_private_door():
    public = {module.__name__: module.__all__ for module in (minibert, minibert.model, minibert.evaluation)}
    checks = [ROOT / "experiments/gpu/kernels.py", ROOT / "experiments/benchmark/tricks.py"]
    for path, node in nodes("experiments"):
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.startswith("minibert"):
            is_kernel_check = path in checks and node.module in ("minibert.fast.kernels", "minibert.model.attention")
            assert is_kernel_check or {name.name for name in node.names} <= set(public.get(node.module, ())), path
        assert not isinstance(node, ast.Import) or not any("minibert" in name.name for name in node.names), path
    for path, node in (*nodes("experiments"), *nodes("minibert/cli")):
        assert not is_private(node) or ast.unparse(node).startswith(("self._", "torch.")), (path, node.attr)


def test_imports_point_one_way():
    level = {room: number for number, rooms in enumerate(ROOMS) for room in rooms}
    for path in (ROOT / "minibert").rglob("*.py"):
        parts = path.relative_to(ROOT / "minibert").with_suffix("").parts
        room, ours, others = parts[0], set(), set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                targets = [node.module] if node.module else [name.name for name in node.names]
                ours |= {target.split(".")[0] if target.split(".")[0] in level else "__init__" for target in targets}
            elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                others |= {(getattr(node, "module", None) or name.name).split(".")[0] for name in node.names}
        assert all(level[other] < level[room] for other in ours), path
        assert not others & {"minibert", "experiments", "transformers", "openvino"}, path
        assert "onnxruntime" not in others or parts[:2] == ("export", "script"), path
        assert room not in ("data", "text") or "torch" not in others and "model" not in ours, path


def test_only_text_spells_special_tokens_and_pieces():
    """`checkpoint/` checks that other people's files have BERT's, and an export is tried on a text that holds one."""
    found = list(nodes("minibert"))
    docstrings = {id(node.value) for _, node in found if isinstance(node, ast.Expr)}
    spelling = {
        path.relative_to(ROOT / "minibert").as_posix()
        for path, node in found
        if isinstance(node, ast.Constant) and id(node) not in docstrings
        if re.search(r"##|\[(CLS|SEP|UNK|PAD)\]", str(node.value))
    }
    assert "text/wordpiece.py" in spelling
    assert all(path.startswith(("text/", "checkpoint/")) for path in spelling)
