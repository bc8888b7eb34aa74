"""Long columns of text as a code for each row, so that Python sees only the distinct values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers
from forback.engine.compiling import kernel
from forback.engine.threads import in_parts
from forback.values import as_array, as_objects

FEW_ROWS = 2000
"""Up to here, taking each value in turn is quicker."""

_CODED_AT_ONCE, _TRIED = 1 << 18, 1 << 14
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


@dataclass(frozen=True)
class Coded:
    """The column values[codes]. The `values` may repeat."""

    codes: NDArray[np.int32]
    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return self.values[self.codes]


@dataclass(frozen=True)
class Columns:
    """Stands in for (T, D) objects, of which some columns are `Coded`."""

    parts: Sequence[NDArray[Any] | Coded]
    dtype = np.dtype(object)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.parts)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, chosen: Any) -> Any:
        """Some rows, or rows and then a slice or a list of columns."""
        rows, columns = chosen if isinstance(chosen, tuple) else (chosen, slice(None))
        places = np.arange(len(self.parts))[columns]
        return side_by_side([self.parts[place][rows] for place in places])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(side_by_side(list(map(np.asarray, self.parts))))


def side_by_side(parts: Sequence[Any]) -> Any:
    """(T, D) from columns of any kind."""
    if any(isinstance(part, Coded) for part in parts):
        return Columns(parts)
    if len(parts) == 1:
        return as_array(parts[0])[:, None]
    if not all(part.dtype.kind in "biuf" for part in parts):
        return np.stack(list(map(as_objects, parts))).T
    joined = np.empty((len(parts), len(parts[0])), np.result_type(*parts))

    def fill(rows: slice) -> None:
        for column, part in zip(joined, parts, strict=True):
            column[rows] = part[rows]

    in_parts(fill, joined.shape[1])
    return joined.T


def is_long_text(series: Any) -> bool:
    """Whether a Narwhals series is best taken by its own library's codes."""
    library = series.implementation
    if len(series) <= FEW_ROWS or not (library.is_pandas() or library.is_polars()):
        return False
    return type(series.dtype).__name__ in ("String", "Categorical", "Enum")


def repeats_its_bytes(column: NDArray[Any]) -> bool:
    """Whether equal values are likely to be equal bytes, which `coded` needs to be of use."""
    if column.dtype.kind == "O":  # each may be an object of its own
        return len(numbered(column[:_TRIED])[1]) < 0.9 * min(len(column), _TRIED)
    return column.dtype.kind != "T"  # that kind keeps its text elsewhere


def coded(column: Any) -> Coded:
    """For a NumPy array, or a series that `is_long_text`. Its parts are numbered side by side."""
    codes = np.empty(len(column), np.int32)

    def number(rows: slice) -> tuple[slice, NDArray[Any]]:
        codes[rows], firsts = numbered(part := column[rows])
        return rows, as_array(part[firsts])

    found, count = in_parts(number, len(column), _CODED_AT_ONCE), 0
    for rows, values in found:
        codes[rows] += count
        count += len(values)
    return Coded(codes, np.concatenate([values for _, values in found]))


def numbered(column: Any) -> tuple[NDArray[Any], Integers]:
    """Number the values as they first come. Return each row's number, and each number's first row.

    In an array, values differ if their bytes do. For objects those are their addresses.
    """
    column = np.ascontiguousarray(column if isinstance(column, np.ndarray) else _identities(column))
    unit = next(size for size in (8, 4, 1) if column.itemsize % size == 0)
    words = np.frombuffer(column.data if column.dtype == object else column.view("u1"), f"u{unit}")
    numbers, firsts = np.empty((2, len(column)), np.int64)
    bits = 10
    while True:  # a small table stays in cache
        slots = np.zeros(1 << bits, np.int64)
        count = _number(words.reshape(len(column), -1), slots, 64 - bits, numbers, firsts)
        if count >= 0:
            return numbers, firsts[:count]
        bits = min(bits + 3, (4 * len(column)).bit_length())


def _identities(series: Any) -> NDArray[Any]:
    """Integers that are equal just where the values are."""
    native = series.to_native()
    if series.implementation.is_pandas():  # its text may have any objects among it
        if native.dtype.name == "category":
            return np.asarray(native.cat.codes)
        try:
            return np.asarray(native.factorize()[0])
        except TypeError:  # whoever looks the values up names the one that cannot be hashed
            return np.arange(len(native))
    if type(series.dtype).__name__ == "String":
        polars = series.implementation.to_native_namespace()
        native = native.cast(polars.Categorical(polars.Categories.random()))
    return np.asarray(native.to_physical().to_numpy())


@kernel
def _number(
    words: NDArray[Any], slots: Integers, shift: int, numbers: Integers, firsts: Integers
) -> int:
    """By hashing. A slot holds a number plus one. Returns the count, or -1 if slots run short."""
    count = 0
    for row in range(len(words)):
        mixed = np.uint64(0)
        for word in words[row]:
            mixed = (mixed ^ np.uint64(word)) * _SCRAMBLE
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed * _SCRAMBLE >> np.uint64(shift))
        while slots[slot]:
            differs = False
            for i in range(words.shape[1]):
                differs |= words[row, i] != words[firsts[slots[slot] - 1], i]
            if not differs:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            if 4 * count >= len(slots):
                return -1
            firsts[count] = row
            slots[slot] = count = count + 1
        numbers[row] = slots[slot] - 1
    return count
