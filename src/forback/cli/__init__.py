"""The `forback` command. It translates files and options for the library."""

import atexit
import gc
import signal
import sys

from forback.cli.app import app


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # drafts are removed
    sys.setswitchinterval(1e-4)  # or each call into Polars waits 5 ms for a thread that loads Numba
    gc.set_threshold(100_000)  # imports make many objects, and none is garbage
    atexit.register(gc.freeze)
    app(prog_name="forback")
