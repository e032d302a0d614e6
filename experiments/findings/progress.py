"""How a long finding resumes after a stop."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..runner.records import Record, read_json, write_json


class Progress:
    """What has been done so far, in a file, so that a stopped run loses neither its results nor its seconds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = read_json(path) if path.exists() else {}

    def entry(self, **settings: object) -> Record:
        """Known by its settings, so that work with other settings is never taken for it."""
        return self.entries.setdefault(json.dumps(settings, sort_keys=True), {"cpu_seconds": 0.0})

    @contextmanager
    def timing(self, entry: Record) -> Iterator[None]:
        """Adds the block's processor time to the entry, and saves the file, however the block ends."""
        start = time.process_time()
        try:
            yield
        finally:
            entry["cpu_seconds"] += time.process_time() - start
            write_json(self.path, self.entries)
