"""Kernels for normal columns that are correlated."""

import math
from typing import Any, NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Numbers, log_of
from forback.engine.compiling import inlined, kernel
from forback.engine.memory import aligned_empty
from forback.engine.pairs import tile_product
from forback.engine.tracing import (
    any_lane,
    is_finite,
    is_nan,
    lane_sum,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2

_STRIP = 33  # steps whose deviations are multiplied at a time; odd, so rows do not collide in cache
_NO_SLOPES = np.empty((0, 0))


class Correlated(NamedTuple):
    """log density = log_heights - |whitening (x - means)|^2, with triangular `whitening`."""

    means: Floats
    covariances: Floats
    whitening: Floats
    log_heights: Floats

    @classmethod
    def of(cls, means: Floats, covariances: Floats) -> "Correlated":
        # Correlations are inverted, so that columns in very different units cost no accuracy.
        scales = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        roots = np.linalg.cholesky(covariances) / scales[:, :, None]
        log_heights = -np.log(roots.diagonal(axis1=1, axis2=2) * scales) - LOG_ROOT_2_PI
        whitening = np.ascontiguousarray(np.linalg.inv(roots) * (math.sqrt(0.5) / scales[:, None]))
        return cls(means, covariances.copy(), np.tril(whitening), log_heights.sum(axis=1))

    def score(self, x: Numbers, out: Numbers) -> None:
        if _score(x, self.means, self.whitening, self.log_heights, out):
            _score_gaps(x, self.means, self.covariances, _workspace(x), out)

    def add_moments(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        """`add_products` about the means, with missing columns filled in by their expectation."""
        if add_products(x, weights, self.means, totals):
            _add_gaps(x, weights, self.means, self.covariances, _workspace(x), totals)


def add_products(
    x: Numbers, weights: Numbers, centres: Floats, totals: Floats, slopes: Floats = _NO_SLOPES
) -> bool:
    """Add to each state's lower triangle the weighted v v', where v is 1 and then x - centre.

    `totals` is (K, D + 1, D + 1). Rows with gaps are left out. Returns whether there are any.
    With (K, D - 1) `slopes`, the first column gives way to its residual from the others.
    """
    work = aligned_empty((2, x.shape[1] + 1, _STRIP), x.dtype)
    any_gaps: bool = _add_products(x, weights, centres, slopes, work, totals)
    return any_gaps


def _workspace(x: Numbers) -> Numbers:
    return aligned_empty((x.shape[1] + 2, x.shape[1]), x.dtype)


@inlined
def screen(x: Numbers, t: int) -> tuple[Any, Any, Any]:
    """In which lanes row t has a missing column, has one that is present, and an infinite one."""
    gaps = present = infinite = spread(False, x[t, 0])
    for d in range(x.shape[1]):
        gaps |= is_nan(x[t, d])
        present |= ~is_nan(x[t, d])
        infinite |= (x[t, d] == math.inf) | (x[t, d] == -math.inf)
    return gaps, present, infinite


@kernel
def _score(x: Numbers, means: Floats, whitening: Floats, log_heights: Floats, out: Numbers) -> bool:
    """Return whether any row is partly missing. Such rows are left for `_score_gaps`."""
    any_gaps, columns = False, x.shape[1]
    for t in range(len(x)):
        gaps, present, infinite = screen(x, t)
        any_gaps |= any_lane(gaps & present)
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
            store(out[t, k], where(infinite, math.inf, where(present, total, 0.0)))
    return any_gaps


@inlined
def _condition(row: Numbers, mean: Floats, covariance: Floats, work: Numbers) -> Any:
    """The log density of the columns that are present, taking in one at a time.

    It leaves in `work` the lower triangle of the row's covariance given those columns, and in the
    last row of `work` the expected deviation from the mean.
    """
    columns, total = len(row), spread(0.0, row[0])
    shared, expected = work[columns], work[columns + 1]
    for i in range(columns):
        store(expected[i], total)
        for j in range(i + 1):
            store(work[i, j], spread(covariance[i, j], total))
    for seen in range(columns):
        for i in range(columns):
            store(shared[i], work[maximum(i, seen), minimum(i, seen)])
        absent, variance = is_nan(row[seen]), shared[seen]
        precision = where(absent, 0.0, 1 / variance)
        surprise = where(absent, 0.0, row[seen] - mean[seen] - expected[seen])
        cost = (log_of(variance) + surprise * surprise * precision) / 2 + LOG_ROOT_2_PI
        total = total - where(absent, 0.0, cost)
        for i in range(columns):
            slope = shared[i] * precision
            store(expected[i], expected[i] + slope * surprise)
            for j in range(i + 1):
                store(work[i, j], work[i, j] - slope * shared[j])
    return total


@kernel
def _score_gaps(
    x: Numbers, means: Floats, covariances: Floats, work: Numbers, out: Numbers
) -> None:
    for t in range(len(x)):
        gaps, present, infinite = screen(x, t)
        partial = gaps & present & ~infinite
        for k in range(len(means) if any_lane(partial) else 0):
            total = _condition(x[t], means[k], covariances[k], work)
            store(out[t, k], where(partial, where(is_finite(total), total, -math.inf), out[t, k]))


@kernel
def _add_gaps(
    x: Numbers, weights: Numbers, means: Floats, covariances: Floats, work: Numbers, totals: Floats
) -> None:
    expected = work[len(work) - 1]
    for t in range(len(x)):
        gaps, present, _ = screen(x, t)
        for k in range(len(means) if any_lane(gaps & present) else 0):
            _condition(x[t], means[k], covariances[k], work)
            weight = where(gaps & present, weights[t, k], 0.0)
            totals[k, 0, 0] += lane_sum(weight)
            for i in range(x.shape[1]):
                totals[k, i + 1, 0] += lane_sum(weight * expected[i])
                for j in range(i + 1):
                    product = expected[i] * expected[j] + work[i, j]
                    totals[k, i + 1, j + 1] += lane_sum(weight * product)


@kernel
def _add_products(
    x: Numbers, weights: Numbers, centres: Floats, slopes: Floats, work: Numbers, totals: Floats
) -> bool:
    plain, weighted, any_gaps = work[0], work[1], False
    for first in range(0, len(x), _STRIP):
        steps = minimum(_STRIP, len(x) - first)
        for n in range(steps):
            gaps = screen(x, first + n)[0]
            any_gaps |= any_lane(gaps)
            store(plain[0, n], where(gaps, 0.0, spread(1.0, gaps)))
        for k in range(len(centres)):
            for n in range(steps):
                whole, weight = plain[0, n] > 0, plain[0, n] * weights[first + n, k]
                store(weighted[0, n], weight)
                for d in range(x.shape[1]):
                    deviation = where(whole, x[first + n, d] - centres[k, d], 0.0)
                    store(plain[d + 1, n], deviation)
                    store(weighted[d + 1, n], deviation * weight)
            for n in range(steps if len(slopes) else 0):
                residual = load(plain[1, n])
                for d in range(slopes.shape[1]):
                    residual = residual - slopes[k, d] * plain[d + 2, n]
                store(plain[1, n], residual)
                store(weighted[1, n], residual * weighted[0, n])
            _add_triangle(plain, weighted, steps, totals[k])
    return any_gaps


@inlined
def _add_triangle(plain: Numbers, weighted: Numbers, steps: int, totals: Floats) -> None:
    for top in range(0, len(totals), 2):
        for left in range(0, top + 1, 2):
            for corner, total in enumerate(tile_product(plain, weighted, top, left, steps)):
                i, j = top + corner // 2, left + corner % 2
                if j <= i < len(totals):
                    totals[i, j] += lane_sum(total)
