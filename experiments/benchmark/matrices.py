"""The time that the linear layers' matrix products alone would take, each by the fastest kernel that PyTorch has."""

import json
import math
import timeit
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from .workloads import DTYPES

Shape = tuple[int, int, int]  # rows, inner, columns


class Matrices:
    """At the model's own shapes, with `rows` tokens in a pass. Each product counts at the best time that it has had."""

    def __init__(self, model: str, rows: int, precision: str, *, training: bool) -> None:
        config = json.loads(Path(model, "config.json").read_text())
        hidden, wide, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
        self.rows, self.dtype, self.counts = rows, DTYPES.get(precision, torch.int8), Counter[Shape]()
        for inputs, outputs in ((hidden, 3 * hidden), (hidden, hidden), (hidden, wide), (wide, hidden)):
            gradients = [(rows, outputs, inputs), (outputs, rows, inputs)] if training else []
            for shape in [(rows, inputs, outputs), *gradients]:
                self.counts[shape] += layers if outputs == 3 * hidden else layers - 1  # the last: for [CLS] alone
        self.best = dict.fromkeys(self.counts, math.inf)

    def time_again(self) -> None:
        for rows, inner, columns in self.counts:
            x, weight = (torch.randn(size, inner).mul(16).to(self.dtype) for size in (rows, columns))
            seconds = min(timeit.timeit(product, number=1) for product in _products(x, weight))
            self.best[rows, inner, columns] = min(seconds, self.best[rows, inner, columns])

    @property
    def seconds_per_token(self) -> float:
        return sum(count * self.best[shape] for shape, count in self.counts.items()) / self.rows


def _products(x: Tensor, weight: Tensor) -> list[Callable[[], Tensor]]:
    turned = weight.T.contiguous()
    if x.dtype != torch.int8:
        products = [lambda: x @ weight.T, lambda: x @ turned]
        if torch.backends.mkldnn.is_available():
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
            products.append(lambda: torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], ""))
        return products
    onednn, scales, zeros = torch.ops.onednn, torch.ones(len(weight)), torch.zeros(len(weight), dtype=torch.long)
    pointwise, to_float = ((1, 1), (0, 0), (1, 1), 1), (1.0, 0, torch.float32, "none", (), "")
    matrix = onednn.qlinear_prepack(weight, None)
    unsigned = x.view(torch.uint8)
    products = [lambda: onednn.qlinear_pointwise(unsigned, 1.0, 0, matrix, scales, zeros, None, *to_float)]
    if torch.cpu._is_vnni_supported():  # elsewhere this is a plain loop
        return [*products, lambda: torch._int_mm(x, turned)]
    filters = onednn.qconv_prepack(weight[:, :, None, None], scales, 1.0, 0, *pointwise, None)
    image = unsigned[None, None].permute(0, 3, 1, 2)
    products.append(lambda: onednn.qconv_pointwise(image, 1.0, 0, filters, scales, zeros, None, *pointwise, *to_float))
    return products
