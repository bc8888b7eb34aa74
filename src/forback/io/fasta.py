"""The records of a FASTA file."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain

from Bio.SeqIO.FastaIO import SimpleFastaParser

_DROPPED = b" \t"


def read_fasta(chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    """Each record's first word and its letters, in upper case. One is held at a time."""
    lines = _whole_lines(chunks)
    for number, (title, letters) in enumerate(SimpleFastaParser(lines), 1):  # type: ignore[no-untyped-call]
        name = next(iter(title.split()), f"record {number}")
        if not letters.isascii():
            odd = next(letter for letter in letters if not letter.isascii())
            raise ValueError(f"holds {odd!r} at position {letters.index(odd) + 1:,} of {name!r}")
        yield name, letters.encode().upper().translate(None, _DROPPED)


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[str]:
    """A chromosome may be one line, so this has no limit on their length."""
    parts: list[str] = []
    for chunk in chain(codecs.iterdecode(chunks, "utf-8"), "\n"):
        for line in io.StringIO(chunk):
            parts.append(line)
            if line.endswith("\n"):
                if not parts[0].startswith(";"):  # a comment, in the format's first version
                    yield "".join(parts)
                parts.clear()
