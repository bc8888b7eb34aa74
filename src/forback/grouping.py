"""Find the sequences that columns of keys describe."""

from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.columns import FEW_ROWS, coded, numbered
from forback.engine.arithmetic import Integers
from forback.engine.compiling import kernel
from forback.engine.threads import in_parts
from forback.parameters import plain
from forback.values import as_array, as_objects, is_missing


class Groups(NamedTuple):
    """In order of first appearance."""

    lengths: Integers
    keys: Sequence[Hashable]
    order: Integers | None
    """The rows by group, if they are not already."""


def groups_of(columns: list[Any]) -> Groups:
    """Each column is a NumPy array, or a series that `is_long_text`."""
    rows = len(columns[0])
    starts = np.concatenate([[0], *in_parts(lambda part: _changes(columns, part), rows - 1)])
    heads = [column if len(starts) == rows else column[starts] for column in columns]
    found = [_numbers(head, repeats=4 * len(starts) > rows) for head in heads]
    runs, keys = found[0] if len(found) == 1 else _combined(found)
    for numbers, values in found:
        if not set(map(type, values)) <= {int, str} and any(gaps := list(map(is_missing, values))):
            row = starts[np.array(gaps)[numbers].argmax()]
            raise ValueError(f"by is missing at row {row}; give that row a sequence, or drop it")
    spans = np.diff(starts, append=rows)
    if len(keys) == len(runs):
        return Groups(spans, keys, None)
    lengths, order = np.bincount(runs, spans).astype(np.int64), np.empty(rows, np.int64)
    _deal(runs, spans, lengths.cumsum() - lengths, order)
    return Groups(lengths, keys, order)


def _changes(columns: list[Any], part: slice) -> Integers:
    """The rows after these that differ from the row before."""
    later = slice(part.start + 1, part.stop + 1)
    differs = reduce(np.logical_or, (_differs(column[later], column[part]) for column in columns))
    return np.flatnonzero(differs) + later.start


def _differs(these: Any, those: Any) -> NDArray[np.bool_]:
    """A missing key differs from every other."""
    if not isinstance(these, np.ndarray):
        if these.implementation.is_polars():
            return np.asarray(these.to_native().ne_missing(those.to_native()))
        these, those = these.to_native().array, those.to_native().array
    try:
        differs = these != those
        return differs if isinstance(differs, np.ndarray) else differs.to_numpy(bool, na_value=True)
    except TypeError:  # pandas.NA cannot be compared
        return np.ones(len(these), bool)


def _numbers(heads: Any, repeats: bool) -> tuple[Integers, list[Any]]:
    """Number the keys as they first come, and list them."""
    if isinstance(heads, np.ndarray) and heads.dtype.kind in "iuSU" and len(heads) > FEW_ROWS:
        if heads.dtype.kind in "iu" and (heads[1:] > heads[:-1]).all():
            return np.arange(len(heads)), heads.tolist()
        numbers, firsts = numbered(heads)
        return numbers, heads[firsts].tolist()
    is_series = not isinstance(heads, np.ndarray)
    if is_series and not repeats and not heads.null_count() and heads.n_unique() == len(heads):
        return np.arange(len(heads)), heads.to_list()
    if repeats and len(heads) > FEW_ROWS and (is_series or heads.dtype.kind != "T"):
        few = coded(heads)
        numbers, keys = _numbers(few.values, repeats=False)
        return numbers[few.codes], keys
    values = as_objects(as_array(heads)).tolist()
    places = dict(zip(dict.fromkeys(values), count()))
    keys = list(places if set(map(type, places)) <= {int, str} else map(plain, places))
    if len(keys) == len(values):
        return np.arange(len(keys)), keys
    return np.fromiter(map(places.get, values), np.int64, len(values)), keys


def _combined(found: list[tuple[Integers, list[Any]]]) -> tuple[Integers, list[Any]]:
    """The same for the tuples that several columns' keys make."""
    numbers = found[0][0]
    for others, keys in found[1:]:
        numbers, firsts = numbered(numbers * len(keys) + others)
    parts = (map(keys.__getitem__, own[firsts].tolist()) for own, keys in found)
    return numbers, list(zip(*parts, strict=True))


@kernel
def _deal(runs: Integers, spans: Integers, places: Integers, order: Integers) -> None:
    """A counting sort. `places` begins with each group's first."""
    row = 0
    for run in range(len(runs)):
        for _ in range(spans[run]):
            order[places[runs[run]]] = row
            places[runs[run]] += 1
            row += 1
