"""Turn the numbers that users give a model into checked, read-only arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.engine.memory import require_memory

if TYPE_CHECKING:  # the readers of files need this module before Numba has loaded
    from forback.engine.arithmetic import Floats

Names = tuple[Hashable, ...]
Seed = int | np.random.Generator | np.random.SeedSequence | None
ByState = ArrayLike | Mapping[Any, Any]
Array = TypeVar("Array", bound=NDArray[Any])

_SINGLE_PRECISION = 1e-6  # what a float32 softmax leaves
_MOST_ROUNDING = 0.02


class Immutable:
    """Attributes are set once, by `_set`, and arrays among them become read-only."""

    def _set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            public_array = isinstance(value, np.ndarray) and not name.startswith("_")
            vars(self)[name] = read_only(value) if public_array else value

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self._set(**attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = type(self).__name__
        raise AttributeError(f"{kind} is immutable; build a new one with another {name}")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def floats(value: Any, argument: str) -> Floats:
    """A private, finite copy."""
    if value is None:
        raise ValueError(f"{argument} is None, but must be numbers")
    if hasattr(value, "toarray"):
        size = 8 * value.shape[0] * value.shape[-1]
        require_memory(size, f"{argument} as a dense matrix", "use fewer states")
        value = value.toarray()
    try:
        if np.iscomplexobj(value):
            raise TypeError("they are complex")
        array: Floats = np.ma.filled(np.ma.array(value, float, copy=True, order="C"), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{argument} must be real numbers, in rows of equal length ({error})"
        ) from None
    require(np.isfinite(array), array, argument, "every entry must be a finite number")
    return np.asarray(array)


def require(holds: NDArray[np.bool_], array: Floats, argument: str, rule: str) -> None:
    """Name the first entry of `array` that breaks a rule."""
    if not holds.all():
        index = np.unravel_index(holds.argmin(), holds.shape)
        raise ValueError(f"{_place(argument, index)} is {array[index]}, but {rule}")


def require_shape(holds: bool, array: Floats, argument: str, expected: str) -> None:
    if not holds:
        raise ValueError(f"{argument} has shape {array.shape}, but must have shape {expected}")


def probabilities(value: Any, argument: str) -> Floats:
    array = floats(value, argument)
    require(array >= 0, array, argument, "probabilities cannot be negative (nor logarithms)")
    return array + 0.0  # -0.0 becomes 0.0


def row_totals(rows: Floats, argument: str, names: Names | None = None, note: str = "") -> Floats:
    """What to divide `rows` by so that each sums to 1. Only rounding may explain a difference."""
    with np.errstate(over="ignore"):
        totals: Floats = rows.sum(axis=-1, keepdims=True)
    errors = np.abs(totals[..., 0] - 1)
    wrong = np.array(errors > _SINGLE_PRECISION)
    if wrong.any():
        wrong[wrong] = errors[wrong] >= _rounding(rows[wrong])
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        place = (*index[:-1], names[index[-1]]) if names and index else index
        square = rows.ndim > 1 and rows.shape[-1] == rows.shape[-2]
        transposed = square and np.allclose(rows.sum(axis=-2), 1, atol=_MOST_ROUNDING)
        cure = "The columns do, so transpose it" if transposed else "Correct it or normalise it"
        raise ValueError(
            f"{_place(argument, place)}{note} sums to {totals[index][0]:.8g}, but must sum to 1. "
            f"{cure}"
        )
    # Rows that are right already keep their bits, so that a model equals its own copy.
    return np.where(errors[..., None] > rows.shape[-1] * np.finfo(float).eps, totals, 1.0)


def _rounding(rows: Floats) -> Floats:
    """How far from 1 each row's sum could be, if its entries were rounded as they appear."""
    rows, bound = np.minimum(rows, 2), np.zeros(len(rows))
    leading = 10 ** np.floor(np.log10(np.maximum(rows, 1e-200)))
    for digits in range(2, 9):
        for unit in 10.0**-digits, leading * 10.0**-digits:  # decimals, or significant figures
            typed = np.isclose((rows / unit).round() * unit, rows, rtol=1e-7, atol=1e-30)
            bound = np.maximum(bound, typed.all(axis=1) * ((rows > 0) * unit).sum(axis=1) / 2)
    return np.minimum(bound, _MOST_ROUNDING) * (1 - 1e-4)


def _place(argument: str, index: Sequence[Any]) -> str:
    parts = (repr(plain(part)) for part in index)
    return f"{argument}[{', '.join(parts)}]" if index else argument


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python one, which prints better."""
    # A date in nanoseconds would become an integer.
    return value.item() if isinstance(value, np.generic) and value.dtype.kind not in "mM" else value


def distinct(values: Iterable[Hashable], argument: str) -> Names:
    if not isinstance(values, Iterable) or isinstance(values, set | frozenset):
        raise ValueError(f"{argument} must be a list of names, in order; got {values!r}")
    if isinstance(values, bytes):
        values = values.decode("latin-1")
    names, seen = tuple(map(plain, values)), set()
    for name in names:
        if not isinstance(name, Hashable):
            raise ValueError(f"{argument} holds {name!r}, but a name must be text or a number")
        if name in seen:
            raise ValueError(f"{argument} holds {name!r} twice; give each its own name")
        seen.add(name)
    return names


def labelled(value: Any) -> Any:
    """pandas series and frames whose rows have names, as dicts. Anything else as it is."""
    if isinstance(value, Mapping) and any(map(_has_names, value.values())):
        return dict(zip(value, map(_as_dict, value.values()), strict=True))
    if isinstance(value, list | tuple) and any(map(_has_names, value)):
        return list(map(_as_dict, value))
    return _as_dict(value) if _has_names(value) else value


def _has_names(value: Any) -> bool:
    return hasattr(value, "iloc") and list(value.index) != list(range(len(value)))


def _as_dict(value: Any) -> Any:
    if not hasattr(value, "iloc"):
        return value
    distinct(value.index, "the index")
    return value.to_dict() if value.ndim == 1 else value.to_dict("index")


def by_state(value: Any, argument: str, names: Names | None = None) -> tuple[Floats, Names | None]:
    """A row of numbers for each state, and the names: those given, or else those of the rows."""
    if _has_names(value):
        value = dict(zip(distinct(value.index, "the index"), value.to_numpy(), strict=True))
    if isinstance(value, Mapping):
        names = distinct(value, argument) if names is None else names
        rows = arranged(value, argument, names)
        if absent := [name for name in names if name not in value]:
            raise ValueError(f"{argument} has no entry for {listing(absent)}")
        value = rows
    return floats(value, argument), names


def keys_within(rows: Iterable[Any]) -> Names:
    """The keys of those rows that are dicts, in order of first appearance."""
    return tuple({plain(key): None for row in rows if isinstance(row, Mapping) for key in row})


def arranged(value: Any, argument: str, *axes: Names) -> Any:
    """Dicts as nested lists in the order of each axis's names. What they leave out is zero."""
    if not axes:
        return value
    names, inner = axes[0], axes[1:]
    if not isinstance(value, Mapping):
        nested = inner and isinstance(value, list | tuple)
        return [arranged(row, argument, *inner) for row in value] if nested else value
    if unknown := value.keys() - set(names):
        key = next(key for key in value if key in unknown)
        raise ValueError(f"{argument} names {key!r}, which is not among {listing(names)}")
    absent: Any = {} if inner else 0.0
    return [arranged(value.get(name, absent), argument, *inner) for name in names]


def listing(names: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(plain(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def require_count(value: Any, argument: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{argument} must be a whole number from {least} up; got {value!r}")
    return int(value)


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"seed must be a whole number from 0 up, a NumPy Generator or None; got {seed!r}"
        ) from None
