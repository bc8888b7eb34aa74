"""Successes in a known number of trials."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.emissions.bernoulli import require_chances
from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.special import (
    deviance,
    factorial_remainder,
    is_count,
)
from forback.engine.arithmetic import Floats, Integers, log_of
from forback.engine.tracing import (
    spread,
)
from forback.links import Probability
from forback.parameters import ByState, floats, require, require_shape


class _Formulas(NamedTuple):
    trials: Floats
    probs: Floats
    log_successes: Floats
    log_failures: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_count(x) & (x <= self.trials[d])

    def prepare(self, x: Any, d: int) -> Any:
        trials = spread(self.trials[d], x)
        rest = trials - x
        log_trials, log_x, log_rest = log_of(trials), log_of(x), log_of(rest)
        remainders = factorial_remainder(x, log_x) + factorial_remainder(rest, log_rest)
        height = factorial_remainder(trials, log_trials) - remainders
        return x, rest, log_x - log_trials, log_rest - log_trials, height

    def log_density(self, prepared: Any, k: int, d: int) -> Any:
        (x, rest, log_share, log_rest_share, height), prob = prepared, self.probs[k, d]
        trials = spread(self.trials[d], x)
        # The rarer outcome gives the excess with less rounding.
        excess = x - trials * prob if prob < 0.5 else trials * (1 - prob) - rest
        successes = deviance(x, excess, log_share - self.log_successes[k, d])
        failures = deviance(rest, -excess, log_rest_share - self.log_failures[k, d])
        return height - successes - failures

    def statistics(self, prepared: Any, k: int, d: int) -> Any:
        return prepared[0], prepared[1]


class Binomial(Columnwise):
    """`Binomial(probs, trials)`, with each state's chance of a success as (K,), (K, D) or a dict.

    `trials` is a whole number, or one for each column. Where it changes from row to row, give
    `Multinomial` a column of successes and one of failures.
    """

    probs: Floats
    trials: int | tuple[int, ...]
    settings = ("trials",)
    statistics = 2
    _trials: Floats

    def __init__(self, probs: ByState, trials: ArrayLike) -> None:
        names, given = self._read(probs=probs)
        require_chances(given["probs"], "probs")
        counts = checked_trials(trials)
        expected = f"() or ({self.columns},): one number, or one for each column"
        expected += ". If it changes from row to row, give Multinomial successes and failures"
        require_shape(counts.shape in ((), (self.columns,)), counts, "trials", expected)
        setting = tuple(map(int, counts)) if counts.ndim else int(counts)
        rule = f"Binomial observations must be whole numbers from 0 to trials={setting}"
        self._set(trials=setting, rule=rule, _trials=np.full(self.columns, counts))
        with np.errstate(divide="ignore"):
            self._define(names, **given)

    def _prepare(self) -> None:
        probs = self._grid(self.probs)
        self._set(_formulas=_Formulas(self._trials, probs, np.log(probs), np.log1p(-probs)))

    def sample(self, states: Integers, rng: np.random.Generator) -> Integers:
        return rng.binomial(self.trials, self.probs[states])

    def mean(self) -> Floats:
        return self._trials * self.probs

    def cdf(self, x: Floats) -> Floats:
        return binomial_cdf(x[:, :, None], self._trials[:, None], self._grid(self.probs).T)

    @classmethod
    def template(cls, values: NDArray[Any], states: int, trials: ArrayLike | None = None) -> Family:
        if trials is None:
            raise ValueError(
                "Binomial needs the number of trials behind each count; pass trials=, a whole "
                "number or one for each column"
            )
        return cls(for_each_state(np.full(values.shape[1], 0.5), states), trials)

    def links(self, sample: Floats) -> Links:
        return {"probs": Probability()}

    def estimates(self, totals: Floats, links: Any) -> Parameters:
        _, successes, failures = self._sums(totals)
        return {"probs": links["probs"].from_counts(self.probs, successes, failures)}


def checked_trials(trials: ArrayLike) -> Floats:
    counts = floats(trials, "trials")
    whole = (counts == np.floor(counts)) & (counts >= 1) & (counts <= 2.0**53)
    require(whole, counts, "trials", "it must be a whole number from 1 to 2**53")
    return counts


def binomial_cdf(x: Floats, trials: Floats | int, probs: Floats) -> Floats:
    from scipy.special import betaincc  # slow to import, and seldom needed

    counts = np.floor(x)
    shares = betaincc(np.maximum(counts, 0) + 1, np.maximum(trials - counts, 1), probs)
    return np.where(counts < 0, 0.0, np.where(counts >= trials, 1.0, shares))
