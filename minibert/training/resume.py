"""The state from which a stopped run goes on, kept in `resume/` inside the output folder until the run ends."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..checkpoint.atomic import current, replacing
from ..errors import MinibertError, argument, first_line

FORMAT_VERSION = 2
FILE = "state.safetensors"
MOMENTS = ("step", "exp_avg", "exp_avg_sq")  # what AdamW keeps for each weight
Weights = dict[str, Tensor]


@dataclass
class Progress:
    """No generator's state is here: every random choice is seeded from the run's seed and the step."""

    step: int = 0  # updates done
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry per finished epoch
    updates: list[dict[str, Any]] = field(default_factory=list)  # and one per update
    best_epoch: int = 0
    bad_steps: int = 0  # skipped, in a row
    # Of the epoch under way:
    loss_sum: float = 0.0
    tokens: int = 0
    seconds: float = 0.0


@dataclass
class State:
    """All that changes during a run."""

    network: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    progress: Progress = field(default_factory=Progress)
    best: Weights = field(default_factory=dict)  # the best epoch's, once training has gone past it

    def trained(self) -> Weights:
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}


class StateFile:
    def __init__(self, out: Path) -> None:
        self.folder = out / "resume"

    def exists(self) -> bool:
        return current(self.folder, FILE) is not None

    def header(self) -> dict[str, Any]:
        """Read alone, so that a wrong resume is refused before any weights are loaded."""
        path = current(self.folder, FILE)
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
        for name, weight in state.trained().items():
            tensors[f"weight.{name}"] = weight.detach()
            tensors |= {f"{moment}.{name}": value for moment, value in state.optimizer.state[weight].items()}
        header = {"run": settings, "progress": vars(state.progress), "scaler": state.scaler.state_dict()}
        with replacing(self.folder) as staging:
            on_host = {name: tensor.cpu() for name, tensor in tensors.items()}
            save_file(on_host, staging / FILE, {"minibert": json.dumps({"format_version": FORMAT_VERSION, **header})})

    def restore(self, state: State) -> None:
        header, tensors = self.header(), load_file(str(current(self.folder, FILE)))
        if header["format_version"] == 1:
            _migrate_format_1(header, tensors, state)
        state.progress = Progress(**header["progress"])
        state.scaler.load_state_dict(header["scaler"])
        state.best = {name.removeprefix("best."): tensors[name].clone() for name in tensors if name.startswith("best.")}
        for name, weight in state.trained().items():
            weight.detach().copy_(tensors[f"weight.{name}"])
            saved = [moment for moment in MOMENTS if f"{moment}.{name}" in tensors]  # none before its first update
            state.optimizer.state[weight] = {key: tensors[f"{key}.{name}"].to(weight, copy=True) for key in saved}

    def remove(self) -> None:
        if self.folder.is_dir():
            for staging in (".saving", ".saved"):
                shutil.rmtree(self.folder / staging, ignore_errors=True)
            (self.folder / FILE).unlink(missing_ok=True)
            if not any(self.folder.iterdir()):
                self.folder.rmdir()


def _migrate_format_1(header: dict[str, Any], tensors: Weights, state: State) -> None:
    """It numbers the weights, and keeps the loss scale and the decay of unused word embeddings as tensors."""
    header["progress"]["bad_steps"] = int(tensors["bad_steps"])
    header["scaler"] = state.scaler.state_dict() | {"scale": float(tensors["loss_scale"])}
    for index, (name, weight) in enumerate(state.trained().items()):
        tensors[f"step.{name}"] = tensors[f"steps.{index}"]
        for new, old in (("weight", "master"), ("exp_avg", "mean"), ("exp_avg_sq", "square")):
            saved = tensors[f"{old}.{index}"]
            if len(saved) == len(weight) - 1:  # the used word embeddings, whose last row stands for the others
                last = float(tensors["decay"]) if new == "weight" else 0.0
                saved = torch.cat([saved, torch.full_like(saved[:1], last)])
            tensors[f"{new}.{name}"] = saved
