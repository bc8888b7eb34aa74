"""What goes to standard error, and the exit codes."""

import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from forback.io.errors import FileError

Part = TypeVar("Part")

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PATIENCE = 2.0  # seconds
_CLOSED_PIPE, _INTERRUPTED = 141, 130
_IN_OPTIONS = {
    r"\bn_starts\b=?": "--starts",
    r"\bmax_iter=": "--max-iter ",
    r"Raise that, or go on from it.*": "Raise that.",
    r"\b(states|columns|covariance|components|lags|trials|labels|emissions|unknown)=": r"--\1 ",
    r"; mark a missing value with NaN": "; leave a missing value empty",
    r"Call standard_errors\(\) to add those.": "--errors adds standard errors.",
    r"--trials , a whole number or one for each column": "--trials",
    r",? or a dict of them| if it has zero_probs": "",
    r"; give probabilities$": "; leave out --start",
    r"[.;] Draw the states from.*": "",
    r"^x (has|holds)": r"the data \1",
    r" of x\b": "",
}


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def counting(parts: Iterable[Part], done: str, rows: Callable[[Part], int]) -> Iterator[Part]:
    """On a terminal, show how many rows are done once that has taken a while."""
    due, count, shown = time.monotonic() + _PATIENCE, 0, ""
    try:
        for part in parts:
            yield part
            count += rows(part)
            if time.monotonic() > due and sys.stderr.isatty():
                print(shown := f"\r{count:,} rows {done}", end="", file=sys.stderr, flush=True)
    finally:
        print("\r\x1b[K" * bool(shown), end="", file=sys.stderr)


def printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def in_options(text: str) -> str:
    """The library's advice, with the command's options for its arguments."""
    for argument, option in _IN_OPTIONS.items():
        text = re.sub(argument, option, text)
    return text


@contextmanager
def exit_codes() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(
                f"Note: {in_options(str(message))}"
            )
            yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
        sys.exit(_CLOSED_PIPE)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except OSError as error:
        place = f"{Path(error.filename)}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}")
    except FileError as error:
        _fail(str(error))
    except (ValueError, MemoryError) as error:
        _fail(in_options(str(error)) or "out of memory")


def _fail(message: str) -> None:
    say(f"forback: error: {message}")
    sys.exit(1)
