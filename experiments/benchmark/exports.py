"""Our own ONNX export as a contender. It is run by its `serve.py`, so its process imports no minibert."""

import runpy
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .peers import threads

EXPORTS = {"minibert export": "fp32", "minibert export int8": "int8"}  # and their precisions


def folder_of(name: str, model: str) -> Path:
    return Path(model, f"export-{EXPORTS[name]}")


def write(name: str, model: str) -> None:
    from minibert import Classifier

    Classifier.load(model, device="cpu").export(folder_of(name, model), precision=EXPORTS[name], overwrite=True)


def predictor(name: str, model: str) -> Callable[[list[str]], np.ndarray]:
    """A function from texts to scores."""
    script = runpy.run_path(str(folder_of(name, model) / "serve.py"))
    return script["Model"](threads=threads()).scores
