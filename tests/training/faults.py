"""Runs the command line in a process that is sent a signal at a chosen moment."""

import os
import pkgutil
import signal as signals
import sys

import torch

from minibert.cli.main import main


def run(arguments, function=None, call=0, signal=0):
    """The signal comes just after the `call`th call of `function`, which is given by its dotted name."""
    torch.set_num_threads(2)  # on one thread, a run would be too easy to repeat
    signals.signal(signals.SIGHUP, signals.SIG_DFL)  # the tests may run under nohup
    if function:
        place, _, name = function.rpartition(".")
        owner, calls = pkgutil.resolve_name(place), []
        original = getattr(owner, name)

        def counted(*inputs, **options):
            result = original(*inputs, **options)
            calls.append(None)
            if len(calls) == call:
                if name == "save_file":  # as if it had not got to the end
                    os.truncate(inputs[1], 1000)
                os.kill(os.getpid(), signal)
            return result

        setattr(owner, name, counted)
    sys.exit(main([str(argument) for argument in arguments]))
