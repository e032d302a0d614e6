"""A dataset's files: under $MINIBERT_DATA, in the cache, or downloaded into it."""

import hashlib
import http.client
import os
import re
import tarfile
import tempfile
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from ..errors import MinibertError, first_line, warn


class DatasetMissing(MinibertError):
    """The dataset is not here, and could not be fetched."""


def folders(dataset: str) -> list[Path]:
    """Where a dataset is looked for. The last is the cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "minibert"
    return [Path(root).expanduser() / dataset for root in (os.environ.get("MINIBERT_DATA"), cache) if root]


@dataclass(frozen=True)
class Download:
    dataset: str
    url: str
    sha256: str | None  # None where none is published
    unpacked: str | None = None  # an archive's top folder, which serves in its place

    @property
    def filename(self) -> str:
        return self.url.rsplit("/", 1)[1]

    def path(self, quiet: bool) -> Path:
        """A local copy is taken as it is, since it may be repacked or a subset; its row counts tell."""
        for folder in folders(self.dataset):
            for name in filter(None, (self.filename, self.unpacked)):
                if (folder / name).exists():
                    return folder / name
        return self._fetch(folders(self.dataset)[-1] / self.filename, quiet)

    def members(self, pattern: str, quiet: bool) -> dict[str, bytes]:
        """The archive's files whose whole path matches, sorted by path."""
        path, wanted = self.path(quiet), re.compile(pattern).fullmatch
        try:
            if path.is_dir():
                names = (file.relative_to(path.parent).as_posix() for file in path.rglob("*"))
                found = {name: (path.parent / name).read_bytes() for name in names if wanted(name)}
            elif path.suffix == ".zip":
                with zipfile.ZipFile(path) as archive:
                    found = {name: archive.read(name) for name in archive.namelist() if wanted(name)}
            else:
                with tarfile.open(path) as tar:
                    files = ((item.name, tar.extractfile(item)) for item in tar if wanted(item.name))
                    found = {name: file.read() for name, file in files if file}
        except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
            raise MinibertError(f"{path} is damaged ({first_line(error)}): delete or replace it") from error
        return dict(sorted(found.items()))

    def _fetch(self, target: Path, quiet: bool) -> Path:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                partial, digest = Path(scratch, self.filename), hashlib.sha256()
                with urllib.request.urlopen(self.url, timeout=30) as response, partial.open("wb") as file:
                    size = response.length
                    with tqdm(total=size, desc=self.filename, unit="B", unit_scale=True, disable=quiet) as bar:
                        while block := response.read(2**16):
                            digest.update(block)
                            bar.update(file.write(block))
                if size is not None and partial.stat().st_size != size:
                    raise OSError("the connection broke")
                if self.sha256 is None:
                    warn(f"{self.filename} has no published checksum, so it was not verified")
                elif digest.hexdigest() != self.sha256:
                    raise OSError("its checksum is wrong")
                partial.replace(target)
        except (OSError, http.client.HTTPException) as error:
            raise DatasetMissing(
                f"could not download {self.url} ({first_line(error)}): "
                f"get it another way, and put it at {folders(self.dataset)[0] / self.filename}"
            ) from error
        return target
