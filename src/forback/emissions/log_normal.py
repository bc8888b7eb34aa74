"""Positive observations whose logarithms are normal."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.correlated import LOG_ROOT_2_PI
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.gaussian import Moments, normal_estimates
from forback.emissions.scales import least_variances, typical
from forback.emissions.special import (
    full_log,
)
from forback.engine.arithmetic import Floats, Integers
from forback.engine.tracing import (
    is_finite,
)
from forback.links import Link, Positive
from forback.parameters import ByState, require


class _Formulas(NamedTuple):
    log_means: Floats
    whitening: Floats
    log_heights: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_finite(x) & (x > 0)

    def prepare(self, x: Any, d: int) -> Any:
        return full_log(x)

    def log_density(self, log_x: Any, k: int, d: int) -> Any:
        z = (log_x - self.log_means[k, d]) * self.whitening[k, d]
        return self.log_heights[k, d] - log_x - z * z

    def statistics(self, log_x: Any, k: int, d: int) -> Any:
        deviation = log_x - self.log_means[k, d]
        return deviation, deviation * deviation


class LogNormal(Columnwise):
    """`LogNormal(log_means, log_variances)`: those of log(x), each (K,), (K, D) or a dict."""

    log_means: Floats
    log_variances: Floats
    rule = "LogNormal observations must be positive and finite (Gamma can take zeros)"
    statistics = 2
    continuous = True

    def __init__(self, log_means: ByState, log_variances: ByState) -> None:
        names, given = self._read(log_means=log_means, log_variances=log_variances)
        variances = given["log_variances"]
        require(
            variances > 0, variances, "log_variances", "the variance of log(x) must be positive"
        )
        self._define(names, **given)

    def _prepare(self) -> None:
        means, scales = self._grid(self.log_means), np.sqrt(self._grid(self.log_variances))
        log_heights = -LOG_ROOT_2_PI - np.log(scales)
        self._set(_formulas=_Formulas(means, math.sqrt(0.5) / scales, log_heights))

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        return rng.lognormal(self.log_means[states], np.sqrt(self.log_variances)[states])

    def mean(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.log_means + self.log_variances / 2)

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import ndtr  # slow to import, and seldom needed

        means, scales = self._grid(self.log_means).T, np.sqrt(self._grid(self.log_variances)).T
        logs = np.where(x <= 0, -np.inf, positive_logs(x))
        return np.asarray(ndtr((logs[:, :, None] - means) / scales))

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        log_means = for_each_state(np.log(typical(values, lambda x: x > 0)[0]), states)
        return cls(log_means, np.ones(log_means.shape))

    def links(self, sample: Floats) -> Links:
        least = least_variances(positive_logs(sample))
        return {"log_means": Link(), "log_variances": Positive(least, spread=True)}

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        return normal_estimates(self.parameters, Moments(*self._sums(totals)), links)

    def features(self, sample: Floats) -> Floats:
        return positive_logs(sample)

    def reported(self) -> Parameters:
        sds = np.sqrt(self.log_variances)
        return {"log_means": self.log_means, "log_sds": sds, "medians": np.exp(self.log_means)}


def positive_logs(x: Floats) -> Floats:
    """The logarithms, with NaN for what has none."""
    return np.log(np.where(x > 0, x, np.nan))
