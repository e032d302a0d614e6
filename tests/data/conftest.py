import pytest

from minibert.data.columns import Columns
from minibert.data.rows import Source
from minibert.data.tables import read_labelled


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(name, content, encoding="utf-8", multi_label=False, separator=None, quote='"', **columns):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        source = Source(str(folder / name), Columns(**columns), None, encoding, separator, quote)
        return read_labelled(source, multi_label)

    return read
