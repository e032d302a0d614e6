"""A fine-tuned network as one ONNX graph. Other runtimes want a rectangle, so here padding is read, and masked."""

import copy
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..model.attention import Attention
from ..model.heads import FineTunedModel, TaggerModel

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
OPSET = 17  # the first with LayerNorm


class Rectangle(NamedTuple):
    """What the encoder needs of a `Batch`."""

    ids: Tensor  # [rows × length]
    segments: Tensor
    positions: Tensor
    padding: Tensor  # [rows, length] 0 at a token, and far below 0 after the last


def masked(qkv: Tensor, batch: Rectangle, dropout: float) -> Tensor:
    """The explicit kernel, for all rows at once."""
    heads, size = map(int, qkv.shape[-2:])
    parts = qkv.reshape(-1, batch.padding.shape[1], 3, heads, size).permute(2, 0, 3, 1, 4)
    query, key, value = parts[0], parts[1], parts[2]  # each [rows, heads, length, head_size]
    scores = query @ key.transpose(2, 3) / math.sqrt(size) + batch.padding[:, None, None]
    return (scores.softmax(dim=3) @ value).transpose(1, 2).reshape(-1, heads, size)


class Graph(nn.Module):
    """A copy of the network, between padded ids and its answers."""

    def __init__(self, network: FineTunedModel, answer: Callable[[Tensor], Tensor], has_windows: bool) -> None:
        super().__init__()
        self.network: Any = copy.deepcopy(network).cpu().eval()
        self.answer, self.has_windows = answer, has_windows
        for attention in (module for module in self.network.modules() if isinstance(module, Attention)):
            attention.kernel = masked  # type: ignore[assignment]

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> list[Tensor]:
        """Each input is [rows, length]. With windows, a second answer takes all rows for the windows of one text."""
        network, (rows, length) = self.network, input_ids.shape
        positions = torch.arange(length).expand(rows, length)
        flat = (each.reshape(-1) for each in (input_ids, token_type_ids, positions))
        batch = Rectangle(*flat, (attention_mask.float() - 1) * 1e30)  # type: ignore[call-arg]
        if isinstance(network, TaggerModel):
            return [self.answer(network(batch)).reshape(rows, length, -1)]
        x = network.pooler(self._pool(batch, attention_mask))  # [rows, hidden]
        vectors = [x, x.amax(dim=0, keepdim=True)] if self.has_windows else [x]
        return [self.answer(network.classifier(each)) for each in vectors]

    def _pool(self, batch: Rectangle, mask: Tensor) -> Tensor:
        encoder, pooling, (rows, length) = self.network.encoder, self.network.pooling, mask.shape
        if pooling in ("cls", "sep"):
            return encoder(batch, torch.arange(rows) * length + (0 if pooling == "cls" else mask.sum(dim=1) - 1))
        x = encoder(batch).reshape(rows, length, -1)
        if pooling == "max":
            return (x + batch.padding[..., None]).amax(dim=1)
        return (x * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def write_graph(graph: Graph, output: str, path: Path) -> None:
    example = tuple(torch.full((2, 3), value) for value in (1, 1, 0))
    axes = {name: {0: "rows", 1: "length"} for name in INPUTS}
    axes[output] = axes[INPUTS[0]] if isinstance(graph.network, TaggerModel) else {0: "texts"}
    outputs = [output, f"document_{output}"] if graph.has_windows else [output]
    names: dict[str, Any] = {"input_names": list(INPUTS), "output_names": outputs, "dynamic_axes": axes}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer's doubts are settled by running what it wrote
        torch.onnx.export(graph.eval(), example, str(path), opset_version=OPSET, dynamo=False, **names)
