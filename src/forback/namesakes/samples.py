"""A network's inputs, targets and starting widths, as checked arrays."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats
from forback.parameters import floats, require, require_shape
from forback.values import ObservationError, as_array, as_numbers, as_table

_NARROWEST = 1e-50  # of an input's span, so that squared distances stay in range


def read_rows(values: Any, argument: str) -> Floats:
    """(N, D) numbers, with NaN for what is missing."""
    array = as_array(values, argument)
    require_shape(array.ndim in (1, 2) and array.size > 0, array, argument, "(N,) or (N, D)")
    try:
        rows = as_numbers(array.reshape(len(array), -1)).astype(float)
    except ObservationError as error:
        raise ValueError(
            f"{argument} holds {error.args[2]!r} at row {error.row}, but must be real numbers"
        ) from None
    shaped = rows.reshape(array.shape)
    rule = "a value must be finite and below 1e150 in size, or NaN if it is missing"
    require(~(np.abs(shaped) >= 1e150), shaped, argument, rule)
    return rows


def read_samples(x: Any, y: Any) -> tuple[Floats, Floats]:
    inputs, targets = read_rows(x, "x"), read_rows(y, "y")
    expected = f"({len(inputs)},), a target for each row of x"
    require_shape(targets.shape == (len(inputs), 1), as_array(y), "y", expected)
    whole = ~np.isnan(np.c_[inputs, targets]).any(axis=1)
    if not whole.any():
        raise ValueError("every row has a missing value in x or y; fill or drop the empty columns")
    return inputs[whole], targets[whole, 0]


def starting_widths(widths: Any, x: Floats) -> Floats:
    """(starts, D), from the widest. Tuning is local, so it needs a start near the right scale."""
    inputs, spans = x.shape[1], np.ptp(x, axis=0)
    if widths is None:
        spreads = spans * ((x - x[0]) / np.where(spans > 0, spans, 1)).std(axis=0)
        spreads = np.where(spreads > 0, spreads, 1.0)
        middles = np.ptp(np.quantile(x, [0.25, 0.75], axis=0), axis=0)  # outliers do not move it
        cores = np.where(middles > _NARROWEST * spans, np.minimum(middles, spreads), spreads)
        ladder = [spreads] * bool((cores < spreads).any()) + [cores, cores / 5, cores / 25]
        return np.array(ladder) * np.sqrt(inputs) / 2
    given = floats(widths, "widths")
    require_shape(given.shape in ((), (inputs,)), given, "widths", f"() or ({inputs},)")
    given = np.broadcast_to(given, inputs)
    rule = "a width must be positive, on the scale of x"
    require(given > _NARROWEST * spans, given, "widths", rule)
    return given[None]


def column_names(x: Any) -> tuple[Hashable, ...] | None:
    columns = getattr(as_table(x), "columns", None)
    return None if columns is None else tuple(columns)
