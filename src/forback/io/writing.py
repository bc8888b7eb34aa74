"""Write batches of results as CSV, TSV, Parquet or BED."""

import gzip
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from io import BufferedWriter, BytesIO, RawIOBase
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from forback.io.atomic import replacing
from forback.io.texts import suffix_of

Write = Callable[[Iterable[pl.DataFrame]], None]

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"


@contextmanager
def output(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output if there is no path. A file changes only if the block ends well."""
    with _standard_output() if path is None else replacing(path) as file:
        if path is not None and path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
                yield packed  # type: ignore[misc]
        else:
            yield file
        file.flush()


def _standard_output() -> Any:
    if isinstance(sys.stdout.buffer, RawIOBase):  # unbuffered, it may take only part of a write
        return open(sys.stdout.fileno(), "wb", closefd=False)
    return nullcontext(sys.stdout.buffer)


@contextmanager
def table_output(path: Path | None, bed: bool = False) -> Iterator[Write]:
    """Opening comes before the work, so that a bad path wastes none."""
    suffix = "" if path is None else suffix_of(path)
    if path is not None and (suffix not in _WRITERS or path.suffix.lower() in (".bz2", ".xz")):
        raise ValueError(
            f"cannot write {path.name}; end the name in .csv, .tsv, .csv.gz or .parquet"
        )
    if suffix == ".bed" and not bed:
        raise ValueError("BED holds segments, which `forback decode` finds")
    with output(path) as file:
        yield partial(_WRITERS[suffix], file)


def _write_text(file: IO[bytes], batches: Iterable[pl.DataFrame], separator: str = ",") -> None:
    for number, batch in enumerate(batches):
        _put(file, _as_text(batch), include_header=not number, separator=separator)


def _as_text(batch: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a cell that begins with = or the like, but for an apostrophe."""
    names = _defused(pl.Series(batch.columns))
    return pl.DataFrame([_defused(x).alias(name) for x, name in zip(batch, names, strict=True)])


def _defused(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.Enum, pl.Categorical):  # as a Parquet file's text may be
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String or _begins_safely(cells):
        return cells
    risky = cells.str.contains(_FORMULA)
    return ("'" + cells).zip_with((risky & ~cells.str.contains(_NUMBER)).fill_null(False), cells)


def _begins_safely(cells: pl.Series) -> bool:
    """Whether all begin with a digit or all with a letter, which is quick to tell."""
    least, most = str(cells.min()), str(cells.max())
    return least >= "A" or (least >= "0" and most < "=")


def _write_bed(file: IO[bytes], batches: Iterable[pl.DataFrame]) -> None:
    words = pl.col(pl.String).str.replace_all(r"\s", "_")
    options = {"include_header": False, "separator": "\t", "quote_style": "never"}
    for batch in batches:
        _put(file, batch.with_columns(words), **options)


def _put(file: IO[bytes], batch: pl.DataFrame, **options: Any) -> None:
    if isinstance(file, BufferedWriter) and file.seekable():
        batch.write_csv(file, **options)
    else:  # Polars would bypass a compressor, and hide a closed pipe in an error of its own
        batch.write_csv(text := BytesIO(), **options)
        file.write(text.getbuffer())
        file.flush()


def _write_parquet(file: IO[bytes], batches: Iterable[pl.DataFrame]) -> None:
    first = next(batches := iter(batches))
    source = register_io_source(lambda *_: chain([first], batches), schema=first.schema)
    source.sink_parquet(file)


_WRITERS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(["", ".csv", ".txt"], _write_text),
    ".tsv": partial(_write_text, separator="\t"),
    ".parquet": _write_parquet,
    ".bed": _write_bed,
}
