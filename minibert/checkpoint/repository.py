"""Models on the hub: their short names, and the files of one commit, from the cache or the network."""

import re
from functools import cached_property
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError

from ..errors import MinibertError
from .layout import MORE_TOKENIZER_FILES, SENTENCE_MODULES, WEIGHT_FILES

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
# The hub's older models go by names without an owner.
NOT_BERT = re.compile(
    r"(distil|xlm-)?(roberta|gpt2)|(distil|al|camem|modern)bert|deberta|electra|xlnet|t5-|bart-", re.I
)


class Repository:
    """Files are fetched by name, because a whole repository can be several gigabytes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.commit: str | None
        self.id, self.commit = SHORT_NAMES.get(name, (name, None))
        self._unasked: tuple[str, ...] = ()
        if self.commit:  # these are absent or add nothing, and asking for them would need the network at every load
            is_tiny = self.id == SHORT_NAMES["bert-tiny"][0]
            self._unasked = (*MORE_TOKENIZER_FILES, SENTENCE_MODULES, *["tokenizer_config.json"] * is_tiny)
        elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or Path(name).exists():
            raise unknown(name)
        # With no commit given, the client fetches the newest; or offline, it gives the last that it saw.
        pinned = self.commit and huggingface_hub.try_to_load_from_cache(self.id, "config.json", revision=self.commit)
        config = Path(pinned) if isinstance(pinned, str) else self._download("config.json")
        if config is None:
            raise unknown(name)
        self._snapshot = config.parent
        if not self.commit and not _has_weights(self._snapshot) and not self._is_reachable:
            whole = filter(_has_weights, self._snapshot.parent.iterdir())
            self._snapshot = max(whole, key=lambda snapshot: snapshot.stat().st_mtime, default=self._snapshot)
        self.commit = self._snapshot.name

    def find(self, *filenames: str) -> Path | None:
        """The first of these files that the commit has, or rather the first that is cached."""
        wanted = [name for name in filenames if name not in self._unasked]
        cached = {name: huggingface_hub.try_to_load_from_cache(self.id, name, revision=self.commit) for name in wanted}
        if paths := [path for path in cached.values() if isinstance(path, str)]:
            return Path(paths[0])
        uncached = [name for name in wanted if cached[name] is None]  # the cache also records that a file is absent
        if uncached and _has_weights(self._snapshot) and not self._is_reachable:
            return None  # the weights are fetched last, so the other files would be here
        return next(filter(None, map(self._download, uncached)), None)

    @cached_property
    def _is_reachable(self) -> bool:
        """One quick request, where a download would try again and again."""
        try:
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(self.id, "config.json"))
        except Exception:
            return False
        return True

    def _download(self, filename: str) -> Path | None:
        try:
            return Path(huggingface_hub.hf_hub_download(self.id, filename, revision=self.commit))
        except RemoteEntryNotFoundError:
            return None
        except GatedRepoError as error:
            raise MinibertError(
                f"{self.name} is gated: ask for access on its page on the hub, and log in with `hf auth login`"
            ) from error
        except Exception as error:  # the hub's client lets its HTTP library's errors through as well as its own
            response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
            if getattr(response, "status_code", None) in (401, 403, 404):
                return None
            raise MinibertError(
                f"could not download {filename} of {self.name} from huggingface.co ({type(error).__name__}): "
                "check the network, or give a model folder"
            ) from error


def _has_weights(snapshot: Path) -> bool:
    return (snapshot / "config.json").exists() and any((snapshot / name).exists() for name in WEIGHT_FILES)


def unknown(name: str) -> MinibertError:
    choices = f"give a model folder, a hub id (owner/name) or one of {', '.join(SHORT_NAMES)}"
    if "/" not in name and NOT_BERT.match(name):
        return MinibertError(f"{name} is not a BERT, and minibert runs only BERT: {choices}")
    private = "; for a private repository, log in with `hf auth login`" if re.fullmatch(r"\w[^/]*/[^/]+", name) else ""
    return MinibertError(f"no model {name!r} was found: {choices}{private}")
