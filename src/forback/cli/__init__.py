"""The `forback` command. It translates files and options for the library."""

import signal
import sys

from forback.cli.app import app


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # drafts are removed
    app(prog_name="forback")
