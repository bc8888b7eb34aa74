"""Counts of independent events."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.scales import typical
from forback.emissions.special import deviance, factorial_remainder, is_count
from forback.engine.arithmetic import Floats, Integers, log_of
from forback.engine.compiling import inlined
from forback.engine.tracing import any_lane, clip, take, to_index, where
from forback.links import Positive
from forback.parameters import ByState, require

_LOG_FACTORIALS = np.array([[math.lgamma(count + 1)] for count in range(1024)])


class _Formulas(NamedTuple):
    rates: Floats
    log_rates: Floats
    log_factorials: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_count(x)

    def prepare(self, x: Any, d: int) -> Any:
        return x, take(self.log_factorials, clip(to_index(x), len(self.log_factorials)), 0)

    def log_density(self, prepared: Any, k: int, d: int) -> Any:
        (count, log_factorial), rate, log_rate = prepared, self.rates[k, d], self.log_rates[k, d]
        term = where(count > 0, count * log_rate, 0.0) - rate - log_factorial
        large = count >= len(self.log_factorials)
        return where(large, _for_large(count, rate, log_rate), term) if any_lane(large) else term

    def statistics(self, prepared: Any, k: int, d: int) -> Any:
        return (prepared[0],)


class Poisson(Columnwise):
    """`Poisson(rates)`, with the mean count of each state as (K,), (K, D) or a dict by state."""

    rates: Floats
    rule = "Poisson observations must be whole numbers from 0 up"
    statistics = 1

    def __init__(self, rates: ByState) -> None:
        names, given = self._read(rates=rates)
        require(given["rates"] >= 0, given["rates"], "rates", "a rate cannot be negative")
        with np.errstate(divide="ignore"):
            self._define(names, **given)

    def _prepare(self) -> None:
        rates = self._grid(self.rates)
        self._set(_formulas=_Formulas(rates, np.log(rates), _LOG_FACTORIALS))

    def sample(self, states: Integers, rng: np.random.Generator) -> Integers:
        return rng.poisson(self.rates[states])

    def mean(self) -> Floats:
        return self.rates

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import pdtr  # slow to import, and seldom needed

        counts, rates = np.floor(x[:, :, None]), self._grid(self.rates).T
        return np.where(counts < 0, 0.0, pdtr(np.clip(counts, 0, 1e300), rates))

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        return cls(for_each_state(typical(values, lambda x: x > 0)[0], states))

    def links(self, sample: Floats) -> Links:
        return {"rates": Positive()}

    def moments(self, totals: Floats) -> Floats:
        """The weights and the weighted counts, each shaped like the rates."""
        return self._sums(totals)

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        weights, counts = self.moments(totals)
        return {"rates": links["rates"].average(self.rates, counts, weights)}


@inlined
def _for_large(count: Any, rate: float, log_rate: float) -> Any:
    log_count = log_of(count)
    remainder = factorial_remainder(count, log_count)
    return -remainder - deviance(count, count - rate, log_count - log_rate)
