"""Waiting times between independent events."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.scales import least_variances, typical
from forback.engine.arithmetic import Floats, Integers
from forback.engine.tracing import (
    is_finite,
)
from forback.links import Positive
from forback.parameters import ByState, require


class _Formulas(NamedTuple):
    rates: Floats
    log_rates: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_finite(x) & (x >= 0)

    def prepare(self, x: Any, d: int) -> Any:
        return x

    def log_density(self, x: Any, k: int, d: int) -> Any:
        return self.log_rates[k, d] - x * self.rates[k, d]

    def statistics(self, x: Any, k: int, d: int) -> Any:
        return (x,)


class Exponential(Columnwise):
    """`Exponential(rates)`, with 1 / mean for each state as (K,), (K, D) or a dict by state.

    At a rate of 0 the wait never ends, so every observation rules the state out.
    """

    rates: Floats
    rule = "Exponential observations must be finite and not negative"
    statistics = 1
    continuous = True

    def __init__(self, rates: ByState) -> None:
        names, given = self._read(rates=rates)
        require(given["rates"] >= 0, given["rates"], "rates", "a rate cannot be negative")
        with np.errstate(divide="ignore"):
            self._define(names, rates=np.abs(given["rates"]))  # -0.0 would have a mean of -inf

    def _prepare(self) -> None:
        rates = self._grid(self.rates)
        self._set(_formulas=_Formulas(rates, np.log(rates)))

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        return rng.exponential(self.mean()[states])

    def mean(self) -> Floats:
        with np.errstate(divide="ignore"):
            return 1 / self.rates

    def cdf(self, x: Floats) -> Floats:
        rates = self._grid(self.rates).T
        return -np.expm1(-rates * np.where(rates > 0, np.maximum(x[:, :, None], 0), 0))

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        return cls(for_each_state(1 / typical(values, lambda x: x > 1e-300)[0], states))

    def links(self, sample: Floats) -> Links:
        """A state can collapse only onto zeros. Where none is in sight, the bound lies far off."""
        shortest = 1e-6 * np.fmin.reduce(sample)
        if (rounded := ~(shortest > 0)).any():
            shortest[rounded] = np.sqrt(least_variances(sample[:, rounded]))
        return {"rates": Positive(most=1 / np.maximum(shortest, 1e-300), spread=True)}

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        weights, waits = self._sums(totals)
        rates = np.minimum(weights / waits, sys.float_info.max)  # zeros alone must reach the bound
        return {"rates": links["rates"].settle(self.rates, rates)}

    def features(self, sample: Floats) -> Floats:
        return sample**0.25  # about normal, and unlike the logarithm it takes zeros

    def reported(self) -> Parameters:
        return {"rates": self.rates, "means": self.mean()}
