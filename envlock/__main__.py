"""The `envlock` command as a process: its signals, its streams, and a quick start and end."""

# The command line is imported only once the collector is set up.
# ruff: noqa: PLC0415

import atexit
import gc
import os
import signal
import sys


def run() -> int:
    # Collecting garbage during the imports would take a tenth of an offline command.
    gc.set_threshold(100_000)
    # As an interrupt, a SIGTERM unwinds the stack, which removes containers and scratch files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # So does the closing of the terminal, unless `nohup` asked for that to be ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    _stand_in_for_closed_streams()

    code: int | None = None

    @atexit.register
    def skip_teardown() -> None:
        """Leave without freeing every object. This comes last: after the threads and all later handlers."""
        if code is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    from envlock.cli.main import main

    code = main(sys.argv[1:])
    return code


def _stand_in_for_closed_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


if __name__ == "__main__":
    sys.exit(run())
