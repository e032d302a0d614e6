"""An edit to any part of `model/` shows in prediction, in training and in parity."""

import json
import os
import subprocess
import sys

import pytest

from minibert import Tagger
from tests.fast import planting
from tests.support import FAST, tagged_examples

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forking is usual on Linux only")


@pytest.fixture(scope="module")
def results(classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    classifier.save(folder / "classifier")
    Tagger(**FAST).fit(*tagged_examples()).save(folder / "tagger")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, planting.__file__, folder], env=environment, check=True, timeout=600)
    return json.loads((folder / "results.json").read_text())


def assert_the_fast_path_is_the_plain_one(found):
    for use in ("predict", "train"):
        assert found[use] == pytest.approx(found[f"plain {use}"], rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("job", planting.JOBS)
def test_a_sound_copy_has_parity_and_says_nothing(results, job):
    found = results[f"sound {job}"]
    assert found["parity"] is None and found["warnings"] == 0
    assert_the_fast_path_is_the_plain_one(found)


@pytest.mark.parametrize("name", [name for name, fault in planting.FAULTS.items() if fault.first_value])
def test_a_fault_shows_everywhere_and_parity_names_its_first_value(results, name):
    fault, found = planting.FAULTS[name], results[name]
    for use in ("predict", "train"):
        assert found[use] != pytest.approx(results[f"sound {fault.job}"][use], rel=1e-2)
    assert_the_fast_path_is_the_plain_one(found)
    assert found["parity"] == fault.first_value
    assert found["warnings"] == (1 if name in ("scaling", "causal") else 0)


def test_nothing_runs_while_explicit_is_unwritten(results):
    found = results["unwritten"]
    assert {found[use] for use in found if use != "warnings"} == {"NotImplementedError"}
