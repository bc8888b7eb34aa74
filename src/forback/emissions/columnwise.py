"""Families whose columns are independent given the state, each with its own missing values."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from forback.columns import numbered
from forback.emissions.family import Family
from forback.engine.arithmetic import Floats, Numbers
from forback.engine.compiling import compiled_methods, kernel
from forback.engine.memory import aligned_empty
from forback.engine.tracing import any_lane, is_nan, lane_sum, load, minimum, spread, store, where
from forback.parameters import ByState, Names, by_state, require_shape
from forback.values import require_observations

_STRIP = 8  # steps that every column reads while they are in the nearest cache


@compiled_methods
class Formulas(Protocol):
    """A family's formulas for one value, as the methods of a named tuple of (K, D) arrays.

    They are compiled into the loops below, where x holds a value in each lane. What they return for
    a missing or unusable value is ignored, but they must not index an array with one unclipped.
    """

    def usable(self, x: Any, d: int) -> Any:
        """Whether the family can describe the value x in column d."""

    def prepare(self, x: Any, d: int) -> Any:
        """Whatever the next two need that does not depend on the state."""

    def log_density(self, prepared: Any, k: int, d: int) -> Any:
        """A number or -inf."""

    def statistics(self, prepared: Any, k: int, d: int) -> Any:
        """A tuple of the values whose weighted sums training needs."""


class Columnwise(Family):
    rule: ClassVar[str]
    """What an observation must be, to finish the sentence "x holds 1.5 at row 3, but ..."."""
    statistics: ClassVar[int]
    """How many values the formula of that name returns."""
    _formulas: Formulas

    def _read(self, **arguments: ByState) -> tuple[Names | None, dict[str, Floats]]:
        """Arguments of one shape, (K,) or (K, D), and the states' names if they came as dicts."""
        names, arrays = None, {}
        for argument, value in arguments.items():
            arrays[argument], names = by_state(value, argument, names)
            array, (leader, first) = arrays[argument], next(iter(arrays.items()))
            require_shape(
                array.ndim in (1, 2) and array.size > 0, array, argument, "(K,) or (K, D)"
            )
            require_shape(
                array.shape == first.shape, array, argument, f"{first.shape}, like {leader}"
            )
        self._set(columns=first.size // len(first))
        return names, arrays

    def _grid(self, parameter: Floats) -> Floats:
        """A (K, D) copy."""
        return parameter.reshape(self.n_states, self.columns).copy()

    def score(self, x: Numbers, out: Numbers) -> None:
        _score(self._formulas, x, out)

    def check(self, data: NDArray[Any], states: int) -> None:
        usable = np.empty(data.shape, bool)
        _screen(self._formulas, np.array(data, float, order="C"), usable)
        require_observations(usable, data, f"{self.rule}; mark a missing value with NaN")

    def cdf_of_encoded(self, data: Floats) -> Floats:
        cdf = super().cdf_of_encoded
        return cdf(data) if self.continuous else once_for_each(cdf, data)

    @property
    def totals_size(self) -> int:
        return (1 + self.statistics) * self.n_states * self.columns

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        work = aligned_empty((self.columns, self.n_states, 1 + self.statistics), x.dtype)
        _add_statistics(self._formulas, x, weights, work, totals)

    def _sums(self, totals: Floats) -> Floats:
        """The sum of the weights and then of each statistic, all shaped like the parameters."""
        return totals.reshape(-1, *getattr(self, self.parameter_names[0]).shape)


def once_for_each(cdf: Callable[..., Floats], *arguments: Floats) -> Floats:
    """(n, D, K) from (n, D) arguments, without repeats. Counts recur, and their cdfs are slow."""
    (rows, columns), cases = arguments[0].shape, np.stack([a.ravel() for a in arguments], axis=1)
    numbers, firsts = numbered(cases.view(f"V{cases[0].nbytes}")[:, 0])
    if len(firsts) >= rows:
        return cdf(*arguments)
    table = cdf(*cases[firsts].T[:, :, None].repeat(columns, axis=2))
    places = numbers.reshape(rows, columns) * columns + np.arange(columns)
    return np.asarray(table.reshape(len(firsts) * columns, -1).take(places, axis=0))


def for_each_state(by_column: Floats, states: int) -> Floats:
    """(D,) values as a parameter: (K,) for one column, or else (K, D)."""
    return np.tile(by_column, (states, 1) if len(by_column) > 1 else states)


@kernel
def _score(formulas: Formulas, x: Numbers, out: Numbers) -> None:
    for t in range(len(x)):
        unusable = spread(False, x[t, 0])
        for d in range(x.shape[1]):
            value = load(x[t, d])
            absent, prepared = is_nan(value), formulas.prepare(value, d)
            unusable |= ~(formulas.usable(value, d) | absent)
            for k in range(out.shape[1]):
                term = where(absent, 0.0, formulas.log_density(prepared, k, d))
                store(out[t, k], out[t, k] + term if d else term)
        if any_lane(unusable):
            for k in range(out.shape[1]):
                store(out[t, k], where(unusable, math.inf, out[t, k]))


@kernel
def _screen(formulas: Formulas, data: Floats, usable: NDArray[np.bool_]) -> None:
    for t in range(len(data)):
        for d in range(data.shape[1]):
            usable[t, d] = formulas.usable(data[t, d], d) | is_nan(data[t, d])


@kernel
def _add_statistics(
    formulas: Formulas, x: Numbers, weights: Numbers, work: Numbers, totals: Floats
) -> None:
    columns, states, count = work.shape
    for sums in work.flat:
        store(sums, spread(0.0, x[0, 0]))
    for first in range(0, len(x), _STRIP):
        for d in range(columns):
            for t in range(first, minimum(first + _STRIP, len(x))):
                value = load(x[t, d])
                present, prepared = value == value, formulas.prepare(value, d)
                for k in range(states):
                    weight, own = where(present, weights[t, k], 0.0), work[d, k]
                    store(own[0], own[0] + weight)
                    for s, term in enumerate(formulas.statistics(prepared, k, d)):
                        store(own[s + 1], own[s + 1] + weight * where(weight > 0, term, 0.0))
    for d in range(columns):
        for k in range(states):
            for s in range(count):
                totals[(s * states + k) * columns + d] += lane_sum(work[d, k, s])
