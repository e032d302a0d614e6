"""What an export needs to know of a model, whether that was fine-tuned or is a plain encoder."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoint.card import Card
from ..checkpoint.sentence_vectors import VectorRecipe
from ..data.arrays import as_texts
from ..finetuning.models import FittedModel, PretrainedModel
from ..inference import AnyModel, run_batched
from ..model.batch import Batch
from ..model.heads import FineTunedModel, PretrainingModel, pool
from ..runtime import Runtime
from ..text.inputs import InputFormat, Inputs
from ..text.standalone import input_settings
from ..text.tokenizer import Tokenizer


class PooledEncoder(nn.Module):
    """An encoder in the shape of a `ClassifierModel`, whose head leaves each text's vector as it is."""

    def __init__(self, network: PretrainingModel, pooling: str) -> None:
        super().__init__()
        self.config = network.config
        self.pooling = pooling
        self.encoder = network.encoder
        self.pooler = nn.Identity()
        self.classifier = nn.Identity()


@dataclass(frozen=True)
class Servable:
    network: FineTunedModel | PooledEncoder  # in fp32
    tokenizer: Tokenizer
    form: InputFormat
    card: Card
    output: Callable[[Tensor], Tensor]  # what the graph does to the network's outputs
    output_name: str
    script: str  # a file in `script/`
    settings: dict[str, Any]  # that the script reads
    as_texts: Callable[[Any], list]  # checks what a user hands in
    scores: Callable[[list], np.ndarray]  # what the script's `scores` must give
    errors: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of each row of other scores, given the right ones


def servable_model(model: FittedModel) -> Servable:
    task = model.task.as_served()
    model = replace(model, network=_in_fp32(model.network), task=task)

    def scores(texts: list) -> np.ndarray:
        outputs = model.outputs(model.inputs(texts), np.arange(len(texts)), _runtime(model.network), None)
        return task.answer(torch.from_numpy(task.as_logits(outputs))).numpy()

    def errors(served: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return abs(served - expected).reshape(len(expected), -1).max(axis=1) / task.answer_scale

    auxiliary = task.auxiliary_ids(model.form, model.tokenizer)
    return Servable(
        network=model.network,
        tokenizer=model.tokenizer,
        form=model.form,
        card=model.card(),
        output=task.graph_output,
        output_name=task.answer_name,
        script=task.script,
        settings=task.serving_settings() | {"input": input_settings(model.tokenizer, model.form, auxiliary)},
        as_texts=task.as_texts,
        scores=scores,
        errors=errors,
    )


def servable_encoder(model: PretrainedModel, recipe: VectorRecipe) -> Servable:
    """The recipe must have its pooling and its length."""
    assert recipe.pooling and recipe.max_length
    pooling = recipe.pooling
    network = _in_fp32(model.network)
    form = InputFormat(recipe.max_length, pairs=None)

    def output(vectors: Tensor) -> Tensor:
        return F.normalize(vectors) if recipe.normalize else vectors

    def vectors(fast: PretrainingModel, batch: Batch, _windows: Tensor) -> Tensor:
        return output(pool(fast.encoder, batch, pooling))

    def scores(texts: list) -> np.ndarray:
        inputs = Inputs(list(map(recipe.prepared, texts)), form, model.tokenizer, [])
        return run_batched(network, _runtime(network), None, map(inputs.sequences, range(len(texts))), vectors)

    settings = {"task": "embed", "labels": None, "thresholds": None}
    return Servable(
        network=PooledEncoder(network, pooling),
        tokenizer=model.tokenizer,
        form=form,
        card=model.card(),
        output=output,
        output_name="vectors",
        script="texts",
        settings=settings | {"input": input_settings(model.tokenizer, form, [], recipe.lowercase)},
        as_texts=as_texts,
        scores=scores,
        errors=_distances,
    )


def _distances(served: np.ndarray, expected: np.ndarray) -> np.ndarray:  # [texts]
    """From 0 for the same vector to 1 for its opposite, as a probability's error goes from 0 to 1."""
    return np.linalg.norm(served - expected, axis=1) / (2 * np.linalg.norm(expected, axis=1))


def _in_fp32(network: AnyModel) -> AnyModel:
    if all(weight.dtype == torch.float32 for weight in network.parameters()):
        return network
    network = copy.deepcopy(network)
    network.float()
    return network


def _runtime(network: nn.Module) -> Runtime:
    return Runtime.choose(next(network.parameters()).device, "fp32")
