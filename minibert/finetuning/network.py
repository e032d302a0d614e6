"""The network that a fit trains: the start's encoder, under a kept head or a new one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from torch import nn

from ..checkpoint.families import family_of
from ..errors import MinibertError, argument, tell, warn
from ..model.attention import Attention
from ..model.heads import ClassifierModel, FineTunedModel, Pooler
from ..model.modern import ModernHead
from ..runtime import Runtime
from ..tasks.kinds import Kind
from ..tasks.options import FitOptions
from ..tasks.task import Objective
from .models import TrainedHead
from .recipe import skips_pooler
from .start import Start
from .warm_start import describe_kept_head, grow_head


def network_to_train(
    start: Start, kind: Kind, kept: TrainedHead | None, objective: Objective, options: FitOptions, runtime: Runtime
) -> FineTunedModel:
    task, bias = objective.task, objective.initial_bias()
    if kept:
        network = start.trained_model(kind).network
        grow_head(network.classifier, kept.task, task, bias, options.seed)
        if isinstance(network, ClassifierModel):
            network.pooling = options.head_pooling
        about_head = describe_kept_head(kept.task, task)
    else:
        network = _with_new_head(start, objective, options)
        if bias is not None:
            network.classifier.bias.detach().copy_(bias)
        about_head = "its head starts from random values"
        if options.head_pooling == start.vector_pooling and not task.is_per_token:
            # Its vectors tell many labels apart already. Under random weights, the first updates would bend them to
            # suit noise, and a few rows could not bend them back.
            nn.init.zeros_(network.classifier.weight)
            about_head = "its head starts from zero"
    _set_dropout(network, options.dropout)
    tell(f"model:   {start.name} on {runtime.device} in {runtime.precision}; {about_head}", options.quiet)
    return network.to(runtime.device)


@contextmanager
def frozen_layers(network: FineTunedModel, layers: int | None) -> Iterator[None]:
    """Freeze the embeddings and the first `layers` for the length of a block. With None, nothing is frozen.

    They get no gradient, so the backward pass stops above them, and AdamW keeps nothing for them.
    """
    parts = [] if layers is None else [network.encoder.embeddings, *list(network.encoder.layers)[:layers]]
    weights = nn.ParameterList(weight for part in parts for weight in part.parameters() if weight.requires_grad)
    weights.requires_grad_(False)
    try:
        yield
    finally:
        weights.requires_grad_(True)


def check_freeze(layers: int | None, start: Start) -> None:
    if layers is not None and layers > start.config.layers:
        raise MinibertError(f"{argument('freeze')} is {layers}, but {start.name} has {start.config.layers} layers")


def _with_new_head(start: Start, objective: Objective, options: FitOptions) -> FineTunedModel:
    def build() -> FineTunedModel:
        return objective.task.build(start.config, options.head_pooling)

    network, absent = start.network(build, fresh=["classifier"], seed=options.seed)
    pooler = getattr(network, "pooler", None)
    if skips_pooler(options, start) and _is_ours_to_train(pooler):
        nn.init.eye_(network.get_parameter("pooler.dense.weight"))
        nn.init.zeros_(network.get_parameter("pooler.dense.bias"))
    elif skips_pooler(options, start) and absent and type(pooler) is ModernHead:  # A trained one suits any token.
        nn.init.eye_(pooler.dense.weight)
    elif absent and family_of(start.config).has_nsp:  # In the other families, the pooler is part of a new head.
        warn(f"{start.name} has no {absent[0]}, which starts from random values")
    return network


def _is_ours_to_train(pooler: nn.Module | None) -> bool:
    """A pooler that the user has replaced or frozen stays as it is."""
    if type(pooler) is not Pooler or type(pooler.dense) is not nn.Linear:
        return False
    return all(weight.requires_grad for weight in pooler.parameters())


def _set_dropout(network: FineTunedModel, rate: float | None) -> None:
    if rate is None:
        return
    network.config = replace(network.config, hidden_dropout=rate, attention_dropout=rate, classifier_dropout=None)
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate
        elif isinstance(module, Attention):
            module.dropout = rate
