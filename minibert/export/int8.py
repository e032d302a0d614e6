"""An encoder's weights and products in 8-bit integers, as modules that are traced into the graph.

BERT has a few huge activations. So each token is rounded on a scale of its own, and no text affects another's score.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from ..fast.known import addition
from ..model.batch import Batch
from ..model.encoder import Encoder, FeedForward
from ..model.modern import Gated
from ..runtime import evaluating
from ..text.sequences import join_cut
from ..text.tokenizer import Tokenizer

# Without VNNI, x86 adds each two products of an unsigned and a signed byte in 16 bits. Seven bits cannot overflow.
LARGEST_WEIGHT = 63
AFTER_NORM = ("qkv", "expand")  # the linear layers whose inputs have their huge numbers in a few fixed columns
# Those columns, and the mean of each layer's inputs, belong to the model. So a few texts on any subject show them.
CALIBRATION_TEXTS = [
    "Yes.",
    "Where is the café, and when does it open?",
    "Prices rose 3% in May, the bank said on Tuesday.",
    "I ordered two of these last week and neither of them works!",
    "a slow, sad film that is saved by its lead actor",
    "Who wrote the first novel about a journey to the moon?",
    "Ada Okafor moved from Lagos to Glasgow in 1998. She teaches chemistry there.",
    "Thanks, that was quick. Could you also send me the invoice?",
]


def quantize(encoder: Encoder, tokenizer: Tokenizer, max_length: int) -> None:
    """Replace the encoder's linear layers and embeddings. One that a user has changed stays as it is."""
    batch = Batch.pack([join_cut(tokenizer, tokenizer.encode(text), None, max_length) for text in CALIBRATION_TEXTS])
    # A gate, as ModernBERT has, makes a few numbers so large that the rest would round to 0 in the layer after it.
    steps = [module for module in encoder.modules() if isinstance(module, FeedForward)]
    in_fp32 = [step.contract for step in steps if isinstance(step.activation, Gated)]
    inputs = _inputs_of_linears(encoder, batch)
    for name, module in list(encoder.named_modules()):
        if module in in_fp32 or addition(module):
            continue
        if type(module) is nn.Embedding:
            encoder.set_submodule(name, Int8Embedding(module))
        elif type(module) is nn.Linear and module in inputs:
            encoder.set_submodule(name, Int8Linear(module, torch.cat(inputs[module]), name.endswith(AFTER_NORM)))


def _inputs_of_linears(encoder: Encoder, batch: Batch) -> dict[nn.Module, list[Tensor]]:
    inputs: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def note(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        inputs[module].append(arguments[0].flatten(end_dim=-2))

    hooks = [module.register_forward_pre_hook(note) for module in encoder.modules() if type(module) is nn.Linear]
    with evaluating(encoder, gradients=False):
        encoder(batch)
    for hook in hooks:
        hook.remove()
    return inputs


def _scales(x: Tensor, largest: int) -> Tensor:  # [rows, 1]
    return x.abs().amax(dim=-1, keepdim=True).clamp(min=1e-12) / largest


class Int8Embedding(nn.Module):
    def __init__(self, embedding: nn.Embedding) -> None:
        super().__init__()
        weight = embedding.weight.detach()
        self.scales = nn.Buffer(_scales(weight, 127))  # [rows, 1]
        self.integers = nn.Buffer((weight / self.scales).round().to(torch.int8))  # [rows, hidden]

    def forward(self, ids: Tensor) -> Tensor:
        return self.integers[ids].float() * self.scales[ids]


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, sample: Tensor, smooth: bool) -> None:  # sample: [tokens, inputs]
        super().__init__()
        weight = linear.weight.detach()  # [outputs, inputs]
        # As in SmoothQuant (Xiao et al., 2023), a large column of the inputs shrinks, and its weights grow as much.
        sizes = sample.abs().amax(dim=0)
        excess = (sizes / sizes.median().clamp(min=1e-6)).clamp(min=1).sqrt() if smooth else torch.ones_like(sizes)
        self.shrink = nn.Buffer(1 / excess) if smooth else None  # [inputs]

        scales = _scales(weight * excess, LARGEST_WEIGHT)  # [outputs, 1]
        integers = (weight * excess / scales).round()
        self.integers = nn.Buffer(integers.T.contiguous().to(torch.int8))  # [inputs, outputs]
        self.scales = nn.Buffer(scales.flatten())

        # What rounding the weights takes from the mean output, the bias gives back.
        lost = (weight - integers * scales / excess) @ sample.mean(dim=0)  # [outputs]
        self.bias = nn.Buffer(lost if linear.bias is None else lost + linear.bias.detach())

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        if self.shrink is not None:
            x = x * self.shrink
        token_scales = _scales(x, 127)  # [tokens, 1]
        return IntegerProduct.apply(x / token_scales, self.integers, self.scales) * token_scales + self.bias


class IntegerProduct(torch.autograd.Function):
    """`forward` says what is computed, and `symbolic` which of ONNX's operators compute it."""

    @staticmethod
    def forward(context: Any, x: Tensor, integers: Tensor, scales: Tensor) -> Tensor:
        return x.round() @ integers.float() * scales

    @staticmethod
    def symbolic(graph: Any, x: torch.Value, integers: torch.Value, scales: torch.Value) -> torch.Value:
        one = graph.op("Constant", value_t=torch.tensor(1.0))
        zero = graph.op("Constant", value_t=torch.tensor(128, dtype=torch.uint8))  # The fast kernels want unsigned.
        rounded = graph.op("QuantizeLinear", x, one, zero)
        sums = graph.op("MatMulInteger", rounded, integers, zero)
        return graph.op("Mul", graph.op("Cast", sums, to_i=torch.onnx.TensorProtoDataType.FLOAT), scales)
