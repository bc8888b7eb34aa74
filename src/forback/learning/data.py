"""Training data, checked and encoded, and parts of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers
from forback.engine.problem import Pilot, Problem
from forback.engine.rows import Array, on_demand

Result = TypeVar("Result")

_WINDOWS = 16
_SCATTERED = 4000
_SCANNED_AT_ONCE = 1 << 16
_MOST_LABEL_PLACES = 1 << 16


@dataclass
class Data:
    """Data that is spread over a cluster has `Rows` here, and its own `each` and `solve`."""

    rows: Any
    """(T, D) encoded observations. They may be `Rows`, but not in a sample."""
    lengths: Integers
    covariates: Any = None
    labels: Any = None
    """(T, 1) states, NaN where unknown."""
    resumed: bool = False
    """Whether the first sequence began before these rows."""
    pilot: Pilot = field(default_factory=Pilot)

    def each(self, function: Callable[["Data"], Result]) -> list[Result]:
        """`function` of each part that is held in one place."""
        return [function(self)]

    def solve(
        self,
        pose: Callable[["Data"], Problem],
        job: Callable[[Problem, "Data"], Result],
        both_ways: bool,
    ) -> list[Result]:
        """`job` for each such part, on its problem with the messages from the other parts."""
        return [job(pose(self), self)]

    @property
    def size(self) -> int:
        """Its own rows. A part of a sequence holds one more, as its seam."""
        return int(self.lengths.sum())

    @cached_property
    def firsts(self) -> Integers:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def with_labels(self) -> Array:
        if self.labels is None:
            return self.rows
        shape = len(self.rows), self.rows.shape[1] + 1
        return on_demand(shape, partial(_side_by_side, self.rows, self.labels))

    @cached_property
    def is_labelled(self) -> bool:
        """Whether every step's state is known."""
        return self.labels is not None and not any(self.each(_lacks_labels))

    def sample(self, size: int, whole_sequences: bool) -> "Data":
        """About so many rows, in windows spread evenly over the data or over its labels."""
        if len(self.rows) <= 1.5 * size:
            return self._all
        width = len(self.rows) if whole_sequences else max(size // _WINDOWS, 1)
        count = max(round(size / min(width, len(self.rows) / len(self.lengths))), 1)
        places = (np.arange(count) + 0.5) / count
        centres = (places * len(self.rows)).astype(int)
        if self.labels is not None:
            centres[::2] = self._labelled[(places[::2] * len(self._labelled)).astype(int)]
        sequences = np.searchsorted(self.firsts, centres, "right") - 1
        begins = self.firsts[sequences]
        firsts, kept = np.unique(centres - (centres - begins) % width, return_index=True)
        lengths = np.minimum((begins + self.lengths[sequences])[kept] - firsts, width)
        shifts = firsts - (lengths.cumsum() - lengths)
        return self._part(shifts.repeat(lengths) + np.arange(lengths.sum()), lengths)

    @cached_property
    def _all(self) -> "Data":
        return self if isinstance(self.rows, np.ndarray) else self._part(slice(None), self.lengths)

    @cached_property
    def _labelled(self) -> Integers:
        """Rows that have labels, thinned if they are very many."""
        sizes, found = zip(*self.each(_labelled_rows), strict=True)
        firsts = np.cumsum(sizes) - sizes
        return np.concatenate([rows + first for rows, first in zip(found, firsts, strict=True)])

    def scattered_rows(self) -> Floats:
        """Rows from all over. A column is constant or missing in them only if it is in all rows."""
        rows = self.rows[:: 1 + len(self.rows) // _SCATTERED].astype(float)
        if len(rows) == len(self.rows) or (np.fmax.reduce(rows) > np.fmin.reduce(rows)).all():
            return rows
        return np.vstack([rows, _extremes(np.vstack(self.each(_extreme_rows)))])

    def count_observed(self) -> int:
        """The rows that are not wholly missing."""
        return sum(self.each(_count_observed))

    def covariate_moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation over the rows that a move leads into."""
        counts, means, variances = map(np.array, zip(*self.each(_moments), strict=True))
        shares = counts / max(counts.sum(), 1)
        centres = shares @ means
        return centres, np.sqrt(shares @ (variances + (means - centres) ** 2))

    def _part(self, rows: Any, lengths: Integers) -> "Data":
        z, labels = (None if a is None else a[rows] for a in (self.covariates, self.labels))
        return Data(self.rows[rows], lengths, z, labels)


def _side_by_side(left: Array, right: Array, rows: Any) -> NDArray[Any]:
    return np.hstack([left[rows], right[rows]])


def _blocks(data: Data) -> Iterator[NDArray[Any]]:
    size = data.size
    firsts = range(0, size, _SCANNED_AT_ONCE)
    return (data.rows[first : min(first + _SCANNED_AT_ONCE, size)] for first in firsts)


def _extremes(rows: NDArray[Any]) -> NDArray[Any]:
    return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])


def _extreme_rows(data: Data) -> NDArray[Any]:
    return _extremes(np.vstack(list(map(_extremes, _blocks(data)))))


def _count_observed(data: Data) -> int:
    return sum(int((~np.isnan(block)).any(axis=1).sum()) for block in _blocks(data))


def _lacks_labels(data: Data) -> bool:
    return bool(np.isnan(data.labels).any())


def _labelled_rows(data: Data) -> tuple[int, Integers]:
    rows = np.flatnonzero(~np.isnan(data.labels[: data.size]))
    return data.size, rows[:: 1 + len(rows) // _MOST_LABEL_PLACES].copy()


def _moments(data: Data) -> tuple[int, Floats, Floats]:
    z = np.delete(data.covariates[: data.size], data.firsts[data.resumed :], axis=0)
    some = z if len(z) else np.zeros((1, z.shape[1]))
    return len(z), some.mean(axis=0), some.var(axis=0)
