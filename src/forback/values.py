"""One sequence's observations, in whatever container, as a NumPy array."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.parameters import plain

Text = str | bytes | bytearray


class ObservationError(ValueError):
    """A model cannot use one of the observations. The caller adds where the row is in its input."""

    def __init__(self, row: int, column: int | None, value: Any, rule: str) -> None:
        super().__init__(row, column, plain(value), rule)
        self.row, self.column = row, column

    def at(self, row: int, column: int | None = None) -> "ObservationError":
        """The same error, in the rows and columns from which a block was taken."""
        return ObservationError(row, self.column if column is None else column, *self.args[2:])


def require_observations(holds: NDArray[np.bool_], values: NDArray[Any], rule: str) -> None:
    """Raise for the first of the (T, D) `values` that breaks a rule."""
    if not holds.all():
        row, column = map(int, np.unravel_index(holds.argmin(), holds.shape))
        raise ObservationError(row, column, values[row, column], rule)


def is_missing(value: Any) -> bool:
    """None, NaN, and the values such as `pandas.NA` that answer a comparison with themselves."""
    differs = value != value
    if isinstance(differs, bool | np.bool_):
        return bool(differs) or value is None
    return differs is value


def as_array(x: Any, name: str = "x") -> NDArray[Any]:
    """`x` without a copy where possible. Masked entries and nulls become NaN or None."""
    if type(x) is np.ndarray:
        return x
    if isinstance(x, np.ma.MaskedArray):
        if not np.ma.is_masked(x):
            return np.asarray(x)
        return np.where(x.mask, np.nan if x.dtype.kind in "biuf" else None, x.data)  # type: ignore[arg-type]
    if isinstance(x, Text):
        if not isinstance(x, str):
            return np.frombuffer(x, "S1")
        if x.isascii():
            return np.frombuffer(x.encode(), "S1")
        return np.frombuffer(x.encode("utf-32-le", "surrogatepass"), "<U1")
    if not isinstance(x, np.ndarray) and (table := as_table(x)) is not None:
        return np.asarray(table.to_numpy())
    try:
        return _from_list(x) if isinstance(x, list | tuple) else np.asarray(x)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths; give each every column") from None


def as_objects(values: NDArray[Any]) -> NDArray[Any]:
    """Like `astype(object)`, which would turn dates in nanoseconds into integers."""
    if values.dtype.kind not in "mM":
        return values.astype(object, copy=False)
    return np.fromiter(values.flat, object).reshape(values.shape)


def as_table(x: Any) -> Any:
    """A data frame or series of any library, wrapped by Narwhals. None for anything else."""
    if isinstance(x, np.ndarray | list | tuple | Text):
        return None
    import narwhals  # only those who pass frames pay for this import

    table = narwhals.from_native(x, allow_series=True, pass_through=True)
    if isinstance(table, narwhals.LazyFrame):
        return table.collect()
    return table if isinstance(table, narwhals.DataFrame | narwhals.Series) else None


def _from_list(items: Any) -> NDArray[Any]:
    kinds = set(map(type, items))
    if kinds == {float} or (str in kinds and kinds <= {str, float, type(None)}):
        return np.fromiter(items, object if str in kinds else float, len(items))  # thrice as quick
    if np.ma.MaskedArray in kinds:
        items = [as_array(item) for item in items]
    if type(None) in kinds and kinds & {list, tuple, np.ndarray}:  # None for a whole row
        gap = np.full(np.shape(next(item for item in items if item is not None)), None)
        items = [gap if item is None else item for item in items]
    array = np.array(items, object if kinds & {str, bytes, type(np.ma.masked)} else None)
    # NumPy would turn the NaN or the numbers beside some text into text.
    return np.array(items, object) if array.dtype.kind in "SU" else array


def as_numbers(values: NDArray[Any]) -> NDArray[Any]:
    """(T, D) `values` in a type that kernels read, with NaN for what is missing."""
    values = np.asarray(values)
    kind, size = values.dtype.kind, values.dtype.itemsize
    if values.dtype.isnative and (kind == "i" or (kind == "u" and size < 8) or kind == "f"):
        return values if kind != "f" or size in (4, 8) else values.astype(float)
    if kind in "biuf":
        return values.astype(np.uint8 if kind == "b" else float)
    if kind != "O":
        raise ObservationError(0, 0, values[0, 0], "the model needs real numbers")
    if not set(map(type, values.flat)) <= {float, int, bool, type(None)}:
        values = np.where(np.vectorize(is_missing)(values), np.nan, values)
        require_observations(np.vectorize(_is_real)(values), values, "the model needs real numbers")
    return values.astype(float)


def _is_real(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)
