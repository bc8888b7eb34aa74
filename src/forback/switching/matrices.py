"""Check a system's matrices, and take the square roots of its covariances."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats
from forback.parameters import Names, by_state, floats, require, require_shape

_MOST_ROUNDING = 1e-10  # in a correlation
_NEGLIGIBLE = 8 * np.finfo(float).eps  # an eigenvalue, as a share of their sum
_DEPENDENT = 1e-9  # what is left of a unit row that the earlier rows span


def given(value: Any, argument: str, modes: Names) -> Floats:
    """Numbers in any shape. A dict has an entry for each mode."""
    if isinstance(value, Mapping):
        return by_state(value, argument, modes)[0]
    return floats(value, argument)


def per_mode(value: Any, argument: str, modes: Names, shape: tuple[int, ...]) -> Floats:
    """(K, *shape), from one entry for each mode or one that all share.

    An entry that is a single number needs no brackets.
    """
    array, full = given(value, argument, modes), (len(modes), *shape)
    if isinstance(value, Mapping) and array.shape[1:] != shape:
        fits = array.ndim == 1 and max(shape) == 1
    else:
        bare = max(shape) == 1 and array.shape in ((), (1,), (len(modes),))
        fits = bare or array.shape in (shape, full)
    require_shape(
        fits, array, argument, f"{full} with an entry a mode, or {shape} if they share it"
    )
    return np.broadcast_to(array.reshape(-1, *shape), full).copy()


def roots(covariances: Floats, argument: str) -> Floats:
    """Lower triangular L with L L' = each covariance, and zeros where Cholesky would fail.

    All is judged on the correlations, so that units do not matter.
    """
    variances = covariances.diagonal(axis1=1, axis2=2)
    diagonal = np.eye(variances.shape[1], dtype=bool)
    require(~diagonal | (covariances >= 0), covariances, argument, "a variance cannot be negative")
    deviations = np.sqrt(variances)
    bounds = deviations[:, :, None] * deviations[:, None]
    rule = "no covariance can exceed the product of its two standard deviations"
    require(np.abs(covariances) * (1 - _MOST_ROUNDING) <= bounds, covariances, argument, rule)
    correlations = covariances / np.where(bounds > 0, bounds, 1)
    symmetric = np.abs(correlations - correlations.mT) <= _MOST_ROUNDING
    require(symmetric, covariances, argument, "the matrix must equal its transpose")
    values, vectors = np.linalg.eigh(correlations)
    if values[mode := values[:, 0].argmin(), 0] < -_MOST_ROUNDING:
        raise ValueError(
            f"{argument}[{mode}] is indefinite: its correlations have the eigenvalue "
            f"{values[mode, 0]:.3g}. If they were rounded, build it in float64 as G @ G.T"
        )
    values[values < _NEGLIGIBLE * len(diagonal)] = 0
    return deviations[:, :, None] * _triangular(vectors * np.sqrt(values)[:, None])


def _triangular(rows: Floats) -> Floats:
    """Gram-Schmidt in each mode. Unlike Cholesky without pivots, it is stable when singular."""
    lower = np.zeros_like(rows)
    for v in range(rows.shape[1]):
        length = np.linalg.norm(rows[:, v], axis=1, keepdims=True)
        direction = rows[:, v] / np.where(length > _DEPENDENT, length, np.inf)
        lower[:, v:, v] = (rows[:, v:] * direction[:, None]).sum(axis=2)
        rows[:, v:] -= lower[:, v:, v, None] * direction[:, None]
    return lower


def normal(means: Floats, covariances: Floats, argument: str) -> Floats:
    """(K, N, 1 + N): the form in which the kernels keep normal variables."""
    return np.ascontiguousarray(np.dstack([means, roots(covariances, argument)]))
