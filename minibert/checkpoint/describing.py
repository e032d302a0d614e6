"""The `Config` of a network as it now stands, or a refusal that names the edit that no `Config` can describe."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any, TypeVar

from torch import nn

from ..errors import MinibertError
from ..model import Attention, Config
from ..model.config import ACTIVATIONS
from ..model.heads import Model
from ..model.modern import Gated, RotaryAttention
from .families import family_of
from .tensors import without_values

Value = TypeVar("Value")
REMEDY = "so a model folder cannot hold it: undo that, or keep the weights with torch.save"


def config_of(network: Model) -> Config:
    """Read from the modules, since `network.config` tells only how they were made."""
    original = network.config
    embeddings = network.encoder.embeddings
    layer = network.encoder.layers[0]
    activation_names = {repr(make()): name for name, make in ACTIVATIONS.items()}
    activation = _attribute(layer, "feed_forward.activation", None)
    if isinstance(activation, Gated):
        activation = activation.activation
    hidden_dropout = _attribute(layer, "dropout.p", 0.0)
    classifier_dropout = _attribute(network, "dropout.p", original.classifier_dropout)
    found = {
        "layers": len(network.encoder.layers),
        "vocab_size": _attribute(embeddings, "word.num_embeddings", original.vocab_size),
        "max_positions": _attribute(embeddings, "position.num_embeddings", original.max_positions),
        "segments": _attribute(embeddings, "segment.num_embeddings", original.segments),
        "norm_epsilon": _attribute(embeddings, "norm.eps", original.norm_epsilon),
        "heads": _attribute(layer, "attention.heads", original.heads),
        "attention_dropout": _attribute(layer, "attention.dropout", original.attention_dropout),
        "feed_forward_size": _attribute(layer, "feed_forward.contract.in_features", original.feed_forward_size),
        "activation": activation_names.get(repr(activation), original.activation),
        "hidden_dropout": hidden_dropout,
        "classifier_dropout": None if classifier_dropout == hidden_dropout else classifier_dropout,
    }
    # An edit for which the family's config.json has no key is left out, so that `check_expressible` finds it.
    stated: dict[str, Any] = {field: value for field, value in found.items() if field in family_of(original).keys}
    return replace(original, **stated)


def _attribute(module: nn.Module, path: str, default: Value) -> Value:
    """A user may have put any module in place of ours, so the attribute may not be there."""
    try:
        value = attrgetter(path)(module)
    except AttributeError:
        return default
    return default if value is None else value


def check_expressible(network: Model, config: Config, build: Callable[[Config], Model]) -> None:
    """Refuse a network with other modules or weights than those that `build` makes of `config`."""
    with without_values():
        rebuilt = build(config)

    modules = dict(network.named_modules(remove_duplicate=False))
    rebuilt_modules = dict(rebuilt.named_modules())
    for name in modules | rebuilt_modules:
        found = modules.get(name)
        expected = rebuilt_modules.get(name)
        if type(found) is not type(expected) or _describe(found) != _describe(expected):
            raise MinibertError(
                f"{name or 'the network'} is {_describe(found)}, where the rest implies {_describe(expected)}, {REMEDY}"
            )

    shapes = _weight_shapes(network)
    rebuilt_shapes = _weight_shapes(rebuilt)
    for name in shapes | rebuilt_shapes:
        if shapes.get(name) != rebuilt_shapes.get(name):
            raise MinibertError(f"the weight {name} was added, removed or reshaped, {REMEDY}")


def _describe(module: nn.Module | None) -> str:
    """A module's class, with those of its settings that change the network's answers."""
    if module is None:
        return "nothing"
    if isinstance(module, RotaryAttention):
        settings = f"heads={module.heads}, window={module.window}, base={module.base:g}"
    elif isinstance(module, Attention):
        settings = f"heads={module.heads}"
    elif isinstance(module, nn.Dropout):
        settings = ""
    else:
        settings = module.extra_repr().replace("inplace=True", "")
    return f"{type(module).__name__}({settings})"


def _weight_shapes(network: nn.Module) -> dict[str, list[int]]:
    return {name: list(weight.shape) for name, weight in network.state_dict().items()}
