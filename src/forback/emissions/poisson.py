"""Counts, in one column or several independent ones."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions.base import Family
from forback.engine.arithmetic import Floats, Integers, Numbers, log_of
from forback.engine.compiling import inlined, kernel
from forback.engine.tracing import (
    any_lane,
    clip,
    is_nan,
    is_whole,
    load,
    spread,
    store,
    take,
    to_index,
    where,
)
from forback.parameters import ByState, by_state, require, require_shape
from forback.values import require_observations

_LOG_FACTORIALS = np.array([[math.lgamma(count + 1)] for count in range(1024)])


class Poisson(Family):
    """`Poisson(rates)`, with the mean count of each state as (K,), (K, D) or a dict by state."""

    rates: Floats
    _rates: Floats
    _log_rates: Floats

    def __init__(self, rates: ByState) -> None:
        means, names = by_state(rates, "rates")
        require_shape(means.ndim in (1, 2) and means.size > 0, means, "rates", "(K,) or (K, D)")
        require(means >= 0, means, "rates", "a rate cannot be negative")
        table = means.reshape(len(means), -1)
        self._set(rates=means, n_states=len(means), columns=table.shape[1], _rates=table)
        with np.errstate(divide="ignore"):
            self._set(_log_rates=np.log(table), state_names=names)

    def rebuilt(self, rows: Callable[[Floats], Any]) -> Family:
        return Poisson(rows(self.rates))

    def score(self, x: Numbers, out: Numbers) -> None:
        _score(x, self._rates, self._log_rates, _LOG_FACTORIALS, out)

    def check(self, data: NDArray[Any], states: int) -> None:
        counts = (data >= 0) & (data < np.inf) & (data == np.floor(data))
        rule = "Poisson observations must be whole numbers from 0 up; mark a missing one with NaN"
        require_observations(counts | np.isnan(data), data, rule)

    def sample(self, states: Integers, rng: np.random.Generator) -> Integers:
        return rng.poisson(self.rates[states])

    def mean(self) -> Floats:
        return self.rates

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import pdtr  # slow to import, and seldom needed

        counts = np.floor(x[:, :, None])
        return np.where(counts < 0, 0.0, pdtr(np.clip(counts, 0, 1e300), self._rates.T))

    def parameter_table(self) -> tuple[list[str], Floats]:
        several = [f"rate {d}" for d in range(self.columns)]
        return several if self.columns > 1 else ["rate"], self._rates

    def __repr__(self) -> str:
        return self._repr("rates")


@kernel
def _score(x: Numbers, rates: Floats, log_rates: Floats, factorials: Floats, out: Numbers) -> None:
    for t in range(len(x)):
        for k in range(len(rates)):
            store(out[t, k], spread(0.0, x[t, 0]))
        for d in range(x.shape[1]):
            count = load(x[t, d])
            usable, large = is_whole(count) & (count >= 0), count >= len(factorials)
            log_factorial = take(factorials, clip(to_index(count), len(factorials)), 0)
            for k in range(len(rates)):
                term = where(count > 0, count * log_rates[k, d], 0.0) - rates[k, d] - log_factorial
                if any_lane(large):
                    term = where(large, _for_large(count, rates[k, d], log_rates[k, d]), term)
                total = where(usable & (out[t, k] < math.inf), out[t, k] + term, math.inf)
                store(out[t, k], where(is_nan(count), out[t, k], total))


@inlined
def _for_large(count: Any, rate: float, log_rate: float) -> Any:
    """Stirling's series, arranged so that its huge terms cancel before they are rounded."""
    log_count, excess = log_of(count), count - rate
    ratio = excess / (count + rate)
    square, series = ratio * ratio, spread(0.0, count)
    for power in range(17, 1, -2):
        series = (series + 1 / power) * square
    near = ratio * (excess + 2 * count * series)
    deviance = where(square < 0.01, near, count * (log_count - log_rate) - excess)
    correction = (1 / 12 - 1 / (360 * count * count)) / count
    return 0.0 - deviance - 0.5 * (log_count + math.log(2 * math.pi)) - correction
