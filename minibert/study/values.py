"""The names of the values inside the encoder, and what each one means.

A value is the output of some module. In a layer of ModernBERT's or of the user's, that module may have another role:
before attention, `attention_norm` no longer gives the residual stream. A layer's class cannot tell us that, so
`is_as_named` looks at what its modules were given.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import MinibertError

# Our name for each value, and the path to the module that gives it. An empty path is the embeddings or layer itself.
EMBEDDING_VALUES = {"word": "word", "position": "position", "segment": "segment", "output": ""}
LAYER_VALUES = {
    "head_outputs": "attention.output",  # as one term for each head
    "attention_output": "attention",
    "after_attention": "attention_norm",
    "pre_activations": "feed_forward.expand",
    "activations": "feed_forward.activation",
    "feed_forward_output": "feed_forward",
    "output": "",
}
KERNEL_VALUES = ("query", "key", "value", "scores", "weights", "heads")  # `explicit` names these
KERNEL = "attention.kernel"
MIXED = "attention, unchanged"  # what that module gave before any intervention
PATHS = EMBEDDING_VALUES | LAYER_VALUES
WATCHED = (*PATHS.values(), "feed_forward.contract", "feed_forward_norm", "dropout")  # for `is_as_named`

# Why a value may be lacking, besides that its module does not run exactly once.
REASONS = {
    "position": "this model adds no vector for a position, as ModernBERT does not",
    "segment": "this model adds no vector for a segment, as DistilBERT and ModernBERT do not",
    "head_outputs": "attention does not end with a plain nn.Linear, called output, of what its kernel returns",
    "after_attention": (
        "attention_norm gives the residual stream only in a post-norm layer, and this is not one "
        "(in ModernBERT, add attention_output to the layer's input)"
    ),
    "pre_activations": (
        "the output of feed_forward.expand does not go straight to feed_forward.activation, "
        "or is not one number for each activation (ModernBERT has a gate for each too)"
    ),
    "activations": "the output of feed_forward.activation does not go straight to feed_forward.contract",
}


class Call(NamedTuple):
    """One run of a module."""

    given: Tensor | None  # its first argument
    output: Tensor


def value_names(layers: int) -> list[str]:
    """Every name, from the embeddings up."""
    names = [f"embeddings.{kind}" for kind in EMBEDDING_VALUES]
    for layer in range(layers):
        names += [f"layers.{layer}.{kind}" for kind in (*KERNEL_VALUES, *LAYER_VALUES)]
    return names


def kind_of(name: str) -> str:
    """The last part of a name: "weights", of "layers.0.weights"."""
    return name.rpartition(".")[2]


def is_by_head(name: str) -> bool:
    """Such a value is [heads, tokens, size]. The others are [tokens, size]."""
    return kind_of(name) in (*KERNEL_VALUES, "head_outputs")


def module_path(name: str) -> str:
    """The path from the encoder to the module that gives a value."""
    place, _, kind = name.rpartition(".")
    path = "attention" if kind in KERNEL_VALUES else PATHS[kind]
    return f"{place}.{path}" if path else place


def unknown_value(name: str, layers: int) -> MinibertError:
    """The error for a name that is misspelt, or for a value that this network does not have."""
    if name not in value_names(layers):
        in_embeddings = ",".join(EMBEDDING_VALUES)
        in_layers = ",".join((*KERNEL_VALUES, *LAYER_VALUES))
        return MinibertError(
            f"no value is called {name!r}: there are embeddings.{{{in_embeddings}}} and layers.N.{{{in_layers}}}, "
            f"with N from 0 to {layers - 1}; ids and logits are a trace's attributes, as in trace.mlm_logits"
        )
    reason = f"{module_path(name)} is missing, is shared between layers, or does not run exactly once"
    if kind_of(name) in KERNEL_VALUES:
        reason = (
            f"no kernel shows it to an argument called tap, once for each sequence, as `explicit` does; or {reason}"
        )
    elif kind_of(name) in REASONS:
        reason = f"{REASONS[kind_of(name)]}; or {reason}"
    return MinibertError(f"{name} cannot be reached, since {reason}")


def is_as_named(kind: str, calls: Mapping[str, list[Call]]) -> bool:
    """Whether a value was what its name says, in one pass. `calls` has each module's, by its path."""
    once = {path: made[0] for path, made in calls.items() if len(made) == 1}
    if kind in KERNEL_VALUES:
        return KERNEL in once and f"{KERNEL}.{kind}" in once
    if kind == "head_outputs":
        return _mixes_heads(once.get(KERNEL), once.get("attention.output"), once.get(MIXED))
    if kind == "after_attention":
        return _is_post_norm(once, calls.get("dropout", []))
    if kind == "pre_activations":
        expand, activation = once.get("feed_forward.expand"), once.get("feed_forward.activation")
        return _feeds(expand, activation) and _keeps_shape(activation)
    if kind == "activations":
        return _feeds(once.get("feed_forward.activation"), once.get("feed_forward.contract"))
    return PATHS[kind] in once


def _feeds(earlier: Call | None, later: Call | None) -> bool:
    return earlier is not None and later is not None and _is_same(earlier.output, later.given)


def _mixes_heads(kernel: Call | None, linear: Call | None, attention: Call | None) -> bool:
    """Whether the linear module was given the heads side by side, and gave the output of attention."""
    if kernel is None or linear is None or attention is None:
        return False
    return _is_same(kernel.output.flatten(1), linear.given) and _is_same(linear.output, attention.output)


def _keeps_shape(call: Call | None) -> bool:
    return call is not None and call.given is not None and call.given.shape == call.output.shape


def _is_post_norm(once: Mapping[str, Call], dropouts: list[Call]) -> bool:
    """Whether each norm was given the residual stream plus a branch, and the stream went on from the first norm."""
    if not {"", "attention", "attention_norm", "feed_forward", "feed_forward_norm"} <= once.keys():
        return False
    stream = once[""].given
    for path in ("attention", "feed_forward"):
        branch = once[path].output
        for dropout in dropouts:
            if dropout.given is branch:
                branch = dropout.output
        if stream is None or not isinstance(branch, Tensor) or branch.shape != stream.shape:
            return False
        norm = once[f"{path}_norm"]
        if not _is_same(stream + branch, norm.given):
            return False
        stream = norm.output
    return True


def _is_same(expected: Tensor, found: Tensor | None) -> bool:
    if found is None or found.shape != expected.shape:
        return False
    # The quick tests settle nearly every case. An intervention can leave NaN, which is not equal to itself.
    return found is expected or torch.equal(found, expected) or found.allclose(expected.to(found), equal_nan=True)
