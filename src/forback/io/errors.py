"""A reader's errors are sentences without their subject, the file that it reads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class FileError(ValueError):
    """Its message is already in the user's terms."""


@contextmanager
def about(name: str, reworded: Callable[[str], str] = str) -> Iterator[None]:
    """Name the file. The advice names the command's options, unless it is `reworded`."""
    try:
        yield
    except UnicodeError as error:
        named = getattr(error, "encoding", "").upper()
        kind = f"{named} text" if named else "text in that encoding"
        advice = "save it as UTF-8, or pass its encoding, such as --encoding cp1252 or utf-16"
        raise FileError(f"{name} is not {kind}; {reworded(advice)}") from None
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise FileError(f"{name} {reworded(str(error))}") from None
