"""Counts that vary more than Poisson ones."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.scales import typical
from forback.emissions.special import (
    deviance,
    factorial_remainder,
    is_count,
    newton_in_log,
    stirling_error,
    stirling_errors,
)
from forback.engine.arithmetic import Floats, Integers, log_of
from forback.engine.tracing import (
    where,
)
from forback.links import Positive
from forback.parameters import ByState, require

_LEAST_SIZE, _MOST_SIZE = 1e-8, 1e6  # counts that vary no more than Poisson ones have no best size


class _Formulas(NamedTuple):
    means: Floats
    sizes: Floats
    log_means: Floats
    log_sizes: Floats
    log_sums: Floats
    log_zero_probs: Floats
    stirling: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_count(x)

    def prepare(self, x: Any, d: int) -> Any:
        log_x = log_of(x)
        return x, log_x, factorial_remainder(x, log_x)

    def log_density(self, prepared: Any, k: int, d: int) -> Any:
        """That of x successes and `size` failures in a binomial law, times size / trials."""
        (x, log_x, remainder), mean, size = prepared, self.means[k, d], self.sizes[k, d]
        trials = x + size
        log_trials, excess = log_of(trials), (x - mean) * (size / (size + mean))
        log_ratio = self.log_sums[k, d] - log_trials
        successes = deviance(x, excess, log_x - self.log_means[k, d] + log_ratio)
        failures = deviance(size, -excess, log_ratio)
        errors = stirling_error(trials, log_trials)[0] - self.stirling[0, k, d]
        height = errors + 0.5 * (self.log_sizes[k, d] - log_trials) - remainder
        return where(x > 0, height - successes - failures, self.log_zero_probs[k, d])

    def statistics(self, prepared: Any, k: int, d: int) -> Any:
        """The count, and the log-density's two derivatives in the size."""
        x, mean, size = prepared[0], self.means[k, d], self.sizes[k, d]
        trials, surplus = x + size, (x - mean) * (1 / (size + mean))
        log_trials, inverse = log_of(trials), 1.0 / trials
        _, slope, curvature = stirling_error(trials, log_trials)
        half_gap = x * inverse * (0.5 / size)
        slope += half_gap - deviance(1.0, -surplus, self.log_sums[k, d] - log_trials)
        curvature += surplus * surplus * inverse - half_gap * (inverse + 1 / size)
        return x, slope - self.stirling[1, k, d], curvature - self.stirling[2, k, d]


class NegativeBinomial(Columnwise):
    """`NegativeBinomial(means, sizes)`, each (K,), (K, D) or a dict by state.

    The variance is mean + mean**2 / size, so a large size gives the Poisson law.
    """

    means: Floats
    sizes: Floats
    rule = "NegativeBinomial observations must be whole numbers from 0 up"
    statistics = 3

    def __init__(self, means: ByState, sizes: ByState) -> None:
        names, given = self._read(means=means, sizes=sizes)
        require(given["means"] >= 0, given["means"], "means", "a mean count cannot be negative")
        require(given["sizes"] > 0, given["sizes"], "sizes", "a size must be positive")
        with np.errstate(divide="ignore"):
            self._define(names, **given)

    def _prepare(self) -> None:
        means, sizes = self._grid(self.means), self._grid(self.sizes)
        logs = np.log(means), np.log(sizes), np.log(means + sizes), -sizes * np.log1p(means / sizes)
        self._set(_formulas=_Formulas(means, sizes, *logs, stirling_errors(sizes)))

    def sample(self, states: Integers, rng: np.random.Generator) -> Integers:
        return rng.poisson(rng.gamma(self.sizes[states], (self.means / self.sizes)[states]))

    def mean(self) -> Floats:
        return self.means

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import betainc, betaincc  # slow to import, and seldom needed

        means, sizes = self._grid(self.means).T, self._grid(self.sizes).T
        above, sums = np.clip(np.floor(x[:, :, None]), 0, 1e100) + 1, means + sizes
        # Of two forms, the one whose probability is not rounded towards 1.
        shares = betainc(sizes, above, sizes / sums), betaincc(above, sizes, means / sums)
        return np.where(x[:, :, None] < 0, 0.0, np.where(sizes < means, *shares))

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        means = for_each_state(typical(values, lambda x: x > 0)[0], states)
        return cls(means, np.full(means.shape, 5.0))

    def links(self, sample: Floats) -> Links:
        return {"means": Positive(), "sizes": Positive(_LEAST_SIZE, _MOST_SIZE)}

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        weights, counts, slopes, curvatures = self._sums(totals)
        means = links["means"].average(self.means, counts, weights)
        # The derivatives were taken at the old means; this carries them exactly to the new ones.
        surplus = (means - self.means) / (self.sizes + self.means)
        slopes = slopes + weights * (surplus - np.log1p(surplus))
        curvatures = curvatures - weights * surplus * surplus / (self.sizes + means)
        sizes = newton_in_log(self.sizes, slopes, curvatures)
        return {"means": means, "sizes": links["sizes"].settle(self.sizes, sizes)}

    def features(self, sample: Floats) -> Floats:
        return np.log1p(sample)

    def reported(self) -> Parameters:
        sds = np.sqrt(self.means * (1 + self.means / self.sizes))
        return {**self.parameters, "sds": sds}
