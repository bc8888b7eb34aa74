"""Find the sequences in what a caller passes, and put results back in the caller's order."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.columns import coded, is_long_text, side_by_side
from forback.display import counted
from forback.engine.arithmetic import Integers
from forback.engine.threads import in_parts
from forback.grouping import groups_of
from forback.parameters import Names, listing
from forback.values import ObservationError, Text, as_array, as_objects, as_table

_ROW_ZERO = np.zeros(1, np.int64)


class Format(NamedTuple):
    """What a model expects one observation to look like."""

    columns: int
    letters: bool = False
    """Whether every symbol is one letter, so that a string is a sequence."""
    states: Names | None = None
    """The states, if an observation is a row of their log-likelihoods."""
    names: Names | None = None
    """The columns to take from a frame. Without them, it is all but `by` and the `others`."""
    others: Names = ()
    argument: str = "x"


@dataclass(slots=True)
class Sequences:
    """Where each sequence lies, once the rows are in order of sequence and then of time."""

    firsts: Integers
    lengths: Integers
    keys: Sequence[Hashable] | None = None
    """Each sequence's value of `by`."""
    order: Integers | None = None
    """The caller's row for each of ours, if the caller's sequences were interleaved."""
    library: str | None = None
    """The data frame library that the input came from."""
    index: Any = None
    """The input's pandas index."""
    several: bool = True
    """Whether the input had a form that can hold several sequences."""
    earlier_sequences: int = 0
    """If these rows are only a part of the data, the sequences that come before them."""
    earlier_steps: int = 0
    """And the steps of the first sequence that do."""

    def restored(self, rows: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """An array with an entry for each row, in the caller's order."""
        if self.order is None:
            return rows
        restored, order = np.empty_like(rows), self.order
        source, target = rows.swapaxes(0, axis), restored.swapaxes(0, axis)
        in_parts(lambda part: target.__setitem__(order[part], source[part]), len(order))
        return restored

    def grouped(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `restored`."""
        return rows if self.order is None else rows[self.order]

    def split(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(self.grouped(rows), self.firsts[1:])

    def key(self, sequence: int) -> Hashable:
        return self.earlier_sequences + sequence if self.keys is None else self.keys[sequence]

    def step(self, sequence: int, step: int) -> int:
        """A step within these rows, counted from the very start of its sequence."""
        return step if sequence else step + self.earlier_steps

    def explained(self, error: ObservationError, expected: Format) -> ValueError:
        """The same error, with the place in the caller's terms."""
        row, column, value, rule = error.args
        place = f"row {row if self.order is None else self.order[row]}"
        if (
            column is not None
            and column < expected.columns
            and (expected.columns > 1 or expected.names)
        ):
            place += f", column {expected.names[column] if expected.names else column!r}"
        if len(self.firsts) > 1:
            sequence = int(np.searchsorted(self.firsts, row, "right")) - 1
            step = self.step(sequence, row - self.firsts[sequence])
            place += f" (step {step} of sequence {self.key(sequence)!r})"
        explained = ValueError(f"{expected.argument} holds {value!r} at {place}, but {rule}")
        vars(explained).update(observation=error, argument=expected.argument)  # for the command
        return explained


def read(x: Any, lengths: Any, by: Any, expected: Format) -> tuple[NDArray[Any], Sequences]:
    """The (T, D) observations, with each sequence's rows together, and where the sequences lie."""
    values, sequences = read_coded(x, lengths, by, expected)
    return np.asarray(values), sequences


def read_coded(x: Any, lengths: Any, by: Any, expected: Format) -> tuple[Any, Sequences]:
    """The same, but a long frame that holds text comes as `Columns`."""
    if type(x) is np.ndarray and lengths is by is None and x.ndim < 3 and x.dtype.kind in "fiu":
        return _rows(x, expected), _cut(None, len(x))  # short calls feel every question below
    if lengths is not None and by is not None:
        raise ValueError("lengths and by both say where sequences begin; pass only one of them")
    table = keys = None
    if type(x) is not np.ndarray and type(x) is not list:
        if isinstance(x, Mapping | set | frozenset):
            raise ValueError(f"x is a {type(x).__name__}; pass an array, a list or a data frame")
        if (table := as_table(x)) is None and isinstance(x, Iterator | Sequence | ValuesView):
            x = x if isinstance(x, Text | memoryview) else list(x)
        elif table is not None:
            x, keys = _take_columns(table, by, expected)
    divided = lengths is not None or by is not None
    if _is_nested(x, expected, divided):
        if divided:
            raise ValueError(
                "x is already a list of sequences, so leave out lengths and by. "
                "If they are padded, pass [steps[:n] for steps, n in zip(x, lengths)]"
            )
        values, sequences = _join(x, expected)
        if table is not None:
            sequences.library, _ = _origin(table)
        return values, sequences

    values = _rows(x if table is not None else as_array(x, expected.argument), expected)
    if by is None:
        sequences = _cut(lengths, len(values))
    else:
        counts, names, order = groups_of(keys or _read_keys(by, len(values)))
        sequences = Sequences(counts.cumsum() - counts, counts, names, order)
    if table is not None:
        sequences.library, sequences.index = _origin(table)
    return sequences.grouped(values), sequences


def read_beside(given: Any, sequences: Sequences, expected: Format) -> NDArray[Any]:
    """Further columns, with a row for each row of x, in the order that `read` gave those."""
    rows = int(sequences.lengths.sum())
    flat = isinstance(given, list) and len(given) == rows > len(sequences.lengths)
    values, own = read(given, [rows] if flat else None, None, expected)
    if len(own.lengths) == len(sequences.lengths) > 1:
        for i in np.flatnonzero(own.lengths != sequences.lengths)[:1]:
            raise ValueError(
                f"{expected.argument}[{i}] has {counted(own.lengths[i], 'row')}, but that sequence "
                f"of x has {sequences.lengths[i]:,}"
            )
    if len(values) != rows:
        raise ValueError(
            f"{expected.argument} has {counted(len(values), 'row')}, but x has {rows:,}"
        )
    return sequences.grouped(values)


def read_lengths(lengths: Any) -> Sequences:
    counts = as_array(list(lengths) if isinstance(lengths, Iterator) else lengths, "lengths")
    if counts.ndim != 1 or counts.dtype.kind not in "iuf" or not len(counts):
        raise ValueError("lengths must be a list of whole numbers, one for each sequence")
    most, whole = 2**62 // len(counts), counts.dtype.kind != "f" or (counts == counts.round()).all()
    if not (whole and counts[counts.argmin()] >= 1 and counts[counts.argmax()] < most):
        place = ((counts >= 1) & (counts < most) & (counts == counts.round())).argmin()
        raise ValueError(
            f"lengths[{place}] is {counts[place]}, but a sequence has a whole number of steps, "
            "at least 1; leave out empty sequences"
        )
    counts = counts.astype(np.int64)
    return Sequences(counts.cumsum() - counts, counts)


def _cut(lengths: Any, rows: int) -> Sequences:
    if lengths is None:
        return Sequences(_ROW_ZERO, np.array((rows,), np.int64), several=False)
    sequences = read_lengths(lengths)
    if (total := sequences.firsts[-1] + sequences.lengths[-1]) != rows:
        raise ValueError(f"lengths add up to {total:,}, but x has {counted(rows, 'row')}")
    return sequences


def _rows(values: NDArray[Any], expected: Format, name: str = "") -> NDArray[Any]:
    """One run of observations as (T, D)."""
    shape, columns, name = values.shape, expected.columns, name or expected.argument
    if not shape:
        raise ValueError(f"{name} must be a sequence of observations; got {values.item()!r}")
    if not shape[0]:
        raise ValueError(f"{name} is empty, but a sequence needs at least one step")
    if shape[1:] == (columns,):
        return values
    if len(shape) == 1 and columns == 1:
        return values[:, None]
    if expected.states is not None:
        need = f"a model without emissions takes (T, {columns}) log-likelihoods, a column a state"
    else:
        need = f"the model takes {counted(columns, 'column')} a step"
    if len(shape) == 2 and columns == 1:
        cure = (
            f". For {counted(shape[0], 'sequence')} of {shape[1]} steps, pass list({name}); "
            f"for one sequence of {counted(shape[0], 'step')}, pick its column"
        )
    else:
        transposed = len(shape) == 2 and shape[0] == columns
        cure = ". Time is the first axis, so transpose it" if transposed else ""
    raise ValueError(f"{name} has shape {shape}, but {need}{cure}")


def _is_nested(x: Any, expected: Format, divided: bool) -> bool:
    """Whether `x` is a list of sequences rather than a list of observations."""
    if isinstance(x, np.ndarray):
        if x.ndim != 1 or x.dtype.kind not in "OSUT":
            return x.ndim == 3 and len(x) > 0
    elif not isinstance(x, list):
        return False
    if not len(x):
        return False
    if isinstance(x[0], Text):
        # A column is seldom a list of strings, and often too long to search.
        some = any if isinstance(x, list) else all
        return expected.letters and not divided and some(map(_is_word, x))
    depth = _depth(x[0])
    if depth != 1 or expected.columns > 1 or expected.states is not None:
        return depth > 1
    if not all(_depth(item) == 1 and len(item) == 1 for item in x):
        return True
    if len(x) > 1 and not divided:
        raise ValueError(
            f"x could be one sequence of {len(x)} steps, or {len(x)} sequences of one step. "
            f"Pass lengths=[{len(x)}] for the first, or lengths=[1] * {len(x)} for the second"
        )
    return False


def _depth(item: Any) -> int:
    if isinstance(item, list | tuple | range):
        return 2 if _is_container(next((row for row in item if row is not None), None)) else 1
    return len(getattr(item, "shape", ()))


def _is_container(item: Any) -> bool:
    return isinstance(item, list | tuple | range) or bool(getattr(item, "shape", ()))


def _join(items: Any, expected: Format) -> tuple[NDArray[Any], Sequences]:
    if isinstance(items, np.ndarray) and items.ndim == 3:
        _rows(items[0], expected, f"{expected.argument}[0]")
        values = as_array(items).reshape(-1, expected.columns)
        return values, read_lengths(np.full(len(items), items.shape[1]))
    if (joined := _joined_at_once(items, expected)) is not None:
        return joined
    tables = [as_table(item) for item in items]
    parts, order = [], getattr(tables[0], "columns", ())
    for i, (item, table) in enumerate(zip(items, tables, strict=True)):
        item = item if table is None else _take_columns(table, None, expected, order)[0]
        name = f"{expected.argument}[{i}]"
        parts.append(_rows(as_array(item, name), expected, name))
    sequences = read_lengths([len(part) for part in parts])
    if all(table is not None for table in tables):
        libraries, indexes = zip(*map(_origin, tables), strict=True)
        sequences.library = libraries[0]
        if all(index is not None for index in indexes):
            sequences.index = indexes[0].append(list(indexes[1:]))
    kinds = {part.dtype.kind for part in parts}
    alike = len(kinds) == 1 or kinds <= set("biuf")
    return np.concatenate(parts if alike else list(map(as_objects, parts))), sequences


def _joined_at_once(items: Any, expected: Format) -> tuple[NDArray[Any], Sequences] | None:
    """None unless all are of one plain kind and sound. One by one, each costs microseconds."""
    kinds = set(map(type, items))
    try:
        if kinds == {np.ndarray} and len(set(map(attrgetter("dtype"), items))) == 1:
            values = np.concatenate(items)
        elif kinds == {list} or kinds == {str}:
            values = as_array("".join(items) if str in kinds else list(chain.from_iterable(items)))
        else:
            return None
        return _rows(values, expected), read_lengths(np.fromiter(map(len, items), np.int64))
    except ValueError:
        return None


def _origin(table: Any) -> tuple[str, Any]:
    index = table.to_native().index if table.implementation.is_pandas() else None
    return table.implementation.value, index


def _take_columns(
    table: Any, by: Any, expected: Format, order: Sequence[Hashable] = ()
) -> tuple[NDArray[Any], Any]:
    """The observations in a frame or series, and the columns of keys if `by` names any.

    Columns that are named as the states, or as those in `order`, are matched by name.
    """
    if not hasattr(table, "columns"):
        return _observations([table], expected), None
    columns, keys = list(table.columns), None
    names = by if isinstance(by, list | tuple) else [by] if np.isscalar(by) else []
    if names and all(isinstance(name, Hashable) and name in columns for name in names):
        keys = [_keys_in(table.get_column(name)) for name in names]
        columns = [column for column in columns if column not in names]
    elif names and (np.isscalar(by) or len(names) != len(table)):
        raise ValueError(f"by={by!r} is not among the columns of x: {listing(columns)}")
    columns = [column for column in columns if column not in expected.others]
    if expected.names and not (absent := [n for n in expected.names if n not in table.columns]):
        columns = list(expected.names)
    elif expected.names and (
        expected.argument != "x"
        or any(isinstance(c, str) for c in columns[1:])
        or len(columns) != expected.columns
    ):
        raise ValueError(f"the frame has no column {listing(absent)}; it has {listing(columns)}")
    if len(columns) != expected.columns:
        raise ValueError(
            f"{expected.argument} has {counted(len(columns), 'column')} ({listing(columns)}), but "
            f"the model takes {expected.columns}; select the right ones"
        )
    for wanted in order, expected.states or ():
        columns = list(wanted) if set(wanted) == set(columns) else columns
    return _observations(list(map(table.get_column, columns)), expected), keys


def _observations(columns: list[Any], expected: Format) -> Any:
    """A lone column may hold a whole sequence in each cell, so it comes as it is."""
    (first, *others), spells = columns, expected.letters
    if not others and (not is_long_text(first) or (spells and _is_word(first[0]))):
        return as_array(first.to_numpy())
    return side_by_side([coded(c) if is_long_text(c) else c.to_numpy() for c in columns])


def _is_word(cell: Any) -> bool:
    return isinstance(cell, Text) and len(cell) != 1


def _keys_in(series: Any) -> Any:
    return series if is_long_text(series) else as_array(series.to_numpy())


def _read_keys(by: Any, rows: int) -> list[Any]:
    if np.isscalar(by) or not isinstance(by, Iterable):
        raise ValueError(f"by={by!r} names a column, but x is not a data frame")
    table = as_table(by)
    keys = as_array(by, "by") if table is None or hasattr(table, "columns") else _keys_in(table)
    if len(keys.shape) not in (1, 2) or len(keys) != rows:
        raise ValueError(f"by has shape {keys.shape}, but needs a key for each of {rows:,} rows")
    return [keys] if len(keys.shape) == 1 else list(keys.T)
