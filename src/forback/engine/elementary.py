"""Exponentials and logarithms on lanes, split into a mantissa and a power of two.

The C library's versions take one value at a time and cannot leave the range of a double.
"""

import math
from collections.abc import Sequence

from forback.engine.lanes import Lanes, maximum, minimum, where

LOG_2 = math.log(2)
_LOG_2_HIGH = float.fromhex("0x1.62e42feep-1")  # few enough bits that multiples of it are exact
_LOG_2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_BIAS = 1023


def power_of_two(exponent: Lanes) -> Lanes:
    """2**exponent for whole exponents up to 1023; 0 below the normal range and for NaN."""
    biased = maximum(exponent, float(-_BIAS)) + (_ROUNDER + _BIAS)
    power: Lanes = (biased.bits() << 52).bits()
    return power


def split_float(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, e) with x = m * 2**e and 1 <= m < 2, for a positive normal x."""
    mantissa = ((x.bits() & (2**52 - 1)) | (_BIAS << 52)).bits()
    biased = ((x.bits() >> 52) | ((_BIAS + 52) << 52)).bits()
    return mantissa, biased - (2.0**52 + _BIAS)


def split_exp(x: Lanes, bounded: bool) -> tuple[Lanes, Lanes]:
    """(m, e) with exp(x) = m * 2**e and m near 1. `bounded` promises that |x| < 1e15."""
    exponent = (x * (1 / LOG_2) + _ROUNDER) - _ROUNDER
    rest = x + exponent * -_LOG_2_HIGH + exponent * -_LOG_2_LOW
    if not bounded:  # further out x has no fraction left, and the remainder is noise or NaN
        rest = minimum(maximum(rest, -0.35), 0.35)
    return polynomial(rest, [1 / math.factorial(n) for n in range(13)]), exponent


def joined_log(mantissa: Lanes, exponent: Lanes) -> Lanes:
    """log(mantissa * 2**exponent) for 1 <= mantissa < 2, from the series for atanh."""
    high = mantissa > math.sqrt(2)
    mantissa, exponent = where(high, mantissa * 0.5, mantissa), where(high, exponent + 1, exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(11)])
    logarithm: Lanes = exponent * LOG_2 + ratio * series
    return logarithm


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Horner's rule on the even and the odd terms side by side, which halves the latency."""
    square = x * x
    even, odd = (_horner(square, coefficients[first::2]) for first in (2, 1))
    value: Lanes = (even * x + odd) * x + coefficients[0]
    return value


def _horner(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    value = x.full(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value
