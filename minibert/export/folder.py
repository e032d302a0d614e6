"""Write a model for ONNX Runtime, and run it there before it counts as written."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch

from ..checkpoint.atomic import replacing
from ..checkpoint.outputs import holds_model
from ..errors import MinibertError, argument, check_choice, import_extra, some
from ..finetuning.models import FittedModel
from ..inference import pack
from ..runtime import evaluating
from ..text.inputs import Inputs
from ..text.sequences import Tokens
from ..text.standalone import standalone_tokenizer
from .graph import INPUTS, Graph, write_graph

FILES = ("model.onnx", "tokenizer.json", "labels.json")
TOLERANCES = {"fp32": 1e-4, "int8": 0.25}  # of a probability, or of a regressor's scale
TRIALS = [
    "Yes.",
    "Where is the café, and when does it open?",
    "Prices rose 3% [SEP] in May. " * 3,
    "It went on. " * 200,
]


def export(parts: FittedModel, out: Path, precision: str, overwrite: bool) -> dict[str, Any]:
    check_choice("precision", precision, TOLERANCES)
    _check_form(parts)
    _check_output(out, overwrite)
    import_extra("onnx", "onnx")
    runtime, task = import_extra("onnxruntime", "onnx"), parts.task
    with replacing(out) as staging:
        path = staging / "model.onnx"
        graph = Graph(parts.network, task.answer, _pools_windows(parts))
        write_graph(graph, task.answer_name, path)
        standalone_tokenizer(parts.tokenizer, parts.form).save(str(staging / "tokenizer.json"))
        described = task.serving_settings()
        (staging / "labels.json").write_text(json.dumps(described, indent=2) + "\n", encoding="utf-8")
        trials = _trials(parts, tokenizers.Tokenizer.from_file(str(staging / "tokenizer.json")))
        for step in ("fp32", "int8")[: 1 + (precision == "int8")]:  # so that rounding cannot hide a wrong graph
            if step == "int8":
                _quantize(path)
            session = runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
            difference = max(_difference(session, *trial) for trial in trials) / task.answer_scale
            del session  # it holds the file
            if not difference <= TOLERANCES[step]:
                raise MinibertError(
                    f"in {step}, ONNX Runtime's answers differ by {difference:.2g}: nothing is exported"
                )
        size = path.stat().st_size
    return {"out": str(out), "precision": precision, "bytes": size, "difference": difference}


def _pools_windows(parts: FittedModel) -> bool:
    return parts.form.long == "windows" and not parts.task.is_per_token


def _check_form(parts: FittedModel) -> None:
    if parts.form.per_label:
        raise MinibertError(
            f"a model trained with {argument('aux', parts.form.aux)} reads each text once per label, which one graph "
            "cannot: distill it, and export the student"
        )
    if parts.form.long == "head-tail":
        raise MinibertError(
            f"tokenizer.json cannot cut the middle out of a text, as {argument('long', 'head-tail')} does: "
            "train with head, tail or windows"
        )


def _check_output(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if holds_model(out) or not out.is_dir():
        raise MinibertError(f"{out} is a model's folder, or a file: export to a folder of its own")
    if not (out / FILES[0]).exists() and (theirs := [name for name in FILES if os.path.lexists(out / name)]):
        raise MinibertError(f"{out} holds no export, and one would replace its {some(theirs)}: choose another folder")
    if any(out.iterdir()) and not overwrite:
        raise MinibertError(f"{out} is not empty: choose another folder, or pass {argument('overwrite', True)}")


def _trials(parts: FittedModel, written: tokenizers.Tokenizer) -> list[tuple[list[Tokens], list[np.ndarray]]]:
    """The rows of some calls, each with what the network itself answers."""
    texts: list[Any] = [(text, "And then?") for text in TRIALS] if parts.form.pairs else TRIALS
    inputs = Inputs(texts, parts.form, parts.tokenizer, [])
    documents = [inputs.sequences(row) for row in range(len(texts))]
    for text, length, (tokens, *_) in zip(texts, inputs.lengths(), documents, strict=True):
        [encoded] = written.encode_batch([text])
        is_comparable = length <= parts.form.max_length or not parts.form.pairs  # each cuts a pair in its own way
        if is_comparable and (encoded.ids, encoded.type_ids) != (tokens.ids.tolist(), tokens.segments.tolist()):
            raise MinibertError("tokenizer.json would give other ids than the model's tokenizer: nothing is exported")
    has_windows, trials = _pools_windows(parts), []
    with evaluating(network := parts.network, gradients=False):
        for call in [[document] for document in documents] if has_windows else [documents]:
            batch, windows = pack(call, next(network.parameters()).device)
            outputs = [network(batch), network(batch, windows)] if has_windows else [network(batch)]
            rows = [tokens for document in call for tokens in document]
            trials.append((rows, [parts.task.answer(each.cpu()).numpy() for each in outputs]))
    return trials


def _difference(session: Any, rows: list[Tokens], expected: list[np.ndarray]) -> float:
    columns = ([each.ids for each in rows], [np.ones_like(each.ids) for each in rows], [each.segments for each in rows])
    padded = [torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, each)), True).numpy() for each in columns]
    outputs = session.run(None, dict(zip(INPUTS, padded, strict=True)))
    found = np.concatenate([each[padded[1] > 0] if each.ndim == 3 else each for each in outputs])
    return float(np.nan_to_num(abs(found - np.concatenate(expected)), nan=np.inf).max())


def _quantize(path: Path) -> None:
    """The embeddings too, which are most of a small model. Seven bits, since eight overflow on AVX2."""
    quantization = import_extra("onnxruntime.quantization", "onnx")
    # It logs through the root logger, which would then be given a handler for good.
    logging.root.addHandler(quiet := logging.NullHandler())
    try:
        quantization.quantize_dynamic(path, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
    finally:
        logging.root.removeHandler(quiet)
