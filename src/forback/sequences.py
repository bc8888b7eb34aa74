"""Find the sequences in what a caller passes, and put results back in the caller's order."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.display import counted
from forback.engine.arithmetic import Integers
from forback.parameters import Names, listing, plain
from forback.values import ObservationError, Text, as_array, as_objects, as_table, is_missing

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
        restored = np.empty_like(rows)
        restored.swapaxes(0, axis)[self.order] = rows.swapaxes(0, axis)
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
    if lengths is not None and by is not None:
        raise ValueError("lengths and by both say where sequences begin; pass only one of them")
    table = None
    if type(x) is not np.ndarray:
        if isinstance(x, Mapping | set | frozenset):
            raise ValueError(f"x is a {type(x).__name__}; pass an array, a list or a data frame")
        if (table := as_table(x)) is None and isinstance(x, Iterator | Sequence | ValuesView):
            x = x if isinstance(x, Text | memoryview) else list(x)
        elif table is not None:
            x, by = _take_columns(table, by, expected)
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

    values = _rows(as_array(x, expected.argument), expected, expected.argument)
    sequences = _grouped_by(by, len(values)) if by is not None else _cut(lengths, len(values))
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
    usable = (counts >= 1) & (counts < 2**62 // len(counts)) & (counts == np.floor(counts))
    if not usable.all():
        place = usable.argmin()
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


def _rows(values: NDArray[Any], expected: Format, name: str) -> NDArray[Any]:
    """One run of observations as (T, D)."""
    shape, columns = values.shape, expected.columns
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
        words = (isinstance(item, Text) and len(item) != 1 for item in x)
        # A column is seldom a list of strings, and often too long to search.
        return expected.letters and not divided and (any if isinstance(x, list) else all)(words)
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


def _origin(table: Any) -> tuple[str, Any]:
    index = table.to_native().index if table.implementation.is_pandas() else None
    return table.implementation.value, index


def _take_columns(
    table: Any, by: Any, expected: Format, order: Sequence[Hashable] = ()
) -> tuple[NDArray[Any], Any]:
    """The observations in a frame or series, and the keys if `by` names columns of it.

    Columns that are named as the states, or as those in `order`, are matched by name.
    """
    if not hasattr(table, "columns"):
        return as_array(table.to_numpy()), by
    columns = list(table.columns)
    names = by if isinstance(by, list | tuple) else [by] if np.isscalar(by) else []
    if names and all(isinstance(name, Hashable) and name in columns for name in names):
        keys = [table.get_column(name).to_numpy() for name in names]
        by = keys[0] if len(keys) == 1 else np.stack(list(map(as_objects, keys)), axis=1)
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
    parts = [table.get_column(column).to_numpy() for column in columns]
    if len(parts) == 1:
        return as_array(parts[0]), by
    numeric = all(part.dtype.kind in "biuf" for part in parts)
    return np.stack(parts if numeric else list(map(as_objects, parts))).T, by


def _grouped_by(by: Any, rows: int) -> Sequences:
    if np.isscalar(by) or not isinstance(by, Iterable):
        raise ValueError(f"by={by!r} names a column, but x is not a data frame")
    keys = as_array(by, "by")
    if keys.ndim not in (1, 2) or len(keys) != rows:
        raise ValueError(f"by has shape {keys.shape}, but needs a key for each of {rows:,} rows")
    keys = keys.reshape(rows, -1)
    try:
        starts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)])
    except TypeError:  # pandas.NA cannot be compared
        starts = np.arange(rows)
    numbers: dict[Any, int] = {}
    heads = as_objects(keys[starts]).tolist()
    runs = np.array([numbers.setdefault(tuple(key), len(numbers)) for key in heads])
    for key, number in numbers.items():
        if any(map(is_missing, key)):
            row = starts[np.argmax(runs == number)]
            raise ValueError(f"by is missing at row {row}; give that row a sequence, or drop it")
    owners = np.repeat(runs, np.diff(starts, append=rows))
    sequences = read_lengths(np.bincount(owners))
    sequences.keys = [plain(key[0]) if len(key) == 1 else key for key in numbers]
    if len(runs) > len(numbers):
        sequences.order = np.argsort(owners, kind="stable")
    return sequences
