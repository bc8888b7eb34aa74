"""Write a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_MOST_SYNCED = 64 << 20  # a larger file is a result that can be made again, and slow to sync


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if the block ends without an error."""
    given = Path(path)
    if given.exists() and not (given.is_file() and os.access(given, os.W_OK)):
        with given.open("wb") as file:  # a pipe or a device; anything else raises the right error
            yield file
        return
    target = given.resolve()  # a link stays a link
    draft = target.with_name(f".forback-{secrets.token_hex(6)}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(given)) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            if file.tell() <= _MOST_SYNCED:
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
