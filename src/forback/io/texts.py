"""Open a text file, a compressed one or standard input, and take it in as whole lines."""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from forback.io.options import Options

STANDARD_INPUT = Path("-")
LONGEST_LINE = 1 << 26

_CHUNK = 1 << 23
_LONGEST_CELL = 1 << 17
_OPENS_CELL = re.compile(rb'(^|[,;\t|]) *"', re.MULTILINE)
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix_of(path: Path) -> str:
    """The extension in lower case, without any for compression."""
    return (Path(path.stem) if path.suffix.lower() in _UNPACKERS else path).suffix.lower()


def read_text(path: Path, options: Options) -> Iterator[bytes]:
    """Runs of the text as UTF-8, which the readers check. It has no byte-order mark."""
    unpack = _UNPACKERS.get(path.suffix.lower(), open)
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else unpack(path, "rb") as file:
        chunks = iter(partial(file.read1 if options.live else file.read, _CHUNK), b"")  # type: ignore[union-attr]
        if options.encoding != "utf-8":
            chunks = map(str.encode, codecs.iterdecode(chunks, options.encoding))
        try:
            yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
            yield from chunks
        except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"cannot be unpacked: {error}") from None


def with_newlines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same with a line feed for every kind of line end."""
    after_return = False
    for chunk in chunks:
        text = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def in_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same, cut at line ends that are not between quotes."""
    rest = b""
    for chunk in chunks:
        stop = chunk.rfind(b"\n") + 1
        if not stop:
            if len(rest := rest + chunk) > LONGEST_LINE:
                raise ValueError(f"has a line of over {LONGEST_LINE:,} bytes, so it is no table")
            continue
        lines, rest = b"".join([rest, memoryview(chunk)[:stop]]), chunk[stop:]
        if b'"' in lines and lines.count(b'"') % 2:
            stop = _before_open_quote(lines)
            lines, rest = lines[:stop], lines[stop:] + rest
        if lines:
            yield lines
    if rest:
        yield rest + b"\n"


def _before_open_quote(text: bytes) -> int:
    """Where the last row begins if the text stops within a cell. A stray quote opens none."""
    first, stop, quotes = len(text), len(text), 0
    while first and stop - first < _LONGEST_CELL:
        last, first = first, text.rfind(b"\n", 0, first - 1) + 1
        if (quotes := quotes + text.count(b'"', first, last)) % 2:
            return first if _OPENS_CELL.search(text, first, last) else stop
    return stop
