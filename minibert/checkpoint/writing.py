"""Save a model folder that `transformers` opens too."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from ..errors import MinibertError
from ..model.config import Config
from ..text.wordpiece import Tokenizer
from . import names
from .atomic import replacing
from .claims import claimed
from .digest import model_digest
from .heads import Head, head_to_json
from .layout import WRITTEN, model_files
from .outputs import check_output
from .tensors import is_finite
from .vocabulary import SEAL, check_size, seal


def without_parts(weights: Mapping[str, Tensor], parts: Collection[str]) -> dict[str, Tensor]:
    """A head that was never trained is left out of a folder, or it would answer at random."""
    return {name: weight for name, weight in weights.items() if name.split(".")[0] not in parts}


@dataclass(frozen=True)
class Contents:
    """All that a model folder holds."""

    weights: Mapping[str, Tensor]  # by the network's own names
    config: Config
    tokenizer: Tokenizer
    ours: Mapping[str, Any]  # what goes under the "minibert" key of config.json
    head: Head | None = None  # None for a pre-training model
    max_length: int | None = None  # to which texts are cut; by default, the number of positions

    def digest(self) -> str:
        """What `Checkpoint.digest` gives for a folder with these contents."""
        tensors = {names.standard_name(name): tensor for name, tensor in _stored_tensors(self).items()}
        ours = json.loads(_as_json(_config_json(self)["minibert"]))
        positions = self.config.max_positions
        max_length = positions if "input" in ours else self.max_length or positions
        added = sorted(self.tokenizer.added, key=lambda token: self.tokenizer.ids[token.content])  # as they are read
        tokenizer = Tokenizer(self.tokenizer.pieces, self.tokenizer.normalization, added)
        return model_digest(tensors, self.config, tokenizer, ours, self.head, max_length)


def write_model(folder: Path, contents: Contents) -> None:
    """Replace the model in `folder`, as one step."""
    tokenizer = contents.tokenizer
    check_size(Path("the vocabulary"), tokenizer, contents.config.vocab_size)  # or the folder could not be opened
    for name, tensor in contents.weights.items():
        if not is_finite(tensor.detach()):
            raise MinibertError(f"{name} holds NaN or infinity, so the model is not saved in {folder}")
    tensors = _stored_tensors(contents)
    files = {
        "config.json": _config_json(contents),
        "tokenizer_config.json": _tokenizer_to_json(tokenizer, contents.max_length or contents.config.max_positions),
    }
    with claimed(folder) as real:
        check_output(folder, overwrite=True)
        stale = [name for name in model_files(real) if name not in WRITTEN and os.path.lexists(real / name)]
        with replacing(folder, remove=stale) as staging:
            save_file(tensors, staging / "model.safetensors", metadata={"format": "pt"})
            (staging / "vocab.txt").write_text("\n".join(tokenizer.pieces) + "\n", encoding="utf-8", newline="\n")
            for name, content in files.items():
                (staging / name).write_text(_as_json(content) + "\n", encoding="utf-8")


def _stored_tensors(contents: Contents) -> dict[str, Tensor]:
    is_hidden = contents.head is not None and contents.head.is_hidden
    tensors, seen = {}, set()
    for name, tensor in contents.weights.items():
        stored = [names.HIDDEN + name] if is_hidden and name.startswith("classifier.") else names.stored_names(name)
        parts = tensor.detach().cpu().chunk(len(stored))
        for key, part in zip(stored, parts, strict=True):
            # safetensors refuses tensors that share memory, as Q, K and V do here, or a layer that is used twice.
            memory = part.untyped_storage().data_ptr()
            tensors[key] = part.clone() if len(parts) > 1 or memory in seen else part.contiguous()
            seen.add(memory)
    return tensors


def _config_json(contents: Contents) -> dict[str, Any]:
    head, ours = contents.head, dict(contents.ours)
    if head is None:
        described: dict[str, Any] = {"architectures": ["BertForPreTraining"]}
    elif head.is_hidden:
        described = {"architectures": ["BertModel"]}
        ours["head"] = head_to_json(head)
    else:
        described = head_to_json(head)
    ours["format_version"] = _format_version(contents)
    ours[SEAL] = seal(contents.tokenizer.pieces)
    return {**described, **names.config_to_json(contents.config), "minibert": ours}


def _format_version(contents: Contents) -> int:
    """The oldest format that describes these contents, so that as many releases as possible open the folder."""
    head, ours, positions = contents.head, contents.ours, contents.config.max_positions
    has_own_length = (contents.max_length or positions) < positions and "input" not in ours
    has_new_head = head is not None and not (head.is_plain and head.kind == "classify")
    return 2 if contents.tokenizer.added or has_own_length or has_new_head or "vectors" in ours else 1


def _as_json(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=2, default=lambda number: number.item())  # A search may give NumPy's numbers.


def _tokenizer_to_json(tokenizer: Tokenizer, max_length: int) -> dict[str, Any]:
    added = {tokenizer.ids[token.content]: asdict(token) for token in tokenizer.added}
    return {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": tokenizer.normalization.lowercase,
        "strip_accents": tokenizer.normalization.strip_accents,
        "tokenize_chinese_chars": tokenizer.normalization.split_chinese,
        "model_max_length": max_length,
        **({"added_tokens_decoder": added} if added else {}),
    }
