"""A network's weights, both ways: filled from a checkpoint's tensors, and turned into the tensors to store."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load, load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..errors import MinibertError
from ..model.config import Config
from ..model.heads import initialize
from . import names
from .config import SIZES, Head, architectures_of, config_to_json
from .families import family_of, unused_positions
from .hub import WEIGHT_FILES, Source
from .settings import Settings

MAPPINGS = 4  # of one file of weights, each for a run of layers


class StoredTensors:
    """A checkpoint's tensors under their standard names. Each is checked as a network takes it."""

    def __init__(self, source: Source, config: Config, head: Head | None = None) -> None:
        self.source = source
        self.config = config
        self.family = family_of(config)
        self.kind = head.kind if head and not head.is_hidden else ""  # It may decide the last layer's name.
        self.tensors: dict[str, Tensor] = {}
        self.paths: dict[str, Path] = {}  # the file that each tensor came from
        self.taken: set[str] = set()
        for path in _weight_files(source):
            try:
                for stored_name, tensor in _read_file(source, path).items():
                    name = names.standard_name(stored_name, self.family)
                    self.tensors[name] = tensor.detach()
                    self.paths[name] = path
            except Exception as error:  # A broken pickle can raise nearly anything.
                raise source.damaged(path, error) from error

    def check_depth(self, config_json: Settings) -> None:
        """Refuse a config.json with more layers than the weights have, before all those layers are built."""
        layers = {name.removeprefix(self.family.layer).split(".")[0] for name in self._named(self.family.layer)}
        if 0 < len(layers) < self.config.layers:
            raise config_json.refusal(self.family.keys["layers"], f"its weights have {len(layers)}: the two must agree")

    def check_tied_embeddings(self, config_json: Settings) -> None:
        """The output matrix of our MLM head is the word embeddings, so a matrix of its own cannot be honoured."""
        reason = "minibert's MLM head shares the word embeddings: use this model for a classifier only"
        if self._named(f"{self.family.modules['mlm']}.") and not config_json.read("tie_word_embeddings", bool, True):
            raise config_json.refusal("tie_word_embeddings", reason)
        if "ForMaskedLM" in architectures_of(config_json):
            config_json.expect(decoder_bias=True)
        output_name = f"{self.family.decoder}.weight"
        [embeddings_name] = self._stored_names(names.WORD_EMBEDDINGS)
        output, embeddings = self.tensors.get(output_name), self.tensors.get(embeddings_name)
        if output is None or embeddings is None or torch.equal(output, embeddings):
            return
        if is_finite(embeddings):  # NaN differs from itself, and is reported as damage when it is taken.
            raise MinibertError(f"{self.source.name} has its own {output_name}, despite tie_word_embeddings; {reason}")

    def fill(self, network: nn.Module, fresh: Collection[str], seed: int) -> list[str]:
        """Give each part of the network its weights. Returns the parts that the checkpoint lacks.

        Those parts, and the `fresh` ones, start from random values. A part that is only half there is an error.
        """
        # `transformers` ties these two, so a file may hold either.
        [bias], decoder_bias = self._stored_names("mlm.bias"), f"{self.family.decoder}.bias"
        if bias not in self.tensors and decoder_bias in self.tensors:
            self.tensors[bias] = self.tensors[decoder_bias]
            self.paths[bias] = self.paths[decoder_bias]

        generator = torch.Generator().manual_seed(seed)
        absent = []
        for part_name, part in network.named_children():
            shapes = {name: weight.shape for name, weight in part.state_dict().items()}
            if not shapes:
                continue
            if part_name in fresh:
                initialize(part.to_empty(device="cpu"), generator)
            elif part_name == "encoder" or any(self._has(f"{part_name}.{name}") for name in shapes):
                weights = {name: self._take(f"{part_name}.{name}", shape) for name, shape in shapes.items()}
                part.load_state_dict(weights, assign=True)
            else:
                initialize(part.to_empty(device="cpu"), generator)
                absent.append(part_name)

        if unused := self._named(self.family.layer):
            raise MinibertError(
                f"{self.source.name} has the tensor {unused[0]}, for which its config.json has no place "
                f"({self.family.keys['layers']} is {self.config.layers})"
            )
        return absent

    def _named(self, prefix: str) -> list[str]:
        return [name for name in self.tensors if name.startswith(prefix)]

    def _stored_names(self, weight_name: str) -> list[str]:
        return names.stored_names(weight_name, self.family, self.kind)

    def _has(self, weight_name: str) -> bool:
        """A tensor that an earlier part has taken does not count: ModernBERT's classifier has half of an MLM head."""
        return any(name in self.tensors and name not in self.taken for name in self._stored_names(weight_name))

    def _take(self, weight_name: str, shape: torch.Size) -> Tensor:
        """One weight of the network, in fp32 and in memory of its own. Q, K and V are stacked into one."""
        stored_names = self._stored_names(weight_name)
        unused_rows = unused_positions(self.config) if weight_name == names.POSITION_EMBEDDINGS else 0
        rows, *other_sizes = shape
        stored_shape = [unused_rows + rows // len(stored_names), *other_sizes]
        return torch.cat([self._pop(name, stored_shape)[unused_rows:] for name in stored_names])

    def _pop(self, name: str, shape: list[int]) -> Tensor:
        if name not in self.tensors:
            raise MinibertError(f"{self.source.name} lacks the tensor {name}: the checkpoint is incomplete")
        self.taken.add(name)
        # The encoder's are let go, to save memory. A head's stay, since ModernBERT's fills two parts.
        tensor = self.tensors.pop(name) if name.startswith(self.family.prefix) else self.tensors[name]
        if list(tensor.shape) != shape:
            unmet = {size for size, found in zip(shape, tensor.shape, strict=False) if size != found}
            stated = config_to_json(self.config)
            suspects = [key for field, key in self.family.keys.items() if field in SIZES and stated[key] in unmet]
            cause = f"{' or '.join(suspects)} in config.json" if suspects else "config.json"
            raise MinibertError(
                f"in {self.source.name}, the tensor {name} has shape {list(tensor.shape)}, but {cause} implies {shape}"
            )
        if not tensor.is_floating_point():
            raise self.source.damaged(self.paths[name], f"the tensor {name} is of type {tensor.dtype}")
        tensor = tensor.float()
        if not is_finite(tensor):
            raise self.source.damaged(self.paths[name], f"the tensor {name} holds NaN or infinity")
        return tensor


def _weight_files(source: Source) -> list[Path]:
    """The one file of weights, or the shards that an index lists."""
    path = source.require(*WEIGHT_FILES)
    if path.suffix != ".json":
        return [path]
    weight_map = source.read_json(path).get("weight_map")
    if not isinstance(weight_map, dict) or not all(isinstance(shard, str) for shard in weight_map.values()):
        raise source.damaged(path, "it has no weight_map")
    return [source.require(shard) for shard in sorted(set(weight_map.values()))]


def _read_file(source: Source, path: Path) -> dict[str, Tensor]:
    file = source.open(path)
    if path.suffix == ".bin":
        return torch.load(file, "cpu", weights_only=True)

    # Mapping the file saves two copies. But that goes by its path, where a save may put another file at any moment.
    # Whatever goes wrong here, the file that is already open is read instead, and real damage shows there.
    with suppress(Exception):
        opened = os.fstat(file.fileno())
        if os.path.samestat(opened, path.stat()):
            mapped = _map_in_parts(path)
            if os.path.samestat(opened, path.stat()):
                return mapped
    return load(file.read())


def _map_in_parts(path: Path) -> dict[str, Tensor]:
    """A mapping stays in memory until its last tensor is let go. With one, a model would be there twice as it loads."""
    mappings = [load_file(path) for _ in range(MAPPINGS)]
    by_layer = sorted(mappings[0], key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    return {name: mappings[MAPPINGS * place // len(by_layer)][name] for place, name in enumerate(by_layer)}


def tensors_to_store(weights: Mapping[str, Tensor], config: Config, head: Head | None) -> dict[str, Tensor]:
    """A network's weights on the CPU, under the names that `transformers` reads; or for a hidden head, ignores."""
    tensors = {}
    addresses = set()
    for weight_name, weight in weights.items():
        if head and head.is_hidden and weight_name.startswith("classifier."):
            stored_names = [names.HIDDEN_PREFIX + weight_name]
        else:
            stored_names = names.stored_names(weight_name, family_of(config), head.kind if head else "")
        if weight_name == names.POSITION_EMBEDDINGS:  # Only padding ever has the rows that are put back.
            weight = F.pad(weight, (0, 0, unused_positions(config), 0))
        chunks = weight.detach().cpu().chunk(len(stored_names))
        for name, chunk in zip(stored_names, chunks, strict=True):
            # safetensors refuses tensors that share memory, as Q, K and V do here, or a layer that is used twice.
            address = chunk.untyped_storage().data_ptr()
            is_shared = len(chunks) > 1 or address in addresses
            tensors[name] = chunk.clone() if is_shared else chunk.contiguous()
            addresses.add(address)
    return tensors


def is_finite(tensor: Tensor) -> bool:
    """A sum shows any NaN or infinity, in a tenth of the time that testing each number takes."""
    return bool(tensor.sum(dtype=torch.float32).isfinite())


@contextmanager
def without_values() -> Iterator[None]:
    """Modules that are built inside this have weights with shapes and no values, so they cost no time or memory."""
    with torch.device("meta"), _SkipNormalInit():
        yield


class _SkipNormalInit(TorchFunctionMode):
    """Drawing normal values on the meta device would import PyTorch's compiler, which takes a second."""

    def __torch_function__(
        self, function: Callable, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if function is nn.init.normal_:
            return None
        return function(*args, **(kwargs or {}))
