"""Write a model for ONNX Runtime, and run it there before it counts as written."""

import copy
import json
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tokenizers
import torch
from torch.nn.utils.rnn import pad_sequence

from ..checkpoint.atomic import SAVED, SAVING, replacing
from ..checkpoint.claims import LOCK_FILE
from ..checkpoint.outputs import holds_model
from ..errors import MinibertError, argument, check_choice, import_extra, some
from ..finetuning.models import FittedModel
from ..inference import Document, pack
from ..model.modern import ModernConfig
from ..runtime import evaluating
from ..text.inputs import CONTEXT_WINDOWS, InputFormat, Inputs
from ..text.sequences import Tokens
from ..text.standalone import standalone_tokenizer
from .graph import INPUTS, pools_windows, write_graph

GRAPH_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
LABELS_FILE = "labels.json"
TOLERANCES = {"fp32": 1e-4, "int8": 0.25}  # as a share of the task's `answer_scale`
TRIAL_TEXTS = [
    "Yes.",
    "Where is the café, and when does it open?",
    "Prices rose 3% {separator} in May. " * 3,  # In a text, a special token's name must be plain text.
    "It went on. " * 200,
]


class Trial(NamedTuple):
    """One call of the graph."""

    rows: list[Tokens]
    answers: np.ndarray  # what the network itself gives, with the graph's outputs laid end to end


def export(model: FittedModel, out: Path, precision: str, overwrite: bool) -> dict[str, str | float]:
    check_choice("precision", precision, TOLERANCES)
    _check_form(model.form)
    _check_output(out, overwrite)
    import_extra("onnx", "onnx")
    import_extra("onnxruntime", "onnx")
    if any(weight.dtype != torch.float32 for weight in model.network.parameters()):
        model = replace(model, network=copy.deepcopy(model.network).float())  # The graph is always written in fp32.
    with replacing(out) as staging:
        graph_path = staging / GRAPH_FILE
        write_graph(model, graph_path)
        standalone_tokenizer(model.tokenizer, model.form).save(str(staging / TOKENIZER_FILE))
        settings = json.dumps(model.task.serving_settings(), indent=2)
        (staging / LABELS_FILE).write_text(f"{settings}\n", encoding="utf-8")

        singles = [text.format(separator=model.tokenizer.show(model.tokenizer.sep)) for text in TRIAL_TEXTS]
        texts = _paired(singles, model.form) if model.form.pairs else singles
        inputs = model.inputs(texts) if model.form.pairs else Inputs(texts, model.form, model.tokenizer, [])
        _check_tokenizer(staging / TOKENIZER_FILE, texts, inputs)
        trials = _trials(model, inputs)
        # The graph is always checked in fp32 first, so that rounding cannot hide a wrong one.
        difference = _check_graph(graph_path, "fp32", trials, model.task.answer_scale)
        if precision == "int8":
            _quantize(graph_path, is_gated=isinstance(model.network.config, ModernConfig))
            difference = _check_graph(graph_path, "int8", trials, model.task.answer_scale)
        size = graph_path.stat().st_size
    return {"out": str(out), "precision": precision, "bytes": size, "difference": difference}


def _paired(texts: list[str], form: InputFormat) -> list[tuple[str, str]]:
    """Each text takes the place in a pair that may be long."""
    if form.long == CONTEXT_WINDOWS:
        return [("Why?", text) for text in texts]
    return [(text, "And then?") for text in texts]


def _check_form(form: InputFormat) -> None:
    if form.per_label:
        raise MinibertError(
            f"a model trained with {argument('aux', form.aux)} reads each text once per label, which one graph "
            "cannot: distill it, and export the student"
        )
    if form.long == "head-tail":
        raise MinibertError(
            f"tokenizer.json cannot cut the middle out of a text, as {argument('long', 'head-tail')} does: "
            "train with head, tail or windows"
        )


def _check_output(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if holds_model(out) or not out.is_dir():
        raise MinibertError(f"{out} is a model's folder, or a file: export to a folder of its own")
    if (out / SAVED).is_dir():  # An export was killed while it moved its files into place.
        return
    taken = [name for name in (GRAPH_FILE, TOKENIZER_FILE, LABELS_FILE) if os.path.lexists(out / name)]
    if taken and not (out / GRAPH_FILE).exists():
        raise MinibertError(f"{out} holds no export, and one would replace its {some(taken)}: choose another folder")
    # An export that was killed earlier than that has left only its lock and its staging folder.
    is_empty = all(path.name in (LOCK_FILE, SAVING) for path in out.iterdir())
    if not is_empty and not overwrite:
        raise MinibertError(f"{out} is not empty: choose another folder, or pass {argument('overwrite', True)}")


def _check_tokenizer(path: Path, texts: list[str] | list[tuple[str, str]], inputs: Inputs) -> None:
    written = tokenizers.Tokenizer.from_file(str(path))
    for row, length in enumerate(inputs.lengths()):
        if inputs.form.pairs and length > inputs.form.max_length:
            continue  # Each tokenizer cuts a pair in its own way.
        ours = inputs.sequences(row)[0]
        [theirs] = written.encode_batch([texts[row]])
        if theirs.ids != ours.ids.tolist() or theirs.type_ids != ours.segments.tolist():
            raise MinibertError("tokenizer.json would give other ids than the model's tokenizer: nothing is exported")


def _trials(model: FittedModel, inputs: Inputs) -> list[Trial]:
    documents = [inputs.sequences(row) for row in range(len(inputs))]
    if pools_windows(model):  # Then all the rows of a call belong to one text.
        return [_trial(model, [document]) for document in documents]
    return [_trial(model, documents)]


def _trial(model: FittedModel, documents: Sequence[Document]) -> Trial:
    network = model.network
    with evaluating(network, gradients=False):
        batch, windows = pack(documents, next(network.parameters()).device)
        outputs = [network(batch)]
        if pools_windows(model):
            outputs.append(network(batch, windows))
        answers = model.task.answer(torch.cat(outputs).cpu())
    return Trial([tokens for document in documents for tokens in document], answers.numpy())


def _check_graph(path: Path, precision: str, trials: list[Trial], answer_scale: float) -> float:
    """The largest difference between ONNX Runtime's answers and the network's, if that is small enough."""
    difference = _largest_difference(path, trials) / answer_scale
    if difference <= TOLERANCES[precision]:
        return difference
    message = f"in {precision}, ONNX Runtime's answers differ by {difference:.2g}: nothing is exported"
    if precision == "fp32":
        message += "; if you have changed the attention, make the same change to `masked` in export/graph.py"
    raise MinibertError(message)


def _largest_difference(path: Path, trials: list[Trial]) -> float:
    """The session holds the file open, and ends with this function."""
    session = import_extra("onnxruntime", "onnx").InferenceSession(str(path), providers=["CPUExecutionProvider"])
    largest = 0.0
    for rows, expected in trials:
        ids = _padded([tokens.ids for tokens in rows])
        mask = _padded([np.ones_like(tokens.ids) for tokens in rows])
        segments = _padded([tokens.segments for tokens in rows])
        outputs = session.run(None, dict(zip(INPUTS, (ids, mask, segments), strict=True)))
        # An output for each token is [rows, length, answers], and the network's own has no padding.
        answers = np.concatenate([output[mask > 0] if output.ndim == 3 else output for output in outputs])
        differences = np.nan_to_num(abs(answers - expected), nan=np.inf)
        largest = max(largest, float(differences.max()))
    return largest


def _padded(rows: list[np.ndarray]) -> np.ndarray:  # [rows, longest]
    return pad_sequence([torch.from_numpy(row) for row in rows], batch_first=True).numpy()


def _quantize(path: Path, is_gated: bool) -> None:
    """Round the weights to int8 in place, with the embeddings, which are most of a small model."""
    quantization = import_extra("onnxruntime.quantization", "onnx")
    in_fp32 = []
    if is_gated:
        # ONNX Runtime rounds a layer's whole input on one scale. A gate makes a few numbers so large that the rest
        # would round to 0, so the layer after it is not rounded.
        names = [node.name for node in import_extra("onnx", "onnx").load(path).graph.node]
        in_fp32 = [name for name in names if "/contract/" in name]
    handler = logging.NullHandler()  # It logs through the root logger, which would otherwise gain a handler for good.
    logging.root.addHandler(handler)
    try:
        # A reduced range is seven bits, since eight overflow on AVX2.
        quantization.quantize_dynamic(
            path, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True, nodes_to_exclude=in_fp32
        )
    finally:
        logging.root.removeHandler(handler)
