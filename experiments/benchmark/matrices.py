"""The time that the linear layers' matrix products alone would take, each by the fastest kernel that PyTorch has."""

import math
import timeit
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ..runner.records import read_json
from .workloads import DTYPES

Shape = tuple[int, int, int]  # of [rows, inner] @ [inner, columns]
Product = Callable[[], Tensor]


class Matrices:
    """At the model's own shapes, with `rows` tokens in a pass. Each product counts at the best time that it has had."""

    def __init__(self, model: str, rows: int, precision: str, *, training: bool) -> None:
        self.rows = rows
        self.dtype = torch.int8 if precision == "int8" else DTYPES[precision]
        self.counts = _count_products(model, rows, training)
        self.best_seconds = dict.fromkeys(self.counts, math.inf)

    def time_again(self) -> None:
        for shape in self.counts:
            rows, inner, columns = shape
            x = torch.randn(rows, inner).mul(16).to(self.dtype)
            weight = torch.randn(columns, inner).mul(16).to(self.dtype)
            products = _int8_products(x, weight) if self.dtype == torch.int8 else _float_products(x, weight)
            seconds = [timeit.timeit(product, number=1) for product in products]
            self.best_seconds[shape] = min(self.best_seconds[shape], *seconds)

    @property
    def seconds_per_token(self) -> float:
        return sum(count * self.best_seconds[shape] for shape, count in self.counts.items()) / self.rows


def _count_products(model: str, rows: int, training: bool) -> Counter[Shape]:
    config = read_json(Path(model, "config.json"))
    hidden, wide, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    # (inputs, outputs, how many layers). In the last layer, all but the first are computed for [CLS] alone.
    linears = [
        (hidden, 3 * hidden, layers),
        (hidden, hidden, layers - 1),
        (hidden, wide, layers - 1),
        (wide, hidden, layers - 1),
    ]
    counts: Counter[Shape] = Counter()
    for inputs, outputs, count in linears:
        counts[rows, inputs, outputs] += count
        if training:
            counts[rows, outputs, inputs] += count  # the input's gradient
            counts[outputs, rows, inputs] += count  # the weight's gradient
    return counts


def _float_products(x: Tensor, weight: Tensor) -> list[Product]:
    transposed = weight.T.contiguous()
    products = [lambda: x @ weight.T, lambda: x @ transposed]
    if torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], ""))
    return products


def _int8_products(x: Tensor, weight: Tensor) -> list[Product]:
    onednn = torch.ops.onednn
    unsigned = x.view(torch.uint8)
    scales = torch.ones(len(weight))
    zeros = torch.zeros(len(weight), dtype=torch.long)
    to_float = (1.0, 0, torch.float32, "none", (), "")  # The output is not quantized, and has no activation.
    packed = onednn.qlinear_prepack(weight, None)
    products = [lambda: onednn.qlinear_pointwise(unsigned, 1.0, 0, packed, scales, zeros, None, *to_float)]
    if torch.cpu._is_vnni_supported():  # Without VNNI, `_int_mm` is a plain loop.
        transposed = weight.T.contiguous()
        return [*products, lambda: torch._int_mm(x, transposed)]
    # A 1×1 convolution is the same product, by another kernel.
    pointwise = ((1, 1), (0, 0), (1, 1), 1)  # stride, padding, dilation and groups
    filters = onednn.qconv_prepack(weight[:, :, None, None], scales, 1.0, 0, *pointwise, None)
    image = unsigned[None, None].permute(0, 3, 1, 2)  # [1, inner, 1, rows]
    products.append(lambda: onednn.qconv_pointwise(image, 1.0, 0, filters, scales, zeros, None, *pointwise, *to_float))
    return products
