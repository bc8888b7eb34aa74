"""Check what an estimator is given, and name any fault as its caller knows it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from forback.engine.arithmetic import Floats
from forback.parameters import floats, listing, probabilities, require, require_shape, row_totals
from forback.sparse import is_sparse
from forback.values import ObservationError, as_array

Shape = tuple[int | None, ...]
"""None stands for any number of features."""


def read_rows(X: Any, name: str = "X") -> NDArray[Any]:
    """(T, D), where a flat array is one column."""
    if is_sparse(X):
        raise ValueError(f"{name} is a sparse matrix; pass {name}.toarray()")
    rows = as_array(X, name)
    if rows.ndim not in (1, 2) or not rows.size:
        raise ValueError(
            f"{name} has shape {rows.shape}, but must be (n_samples, n_features) and not empty; "
            "put several sequences end to end, and pass their lengths"
        )
    return rows.reshape(len(rows), -1)


def with_columns(rows: NDArray[Any], model: Any) -> NDArray[Any]:
    if rows.shape[1] != (columns := model.emissions.columns):
        cure = (
            "a flat array is one column, so write a single step as [row]"
            if rows.shape == (columns, 1)
            else "put several sequences end to end, and pass their lengths"
        )
        raise ValueError(
            f"X reads as shape {rows.shape}, but this model takes (n_samples, {columns}); {cure}"
        )
    return rows


def read_lengths(lengths: Any) -> Any:
    """Also one number, or a column such as a table's groups give."""
    is_column = getattr(lengths, "shape", ())[1:] == (1,)
    return np.ravel(lengths) if is_column or np.isscalar(lengths) else lengths


@contextmanager
def naming_values() -> Iterator[None]:
    """For a look at the rows before there is a model to read them."""
    try:
        yield
    except ObservationError as error:
        _, _, value, rule = error.args
        raise ValueError(f"X holds {value!r}, but {rule}") from None


def shaped(value: Any, name: str, shape: Shape) -> Floats:
    array = floats(value, name)
    fits = all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=False))
    expected = str(shape).replace("None", "n_features")
    require_shape(fits and array.ndim == len(shape) and array.size > 0, array, name, expected)
    return array


def distributions(value: Any, name: str, shape: Shape) -> Floats:
    rows = probabilities(shaped(value, name, shape), name)
    return rows / row_totals(rows, name)


def stretched(value: Any, name: str, shape: tuple[int, ...], signed: bool = False) -> Floats:
    """A prior's setting, broadcast as NumPy would or, failing that, from the first axis."""
    array = floats(value, name)
    require(signed | (array >= 0), array, name, "it cannot be negative")
    for form in array.shape, array.shape + (1,) * (len(shape) - array.ndim):
        try:
            return np.broadcast_to(array.reshape(form), shape)
        except ValueError:
            continue
    raise ValueError(f"{name} has shape {array.shape}, but must be a number or fit shape {shape}")


def require_choice(value: Any, name: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}; got {value!r}")


def require_letters(value: Any, name: str, initials: str) -> None:
    if not (isinstance(value, str | list | tuple | set) and {*value} <= {*initials}):
        raise ValueError(f"{name} must be some of the letters {initials!r}; got {value!r}")


def generator_for(random_state: Any) -> np.random.Generator:
    """As in scikit-learn, None draws on NumPy's global state, and an instance moves on."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    try:
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))
    except ValueError:
        raise ValueError(
            "random_state must be None, a whole number below 2**32, a RandomState or a Generator; "
            f"got {random_state!r}"
        ) from None
