"""The settings that describe a network as it now stands, or a refusal that names what no settings can."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import nn

from ..errors import MinibertError
from ..model import Attention, Config
from ..model.config import ACTIVATIONS
from ..model.heads import Model
from .blank import without_values

REMEDY = "so a model folder cannot hold it: undo that, or keep the weights with torch.save"


def config_of(network: Model) -> Config:
    """Read from the modules, since `network.config` tells only how they were made."""
    embeddings, layer = network.encoder.embeddings, network.encoder.layers[0]
    written = {repr(make()): name for name, make in ACTIVATIONS.items()}
    hidden_dropout = _read(layer, "dropout.p", 0.0)
    last_dropout = _read(network, "dropout.p", network.config.classifier_dropout)
    found = {
        "layers": len(network.encoder.layers),
        "vocab_size": _read(embeddings, "word.num_embeddings"),
        "max_positions": _read(embeddings, "position.num_embeddings"),
        "segments": _read(embeddings, "segment.num_embeddings"),
        "norm_epsilon": _read(embeddings, "norm.eps"),
        "heads": _read(layer, "attention.heads"),
        "attention_dropout": _read(layer, "attention.dropout"),
        "feed_forward_size": _read(layer, "feed_forward.expand.out_features"),
        "activation": written.get(repr(_read(layer, "feed_forward.activation"))),
        "hidden_dropout": hidden_dropout,
    }
    config = replace(network.config, **{name: value for name, value in found.items() if value is not None})
    return replace(config, classifier_dropout=None if last_dropout == hidden_dropout else last_dropout)


def check_expressible(network: Model, config: Config, build: Callable[[Config], Model]) -> None:
    """Compare with the network that `build` would make of `config`."""
    with without_values():
        made = build(config)
    expected, actual = dict(made.named_modules()), dict(network.named_modules(remove_duplicate=False))
    for name in actual | expected:
        ours, usual = _description(actual.get(name)), _description(expected.get(name))
        if ours != usual or type(actual.get(name)) is not type(expected.get(name)):
            raise MinibertError(f"{name or 'the network'} is {ours}, where the rest implies {usual}, {REMEDY}")
    shapes = {name: tensor.shape for name, tensor in made.state_dict().items()}
    weights = network.state_dict()
    for name in weights | shapes:
        if name not in weights or weights[name].shape != shapes.get(name):
            raise MinibertError(f"the weight {name} was added, removed or reshaped, {REMEDY}")


def _description(module: nn.Module | None) -> str:
    if module is None:
        return "nothing"
    if isinstance(module, Attention):
        return f"{type(module).__name__}(heads={module.heads})"
    has_answers = not isinstance(module, nn.Dropout)  # a rate of dropout changes none
    return f"{type(module).__name__}({module.extra_repr().replace('inplace=True', '') * has_answers})"


def _read(module: Any, path: str, default: Any = None) -> Any:
    for name in path.split("."):
        module = getattr(module, name, None)
    return default if module is None else module
