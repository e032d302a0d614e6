"""Run a command, and turn whatever goes wrong into one line and an exit status."""

import contextvars
import io
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import partial

import huggingface_hub.utils
from tqdm import tqdm

from ..errors import MinibertError, MinibertWarning, first_line, in_command, printable
from ..fast.allocator import keep_freed_memory
from .advice import for_command
from .arguments import build_parser
from .streams import Expendable


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit status. With none given, this process is the command's own."""
    if argv is None:
        keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(argv)
    if args.quiet:
        huggingface_hub.utils.disable_progress_bars()
    with redirect_stderr(Expendable(sys.stderr)), warnings.catch_warnings():  # type: ignore[type-var]
        warnings.simplefilter("always", MinibertWarning)
        warnings.showwarning = partial(_show_warning, args)
        return contextvars.copy_context().run(_run, args)  # In a copy, `in_command` ends with the command.


def _show_warning(args: Namespace, message: Warning | str, *_: object, **__: object) -> None:
    """One line, which does not break a progress bar."""
    tqdm.write(f"warning: {for_command(str(message), args.command)}", file=sys.stderr)


def _run(args: Namespace) -> int:
    in_command.set(True)
    try:
        args.run(args)
    except KeyboardInterrupt as interrupt:
        advice = ": run the same command with --resume to go on" if hasattr(args, "resume") else ""
        print(f"minibert: stopped{advice}", file=sys.stderr)
        received = interrupt.args[0] if interrupt.args else signal.SIGINT
        return 128 + received  # as a shell reports a process that a signal has ended
    except (MinibertError, OSError, MemoryError) as error:
        cause = error if isinstance(error, MinibertError) else first_line(error)
        print(f"minibert: error: {for_command(printable(cause), args.command)}", file=sys.stderr)
        return 2
    return 0
