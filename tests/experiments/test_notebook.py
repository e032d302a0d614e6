"""The Colab notebook's own cells, on the CPU with BERT tiny."""

import json
import os
import subprocess
import zipfile
from importlib.metadata import version

import pytest

from tests.support import DATA, ROOT, needs_data

CELLS = json.loads((ROOT / "notebooks" / "colab.ipynb").read_text(encoding="utf-8"))["cells"]
SETTINGS, SET_UP, *WORK = ["".join(cell["source"]) for cell in CELLS if cell["cell_type"] == "code"]


@pytest.fixture
def installs(monkeypatch, tmp_path):
    """What pip was asked for. It is not run, since a test must not change its environment."""
    asked, start = [], subprocess.Popen

    def without_pip(command, **options):
        if "pip" in command:
            asked.append(command)
        return start(["true"] if "pip" in command else command, **options)

    monkeypatch.setattr(subprocess, "Popen", without_pip)
    monkeypatch.setenv("MINIBERT_DATA", str(DATA.resolve()))
    monkeypatch.setenv("MINIBERT_COMMIT", "")  # so that it is put back afterwards
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    return asked


def run(cells, **settings):
    names = {}
    exec(SETTINGS, names)
    assert settings.keys() <= names.keys()
    names |= settings
    for cell in cells:
        exec(cell, names)


@needs_data
def test_an_upload_is_checked_and_gives_a_row_of_table_8(installs, capsys):
    with zipfile.ZipFile("minibert.zip", "w") as upload:
        upload.comment = b"0123456789abcdef"
        for path in (*ROOT.glob("minibert/**/*"), *ROOT.glob("experiments/**/*.py")):
            upload.write(path, path.relative_to(ROOT))
    run([SET_UP, *WORK], DEVICE="cpu", CHECK_SECONDS=0, RUNS="S", SCALE="quick")  # the checks have their own test

    out = capsys.readouterr().out
    assert "did not pass" not in out and out.count("Table 8") >= 2 and "BERT tiny on a sample" in out
    assert installs[0][-1] == f"torch=={version('torch')}" and "minibert" not in installs[0]
    with zipfile.ZipFile("minibert-records.zip") as kept:
        [check] = [json.loads(kept.read(name)) for name in kept.namelist() if name.startswith("check-cpu-")]
        row = json.loads(kept.read("records.jsonl"))
    assert check["commit"] == row["commit"] == "0123456"
    assert (row["table"], row["dataset"], row["model"]) == ("table8", "trec", "bert-tiny")


def test_a_clone_serves_as_well_and_a_missing_source_stops_the_notebook(installs):
    subprocess.run(["git", "init", "--quiet", "theirs"], check=True)
    run([SET_UP], SOURCE="theirs")
    assert os.path.isdir("minibert-code/.git") and len(installs) == 1
    with pytest.raises(RuntimeError, match="failed"):
        run([SET_UP], SOURCE="nothing")
    with pytest.raises(FileNotFoundError, match="upload minibert.zip"):
        run([SET_UP])
