"""The estimator for each `--task`, and which flags it takes."""

from argparse import Namespace
from typing import Any

from ..api.classifier import Classifier
from ..api.regressor import Regressor
from ..api.tagger import Tagger
from ..errors import MinibertError, flag

ESTIMATORS: dict[str, Any] = {"classify": Classifier, "regress": Regressor, "tag": Tagger}


def machine(args: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in ("device", "precision")}


def load(args: Namespace, task: str) -> Any:
    return ESTIMATORS[task].load(args.folder, quiet=args.quiet, **machine(args))


def options(args: Namespace, task: str) -> dict[str, Any]:
    """Those that flags give."""
    known = {kind: estimator().get_params() for kind, estimator in ESTIMATORS.items()}
    given = {name: value for name, value in vars(args).items() if any(name in each for each in known.values())}
    for name in given.keys() - known[task].keys():
        raise MinibertError(f"{flag(name)} does not apply to --task {task}")
    return given | ({"label_words": dict(args.label_words)} if "label_words" in given else {})


def deciding(args: Namespace, task: str) -> dict[str, Any]:
    """The flags that change how a classifier's scores become labels."""
    given = {name: vars(args).get(name) for name in ("threshold", "min_score")}
    given["label_words"] = dict(vars(args).get("label_words", ())) or None
    given = {name: value for name, value in given.items() if value is not None}
    for name in given if task != "classify" else ():
        raise MinibertError(f"{flag(name)} is for a classifier, and this is a {ESTIMATORS[task].__name__.lower()}")
    return given
