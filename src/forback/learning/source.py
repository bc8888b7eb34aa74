"""The raw observations of a fit, with the labels and the covariates beside them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.covariates import read_covariates
from forback.emissions import Emissions
from forback.emissions.alphabet import Alphabet, first_and_last
from forback.encoding import encoded_after, encoded_on_demand, require_usable
from forback.engine.arithmetic import Integers
from forback.engine.problem import Chain
from forback.learning.data import Data
from forback.queries import Query
from forback.sequences import Format, Sequences, read_beside, read_coded
from forback.values import ObservationError, as_array, is_missing

Pick = Callable[[NDArray[Any]], Integers]
"""Chooses rows. Applied to what it chose from several blocks, it gives what it would from all."""

_EVENLY = 4000
_SCANNED_AT_ONCE = 1 << 16


class Beside(NamedTuple):
    """Further columns, and how to read them."""

    given: Any
    expected: Format
    in_x: bool


class Source:
    """Data that is held in one place. `open` comes before all else."""

    values: NDArray[Any]
    sequences: Sequences
    data: Data

    def __init__(self, x: Any, lengths: Any, by: Any) -> None:
        self.x = list(x) if isinstance(x, Iterator) else x
        """Enough of the observations to show their columns."""
        self.lengths, self.by = lengths, by

    def open(self, expected: Format) -> None:
        self.expected = expected
        self.values, self.sequences = read_coded(self.x, self.lengths, self.by, expected)
        self.labels: Any = None
        self.covariates: Any = None

    def open_labels(self, labels: Beside) -> NDArray[Any]:
        """Return some of them, among which is every distinct one, and a gap if there is any."""
        given, self._label_format = self.x if labels.in_x else labels.given, labels.expected
        self.labels = as_array(read_beside(given, self.sequences, labels.expected))
        return self.telling_labels()

    def telling_labels(self) -> NDArray[Any]:
        column = self.labels[:, 0]
        distinct = set(column.tolist()) if column.dtype.kind in "OT" else np.unique(column)
        gaps = [label for label in distinct if is_missing(label)][:1]
        found = self.labels[first_and_last(self.labels)]
        return np.vstack([found, np.array([gaps], found.dtype)]) if gaps else found

    def open_covariates(self, covariates: Beside) -> None:
        given = self.x if covariates.in_x else covariates.given
        self.covariates = read_covariates(given, self.sequences, covariates.expected)

    def telling(self, places: list[int], pick: Pick | None) -> tuple[Integers, NDArray[Any]]:
        """Evenly spaced rows of some columns, and those that `pick` chooses, with their indices."""
        size = int(self.sequences.lengths.sum())
        rows = np.arange(0, size, 1 + size // _EVENLY)
        if pick is not None and len(rows) < size:
            picked, values = self.picked(places, pick)
            rows = np.union1d(rows, picked[pick(values)] if len(picked) else picked)
        return rows, self._at(rows, places)

    def picked(self, places: list[int], pick: Pick) -> tuple[Integers, NDArray[Any]]:
        parts = []
        for first in range(0, len(self.values), _SCANNED_AT_ONCE):
            try:
                parts.append(first + pick(self.values[first : first + _SCANNED_AT_ONCE, places]))
            except ObservationError as error:
                raise self.explained(error, range(first, len(self.values)), places) from None
        return (rows := np.concatenate(parts)), self._at(rows, places)

    def _at(self, rows: Integers, places: list[int]) -> NDArray[Any]:
        return np.asarray(self.values[rows])[:, places]

    def explained(self, error: ObservationError, rows: Any, places: list[int]) -> ValueError:
        """For an error in these rows and columns."""
        placed = error.at(rows[error.row], places[error.column or 0])
        return self.sequences.explained(placed, self.expected)

    def encode(self, family: Emissions, states: Alphabet | None, before: Any = ()) -> None:
        """Make `data`. `before` has any earlier raw rows that the family's lags need."""
        encode = partial(encoded_after, before) if len(before) else encoded_on_demand
        rows = encode(family, self.values, self.sequences, self.expected)
        beside = self.covariates, self.encode_labels(states)
        self.data = Data(rows, self.sequences.lengths, *beside, self.sequences.earlier_steps > 0)
        self.data.firsts = self.sequences.firsts  # rather than a second copy
        self.x = self.values = self.labels = None  # type: ignore[assignment]

    def encode_labels(self, states: Alphabet | None) -> NDArray[Any] | None:
        try:
            return None if states is None else states.encode(self.labels).astype(np.float32)
        except ObservationError as error:
            raise self.sequences.explained(error, self._label_format) from None

    def require_usable(self, family: Emissions, states: int) -> None:
        require_usable(family, self.data.rows, states, self.sequences, self.expected)

    def require_possible(self, chain: Callable[[Any], Chain], family: Emissions) -> None:
        """`chain` takes the covariates."""
        self.query(chain(self.data.covariates), family, self.data.rows).require_possible()

    def query(self, chain: Chain, family: Emissions, rows: Any) -> Query:
        return Query(chain, family, rows, self.sequences, self.expected)
