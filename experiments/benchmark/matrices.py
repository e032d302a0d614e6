"""The time that the linear layers' matrix products alone would take, each by the fastest kernel that PyTorch has."""

import json
import timeit
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from .workloads import DTYPES


def seconds_per_token(model: str, rows: int, precision: str, *, training: bool) -> float:
    """At the model's own shapes, with `rows` tokens in a pass."""
    config = json.loads(Path(model, "config.json").read_text())
    hidden, wide, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    # In the last layer, all but the first product are for [CLS] alone.
    counts = [(hidden, 3 * hidden, layers), (hidden, hidden, layers - 1), (hidden, wide, layers - 1)]
    total = 0.0
    for inputs, outputs, count in [*counts, (wide, hidden, layers - 1)]:
        shapes = [(rows, inputs, outputs), (rows, outputs, inputs), (outputs, rows, inputs)]  # forward, and 2 gradients
        total += count * sum(_fastest(*shape, precision) for shape in shapes[: 3 if training else 1])
    return total / rows


def _fastest(rows: int, inner: int, columns: int, precision: str) -> float:
    x, weight = (torch.randn(size, inner).mul(16).to(DTYPES.get(precision, torch.int8)) for size in (rows, columns))
    return min(min(timeit.repeat(product, number=1, repeat=4)) for product in _products(x, weight))


def _products(x: Tensor, weight: Tensor) -> list[Callable[[], Tensor]]:
    turned = weight.T.contiguous()
    if x.dtype != torch.int8:
        products = [lambda: x @ weight.T, lambda: x @ turned]
        if torch.backends.mkldnn.is_available():
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
            products.append(lambda: torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], ""))
        return products
    if torch.cpu._is_vnni_supported():  # elsewhere this is a plain loop
        return [lambda: torch._int_mm(x, turned)]
    onednn, scales, zeros = torch.ops.onednn, torch.ones(len(weight)), torch.zeros(len(weight), dtype=torch.long)
    pointwise, to_float = ((1, 1), (0, 0), (1, 1), 1), (1.0, 0, torch.float32, "none", (), "")
    matrix = onednn.qlinear_prepack(weight, None)
    filters = onednn.qconv_prepack(weight[:, :, None, None], scales, 1.0, 0, *pointwise, None)
    unsigned = x.view(torch.uint8)
    image = unsigned[None, None].permute(0, 3, 1, 2)
    return [
        lambda: onednn.qlinear_pointwise(unsigned, 1.0, 0, matrix, scales, zeros, None, *to_float),
        lambda: onednn.qconv_pointwise(image, 1.0, 0, filters, scales, zeros, None, *pointwise, *to_float),
    ]
