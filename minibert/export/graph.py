"""A network as one ONNX graph. Other runtimes want a rectangle, so here padding is read, and masked."""

import copy
import math
import warnings
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..model.attention import Attention, is_near
from ..model.heads import ClassifierModel, TaggerModel
from .int8 import quantize
from .servable import PooledEncoder, Servable

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
OPSET = 17  # the first with LayerNorm


class PaddedBatch(NamedTuple):
    """What the encoder needs of a `Batch`, for rows of one length."""

    ids: Tensor  # [rows × length]
    segments: Tensor  # [rows × length]
    positions: Tensor  # [rows × length]
    padding: Tensor  # [rows, length] 0 at a token, and far below 0 after the last


def masked(qkv: Tensor, batch: PaddedBatch, dropout: float, window: int | None = None) -> Tensor:
    """`explicit` for all rows at once. After an edit there, every export is refused until this one matches it."""
    heads, head_size = map(int, qkv.shape[-2:])
    length = batch.padding.shape[1]
    qkv = qkv.reshape(-1, length, 3, heads, head_size).permute(2, 0, 3, 1, 4)
    query, key, value = qkv[0], qkv[1], qkv[2]  # each [rows, heads, length, head_size]
    scores = query @ key.transpose(2, 3) / math.sqrt(head_size)  # [rows, heads, length, length]
    if window is not None:
        scores = scores.masked_fill(~is_near(length, window, qkv.device), -math.inf)
    weights = (scores + batch.padding[:, None, None]).softmax(dim=3)
    return (weights @ value).transpose(1, 2).reshape(-1, heads, head_size)


def pools_windows(model: Servable) -> bool:
    """Whether the graph has a second output, for which all its rows are the windows of one text."""
    return model.form.long == "windows" and not isinstance(model.network, TaggerModel)


class Graph(nn.Module):
    """A copy of the network, between padded ids and the model's answers."""

    def __init__(self, model: Servable, precision: str) -> None:
        super().__init__()
        self.network = copy.deepcopy(model.network).cpu()
        self.output = model.output
        self.pools_windows = pools_windows(model)
        if precision == "int8":
            quantize(self.network.encoder, model.tokenizer, model.form.max_length)
        for module in self.network.modules():
            if isinstance(module, Attention):
                module.kernel = masked

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> list[Tensor]:
        rows, length = input_ids.shape  # as the other two inputs
        positions = torch.arange(length).expand(rows, length)
        if not self.network.config.segments:  # An unused input would be dropped, but every graph takes the same three.
            input_ids = input_ids + 0 * token_type_ids
        batch = PaddedBatch(
            ids=input_ids.reshape(-1),
            segments=token_type_ids.reshape(-1),
            positions=positions.reshape(-1),
            padding=(attention_mask.float() - 1) * 1e30,
        )
        network = self.network
        if isinstance(network, TaggerModel):
            return [self.output(network(batch)).reshape(rows, length, -1)]
        x = network.pooler(_pool(network, batch, attention_mask))  # [rows, hidden]
        vectors = [x, x.amax(dim=0, keepdim=True)] if self.pools_windows else [x]
        return [self.output(network.classifier(each)) for each in vectors]


def _pool(network: ClassifierModel | PooledEncoder, batch: PaddedBatch, mask: Tensor) -> Tensor:
    """`pool`, for padded rows: [rows, hidden]."""
    rows, length = mask.shape
    if network.pooling in ("cls", "sep"):
        starts = torch.arange(rows) * length
        place = 0 if network.pooling == "cls" else mask.sum(dim=1) - 1
        return network.encoder(batch, starts + place)
    x = network.encoder(batch).reshape(rows, length, -1)
    if network.pooling == "max":
        return (x + batch.padding[..., None]).amax(dim=1)
    return (x * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def write_graph(model: Servable, path: Path, precision: str) -> None:
    answer = model.output_name
    outputs = [answer, f"document_{answer}"] if pools_windows(model) else [answer]
    token_axes = {0: "rows", 1: "length"}
    axes = dict.fromkeys(INPUTS, token_axes)
    axes[answer] = token_axes if isinstance(model.network, TaggerModel) else {0: "texts"}
    ids = torch.ones(2, 3, dtype=torch.int64)
    example = (ids, torch.ones_like(ids), torch.zeros_like(ids))
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # The tracer's doubts are settled by running what it wrote.
        torch.onnx.export(
            Graph(model, precision).eval(),
            example,
            str(path),
            input_names=list(INPUTS),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
