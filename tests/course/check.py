"""Check an answer to one of the exercises: python -m tests.course.check my-exercises/e3_attention.py"""

import argparse
import runpy
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import transformers

from tests.course.exercises import CHECKS
from tests.course.feedback import Wrong


class Answer(SimpleNamespace):
    """The names that a student's file defines."""

    def __getattr__(self, name):
        raise Wrong(f"The file has no `{name}`: keep the names that the blank one has.")


def check(path):
    """Print how far the answer in a file is right. Returns whether all of it is."""
    try:
        CHECKS[path.name](Answer(**runpy.run_path(str(path))))
    except (Exception, KeyboardInterrupt) as error:  # Ctrl-C shows where a loop never ends.
        print(_explained(error, path))
        return False
    print(f"{path.name} passes.")
    return True


def _explained(error, path):
    """The error with the student's own lines, and none of ours or PyTorch's."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    lines = "".join(traceback.format_list(frames))
    if isinstance(error, Wrong):
        return f"WRONG  {error}\n{lines}".rstrip()
    if isinstance(error, NotImplementedError) and frames:
        return f"TO DO  Write `{frames[-1].name}`, at line {frames[-1].lineno} of {path}. Its docstring says how."
    return f"ERROR  {''.join(traceback.format_exception_only(error))}{lines}".rstrip()


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="make exercise", usage="%(prog)s FILE=my-exercises/e1_wordpiece.py")
    parser.add_argument("path", type=Path, metavar="FILE", help="your copy of a file in docs/exercises")
    path = parser.parse_args(arguments).path.expanduser()
    if path.name not in CHECKS:
        parser.error(f"an exercise is known by its file's name, which must be one of {', '.join(CHECKS)}")
    if not path.is_file():
        parser.error(f"there is no {path}: copy the blank one from docs/exercises")
    return 0 if check(path) else 1


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    sys.exit(main())
