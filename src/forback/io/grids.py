"""What every reader of tables gives: cells by position, with the rows' numbers in the file."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import polars as pl

from forback.io.layout import Layout


class Grid(NamedTuple):
    layout: Layout
    width: int
    batches: Iterator[pl.DataFrame]
    """Each has the column "row", and then the `positions`."""
    likely_comma: bool = False
    """Whether the format suggests a country that writes decimal commas."""
    typed: bool = False
    """Whether a program wrote it, so that every row is one of data."""


def positions(width: int) -> list[str]:
    return list(map(str, range(width)))


def frame_of(rows: Mapping[int, Sequence[str]], width: int) -> pl.DataFrame:
    columns = zip(positions(width), zip_longest(*rows.values(), [""] * width), strict=False)
    cells = [pl.Series(name, column[:-1], pl.String).replace("", None) for name, column in columns]
    return pl.DataFrame([pl.Series("row", list(rows), pl.UInt32), *cells])
