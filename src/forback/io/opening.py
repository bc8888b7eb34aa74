"""Open a data file with the reader that suits it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import TypeVar

from forback.io.delimited import read_delimited
from forback.io.options import Options
from forback.io.parquet import read_parquet
from forback.io.tables import Say, Table
from forback.io.texts import STANDARD_INPUT, in_lines, read_text, suffix_of, with_newlines

Item = TypeVar("Item")
Records = Iterator[tuple[str, bytes]]

_FASTA = ".fa", ".fasta", ".fna", ".faa", ".ffn", ".fas"
_UNREAD = ".xls", ".ods", ".numbers", ".zip", ".json", ".npy", ".npz", ".fastq", ".fq"


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else path.name


def open_data(path: Path, options: Options, say: Say) -> Table | Records:
    """A `ValueError`, now or while reading, is a sentence without its subject, the file's name."""
    suffix = suffix_of(path)
    if suffix in _UNREAD:
        raise ValueError("is of a kind that is not read; save it as CSV, xlsx, Parquet or FASTA")
    if suffix in (".xlsx", ".xlsm"):
        from forback.io.workbooks import read_workbook  # slow to import

        return Table(name_of(path), read_workbook(path, options), options, say)
    if suffix in (".parquet", ".pq"):
        return Table(name_of(path), read_parquet(path), options, say)
    texts = with_newlines(read_text(path, options))
    first = next(filter(None, texts), b"")
    texts = chain([first], texts)
    if first[:1000].lstrip().startswith((b">", b";") if suffix in _FASTA else b">"):
        from forback.io.fasta import read_fasta  # slow to import

        return read_fasta(texts)
    if suffix in _FASTA:
        first[:1].decode()  # another encoding is the likelier cause
        raise ValueError(
            'does not begin with ">" and a name, as FASTA does' if first else "is empty"
        )
    if path == STANDARD_INPUT or not path.is_file():
        # A thread that waited on a pipe would keep the process from ending.
        return Table(name_of(path), read_delimited(in_lines(texts), options), options, say)
    grid = read_delimited(_one_ahead(in_lines(texts)), options)
    return Table(name_of(path), grid._replace(batches=_one_ahead(grid.batches)), options, say)


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item while the one before is in use, as no stage of reading fills the cores."""
    with ThreadPoolExecutor(1) as beside:
        coming = beside.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = beside.submit(next, items, None)
            yield item
