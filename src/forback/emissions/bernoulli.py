"""Outcomes that are yes or no."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.family import Family, Links, Parameters
from forback.engine.arithmetic import Floats, Integers
from forback.engine.tracing import (
    where,
)
from forback.links import Probability
from forback.parameters import ByState, require


class _Formulas(NamedTuple):
    log_successes: Floats
    log_failures: Floats

    def usable(self, x: Any, d: int) -> Any:
        return (x == 0) | (x == 1)

    def prepare(self, x: Any, d: int) -> Any:
        return x

    def log_density(self, x: Any, k: int, d: int) -> Any:
        return where(x > 0, self.log_successes[k, d], self.log_failures[k, d])

    def statistics(self, x: Any, k: int, d: int) -> Any:
        return x, 1.0 - x


class Bernoulli(Columnwise):
    """`Bernoulli(probs)`, with each state's chance of a 1 as (K,), (K, D) or a dict by state."""

    probs: Floats
    rule = "Bernoulli observations must be 0 or 1 (use Categorical for other symbols)"
    statistics = 2

    def __init__(self, probs: ByState) -> None:
        names, given = self._read(probs=probs)
        require_chances(given["probs"], "probs")
        with np.errstate(divide="ignore"):
            self._define(names, **given)

    def _prepare(self) -> None:
        probs = self._grid(self.probs)
        self._set(_formulas=_Formulas(np.log(probs), np.log1p(-probs)))

    def sample(self, states: Integers, rng: np.random.Generator) -> Integers:
        return rng.binomial(1, self.probs[states])

    def mean(self) -> Floats:
        return self.probs

    def cdf(self, x: Floats) -> Floats:
        x = x[:, :, None]
        return np.where(x < 0, 0.0, 1 - (x < 1) * self._grid(self.probs).T)

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        return cls(for_each_state(np.full(values.shape[1], 0.5), states))

    def links(self, sample: Floats) -> Links:
        return {"probs": Probability()}

    def estimates(self, totals: Floats, links: Any) -> Parameters:
        _, successes, failures = self._sums(totals)
        return {"probs": links["probs"].from_counts(self.probs, successes, failures)}


def require_chances(probs: Floats, argument: str) -> None:
    require((probs >= 0) & (probs <= 1), probs, argument, "a probability must be from 0 to 1")
