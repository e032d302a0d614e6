"""Where a run starts: a model in a folder or on the hub, or one that is in memory.

A start tells its sizes and its tokenizer at once, and makes its network only when it is asked. So a run refuses bad
input before any weights are downloaded. The network is always the run's own copy: a run that fails changes nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch

from ..checkpoint.describing import config_of
from ..checkpoint.digest import model_digest
from ..checkpoint.hub import inherited
from ..checkpoint.reading import Checkpoint
from ..checkpoint.settings import JSON
from ..checkpoint.tensors import without_values
from ..errors import MinibertError
from ..fast.known import under_study
from ..model.config import Config
from ..model.heads import Model, initialize
from ..tasks.kinds import Kind
from ..text.tokenizer import Tokenizer
from .copying import copy_network
from .models import FittedModel, PretrainedModel, TrainedHead

AnyModel = TypeVar("AnyModel", bound=Model)


class Start(ABC):
    name: str  # for messages
    recorded_name: str  # for the saved model, which must hold no local path
    base: JSON | None  # the model on the hub that it is, or that it descends from
    config: Config
    tokenizer: Tokenizer
    max_length: int  # to which texts are cut if nobody chooses a length
    vector_pooling: str | None = None  # that it was trained with, if it is a model of sentence vectors
    folder: Path | None
    has_head: bool  # whether it is fine-tuned

    @abstractmethod
    def network(
        self, build: Callable[[], AnyModel], *, fresh: Collection[str] = (), seed: int = 0
    ) -> tuple[AnyModel, list[str]]:
        """The network that `build` makes, with the start's own parts in it, and the names of the parts that it lacks.

        Those parts, and the `fresh` ones, begin with random values.
        """

    @abstractmethod
    def trained_head(self, kind: Kind) -> TrainedHead:
        """A stored head of another kind raises `UnsuitableHead`. One in memory is the estimator's own."""

    @abstractmethod
    def trained_model(self, kind: Kind) -> FittedModel:
        """The model with that head."""

    @abstractmethod
    def digest(self) -> str:
        """A hash of its settings and weights, by which a resumed run knows it."""


class StoredStart(Start):
    def __init__(self, name: str | Path) -> None:
        self.checkpoint = checkpoint = Checkpoint(name)
        self.name = checkpoint.name
        self.recorded_name = checkpoint.public_name
        if Path(checkpoint.name) != Path(checkpoint.public_name):  # A path's last part could name another model.
            self.recorded_name += " (a folder elsewhere)"
        self.base = checkpoint.base
        self.config = checkpoint.config
        self.tokenizer = checkpoint.tokenizer
        self.max_length = checkpoint.max_length
        self.vector_pooling = checkpoint.vectors.pooling
        self.folder = checkpoint.source.folder
        self.has_head = checkpoint.head is not None

    def network(
        self, build: Callable[[], AnyModel], *, fresh: Collection[str] = (), seed: int = 0
    ) -> tuple[AnyModel, list[str]]:
        return self.checkpoint.load(build, fresh=tuple(fresh), seed=seed)

    def trained_head(self, kind: Kind) -> TrainedHead:
        return TrainedHead.read(self.checkpoint, kind)

    def trained_model(self, kind: Kind) -> FittedModel:
        return FittedModel.load(self.checkpoint, kind)

    def digest(self) -> str:
        return self.checkpoint.digest()


class MemoryStart(Start):
    """A `Bert`'s network or an earlier fit's. It is copied as it stands, with the user's modules and frozen weights."""

    def __init__(
        self, model: PretrainedModel | FittedModel, name: str, folder: Path | None, vector_pooling: str | None = None
    ) -> None:
        refuse_intervention(model.network)
        self.model = model
        self.name = self.recorded_name = name
        self.base = inherited(model.record.get("base"))
        self.config = config_of(model.network)
        self.tokenizer = model.tokenizer
        self.max_length = model.max_length
        self.vector_pooling = vector_pooling
        self.folder = folder
        self.has_head = isinstance(model, FittedModel)

    def network(
        self, build: Callable[[], AnyModel], *, fresh: Collection[str] = (), seed: int = 0
    ) -> tuple[AnyModel, list[str]]:
        own_parts = dict(copy_network(self.model.network).named_children())
        untrained = self.model.untrained if isinstance(self.model, PretrainedModel) else ()
        with without_values():
            network = build()
            network.float()
        absent = []
        generator = torch.Generator().manual_seed(seed)
        for name, part in list(network.named_children()):
            if name in own_parts and name not in fresh and name not in untrained:
                network.add_module(name, own_parts[name])
                continue
            initialize(part.to_empty(device="cpu"), generator)
            if name in untrained and name not in fresh:
                absent.append(name)
        network.eval()
        return network, absent

    def trained_head(self, kind: Kind) -> TrainedHead:
        model = self.model
        assert isinstance(model, FittedModel)
        return TrainedHead(model.task, model.form, model.pooling, model.columns, model.summary, model.record)

    def trained_model(self, kind: Kind) -> FittedModel:
        assert isinstance(self.model, FittedModel)
        return replace(self.model, network=copy_network(self.model.network))

    def digest(self) -> str:
        model = self.model
        if isinstance(model, FittedModel):
            with suppress(MinibertError):  # If no folder can hold it, the run is about to be refused for that.
                model.check_saveable()
                return model.contents().digest()  # It is the same start as the folder that it would be saved as.
        weights = {name: weight.cpu() for name, weight in model.network.state_dict().items()}
        return model_digest(weights, self.config, self.tokenizer, {}, None, self.max_length)


def refuse_intervention(network: Model) -> None:
    if network.encoder in under_study.get():
        raise MinibertError("fit makes a new network, which this intervention would not reach: fit outside it")
