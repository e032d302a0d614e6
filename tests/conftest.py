import functools
from typing import NamedTuple

import pytest
from hypothesis import settings

from minibert import Bert
from minibert.cli.main import main
from tests.support import examples, tiny, write_csv

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def bert():
    return Bert.load("bert-tiny", device="cpu")


@pytest.fixture(scope="session")
def classifier():
    return tiny().fit(*examples())


@pytest.fixture(scope="session")
def saved(classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    classifier.save(folder)
    return folder


@pytest.fixture(scope="session")
def family_folder(tmp_path_factory):
    """`family_folder("roberta", "ForMaskedLM")` is a small model's folder. It is shared, so leave it as it is."""
    from tests.families import write_family  # It imports transformers, for which most tests need not wait.

    @functools.cache
    def folder(family, head="ForMaskedLM"):
        return write_family(tmp_path_factory.mktemp(family), family, head)

    return folder


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "rows.csv", [("text", "label"), *zip(*examples(), strict=True)])


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run
