"""A model's files, from a folder or from the hub. All are of one save or one commit, however late they are read."""

import json
import os
import weakref
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import MinibertError, first_line
from .atomic import current, open_together
from .layout import model_files
from .repository import SHORT_NAMES, Repository

DEFAULT_MODEL = "bert-base-uncased"
WEIGHTS = Path(__file__).parents[2] / "weights"  # exists in a clone, where `make weights` fills it


class Source:
    def __init__(self, name: str | Path) -> None:
        self.name = self.public_name = str(name)
        self.folder: Path | None = None
        if self.name in SHORT_NAMES and not current(Path(name), "config.json"):
            if current(WEIGHTS / self.name, "config.json"):
                self.folder = WEIGHTS / self.name
        elif self.name and os.path.isdir(os.path.expanduser(name)):
            self.folder = Path(name).expanduser()
            self.public_name = Path(os.path.abspath(self.folder)).name

        self._files: dict[Path, BinaryIO] = {}
        weakref.finalize(self, _close, self._files)
        if self.folder is None:
            self._repository = Repository(self.name)
            return
        self._names = model_files(self.folder)
        try:
            self._files |= {self.folder / name: file for name, file in open_together(self.folder, self._names).items()}
        except OSError as error:
            raise MinibertError(f"cannot read {error.filename}: {error.strerror}") from error

    def find(self, *filenames: str) -> Path | None:
        """The first of these files that the model has."""
        if self.folder is None:
            return self._repository.find(*filenames)
        for name in filenames:
            path = self.folder / name
            if path in self._files or name not in self._names and path.is_file():  # a shard may have any name
                return path
        return None

    def require(self, *filenames: str) -> Path:
        if path := self.find(*filenames):
            return path
        raise MinibertError(f"{self.name} has no {filenames[0]}, so it is not a whole BERT model")

    def open(self, path: Path) -> BinaryIO:
        """A file that `find` gave, as it was when this source was made. It stays open as long as the source lives."""
        if path not in self._files:
            self._files[path] = path.open("rb")
        self._files[path].seek(0)
        return self._files[path]

    def read_text(self, path: Path) -> str:
        try:
            return self.open(path).read().decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        except (OSError, UnicodeError) as error:
            raise self.damaged(path, error) from error

    def read_json(self, path: Path) -> dict[str, Any]:
        text = self.read_text(path)
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self.damaged(path, error) from error
        if not isinstance(content, dict):
            raise self.damaged(path, "it is not a JSON object")
        return content

    def damaged(self, path: Path, cause: Exception | str) -> MinibertError:
        remedy = "copy it again" if self.folder else "delete it to download it again"
        return MinibertError(
            f"{path} is damaged ({cause if isinstance(cause, str) else first_line(cause)[:120]}): {remedy}"
        )


def _close(files: dict[Path, BinaryIO]) -> None:
    for file in files.values():
        file.close()
