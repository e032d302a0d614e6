"""Find a model's files: in a folder, in the hub's cache, or on the hub."""

import json
import re
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import RemoteEntryNotFoundError

from ..errors import MinibertError, first_line
from .atomic import current

DEFAULT_MODEL = "bert-base-uncased"
# Pinned, so that a name means the same weights for good, and a cached model needs no network.
SHORT_NAMES = {
    "bert-base-uncased": ("google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594"),
    "bert-base-cased": ("google-bert/bert-base-cased", "cd5ef92a9fb2f889e972770a36d4ed042daf221e"),
    "bert-base-multilingual-cased": (
        "google-bert/bert-base-multilingual-cased",
        "3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    ),
    "bert-large-uncased": ("google-bert/bert-large-uncased", "6da4b6a26a1877e173fca3225479512db81a5e5b"),
    "bert-tiny": ("google/bert_uncased_L-2_H-128_A-2", "30b0a37ccaaa32f332884b96992754e246e48c5f"),
}
WEIGHTS = Path(__file__).parents[2] / "weights"  # exists in a clone, where `make weights` fills it


class Source:
    """Files are fetched by name, because a whole repository can be several gigabytes."""

    def __init__(self, name: str | Path) -> None:
        self.name = str(name)
        self.folder: Path | None = None
        self.revision: str | None
        self.repository, self.revision = SHORT_NAMES.get(self.name, (self.name, None))
        if self.revision and not current(Path(name), "config.json"):
            if current(WEIGHTS / self.name, "config.json"):
                self.folder = WEIGHTS / self.name
        elif self.name and Path(name).expanduser().is_dir():
            self.folder = Path(name).expanduser()
        elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.name) or Path(name).exists():
            raise self._unknown()

    def find(self, *filenames: str) -> Path | None:
        """The first of these files that the model has."""
        if self.folder:
            return next(filter(None, (current(self.folder, filename) for filename in filenames)), None)
        for filename in filenames:
            cached = huggingface_hub.try_to_load_from_cache(self.repository, filename, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
        return next(filter(None, map(self._download, filenames)), None)

    def require(self, *filenames: str) -> Path:
        if path := self.find(*filenames):
            return path
        if self.folder is None and filenames == ("config.json",):
            raise self._unknown()
        raise MinibertError(f"{self.name} has no {filenames[0]}, so it is not a whole BERT model")

    def read_json(self, path: Path) -> dict[str, Any]:
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise self.damaged(path, error) from error
        if not isinstance(content, dict):
            raise self.damaged(path, ValueError("it is not a JSON object"))
        return content

    def damaged(self, path: Path, error: Exception) -> MinibertError:
        remedy = "copy it again" if self.folder else "delete it to download it again"
        return MinibertError(f"{path} is damaged ({first_line(error)[:120]}): {remedy}")

    def _download(self, filename: str) -> Path | None:
        try:
            return Path(huggingface_hub.hf_hub_download(self.repository, filename, revision=self.revision))
        except RemoteEntryNotFoundError:
            return None
        except Exception as error:  # the hub's client lets its HTTP library's errors through as well as its own
            response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
            if getattr(response, "status_code", None) in (401, 403, 404):
                return None
            if filename == "tokenizer_config.json" and self._has_cached_weights():
                return None  # it is asked for before the weights, so this model has none
            raise MinibertError(
                f"could not download {filename} of {self.name} from huggingface.co ({type(error).__name__}): "
                "check the network, or give a model folder"
            ) from error

    def _has_cached_weights(self) -> bool:
        return any(self.require("config.json").parent.glob("*model*"))

    def _unknown(self) -> MinibertError:
        return MinibertError(
            f"no model {self.name!r} was found: give a model folder, a hub id (owner/name) "
            f"or one of {', '.join(SHORT_NAMES)}"
        )
