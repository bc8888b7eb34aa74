"""Observations as the numbers that kernels read, all at once or some rows at a time."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions.base import Emissions
from forback.engine.arithmetic import Integers
from forback.engine.rows import MOST_AT_ONCE, Array, Rows
from forback.sequences import Format, Sequences, read_lengths
from forback.values import ObservationError

_CHECKED_AT_ONCE = 1 << 14


def encoded(family: Emissions, values: Any, sequences: Sequences, expected: Format) -> NDArray[Any]:
    try:
        return family.encode(values, sequences)
    except ObservationError as error:
        raise sequences.explained(error, expected) from None


def encoded_on_demand(
    family: Emissions,
    values: NDArray[Any],
    sequences: Sequences,
    expected: Format,
    frugal: bool = False,
) -> Array:
    """The same, unless that would copy much. Words are slow to look up, and larger than codes."""
    words = values.dtype.kind in "OT" or values.itemsize > 8
    if (frugal or len(values) * family.encoded_columns > MOST_AT_ONCE) and not words:
        make = partial(encoded_rows, family, values, sequences, expected)
        if not np.may_share_memory(make(slice(0, 1)), values):
            return Rows((len(values), family.encoded_columns), make)
    return encoded(family, values, sequences, expected)


def encoded_rows(
    family: Emissions, values: Any, sequences: Sequences, expected: Format, chosen: slice | Integers
) -> NDArray[Any]:
    """Some rows, each encoded after the rows before it that the family's lags need."""
    firsts = sequences.firsts
    if isinstance(chosen, slice):
        first = max(chosen.start - family.lags, 0)
        rows: Any = range(first, chosen.stop)
        starts = firsts[firsts.searchsorted(first, "right") : firsts.searchsorted(chosen.stop)]
        part, lengths = (
            values[first : chosen.stop],
            np.diff(np.concatenate([[first], starts, [chosen.stop]])),
        )
        wanted: Any = slice(chosen.start - first, None)
    else:
        runs = chosen[:, None] + np.arange(-family.lags, 1)
        inside = runs >= firsts[firsts.searchsorted(chosen, "right") - 1, None]
        rows, lengths = runs[inside], inside.sum(axis=1)
        part, wanted = values[rows], lengths.cumsum() - 1
    try:
        return family.encode(part, read_lengths(lengths))[wanted]
    except ObservationError as error:
        raise sequences.explained(error.at(rows[error.row]), expected) from None


def encoded_after(
    before: Any, family: Emissions, values: NDArray[Any], sequences: Sequences, expected: Format
) -> NDArray[Any]:
    """`encoded`, where the first sequence goes on from the raw rows `before`, which are sound."""
    if not len(before):
        return encoded(family, values, sequences, expected)
    lengths = np.r_[len(before) + sequences.lengths[0], sequences.lengths[1:]]
    try:
        return family.encode(np.concatenate([before, values]), read_lengths(lengths))[len(before) :]
    except ObservationError as error:
        raise sequences.explained(error.at(max(error.row - len(before), 0)), expected) from None


def require_usable(
    family: Emissions, data: Array, states: int, sequences: Sequences, expected: Format
) -> None:
    rows = int(sequences.lengths.sum())  # `data` may also have the first row of another part
    for first in range(0, rows, _CHECKED_AT_ONCE):
        try:
            family.check(data[first : min(first + _CHECKED_AT_ONCE, rows)], states)
        except ObservationError as error:
            raise sequences.explained(error.at(first + error.row), expected) from None
