"""Special functions on lanes, arranged so that huge terms cancel before they are rounded.

A density that holds log-gamma functions is written as small Stirling errors less deviances, which
are never negative. Where a function takes a logarithm as an argument, its callers have it already.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from forback.emissions.correlated import LOG_ROOT_2_PI
from forback.engine.arithmetic import Floats, log_of
from forback.engine.compiling import inlined, kernel
from forback.engine.elementary import LOG_2, polynomial
from forback.engine.tracing import clip, is_whole, spread, take, to_index, traced, where


def _series(coefficients: Sequence[float]) -> Callable[..., Any]:
    return traced(lambda x: polynomial(x, coefficients))


_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_STIRLING_FROM = 8  # from here up, these terms leave an error below 1e-15
_stirling = _series([b / (n * (n - 1)) for n, b in _BERNOULLI.items()])
_stirling_slope = _series([-b / n for n, b in _BERNOULLI.items()])
_stirling_curvature = _series(list(_BERNOULLI.values()))
_atanh_tail = _series([1 / n for n in range(3, 19, 2)])
_sine = _series([(-1) ** n / math.factorial(2 * n + 1) for n in range(11)])
_cosine = _series([(-1) ** n / math.factorial(2 * n) for n in range(11)])

_REMAINDERS = np.array([[math.log(math.factorial(n) / n**n) + n] for n in range(_STIRLING_FROM)])
_TAU_LOW = 2.4492935982947064e-16  # 2 pi less the nearest double
_ROUNDER = 1.5 * 2.0**52


@inlined
def is_count(x: Any) -> Any:
    return is_whole(x) & (x >= 0)


@inlined
def full_log(x: Any) -> Any:
    """log(x) for subnormal numbers too, which `log_of` takes for zero."""
    tiny = x < 1e-300
    return log_of(x * where(tiny, 2.0**64, 1.0)) - where(tiny, 64 * LOG_2, 0.0)


@inlined
def log1p(x: Any) -> Any:
    """log(1 + x) for x >= 0."""
    rounded = 1.0 + x
    return log_of(rounded) + where(x < 1, x - (rounded - 1.0), 0.0)


@inlined
def half_sin_cos(angle: Any, origin: float) -> Any:
    """The sine and the cosine of half the shortest turn from `origin` to `angle`."""
    turns = ((angle - origin) * (1 / math.tau) + _ROUNDER) - _ROUNDER
    half = 0.5 * (angle - turns * math.tau - origin - turns * _TAU_LOW)
    return half * _sine(half * half), _cosine(half * half)


@inlined
def deviance(x: Any, excess: Any, log_ratio: Any) -> Any:
    """x log(x / mean) - (x - mean), given excess = x - mean and log_ratio = log(x / mean)."""
    ratio = 0.5 * excess / (x - 0.5 * excess)
    square = ratio * ratio
    near = ratio * (excess + x * (2 * square * _atanh_tail(square)))
    return where(square < 0.01, near, where(x > 0, x * log_ratio, 0.0) - excess)


@inlined
def factorial_remainder(count: Any, log_count: Any) -> Any:
    """log(n!) - n log(n) + n, which is 0 for n = 0."""
    inverse = 1.0 / count
    large = LOG_ROOT_2_PI + 0.5 * log_count + inverse * _stirling(inverse * inverse)
    small = take(_REMAINDERS, clip(to_index(count), _STIRLING_FROM), 0)
    return where(count < _STIRLING_FROM, small, large)


@inlined
def stirling_error(z: Any, log_z: Any) -> Any:
    """log Gamma(z) - (z - 1/2) log(z) + z - log(2 pi) / 2 for z > 0, and its two derivatives.

    These are digamma(z) - log(z) + 1 / (2 z) and trigamma(z) - 1 / z - 1 / (2 z^2).
    The compiler drops the work for any that a caller does not use.
    """
    small = z < _STIRLING_FROM
    raised = where(small, z + _STIRLING_FROM, z)
    inverse = 1.0 / raised
    square = inverse * inverse
    error = inverse * _stirling(square)
    slope = square * _stirling_slope(square)
    curvature = inverse * square * _stirling_curvature(square)

    # Gamma(raised) = Gamma(z) * z * product. The product's derivatives save a division a factor.
    product, first, second = z + 1.0, spread(1.0, z), spread(0.0, z)
    for step in range(2, _STIRLING_FROM):
        factor = z + step
        second = second * factor + 2 * first
        first = first * factor + product
        product = product * factor
    log_raised, over_z, over_product = log_of(raised), 1.0 / z, 1.0 / product
    reciprocals = first * over_product
    squares = reciprocals * reciprocals - second * over_product
    to_error = (raised - 0.5) * log_raised - (z + 0.5) * log_z - log_of(product) - _STIRLING_FROM
    to_slope = log_raised - log_z - 0.5 * (inverse + over_z) - reciprocals
    to_curvature = inverse + 0.5 * square + over_z * (0.5 * over_z - 1.0) + squares
    return (
        error + where(small, to_error, 0.0),
        slope + where(small, to_slope, 0.0),
        curvature + where(small, to_curvature, 0.0),
    )


@inlined
def bessel_terms(z: float) -> tuple[float, float]:
    """log(I0(z)) - z and 1 - I1(z) / I0(z), for one number z >= 0."""
    term, total, shortfall = 1.0, 0.0, 0.0
    if z < 20:
        for n in range(1, 40):
            total, shortfall = total + term, shortfall + term * (1 - z / (2 * n))
            term *= (z / (2 * n)) ** 2
        return math.log(total) - z, shortfall / total
    for n in range(1, 30):  # the asymptotic series
        total += term
        term *= (2 * n - 1) ** 2 / (8 * n) / z
        shortfall += term * 4 * n / (2 * n - 1)
    return math.log(total / math.sqrt(z)) - LOG_ROOT_2_PI, shortfall / total


def stirling_errors(z: Floats) -> Floats:
    """`stirling_error` for an array, with a new first axis for its three results."""
    results = np.empty((3, *z.shape))
    _stirling_errors(z.flatten(), results.reshape(3, -1))
    return results


@kernel
def _stirling_errors(z: Floats, out: Floats) -> None:
    for i in range(len(z)):
        out[0, i], out[1, i], out[2, i] = stirling_error(z[i], math.log(z[i]))


def newton_in_log(values: Floats, slopes: Floats, curvatures: Floats) -> Floats:
    """One step uphill in log(values), by a factor of at most e. The derivatives are in `values`."""
    return values * np.exp(slopes / np.maximum(-slopes - values * curvatures, np.abs(slopes)))
