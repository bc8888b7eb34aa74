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
            batch.columns = positions(len(names))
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
