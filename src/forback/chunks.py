"""Tell a stream's single observation from a run of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forback.parameters import listing
from forback.sequences import Format
from forback.values import Text, is_missing


def has_names(chunk: Any) -> bool:
    return hasattr(chunk, "columns") or hasattr(chunk, "keys")


def as_rows(chunk: Any, expected: Format) -> Any:
    """A single observation as a list of one row. Anything else as it is."""
    if chunk is np.ma.masked or (not hasattr(chunk, "__len__") and is_missing(chunk)):
        return [(None,) * expected.columns]
    if isinstance(chunk, Text):
        return chunk if expected.letters else [chunk]
    if np.isscalar(chunk) or getattr(chunk, "ndim", 1) == 0:
        return [(chunk[()] if isinstance(chunk, np.ndarray) else chunk,)]
    if hasattr(chunk, "columns"):
        return chunk
    if _is_named_row(chunk, expected):
        return [_by_name(dict(chunk), expected)]
    is_row = hasattr(chunk, "__len__") and len(chunk) == expected.columns > 1
    if is_row and not any(np.ndim(value) for value in chunk):
        return chunk[None] if isinstance(chunk, np.ndarray) else [tuple(chunk)]
    return chunk


def _is_named_row(chunk: Any, expected: Format) -> bool:
    """A dict, or a pandas series that runs across the columns rather than along time."""
    if isinstance(chunk, Mapping) or not hasattr(chunk, "keys"):
        return isinstance(chunk, Mapping)
    known = (*(expected.names or ()), *expected.others)
    return expected.columns > 1 or any(isinstance(name, str) and name in chunk for name in known)


def _by_name(row: dict[Any, Any], expected: Format) -> tuple[Any, ...]:
    """As for the columns of a frame."""
    keys = [key for key in row if key not in expected.others]
    if expected.names and keys != list(range(len(keys))):
        keys = list(expected.names)
    elif set(keys) == set(expected.states or ()):
        keys = list(expected.states or ())
    if absent := [key for key in keys if key not in row]:
        raise ValueError(f"{expected.argument} has no entry for {listing(absent)}")
    if len(keys) != expected.columns or any(np.ndim(row[key]) for key in keys):
        raise ValueError(
            f"{expected.argument} must have a single value for each of {expected.columns} columns, "
            f"and has {listing(keys)}; pass several rows as a data frame"
        )
    return tuple(row[key] for key in keys)
