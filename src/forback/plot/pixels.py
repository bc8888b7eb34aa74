"""Reduce a long series to about one value for each pixel."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers

PIXELS = 1200
_MOST_MARKED = 60  # sequences; more boundaries would hide the data


class Pixels:
    """The rows from `first` to `stop` in runs of equal length, which is 1 if they are few."""

    def __init__(self, first: int, stop: int, firsts: Integers) -> None:
        inside = firsts[(firsts > first) & (firsts < stop)]
        marked = inside if len(inside) < _MOST_MARKED else inside[:0]
        even = np.linspace(first, stop, min(stop - first, PIXELS) + 1).round().astype(int)
        self.edges: Integers = np.union1d(even, marked)
        self.sizes: Integers = np.diff(self.edges)
        self.rows = slice(first, stop)
        self.reduced = stop - first > PIXELS
        self.breaks: Integers = self.edges.searchsorted(marked)
        """The pixels at which another sequence begins."""

    def __len__(self) -> int:
        return len(self.sizes)

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values[self.rows], self.edges[1:-1] - self.rows.start)

    def present(self, values: NDArray[Any]) -> Integers:
        """How many of each pixel's values are not missing."""
        return np.array([np.count_nonzero(part == part) for part in self.split(values)])

    def envelope(self, values: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        """Each pixel's least, mean and greatest value, or NaN if it has none."""
        parts = self.split(values)
        least, most = (np.array([f.reduce(p) for p in parts], float) for f in (np.fmin, np.fmax))
        sums = np.array([np.nansum(part, dtype=float) for part in parts])
        return least, ratio(sums, self.present(values)), most

    def means(self, blocks: Iterable[tuple[int, Floats]], columns: int) -> Floats:
        """Each pixel's mean row, from (first row, rows) for block after block."""
        sums = np.zeros((len(self), columns))
        for first, block in blocks:
            cuts = np.clip(self.edges - first, 0, len(block))
            if len(touched := np.flatnonzero(np.diff(cuts))):
                sums[touched] += np.add.reduceat(block[: cuts[-1]], cuts[touched])
        return sums / self.sizes[:, None]

    def rolling(self, counts: NDArray[Any], reach: int) -> Floats:
        """Sums over `reach` pixels to either side, within each sequence."""
        bounds, at = np.r_[0, self.breaks, len(self)], np.arange(len(self))
        owners = self.breaks.searchsorted(at, "right")
        totals = np.insert(counts.cumsum(axis=0), 0, 0, axis=0)
        stops = np.minimum(at + reach + 1, bounds[owners + 1])
        return totals[stops] - totals[np.maximum(at - reach, bounds[owners])]

    def broken(self, values: Floats) -> Floats:
        """With NaN between sequences, so that no line joins them."""
        return np.insert(values.astype(float), self.breaks, np.nan, axis=0)


def ratio(parts: NDArray[Any], wholes: NDArray[Any]) -> Floats:
    return parts / np.where(wholes > 0, wholes, np.nan)


def thinned(values: NDArray[Any], most: int) -> NDArray[Any]:
    """At most so many rows, in order. A fixed stride could fall in step with a season."""
    if len(values) <= most:
        return values
    return values[np.sort(np.random.default_rng(0).choice(len(values), most, replace=False))]
