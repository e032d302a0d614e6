"""Find a model's files, in a folder or on the hub. All are of one save or one commit, however late they are read."""

import json
import os
import re
import weakref
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import huggingface_hub
from huggingface_hub.errors import (
    GatedRepoError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from ..errors import MinibertError, first_line
from .atomic import current_file, open_together
from .families import TITLES
from .settings import JSON, Settings

DEFAULT_MODEL = "bert-base-uncased"
# Each has its repository and a pinned commit, so that a name always means the same weights, and needs no network.
SHORT_NAMES = {
    "bert-base-uncased": ("google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594"),
    "bert-base-cased": ("google-bert/bert-base-cased", "cd5ef92a9fb2f889e972770a36d4ed042daf221e"),
    "bert-base-multilingual-cased": (
        "google-bert/bert-base-multilingual-cased",
        "3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    ),
    "bert-large-uncased": ("google-bert/bert-large-uncased", "6da4b6a26a1877e173fca3225479512db81a5e5b"),
    "bert-tiny": ("google/bert_uncased_L-2_H-128_A-2", "30b0a37ccaaa32f332884b96992754e246e48c5f"),
    "distilbert-base-uncased": ("distilbert/distilbert-base-uncased", "12040accade4e8a0f71eabdb258fecc2e7e948be"),
    "roberta-base": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    "xlm-roberta-base": ("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089"),
    "modernbert-base": ("answerdotai/ModernBERT-base", "8949b909ec900327062f0ebf497f51aef5e6f0c8"),
}
WITHOUT_WORDPIECE = ("roberta-base", "xlm-roberta-base", "modernbert-base")  # Their tokenizer is a tokenizer.json.
WEIGHTS = Path(__file__).parents[2] / "weights"  # exists in a clone, where `make weights` fills it
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
REVISION = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")  # a commit, a tag or a branch, such as refs/pr/1
COMMIT = re.compile(r"[0-9a-f]{40}")
# The hub's older models go by names without an owner.
NOT_BERT = re.compile(r"(distil)?gpt2|(al|camem)bert|deberta|electra|xlnet|t5-|bart-", re.IGNORECASE)

WRITTEN_FILES = ("config.json", "model.safetensors", "vocab.txt", "tokenizer_config.json")
SUMMARY_FILE = "head_inputs.npz"  # Only a fine-tuned model has it, and only an update reads it.
OTHER_TOKENIZER_FILES = ("tokenizer.json", "added_tokens.json", "special_tokens_map.json")
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# minibert does not read these, but `transformers` would take them for the tokenizer, or apply them to the weights.
UNREAD_FILES = ("tokenizer.model", "tiktoken.model", "tekken.json", "adapter_config.json")
SENTENCE_MODULES = "modules.json"  # marks a checkpoint of sentence-transformers


def model_files(folder: Path) -> list[str]:
    """The names under which either library looks for a part of a model in this folder. config.json is first."""
    names = [*WRITTEN_FILES, SUMMARY_FILE, *OTHER_TOKENIZER_FILES, *WEIGHT_FILES, *UNREAD_FILES]
    for pattern in ("model-*-of-*.safetensors", "pytorch_model-*-of-*.bin"):
        names += [shard.name for shard in folder.glob(pattern)]
    return list(dict.fromkeys(names))


def base_model(repository: str, commit: str | None) -> JSON:
    """How a model's record names the one on the hub that it was made from."""
    return {"model": repository, "revision": commit, "is_direct": True}


def inherited(base: JSON | None) -> JSON | None:
    """The base of a model that is made from one with this base."""
    return {**base, "is_direct": False} if isinstance(base, dict) else None


class Source:
    """The files of the model that a folder, a hub id or a short name stands for. A name may end in @revision."""

    def __init__(self, name: str | Path) -> None:
        self.name = str(name)
        self.folder = _local_folder(self.name)
        self._open_files: dict[Path, BinaryIO] = {}
        self._closer = ExitStack()
        weakref.finalize(self, self._closer.close)
        if self.folder is None:
            self.public_name = self.name
            self._repository = Repository(self.name)
        else:
            self.public_name = Path(os.path.abspath(self.folder)).name  # A path would be private to this machine.
            self._model_files = model_files(self.folder)
            try:  # All are opened at once, because an open file keeps its content when a later save replaces it.
                files = open_together(self.folder, self._model_files)
            except OSError as error:
                raise MinibertError(f"cannot read {error.filename}: {error.strerror}") from error
            for filename, file in files.items():
                self._open_files[self.folder / filename] = self._closer.enter_context(file)

    @property
    def base(self) -> JSON | None:
        """The model and the commit on the hub that these files are, if that is known."""
        if self.folder is None:
            return base_model(self._repository.id, self._repository.revision)
        if self.name in SHORT_NAMES and self.folder == WEIGHTS / self.name:
            return base_model(*SHORT_NAMES[self.name])
        return None

    def find(self, *filenames: str) -> Path | None:
        """The first of these files that the model has."""
        if self.folder is None:
            return self._repository.find(*filenames)
        for name in filenames:
            path = self.folder / name
            if path in self._open_files:
                return path
            if name not in self._model_files and path.is_file():  # A shard, for one, may have any name.
                return path
        return None

    def require(self, *filenames: str) -> Path:
        if path := self.find(*filenames):
            return path
        self.check_fetched(filenames[0])
        raise MinibertError(f"{self.name} has no {filenames[0]}, so it is not a whole BERT model")

    def check_fetched(self, filename: str) -> None:
        """Refuse to take a file for absent if the hub was never asked for it, and cannot be asked now."""
        if self.folder is None and self._repository.is_in_doubt(filename):
            raise MinibertError(
                f"the {filename} of {self.name} was never fetched, and huggingface.co cannot be reached: "
                "load that model once with minibert while online"
            )

    def open(self, path: Path) -> BinaryIO:
        """A file that `find` gave, as it was when this source was made. It stays open as long as the source lives."""
        if path not in self._open_files:
            self._open_files[path] = self._closer.enter_context(path.open("rb"))
        file = self._open_files[path]
        file.seek(0)
        return file

    def read_text(self, path: Path) -> str:
        try:
            text = self.open(path).read().decode("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise self.damaged(path, error) from error
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def read_json(self, path: Path) -> JSON:
        text = self.read_text(path)
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self.damaged(path, error) from error
        if not isinstance(content, dict):
            raise self.damaged(path, "it is not a JSON object")
        return content

    def read_settings(self, filename: str) -> Settings:
        """They are empty if the model has no such file."""
        path = self.find(filename)
        return Settings(self.name, filename, self.read_json(path) if path else {})

    def damaged(self, path: Path, cause: Exception | str) -> MinibertError:
        if isinstance(cause, Exception):
            cause = first_line(cause)[:120]
        remedy = "copy it again" if self.folder else "delete it to download it again"
        return MinibertError(f"{path} is damaged ({cause}): {remedy}")


def _local_folder(name: str) -> Path | None:
    """A folder with the name of a short name counts only if it holds a model."""
    if name in SHORT_NAMES:
        for folder in (Path(name), WEIGHTS / name):
            if current_file(folder, "config.json"):
                return folder
    elif name and os.path.isdir(os.path.expanduser(name)):
        return Path(name).expanduser()
    return None


class Repository:
    """One commit of a model on the hub. Files are fetched by name, because all of them can be several gigabytes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.revision: str | None = None  # Once a snapshot is chosen, it is that one's commit.
        self._skipped: list[str] = []
        model, has_revision, revision = name.partition("@")
        if name in SHORT_NAMES:
            self.id, self.revision = SHORT_NAMES[name]
            # These are absent or add nothing, and asking for them would need the network at every load.
            self._skipped = [*OTHER_TOKENIZER_FILES, SENTENCE_MODULES]
            if name in WITHOUT_WORDPIECE:
                self._skipped.remove("tokenizer.json")
                self._skipped.append("vocab.txt")
            if SHORT_NAMES[name] == SHORT_NAMES["bert-tiny"]:
                self._skipped.append("tokenizer_config.json")
        elif model in SHORT_NAMES:
            self.id = SHORT_NAMES[model][0]
        elif has_revision and _local_folder(model):
            raise MinibertError(
                f"{model} is a folder, and only a model on the hub has revisions: leave out @{revision}"
            )
        elif HUB_ID.fullmatch(model) and not Path(name).exists():
            self.id = model
        else:
            raise _unknown_model(name)
        if has_revision:
            self.revision = revision
            if not REVISION.fullmatch(revision):
                raise self._unknown_revision()
        self._snapshot = self._choose_snapshot()
        self.revision = self._snapshot.name

    def _choose_snapshot(self) -> Path:
        """The cache's folder for the revision that is named, or else for the newest commit that can be had."""
        if self.revision and COMMIT.fullmatch(self.revision):  # A branch or a tag may have moved, but not a commit.
            cached = huggingface_hub.try_to_load_from_cache(self.id, "config.json", revision=self.revision)
            if isinstance(cached, str):
                return Path(cached).parent
        config = self._download("config.json")  # Offline, this gives the file of the last commit that was seen.
        if config is None:
            raise _unknown_model(self.name)
        snapshot = config.parent
        if self.revision or _has_weights(snapshot) or self._is_reachable:
            return snapshot
        complete = filter(_has_weights, snapshot.parent.iterdir())
        return max(complete, key=os.path.getmtime, default=snapshot)

    def find(self, *filenames: str) -> Path | None:
        """The first of these files that is in the cache, or else the first that the commit has."""
        uncached = []
        for name in filenames:
            if name in self._skipped:
                continue
            cached = huggingface_hub.try_to_load_from_cache(self.id, name, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
            if cached is None:  # Any other answer is the cache's record that the commit has no such file.
                uncached.append(name)
        if uncached and _has_weights(self._snapshot) and not self._is_reachable:
            return None  # The weights are fetched last, so any file that the encoder needs would be here.
        for name in uncached:
            if path := self._download(name):
                return path
        return None

    def is_in_doubt(self, filename: str) -> bool:
        """Whether neither the cache nor the hub can say if the commit has this file."""
        if filename in self._skipped:
            return False
        cached = huggingface_hub.try_to_load_from_cache(self.id, filename, revision=self.revision)
        return cached is None and not self._is_reachable

    @cached_property
    def _is_reachable(self) -> bool:
        """One quick request, where a download would try again and again."""
        try:
            address = huggingface_hub.hf_hub_url(self.id, "config.json", revision=self.revision)
            huggingface_hub.get_hf_file_metadata(address)
        except Exception:
            return False
        return True

    def _download(self, filename: str) -> Path | None:
        try:
            return Path(huggingface_hub.hf_hub_download(self.id, filename, revision=self.revision))
        except RemoteEntryNotFoundError:
            return None
        except RevisionNotFoundError as error:
            raise self._unknown_revision() from error
        except GatedRepoError as error:
            raise MinibertError(
                f"{self.name} is gated: ask for access on its page on the hub, and log in with `hf auth login`"
            ) from error
        except Exception as error:  # The hub's client lets its HTTP library's errors through, as well as its own.
            response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
            status = getattr(response, "status_code", None)
            if status == 404 or isinstance(error, RepositoryNotFoundError):
                return None
            cause, remedy = type(error).__name__, "check the network"
            if status in (401, 403, 407):
                cause, remedy = f"access was refused, with status {status}", "check your proxy and your token's rights"
            raise MinibertError(
                f"could not download {filename} of {self.name} from huggingface.co ({cause}): "
                f"{remedy}, or give a model folder"
            ) from error

    def _unknown_revision(self) -> MinibertError:
        return MinibertError(f"{self.id} has no revision {self.revision!r}: after the @, give a commit, tag or branch")


def _has_weights(snapshot: Path) -> bool:
    return (snapshot / "config.json").exists() and any((snapshot / name).exists() for name in WEIGHT_FILES)


def _unknown_model(name: str) -> MinibertError:
    remedy = f"give a model folder, a hub id (owner/name) or one of {', '.join(SHORT_NAMES)}"
    if "/" not in name and NOT_BERT.match(name):
        return MinibertError(f"{name} is not of BERT's family, and minibert runs only {TITLES}: {remedy}")
    if HUB_ID.fullmatch(name.partition("@")[0]):
        remedy += "; for a private repository, log in with `hf auth login`"
    return MinibertError(f"no model {name!r} was found: {remedy}")
