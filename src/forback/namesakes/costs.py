"""What a job's service time and its departure cost."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from forback.engine.arithmetic import Floats
from forback.engine.compiling import compiled_methods, inlined
from forback.parameters import floats, require, require_shape

Functions = Callable[[float], float] | Sequence[Callable[[float], float]]

_EPSILON = 2.0**-52


class ServiceCost(NamedTuple):
    """theta(s) = weights / s**power. Each is a positive number, or one for each job."""

    weights: ArrayLike = 1.0
    power: ArrayLike = 1.0


class DepartureCost(NamedTuple):
    """psi(x) = weights * x + tardiness * max(x - deadlines, 0)**2.

    Each is a number, or one for each job. Without deadlines there is no second term.
    """

    weights: ArrayLike = 1.0
    deadlines: ArrayLike | None = None
    tardiness: ArrayLike = 1.0


@compiled_methods
class Cost(Protocol):
    """A convex function for each job."""

    def cost_at(self, job: int, point: float) -> float: ...

    def slopes_at(self, job: int, point: float, service: float) -> tuple[float, float]:
        """The first and second derivatives. The job's service time sets the scale."""


class _Inverse(NamedTuple):
    weights: Floats
    powers: Floats

    def cost_at(self, job: int, point: float) -> float:
        return self.weights[job] / point ** self.powers[job]

    def slopes_at(self, job: int, point: float, service: float) -> tuple[float, float]:
        power = self.powers[job]
        slope = -power * self.cost_at(job, point) / point
        return slope, -(power + 1) * slope / point


class _Lateness(NamedTuple):
    weights: Floats
    deadlines: Floats
    tardiness: Floats

    def cost_at(self, job: int, point: float) -> float:
        late = max(point - self.deadlines[job], 0.0)
        return self.weights[job] * point + self.tardiness[job] * late**2

    def slopes_at(self, job: int, point: float, service: float) -> tuple[float, float]:
        late = point - self.deadlines[job]
        curvature = 2 * self.tardiness[job] if late > 0 else 0.0
        return self.weights[job] + curvature * late, curvature


class Differenced:
    """The user's own functions, differentiated by central differences."""

    def __init__(self, functions: Any, argument: str, jobs: int) -> None:
        functions = [functions] * jobs if callable(functions) else functions
        if not (isinstance(functions, list | tuple) and all(map(callable, functions))):
            built_in = "ServiceCost" if argument == "theta" else "DepartureCost"
            raise ValueError(f"{argument} must be a {built_in}, a function or a list of functions")
        if len(functions) != jobs:
            raise ValueError(f"{argument} has {len(functions):,} functions, but must have {jobs:,}")
        self._functions, self._argument = functions, argument

    def cost_at(self, job: int, point: float) -> float:
        try:
            value = self._functions[job](float(point))
        except OverflowError:
            raise ValueError(
                f"{self._name(job, point)} overflows; measure time in a unit near a service time"
            ) from None
        if not (isinstance(value, float | Real) and math.isfinite(value)):
            raise ValueError(f"{self._name(job, point)} is {value!r}, but must be a finite number")
        return float(value)

    def slopes_at(self, job: int, point: float, service: float) -> tuple[float, float]:
        middle, share = self.cost_at(job, point), resolution(point, service) ** (1 / 3)
        for widening in 1, 32:  # a large constant in the cost drowns a narrow difference
            step = point + min(widening * share, 0.05) * service - point  # exact in binary
            below, above = self.cost_at(job, point - step), self.cost_at(job, point + step)
            if _EPSILON * abs(middle) <= 32 * share**2 * abs(above - below):
                break
        bend = (above - middle) - (middle - below)
        rounding = 1e4 * _EPSILON * (abs(middle) + abs(above - below) * abs(point) / step)
        if bend < -rounding:
            raise ValueError(f"{self._name(job, point)} curves downward, but a cost must be convex")
        if bend > rounding + abs(above - below) / 100:
            # Over 16 times the step, a smooth cost bends 256 times as much, and a corner 16 times.
            far = sum(self.cost_at(job, point + side * step) - middle for side in (-16, 16))
            if far < 48 * bend:
                raise ValueError(
                    f"{self._name(job, point)} has a corner, but a cost must be smooth; "
                    "round it off, as max(x - deadline, 0)**2 does"
                )
        # NumPy's floats divide by zero as a kernel's do.
        return np.float64(above - below) / (2 * step), np.float64(max(bend, 0.0)) / step**2

    def _name(self, job: int, point: float) -> str:
        return f"for job {job}, {self._argument}({point:.8g})"


@inlined
def resolution(time: float, service: float) -> float:
    """The rounding of a time, as a share of a service time."""
    return _EPSILON * (1 + abs(time) / service)


def read_theta(theta: ServiceCost | Functions | None, jobs: int) -> Cost:
    theta = ServiceCost() if theta is None else theta
    if not isinstance(theta, ServiceCost):
        return Differenced(theta, "theta", jobs)
    weights, powers = (_each(theta, "theta", name, jobs) for name in theta._fields)
    require(weights > 0, weights, "theta.weights", "a weight must be positive")
    require(powers > 0, powers, "theta.power", "it must be positive, as theta is 1 / s**power")
    return _Inverse(weights, powers)


def read_psi(psi: DepartureCost | Functions | None, jobs: int) -> Cost:
    psi = DepartureCost() if psi is None else psi
    if not isinstance(psi, DepartureCost):
        return Differenced(psi, "psi", jobs)
    psi = psi._replace(deadlines=0, tardiness=0) if psi.deadlines is None else psi
    weights, deadlines, tardiness = (_each(psi, "psi", name, jobs) for name in psi._fields)
    require(weights >= 0, weights, "psi.weights", "a weight cannot be negative")
    require(tardiness >= 0, tardiness, "psi.tardiness", "a weight cannot be negative")
    rule = "nothing else makes that job hurry; give it a positive weight, or a deadline"
    require(weights + tardiness > 0, weights, "psi.weights", rule)
    return _Lateness(weights, deadlines, tardiness)


def _each(cost: Any, argument: str, field: str, jobs: int) -> Floats:
    values = floats(getattr(cost, field), argument := f"{argument}.{field}")
    require_shape(values.shape in ((), (jobs,)), values, argument, f"() or ({jobs},), one a job")
    return np.full(jobs, values)
