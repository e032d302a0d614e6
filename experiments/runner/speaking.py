"""How the experiments' commands report progress, warnings and errors."""

import argparse
import sys
import warnings
from collections.abc import Callable

from minibert import MinibertError

from ..report.markdown import one_line

RESUMES = "stopped: the same command goes on from here"


def say(message: str) -> None:
    print(one_line(message), file=sys.stderr, flush=True)


def exit_status(work: Callable[[argparse.Namespace], None], args: argparse.Namespace, stopped: str = RESUMES) -> int:
    """Do a command's work in `args.out`, with one line for each warning, for an error, and for Ctrl-C."""
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            work(args)
    except (MinibertError, OSError) as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        say(stopped)
        return 130
    return 0
