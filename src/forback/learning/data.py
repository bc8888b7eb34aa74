"""Training data, checked and encoded, and parts of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers

_MOST_SEQUENCES = 1 << 14
_MOST_COVARIATE_ROWS = 1 << 16  # each takes a few matrices
_WINDOWS = 16
_SCATTERED = 4000
_SCANNED_AT_ONCE = 1 << 16


@dataclass
class Data:
    rows: NDArray[Any]
    lengths: Integers
    covariates: Floats | None = None
    labels: NDArray[Any] | None = None
    """(T, 1) states, NaN where unknown."""

    @cached_property
    def firsts(self) -> Integers:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def with_labels(self) -> NDArray[Any]:
        return self.rows if self.labels is None else np.hstack([self.rows, self.labels])

    @cached_property
    def batches(self) -> list["Data"]:
        """Runs of whole sequences, so few that working memory does not grow with their number."""
        breaks = np.arange(0, len(self.lengths), _MOST_SEQUENCES)
        if self.covariates is not None:
            every = np.arange(0, len(self.rows), _MOST_COVARIATE_ROWS)
            breaks = np.union1d(breaks, np.searchsorted(self.firsts, every, "right") - 1)
        batches, first = [], 0
        for lengths in np.split(self.lengths, breaks[1:]):
            batches.append(self._part(slice(first, first := first + lengths.sum()), lengths))
        return batches

    def sample(self, size: int, whole_sequences: bool) -> "Data":
        """About so many rows, in windows spread evenly over the data or over its labels."""
        if len(self.rows) <= 1.5 * size:
            return self
        width = len(self.rows) if whole_sequences else size // _WINDOWS
        count = max(round(size / min(width, len(self.rows) / len(self.lengths))), 1)
        places = (np.arange(count) + 0.5) / count
        centres = (places * len(self.rows)).astype(int)
        if self.labels is not None:
            known = np.flatnonzero(~np.isnan(self.labels))
            centres[::2] = known[(places[::2] * len(known)).astype(int)]
        sequences = np.searchsorted(self.firsts, centres, "right") - 1
        begins = self.firsts[sequences]
        firsts, kept = np.unique(centres - (centres - begins) % width, return_index=True)
        lengths = np.minimum((begins + self.lengths[sequences])[kept] - firsts, width)
        chosen = np.repeat(firsts - (lengths.cumsum() - lengths), lengths) + np.arange(
            lengths.sum()
        )
        return self._part(chosen, lengths)

    def scattered_rows(self) -> Floats:
        """Rows from all over. A column is constant or missing in them only if it is in all rows."""
        rows = self.rows[:: 1 + len(self.rows) // _SCATTERED].astype(float)
        if len(rows) == len(self.rows) or (np.fmax.reduce(rows) > np.fmin.reduce(rows)).all():
            return rows
        return np.vstack([rows, np.fmin.reduce(self.rows), np.fmax.reduce(self.rows)])

    def count_observed(self) -> int:
        """The rows that are not wholly missing."""
        firsts = range(0, len(self.rows), _SCANNED_AT_ONCE)
        blocks = (self.rows[first : first + _SCANNED_AT_ONCE] for first in firsts)
        return len(self.rows) - sum(int(np.isnan(block).all(axis=1).sum()) for block in blocks)

    def _part(self, rows: Any, lengths: Integers) -> "Data":
        others = (None if part is None else part[rows] for part in (self.covariates, self.labels))
        return Data(self.rows[rows], lengths, *others)
