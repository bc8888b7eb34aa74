"""A Parquet file, as batches of cells."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from forback.io.grids import Grid, positions
from forback.io.layout import Layout

_CELLS_AT_ONCE = 1 << 22


def read_parquet(path: Path) -> Grid:
    def batches() -> Iterator[pl.DataFrame]:
        count = _CELLS_AT_ONCE // len(names) + 1
        for first in range(0, rows, count):
            batch = _polars(scan.slice(first, count).collect)
            batch = pl.DataFrame(map(_plain, batch, positions(len(names))))
            yield batch.with_row_index("row", first + 1)

    path.open("rb").close()  # for the usual error
    scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    names, rows = (
        _polars(scan.collect_schema).names(),
        _polars(scan.select(pl.len()).collect).item(),
    )
    return Grid(Layout(names, 0, []), len(names), batches(), typed=True)


def _polars(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"is no Parquet file that can be read ({error})") from None


def _plain(cells: pl.Series, key: str) -> pl.Series:
    """In a type that a CSV can hold. Lists and records count as empty."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    elif cells.dtype == pl.Binary:
        cells = cells.bin.encode("hex")
    elif cells.dtype.is_nested() or cells.dtype.base_type() in (pl.Object, pl.Extension):
        cells = pl.Series(dtype=pl.String).clear(len(cells))
    return cells.alias(key)
