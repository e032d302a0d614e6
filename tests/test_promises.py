"""Programs written for a release keep working, and the package keeps its shape."""

import ast
import inspect
import json

import minibert
from minibert import Classifier
from minibert.cli.arguments import build_parser
from minibert.data.datasets import Dataset
from minibert.data.tables import Split
from minibert.study.attribution import Explanation, Word
from minibert.study.lens import Guess
from minibert.study.page import Page
from minibert.study.trace import Trace
from tests.support import ROOT

STORED = ROOT / "tests" / "stored"


def interface():
    """Each function's parameters, each result's fields, and each command's arguments, as lists of strings."""
    found = {"minibert": minibert.__all__}
    functions = [minibert.post_train, minibert.load_dataset, Classifier, Page.save]
    functions += [getattr(kind, name) for kind in (minibert.Bert, Classifier) for name in dir(kind) if name[0] != "_"]
    for function in functions:
        found[function.__qualname__] = [
            f"{'*' if each.kind == each.KEYWORD_ONLY else place} {each.replace(annotation=each.empty)}"
            for place, each in enumerate(inspect.signature(function).parameters.values())
        ]
    for kind in (Dataset, Split, Explanation, Word, Guess, Page, Trace):
        found[kind.__name__] = [name for name in dict.fromkeys([*kind.__annotations__, *vars(kind)]) if name[0] != "_"]
    for command, parser in build_parser()._subparsers._group_actions[0].choices.items():
        found[f"minibert {command}"] = [
            f"{name} {choice}".strip()
            for action in parser._actions
            for name in action.option_strings or [action.metavar]
            for choice in action.choices or [""]
        ]
    return found


def test_the_public_interface_is_the_pinned_one():
    assert interface() == json.loads((STORED / "interface.json").read_text())


ROOMS = [
    {"model", "errors"},
    {"text", "data", "metrics"},
    {"checkpoint"},
    {"engine"},
    {"study", "tasks"},
    {"loaded"},
    {"bert", "classifier", "post_training"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]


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
        assert not others & {"minibert", "experiments", "transformers", "onnxruntime", "openvino"}, path
        assert room not in ("data", "text") or "torch" not in others and "model" not in ours, path
