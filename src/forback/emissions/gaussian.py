"""Normal observations, in one column or several."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions.base import Family
from forback.engine.arithmetic import Floats, Integers, Numbers, log_of
from forback.engine.compiling import inlined, kernel
from forback.engine.tracing import any_lane, is_finite, is_nan, minimum, spread, store, where
from forback.parameters import ByState, by_state, require, require_shape
from forback.values import require_observations

_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class Gaussian(Family):
    """`Gaussian(means, variances)` for independent columns, each (K,) or (K, D).

    `Gaussian(means, covariances=...)` takes (K, D, D) matrices. Missing columns are integrated out.
    Each parameter may be a dict by state.
    """

    means: Floats
    variances: Floats
    covariances: Floats | None
    _centres: Floats
    _whitening: Floats
    _log_heights: Floats

    def __init__(
        self,
        means: ByState,
        variances: ByState | None = None,
        *,
        covariances: ByState | None = None,
    ) -> None:
        if (variances is None) == (covariances is None):
            raise ValueError("Gaussian takes either variances or covariances, and not both")
        (centres, names), matrices = by_state(means, "means"), None
        require_shape(
            centres.ndim in (1, 2) and centres.size > 0, centres, "means", "(K,) or (K, D)"
        )
        states, columns = len(centres), centres.size // len(centres)
        if covariances is None:
            spreads, names = by_state(variances, "variances", names)
            expected = f"{centres.shape}, like means; pass full matrices as covariances="
            require_shape(spreads.shape == centres.shape, spreads, "variances", expected)
            require(spreads > 0, spreads, "variances", "a variance must be positive")
            scales = np.sqrt(spreads).reshape(states, columns)
            whitening, log_heights = math.sqrt(0.5) / scales, -np.log(scales) - _LOG_ROOT_2_PI
        else:
            given, names = by_state(covariances, "covariances", names)
            matrices = _checked_covariances(given, states, columns)
            spreads = matrices.diagonal(axis1=1, axis2=2).reshape(centres.shape)
            whitening, log_heights = _whiten(matrices)
        self._set(means=centres, variances=spreads, covariances=matrices, state_names=names)
        self._set(n_states=states, columns=columns, _centres=centres.reshape(states, columns))
        self._set(_whitening=whitening, _log_heights=log_heights)

    def rebuilt(self, rows: Callable[[Floats], Any]) -> Family:
        if self.covariances is None:
            return Gaussian(rows(self.means), rows(self.variances))
        return Gaussian(rows(self.means), covariances=rows(self.covariances))

    def score(self, x: Numbers, out: Numbers) -> None:
        if self.covariances is None:
            _score_columns(x, self._centres, self._whitening, self._log_heights, out)
        elif _score_jointly(x, self._centres, self._whitening, self._log_heights, out):
            work = np.empty((self.columns + 2, self.columns), x.dtype)
            _score_gaps(x, self._centres, self.covariances, work, out)

    def check(self, data: NDArray[Any], states: int) -> None:
        rule = "Gaussian observations must be finite; mark a missing value with NaN"
        require_observations(~np.isinf(data), data, rule)

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(states), *self.means.shape[1:]))
        if self.covariances is None or self.columns == 1:
            noise *= np.sqrt(self.variances)[states]
        else:
            for state, root in enumerate(np.linalg.cholesky(self.covariances)):
                noise[states == state] @= root.T
        noise += self.means[states]
        return noise

    def mean(self) -> Floats:
        return self.means

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import ndtr  # slow to import, and seldom needed

        scales = np.sqrt(self.variances).reshape(self._centres.shape)
        return np.asarray(ndtr((x[:, :, None] - self._centres.T) / scales.T))

    def parameter_table(self) -> tuple[list[str], Floats]:
        suffixes = [f" {d}" for d in range(self.columns)] if self.columns > 1 else [""]
        headings = [name + suffix for name in ("mean", "variance") for suffix in suffixes]
        return headings, np.column_stack([self.means, self.variances])

    def __repr__(self) -> str:
        return self._repr("means", "variances" if self.covariances is None else "covariances")


def _checked_covariances(matrices: Floats, states: int, columns: int) -> Floats:
    shape = (states, columns, columns)
    require_shape(matrices.shape == shape, matrices, "covariances", f"{shape}, a matrix a state")
    scales = np.sqrt(np.abs(matrices.diagonal(axis1=1, axis2=2)))
    symmetric = np.abs(matrices - matrices.mT) <= 1e-6 * scales[:, :, None] * scales[:, None]
    require(symmetric, matrices, "covariances", "it differs from its mirror image")
    matrices = np.where(matrices == matrices.mT, matrices, (matrices + matrices.mT) / 2)
    for state, matrix in enumerate(matrices):
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"covariances[{state}] is not positive definite; check its entries, and drop any "
                "column that is constant or follows from the others"
            ) from None
    return matrices


def _whiten(covariances: Floats) -> tuple[Floats, Floats]:
    """Triangles W and heights h with log density = h - |W (x - mean)|^2."""
    # Correlations are inverted, so that columns in very different units cost no accuracy.
    scales = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    roots = np.linalg.cholesky(covariances) / scales[:, :, None]
    log_heights = -np.log(roots.diagonal(axis1=1, axis2=2) * scales) - _LOG_ROOT_2_PI
    triangles = np.tril(np.linalg.inv(roots)) * (math.sqrt(0.5) / scales[:, None])
    return np.ascontiguousarray(triangles), log_heights.sum(axis=1)


@inlined
def _screen(x: Numbers, t: int) -> tuple[Any, Any]:
    """In which lanes row t has a missing column, and in which an infinite one."""
    gaps = infinite = spread(False, x[t, 0])
    for d in range(x.shape[1]):
        gaps |= is_nan(x[t, d])
        infinite |= (x[t, d] == math.inf) | (x[t, d] == -math.inf)
    return gaps, infinite


@kernel
def _score_columns(
    x: Numbers, means: Floats, whitening: Floats, log_heights: Floats, out: Numbers
) -> None:
    for t in range(len(x)):
        _, infinite = _screen(x, t)
        for k in range(len(means)):
            total = spread(0.0, infinite)
            for d in range(x.shape[1]):
                z = (x[t, d] - means[k, d]) * whitening[k, d]
                total += where(is_nan(z), 0.0, log_heights[k, d] - z * z)
            store(out[t, k], where(infinite, math.inf, total))


@kernel
def _score_jointly(
    x: Numbers, means: Floats, whitening: Floats, log_heights: Floats, out: Numbers
) -> bool:
    """Return whether any column is missing. Such rows are left for `_score_gaps`."""
    any_gaps, columns = False, x.shape[1]
    for t in range(len(x)):
        gaps, infinite = _screen(x, t)
        any_gaps |= any_lane(gaps)
        for k in range(len(means)):
            squares = spread(0.0, gaps)
            for i in range(columns - 1, -1, -2):  # two rows at a time share each deviation
                upper = lower = spread(0.0, gaps)
                above = i - minimum(i, 1)
                for j in range(i + 1):
                    deviation = x[t, j] - means[k, j]
                    upper += whitening[k, above, j] * deviation
                    lower += whitening[k, i, j] * deviation
                squares += lower * lower + (upper * upper if i else spread(0.0, gaps))
            total = where(is_finite(squares), log_heights[k] - squares, -math.inf)
            store(out[t, k], where(infinite, math.inf, total))
    return any_gaps


@kernel
def _score_gaps(
    x: Numbers, means: Floats, covariances: Floats, work: Numbers, out: Numbers
) -> None:
    """Rescore rows with gaps, one column at a time given the earlier columns that are present.

    This is the LDL factorisation, with precisions on the diagonal: zero for a missing column.
    """
    columns = x.shape[1]
    slopes, partial, surprises = (
        work,
        work[columns],
        work[columns + 1],
    )
    for t in range(len(x)):
        gaps, infinite = _screen(x, t)
        for k in range(len(means) if any_lane(gaps) else 0):
            total = spread(0.0, gaps)
            for i in range(columns):
                variance, surprise = spread(covariances[k, i, i], gaps), x[t, i] - means[k, i]
                for j in range(i):
                    covariance = spread(covariances[k, i, j], gaps)
                    for earlier in range(j):
                        covariance = covariance - partial[earlier] * slopes[j, earlier]
                    store(partial[j], covariance)
                    store(slopes[i, j], covariance * slopes[j, j])
                    variance = variance - covariance * slopes[i, j]
                    surprise = surprise - slopes[i, j] * surprises[j]
                absent = is_nan(x[t, i])
                store(slopes[i, i], where(absent, 0.0, 1 / variance))
                store(surprises[i], where(absent, 0.0, surprise))
                cost = (log_of(variance) + surprise * surprise / variance) / 2 + _LOG_ROOT_2_PI
                total = total - where(absent, 0.0, cost)
            total = where(infinite, math.inf, where(is_finite(total), total, -math.inf))
            store(out[t, k], where(gaps, total, out[t, k]))
