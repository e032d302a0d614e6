"""Run a command, and turn whatever goes wrong into one line and an exit status."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

import huggingface_hub.utils
from tqdm import tqdm

from ..errors import MinibertError, MinibertWarning, first_line, in_command, is_first_process
from .arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(argv)
    if args.quiet:
        huggingface_hub.utils.disable_progress_bars()
    caller = in_command.set(True)
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stdout if is_first_process() else io.StringIO()):
            warnings.simplefilter("always", MinibertWarning)
            warnings.showwarning = lambda message, *_, **__: tqdm.write(f"warning: {message}", file=sys.stderr)
            args.run(args)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as interrupt:
        advice = ": run the same command with --resume to go on" if hasattr(args, "resume") else ""
        print(f"minibert: stopped{advice}", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except (MinibertError, OSError, MemoryError) as error:
        cause = " ".join(str(error).splitlines()) if isinstance(error, MinibertError) else first_line(error)
        print(f"minibert: error: {cause}", file=sys.stderr)
        return 2
    finally:
        in_command.reset(caller)
    return 0
