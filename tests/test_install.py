"""Installed outside the checkout, minibert trains and predicts."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pytest

from tests.support import ROOT

PIP = (sys.executable, "-m", "pip", "-q")
INSTALL = (*PIP, "install", "--no-compile", "--target")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "minibert", source / "minibert", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for command in ("init", "add .", "-c user.name=test -c user.email= commit --no-gpg-sign -m test"):
        run("git", *command.split(), cwd=source)
    return source


def package_files(site):
    files = [path for path in (site / "minibert").rglob("*") if path.is_file()]
    return {path.relative_to(site): path.read_bytes() for path in files}


def test_an_installed_copy_from_a_wheel_or_from_git(source, tmp_path):
    site = tmp_path / "site"
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    run(*INSTALL, site, "--no-deps", *tmp_path.glob("*.whl"))
    run(*INSTALL, tmp_path / "from-git", "--no-deps", f"git+{source.as_uri()}")
    assert package_files(tmp_path / "from-git") == package_files(site)

    # transformers holds our dependencies back in the tests' own environment. A user gets the newest that we allow.
    [installed] = distributions(path=[str(site)])
    needed = [name for name in installed.requires if "extra ==" not in name and not name.startswith("torch")]
    run(*INSTALL, tmp_path / "newest", *needed)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{tmp_path / 'newest'}"}}
    command = site / "bin" / "minibert"
    run(command, "train", "demo", "--out", "model", "--model", "bert-tiny", "--epochs", "1", **outside)
    script = (
        "import minibert; model = minibert.Classifier.load('model'); model.inspect('late').save('page.html')\n"
        "print(minibert.__file__, *model.predict(['late']), sep='\\n')"
    )
    file, label = run(sys.executable, "-c", script, **outside).splitlines()
    assert file.startswith(str(site)) and label in ("account", "billing", "bug", "delivery")
