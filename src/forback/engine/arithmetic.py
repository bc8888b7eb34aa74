"""The kinds of number that every recursion runs on.

Each stands for a non-negative weight and has its own `+` and `*`:

- `Scaled` is a plain double. It is the fastest, and sweeps certify that its range sufficed.
- `Wide` keeps an exponent beside each mantissa, so it cannot underflow.
- `MaxPlus` is a logarithm whose sum keeps the larger term, which turns forward into Viterbi.

`RaisedScaled` and `RaisedMaxPlus` give upper bounds, which count only once they are proved tight.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from forback.engine.elementary import LOG_2, joined_log, power_of_two, split_exp, split_float
from forback.engine.lanes import Lanes, Packet, maximum, where
from forback.engine.tracing import traced

FAINT = 1e-100
"""Three factors above this multiply without underflow; see docs/numerics.md."""

_RAISED_TO = FAINT * FAINT
_LEAST_OVERLAP = 1e-60  # what raising adds to a posterior is then far below FAINT
_SMALLEST_NORMAL = 2.0**-1022

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Numbers = NDArray[Any]
"""A structured array whose elements are packets."""


class Number(Packet, ABC):
    """A non-negative weight in each lane."""

    constants: ClassVar[dict[int, tuple[float, ...]]]
    """The parts of zero and of one."""

    @classmethod
    def array(cls, weights: Floats) -> Numbers:
        """Weights as an array of single-lane numbers."""
        numbers = np.empty(weights.shape, cls.dtype())
        for name, part in zip(cls.parts, cls.parts_of(weights), strict=True):
            numbers[name][..., 0] = part
        return numbers

    @staticmethod
    @abstractmethod
    def parts_of(weights: Floats) -> list[Floats]:
        """A weight that is too small for a double is given as its logarithm. See `from_logs`."""

    @classmethod
    @abstractmethod
    def exp(cls, x: Lanes) -> Self: ...

    @classmethod
    def from_weight(cls, x: Lanes) -> Self:
        """Subnormal weights keep their digits."""
        tiny = x < _SMALLEST_NORMAL
        wide = Scaled(x * where(tiny, 2.0**64, 1.0)).exact()
        wide = Wide(wide.mantissa, wide.exponent - where(tiny, 64.0, 0.0))
        return cls.from_exact(wide if issubclass(cls, Wide) else wide.log())

    @abstractmethod
    def log(self) -> Lanes: ...

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def __mul__(self, other: Self) -> Self: ...

    @abstractmethod
    def reciprocal(self) -> Self: ...

    def exact(self) -> Number:
        """The same weight in a form that cannot underflow."""
        return self

    @classmethod
    def from_exact(cls, number: Any) -> Self:
        return cls.join(number.split())

    def tidy(self) -> Self:
        """The same weight, ready for many more operations."""
        return self

    def raised(self) -> Self:
        """A state of a message, lifted to the least weight if this kind of number has one."""
        return self

    def endangered(self, doubt_zeros: Lanes) -> Any:
        """Whether the weight is so small that underflow may have harmed it, or soon could."""
        return self._never()

    def inflated(self) -> Any:
        """Whether the weight may owe a noticeable part to having been raised."""
        return self._never()

    def distance(self, other: Self) -> Lanes:
        """|log(self / other)| for exact numbers; NaN if both are zero."""
        raise NotImplementedError

    def _never(self) -> Any:
        return self.split()[0].full(0) > 0

    def constant(self, value: int) -> Self:
        return self.join([self.split()[0].full(part) for part in self.constants[value]])


@dataclass
class Scaled(Number):
    value: Lanes
    parts = ("value",)
    constants: ClassVar = {0: (0.0,), 1: (1.0,)}

    @staticmethod
    def parts_of(weights: Floats) -> list[Floats]:
        return [np.maximum(weights, 0)]

    @classmethod
    def exp(cls, x: Lanes) -> Self:
        mantissa, exponent = split_exp(maximum(x, -710.0), bounded=True)
        return cls(mantissa * power_of_two(exponent))

    @classmethod
    def from_weight(cls, x: Lanes) -> Self:
        return cls(x)

    def log(self) -> Lanes:
        return self.exact().log()

    def __add__(self, other: Self) -> Self:
        return type(self)(self.value + other.value)

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.value * other.value)

    def reciprocal(self) -> Self:
        return type(self)(1.0 / self.value)

    def probability(self) -> Lanes:
        return self.value

    def exact(self) -> Wide:
        mantissa, exponent = split_float(self.value)
        return Wide(mantissa, where(self.value >= _SMALLEST_NORMAL, exponent, -math.inf))

    @classmethod
    def from_exact(cls, number: Wide) -> Self:
        return cls(number.probability())

    def endangered(self, doubt_zeros: Lanes) -> Any:
        return (self.value < FAINT) & (self.value > where(doubt_zeros, -1.0, 0.0))


@dataclass
class Wide(Number):
    """mantissa * 2**exponent. The mantissa is always positive; zero has the exponent -inf."""

    mantissa: Lanes
    exponent: Lanes
    parts = ("mantissa", "exponent")
    constants: ClassVar = {0: (1.0, -math.inf), 1: (1.0, 0.0)}
    sum_of_logs: ClassVar = np.logaddexp

    @staticmethod
    def parts_of(weights: Floats) -> list[Floats]:
        mantissa, exponent = np.frexp(weights)
        positive = weights > 0
        parts = [np.where(positive, 2 * mantissa, 1.0), np.where(positive, exponent - 1, -np.inf)]
        if (tiny := weights < 0).any():
            parts[1][tiny], rest = np.divmod(weights[tiny], LOG_2)
            parts[0][tiny] = np.exp(rest)
        return parts

    @staticmethod
    def logs(numbers: Numbers) -> Floats:
        return (np.log(numbers["mantissa"]) + numbers["exponent"] * LOG_2)[..., 0]

    @classmethod
    def exp(cls, x: Lanes) -> Self:
        return cls(*split_exp(x, bounded=False))

    def log(self) -> Lanes:
        tidied = self.tidy()
        return joined_log(tidied.mantissa, tidied.exponent)

    def __add__(self, other: Self) -> Self:
        leads = self.exponent > other.exponent
        shrink = power_of_two(0.0 - abs(self.exponent - other.exponent))
        larger = where(leads, self.mantissa, other.mantissa)
        smaller = where(leads, other.mantissa, self.mantissa)
        return type(self)(larger + smaller * shrink, maximum(self.exponent, other.exponent))

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def reciprocal(self) -> Self:
        return type(self)(1.0 / self.mantissa, _negated(self.exponent))

    def probability(self) -> Lanes:
        value: Lanes = self.mantissa * power_of_two(self.exponent)
        return value

    def tidy(self) -> Self:
        mantissa, carry = split_float(self.mantissa)
        return type(self)(mantissa, self.exponent + carry)

    def distance(self, other: Self) -> Lanes:
        return abs(Wide(self.mantissa / other.mantissa, self.exponent - other.exponent).log())


@dataclass
class MaxPlus(Number):
    score: Lanes
    parts = ("score",)
    constants: ClassVar = {0: (-math.inf,), 1: (0.0,)}
    sum_of_logs: ClassVar = np.maximum

    @staticmethod
    def parts_of(weights: Floats) -> list[Floats]:
        with np.errstate(divide="ignore"):
            return [np.log(weights, out=weights.copy(), where=weights >= 0)]

    @staticmethod
    def logs(numbers: Numbers) -> Floats:
        return numbers["score"][..., 0]

    @classmethod
    def exp(cls, x: Lanes) -> Self:
        return cls(x)

    def log(self) -> Lanes:
        return self.score

    def exact(self) -> MaxPlus:
        return MaxPlus(self.score)

    def __add__(self, other: Self) -> Self:
        return type(self)(maximum(self.score, other.score))

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.score + other.score)

    def reciprocal(self) -> Self:
        return type(self)(_negated(self.score))

    def distance(self, other: Self) -> Lanes:
        gap = abs(self.score - other.score)
        beyond_rounding: Lanes = where(gap < 2.0**-50 * abs(self.score), 0.0, gap)
        return beyond_rounding


class RaisedScaled(Scaled):
    """Raises each state of a message to a least weight, and never leaves the range of a double."""

    parts = ("raised_value",)

    def raised(self) -> Self:
        return type(self)(maximum(self.value, _RAISED_TO))

    def probability(self) -> Lanes:
        resolved: Lanes = where(self.value < FAINT, 0.0, self.value)
        return resolved

    def endangered(self, doubt_zeros: Lanes) -> Any:
        return self._never()

    def inflated(self) -> Any:
        """To be asked of the overlap between a step's forward and backward messages."""
        return ~(self.value > _LEAST_OVERLAP)


class RaisedMaxPlus(MaxPlus):
    parts = ("raised_score",)

    def raised(self) -> Self:
        return type(self)(maximum(self.score, math.log(_RAISED_TO)))

    def inflated(self) -> Any:
        """To be asked of the forward score of a state on the path."""
        return self.score < math.log(_RAISED_TO) + 1  # seams may round it


def from_logs(logs: Floats) -> tuple[Floats, float]:
    """Weights of at most 1, and the logarithm of the factor that was taken out of them.

    One that would underflow keeps its logarithm, which its sign tells from a weight.
    """
    top = float(logs.max())
    relative = logs - (top := top if top > -math.inf else 0.0)
    return kept_whole(relative), top


def kept_whole(logs: Floats) -> Floats:
    """As `from_logs`, with no factor taken out."""
    weights = np.exp(logs)
    np.copyto(weights, logs, where=(weights < _SMALLEST_NORMAL) & (logs > -math.inf))
    return weights


def rounded(weights: Floats) -> Floats:
    """A copy in which those that are kept as logarithms are the nearest doubles."""
    plain = weights.copy()
    return np.exp(plain, out=plain, where=plain < 0) if plain.min(initial=0) < 0 else plain


def any_faint(weights: Floats) -> bool:
    return bool(((weights != 0) & (weights < FAINT)).any())


def _negated(logarithm: Lanes) -> Any:
    """The reciprocal of zero is taken as zero, so an impossible sequence stays free of NaN."""
    return where(logarithm > -math.inf, 0.0 - logarithm, logarithm)


# What kernels call. An argument named `like` only lends its kind of number and its width.
zero = traced(lambda like: like.constant(0))
one = traced(lambda like: like.constant(1))
exp = traced(lambda x, like: like.exp(x))
plain_exp = traced(lambda x: Scaled.exp(x).value)
from_weight = traced(lambda x, like: like.from_weight(x))
log = traced(lambda number: number.log())
log_of = traced(lambda x: Scaled(x).log())
reciprocal = traced(lambda number: number.reciprocal())
probability = traced(lambda number: number.probability())
exact = traced(lambda number: number.exact())
from_exact = traced(lambda number, like: like.from_exact(number))
tidy = traced(lambda number: number.tidy())
raised = traced(lambda number: number.raised())
endangered = traced(lambda number, doubt_zeros: number.endangered(doubt_zeros))
inflated = traced(lambda number: number.inflated())
distance = traced(lambda number, other: number.distance(other))


@traced
def is_faint(logarithm: Lanes) -> Any:
    """Whether the weight with this logarithm is positive but below `FAINT`."""
    return (logarithm < math.log(FAINT)) & (logarithm > -math.inf)


@traced
def rough_log(number: Number) -> Lanes:
    """The logarithm of an exact number, give or take one."""
    rough: Lanes = number.exponent * LOG_2 if isinstance(number, Wide) else number.log()
    return rough
