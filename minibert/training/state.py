"""The state from which a stopped run goes on. It is kept in `resume/`, inside the output folder, until the run ends."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..checkpoint import migrations
from ..checkpoint.atomic import current_file, remove_files, replacing
from ..errors import MinibertError, argument, first_line
from ..fast.known import is_plain
from .progress import Progress

FORMAT_VERSION = 3  # It has the layout of 2, but a release that reads only 2 would resume a run under other rules.
FILE = "state.safetensors"
MOMENTS = ("step", "exp_avg", "exp_avg_sq")  # what AdamW keeps for each weight
Weights = dict[str, Tensor]


@dataclass
class State:
    """All that changes during a run. No generator is here, since each random choice is seeded from the step."""

    network: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    progress: Progress = field(default_factory=Progress)
    best: Weights = field(default_factory=dict)  # the best epoch's, once training has gone past it

    def trained_weights(self) -> Weights:
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}


class StateFile:
    def __init__(self, out: Path) -> None:
        self.folder = out / "resume"

    def exists(self) -> bool:
        return current_file(self.folder, FILE) is not None

    def header(self) -> dict[str, Any]:
        """The settings and the progress. They are read alone, so that a wrong resume is refused at once."""
        path = current_file(self.folder, FILE)
        try:
            with safe_open(path, "pt") as file:
                header = json.loads(file.metadata()["minibert"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            remedy = f"start again with {argument('overwrite', True)}"
            raise MinibertError(f"{path} is damaged ({first_line(error)}): {remedy}") from error
        if header["format_version"] > FORMAT_VERSION:
            raise MinibertError(
                f"{path} has format {header['format_version']}, and this minibert reads up to {FORMAT_VERSION}: upgrade"
            )
        return header

    def save(self, state: State, settings: dict[str, Any]) -> None:
        tensors = {f"best.{name}": weight for name, weight in state.best.items()}
        for name, weight in state.trained_weights().items():
            tensors[f"weight.{name}"] = weight.detach().cpu()
            for moment, value in state.optimizer.state[weight].items():
                tensors[f"{moment}.{name}"] = value.cpu()
        header = {
            "format_version": FORMAT_VERSION,
            "run": settings | {"plain": is_plain()},
            "progress": vars(state.progress),
            "scaler": state.scaler.state_dict(),
        }
        with replacing(self.folder) as staging:
            save_file(tensors, staging / FILE, {"minibert": json.dumps(header)})

    def restore(self, state: State) -> None:
        trained = state.trained_weights()
        tensors = load_file(str(current_file(self.folder, FILE)))
        header, tensors = migrations.resume_state(self.header(), tensors, trained, state.scaler.state_dict())
        if _under("weight.", tensors).keys() != trained.keys():
            raise MinibertError(f"the run in {self.folder.parent} had other weights frozen: freeze them as they were")

        state.progress = Progress(**header["progress"])
        state.scaler.load_state_dict(header["scaler"])
        state.best = {name: weight.clone() for name, weight in _under("best.", tensors).items()}
        for name, weight in trained.items():
            weight.detach().copy_(tensors[f"weight.{name}"])
            moments = [moment for moment in MOMENTS if f"{moment}.{name}" in tensors]  # none before its first update
            state.optimizer.state[weight] = {key: tensors[f"{key}.{name}"].to(weight, copy=True) for key in moments}

    def remove(self) -> None:
        remove_files(self.folder, [FILE])


def _under(prefix: str, tensors: Weights) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
