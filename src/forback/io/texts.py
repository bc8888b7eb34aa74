"""Open a text file, a compressed one or standard input, and take it in as whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from forback.io.options import Options

STANDARD_INPUT = Path("-")
LONGEST_LINE = 1 << 26

_CHUNK = 1 << 24
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix_of(path: Path) -> str:
    """The extension in lower case, without any for compression."""
    return (Path(path.stem) if path.suffix.lower() in _UNPACKERS else path).suffix.lower()


def read_text(path: Path, options: Options) -> Iterator[str]:
    """Runs of text, with "\\n" for every kind of line end."""
    unpack = _UNPACKERS.get(path.suffix.lower(), open)
    decode = codecs.getincrementaldecoder(options.encoding)()
    decoder = io.IncrementalNewlineDecoder(decode, translate=True)
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else unpack(path, "rb") as file:
        read = file.read1 if options.live else file.read  # type: ignore[union-attr]
        try:
            while chunk := read(_CHUNK):
                yield decoder.decode(chunk)
            yield decoder.decode(b"", final=True)
        except UnicodeError:
            name = options.encoding.removesuffix("-sig").upper()
            raise ValueError(
                f"is not {name} text; save it as that, or pass --encoding, such as cp1252 or utf-16"
            ) from None
        except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"cannot be unpacked: {error}") from None


def in_lines(texts: Iterator[str]) -> Iterator[str]:
    """The same, cut at line ends that are not between quotes."""
    rest = ""
    for text in texts:
        rest += text
        stop = rest.rfind("\n") + 1
        if '"' in rest and rest.count('"', 0, stop) % 2:
            opening = rest.rfind('"', 0, stop)
            if stop - opening < 1 << 16 and rest[opening - 1 : opening] in ",;\t|\n":
                stop = rest.rfind("\n", 0, opening) + 1
        if stop:
            yield rest[:stop]
            rest = rest[stop:]
        elif len(rest) > LONGEST_LINE:
            raise ValueError(f"has a line of over {LONGEST_LINE:,} characters, so it is no table")
    if rest:
        yield rest + "\n"
