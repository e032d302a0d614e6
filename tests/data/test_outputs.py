import csv
import errno
import io
from pathlib import Path

import pytest

from minibert import MinibertError
from minibert.data.new_files import check_new_file, new_binary_file, new_file
from minibert.data.predictions import row_per_text, row_per_word, write_table


def write(path, text="new"):
    check_new_file(path, overwrite=True)
    with new_file(path) as file:
        file.write(text)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_an_output_keeps_its_mode_even_while_it_is_written(tmp_path, mode):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(mode)
    with new_file(path) as file:
        file.write("new")
        assert {each.stat().st_mode & 0o777 for each in tmp_path.iterdir()} == {mode}
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("new", mode, [path])


@pytest.mark.parametrize(("writer", "content"), [(new_file, "new"), (new_binary_file, b"new")])
def test_an_output_that_is_interrupted_leaves_the_old_one(tmp_path, writer, content):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), writer(path) as file:
        file.write(content)
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    with writer(path) as file:
        file.write(content)
    assert path.read_text() == "new"


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    link = tmp_path / "out.csv"
    link.symlink_to("elsewhere/real.csv")
    for text in ("made", "replaced"):
        write(link, text)
        assert link.is_symlink() and (tmp_path / "elsewhere" / "real.csv").read_text() == text


@pytest.mark.parametrize(("target", "message"), [("gone/real.csv", "is a link to .*gone"), ("out.csv", "cannot write")])
def test_a_link_that_leads_nowhere_is_refused_before_the_work(tmp_path, target, message):
    (tmp_path / "out.csv").symlink_to(target)
    with pytest.raises(MinibertError, match=message):
        check_new_file(tmp_path / "out.csv", overwrite=False)


def test_an_unwritable_folder_is_refused_before_the_work(tmp_path, monkeypatch):
    def refuse(*_, **__):  # a folder's mode would not stop root
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(MinibertError, match=r"cannot write .*out.csv \(Permission denied\)"):
        check_new_file(tmp_path / "out.csv", overwrite=False)


def test_the_longest_name(tmp_path):
    write(tmp_path / ("a" * 255))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]


def test_no_label_makes_a_formula_of_a_header_cell():
    labels, file = ["=1+1", "a,=2", "b\n@c"], io.StringIO()
    write_table(
        file, [{"row": 1, "label": "=1+1", "scores": dict.fromkeys(labels, 0.5), "text": "tea"}], ",", row_per_text
    )
    header, row = csv.reader(io.StringIO(file.getvalue()))
    assert header[3:6] == [f"score_{label}" for label in labels] and row[2] == "'=1+1"


def test_what_a_killed_writer_left_is_removed_and_a_living_ones_is_not(tmp_path):
    (tmp_path / ".out[1].npy.0123abcd.partial").write_text("half")
    with new_file(tmp_path / "out[1].npy") as slower:
        write(tmp_path / "out[1].npy", "quicker")
        slower.write("slower")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slower"]


def test_a_taggers_table_has_the_inputs_cells_once():
    words, file = ["word"] * 500, io.StringIO()
    text = " ".join(words)
    answer = {"words": words, "tags": ["O"] * 500, "scores": [1.0] * 500}
    write_table(file, [{"row": 1, **answer, "text": text, "cells": {"body": text, "tokens": words}}], ",", row_per_word)
    rows = list(csv.DictReader(io.StringIO(file.getvalue())))
    assert [row["body"] for row in rows] == [text, *[""] * 499] and len(file.getvalue()) < 10 * len(text)
