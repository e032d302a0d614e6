"""A pytest plugin that spares the tests' own process some work that no test depends on."""

import gc
import os

import pytest


def pytest_configure():
    from minibert.fast.allocator import keep_freed_memory

    keep_freed_memory()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries' modules stay to the end, and Python's collector would search their objects again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could show whether a saved model has reached the disk. A closed file is still an error."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield
