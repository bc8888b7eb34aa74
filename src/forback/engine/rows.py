"""Rows of data: made on demand where they are many, and turned into lanes and back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.lanes import WIDTH, Lanes

MOST_AT_ONCE = 1 << 22
"""Values that may be made at a time without bounded working memory being at stake."""


@dataclass(frozen=True)
class Rows:
    """Stands in for an array that is too large to make all at once."""

    shape: tuple[int, ...]
    make: Callable[[slice | Integers], NDArray[Any]]
    """The rows in a slice with both bounds and no step, or at some indices."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, chosen: slice | Integers) -> NDArray[Any]:
        if not isinstance(chosen, slice):
            return self.make(chosen)
        first, stop, step = chosen.indices(len(self))
        return self.make(slice(first, stop) if step == 1 else np.arange(first, stop, step))


Array = NDArray[Any] | Rows


def on_demand(shape: tuple[int, ...], make: Callable[[Any], NDArray[Any]]) -> Array:
    """The array itself if it is small."""
    rows = Rows(shape, make)
    return rows if np.prod(shape) > MOST_AT_ONCE else rows[:]


def in_lanes(rows: NDArray[Any], filler: float = math.nan) -> Numbers:
    """(n, D) rows as lanes of consecutive ones."""
    padded = np.full((len(rows) + -len(rows) % WIDTH, rows.shape[1]), filler)
    padded[: len(rows)] = rows
    return padded.reshape(-1, WIDTH, rows.shape[1]).mT.copy().view(Lanes.dtype(WIDTH))[..., 0]


def to_rows(lanes: Numbers) -> Floats:
    """A copy of (n, D) lanes as plain (n * width, D) rows."""
    values: Floats = lanes[Lanes.parts[0]].transpose(0, 2, 1).copy()
    return values.reshape(-1, lanes.shape[1])


def from_rows(rows: Floats, lanes: Numbers) -> None:
    lanes[Lanes.parts[0]] = rows.reshape(len(lanes), -1, lanes.shape[1]).transpose(0, 2, 1)
