"""A dataset's files: under $MINIBERT_DATA, in the cache, or downloaded into it."""

import hashlib
import http.client
import os
import re
import tarfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

from ..errors import MinibertError, first_line, warn
from .new_files import new_binary_file


def folders(dataset: str) -> list[Path]:
    """Where a dataset is looked for, in order. The last is the cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "minibert"
    roots = [os.environ.get("MINIBERT_DATA"), cache]
    return [Path(root).expanduser() / dataset for root in roots if root]


@dataclass(frozen=True)
class Download:
    """A file of a dataset, and its address."""

    dataset: str
    url: str
    sha256: str | None  # None where none is published
    unpacked: str | None = None  # an archive's top folder, which serves in its place

    @property
    def filename(self) -> str:
        return self.url.rsplit("/", 1)[1]

    def path(self, quiet: bool) -> Path:
        """A local copy, or else a download. A copy's checksum is not checked, since it may be repacked or a subset."""
        places = folders(self.dataset)
        for folder in places:
            for name in (self.filename, self.unpacked):
                if name and (folder / name).exists():
                    return folder / name
        cached = places[-1] / self.filename
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            with new_binary_file(cached) as file:
                self._fetch(file, quiet)
        except (OSError, http.client.HTTPException) as error:
            remedy = f"get it another way, and put it at {places[0] / self.filename}"
            raise MinibertError(f"could not download {self.url} ({first_line(error)}): {remedy}") from error
        return cached

    def members(self, pattern: str, quiet: bool) -> dict[str, bytes]:
        """The archive's files whose whole path matches, sorted by path."""
        path = self.path(quiet)
        try:
            return dict(sorted(_read_archive(path, re.compile(pattern))))
        except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
            raise MinibertError(f"{path} is damaged ({first_line(error)}): delete or replace it") from error

    def _fetch(self, file: BinaryIO, quiet: bool) -> None:
        digest = hashlib.sha256()
        with urllib.request.urlopen(self.url, timeout=30) as response:
            size = response.length
            with tqdm(total=size, desc=self.filename, unit="B", unit_scale=True, disable=quiet) as bar:
                while block := response.read(2**16):
                    file.write(block)
                    digest.update(block)
                    bar.update(len(block))
        if size is not None and file.tell() != size:
            raise OSError("the connection broke")
        if self.sha256 is None:
            warn(f"{self.filename} has no published checksum, so it was not verified")
        elif digest.hexdigest() != self.sha256:
            raise OSError("its checksum is wrong")


def _read_archive(path: Path, wanted: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    """The path and content of each wanted file in a folder, a zip file or a tar file. Nothing is unpacked to disk."""
    if path.is_dir():
        for file in path.rglob("*"):
            name = file.relative_to(path.parent).as_posix()
            if wanted.fullmatch(name):
                yield name, file.read_bytes()
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in filter(wanted.fullmatch, archive.namelist()):
                yield name, archive.read(name)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                content = tar.extractfile(member) if wanted.fullmatch(member.name) else None
                if content:
                    yield member.name, content.read()
