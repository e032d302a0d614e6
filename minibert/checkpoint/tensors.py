"""A checkpoint's tensors, under their standard names, checked as they are taken."""

import os
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load, load_file
from torch import Tensor

from ..errors import MinibertError
from . import names
from .hub import Source
from .layout import WEIGHT_FILES


class Tensors(dict[str, Tensor]):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.files: dict[str, Path] = {}
        paths = [source.require(*WEIGHT_FILES)]
        if paths[0].suffix == ".json":
            shards = source.read_json(paths[0]).get("weight_map")
            if not isinstance(shards, dict) or not all(isinstance(shard, str) for shard in shards.values()):
                raise source.damaged(paths[0], "it has no weight_map")
            paths = [source.require(shard) for shard in sorted(set(shards.values()))]
        for path in paths:
            try:
                stored = {names.standard_name(name): tensor.detach() for name, tensor in self._read(path).items()}
            except Exception as error:  # a broken pickle can raise nearly anything
                raise source.damaged(path, error) from error
            self.update(stored)
            self.files |= dict.fromkeys(stored, path)

    def take(self, stored: list[str], shape: torch.Size, sizes: dict[str, int]) -> Tensor:
        """Remove these tensors, and join them into one of `shape`. `sizes` are the settings that it came from."""
        expected = [shape[0] // len(stored), *shape[1:]]
        for name in stored:
            if name not in self:
                raise MinibertError(f"{self.source.name} lacks the tensor {name}: the checkpoint is incomplete")
            tensor = self[name]
            if list(tensor.shape) != expected:
                wrong = {size for size, found in zip(expected, tensor.shape, strict=False) if size != found}
                settings = " or ".join(key for key, size in sizes.items() if size in wrong)
                raise MinibertError(
                    f"in {self.source.name}, the tensor {name} has shape {list(tensor.shape)}, "
                    f"but {settings and f'{settings} in '}config.json implies {expected}"
                )
            if not tensor.is_floating_point():
                raise self.source.damaged(self.files[name], f"the tensor {name} is of type {tensor.dtype}")
        parts = [self.pop(name).float() for name in stored]
        for name, part in zip(stored, parts, strict=True):
            if not is_finite(part):
                raise self.source.damaged(self.files[name], f"the tensor {name} holds NaN or infinity")
        return torch.cat(parts)

    def _read(self, path: Path) -> dict[str, Tensor]:
        file = self.source.open(path)
        if path.suffix == ".bin":
            return torch.load(file, "cpu", weights_only=True)
        # Mapping the file saves two copies, but goes by its path, which a save may give to or take from it meanwhile.
        with suppress(Exception):
            ours, before = os.fstat(file.fileno()), path.stat()
            mapped = load_file(path)
            if os.path.samestat(ours, before) and os.path.samestat(ours, path.stat()):
                return mapped
        return load(file.read())


def is_finite(tensor: Tensor) -> bool:
    """A sum shows any NaN or infinity, in a tenth of the time that testing each number takes."""
    return bool(tensor.sum(dtype=torch.float32).isfinite())
