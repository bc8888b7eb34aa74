"""Positive amounts, such as step lengths or rainfall, with an optional mass at zero."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.bernoulli import require_chances
from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.correlated import LOG_ROOT_2_PI
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.log_normal import positive_logs
from forback.emissions.scales import least_variances, typical
from forback.emissions.special import (
    deviance,
    full_log,
    stirling_error,
    stirling_errors,
)
from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import inlined, kernel
from forback.engine.tracing import (
    is_finite,
    maximum,
    where,
)
from forback.links import Positive, Probability
from forback.parameters import ByState, require
from forback.values import as_numbers


class _Formulas(NamedTuple):
    means: Floats
    shapes: Floats
    log_means: Floats
    log_heights: Floats
    log_zero_probs: Floats
    takes_zeros: bool

    def usable(self, x: Any, d: int) -> Any:
        return is_finite(x) & ((x > 0) | ((x == 0) & self.takes_zeros))

    def prepare(self, x: Any, d: int) -> Any:
        return x, full_log(x)

    def log_density(self, prepared: Any, k: int, d: int) -> Any:
        x, log_x = prepared
        misfit = _misfit(x, log_x, self.means[k, d], self.log_means[k, d])
        positive = self.log_heights[k, d] - log_x - self.shapes[k, d] * misfit
        return where(x > 0, positive, self.log_zero_probs[k, d])

    def statistics(self, prepared: Any, k: int, d: int) -> Any:
        x, log_x = prepared
        misfit = _misfit(x, log_x, self.means[k, d], self.log_means[k, d])
        return where(x > 0, 0.0, 1.0), where(x > 0, 1.0, 0.0), x, where(x > 0, misfit, 0.0)


class Gamma(Columnwise):
    """`Gamma(means, shapes, zero_probs=None)`, each (K,), (K, D) or a dict by state.

    The standard deviation is mean / sqrt(shape). With `zero_probs`, an observation is exactly 0
    with that probability, and the means and shapes describe the others.
    """

    means: Floats
    shapes: Floats
    zero_probs: Floats | None = None
    rule = "Gamma observations must be finite and positive, or 0 if it has zero_probs"
    statistics = 4

    def __init__(self, means: ByState, shapes: ByState, zero_probs: ByState | None = None) -> None:
        optional = {} if zero_probs is None else {"zero_probs": zero_probs}
        names, given = self._read(means=means, shapes=shapes, **optional)
        require(given["means"] > 0, given["means"], "means", "a mean must be positive")
        require(given["shapes"] > 0, given["shapes"], "shapes", "a shape must be positive")
        if optional:
            require_chances(given["zero_probs"], "zero_probs")
        self._set(continuous=not optional)
        with np.errstate(divide="ignore"):
            self._define(names, **given)

    def _prepare(self) -> None:
        means, shapes = self._grid(self.means), self._grid(self.shapes)
        heights = 0.5 * np.log(shapes) - LOG_ROOT_2_PI - stirling_errors(shapes)[0]
        if self.zero_probs is None:  # zeros are then refused, so any values can stand in
            formulas = _Formulas(means, shapes, np.log(means), heights, heights, False)
        else:
            zeros = self._grid(self.zero_probs)
            heights += np.log1p(-zeros)
            formulas = _Formulas(means, shapes, np.log(means), heights, np.log(zeros), True)
        self._set(_formulas=formulas)

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        drawn = rng.gamma(self.shapes[states], (self.means / self.shapes)[states])
        drawn = np.maximum(drawn, math.ulp(0.0))  # tiny shapes underflow, and zero is another event
        if self.zero_probs is not None:
            drawn[rng.random(drawn.shape) < self.zero_probs[states]] = 0
        return drawn

    def mean(self) -> Floats:
        return self.means if self.zero_probs is None else (1 - self.zero_probs) * self.means

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import gammainc  # slow to import, and seldom needed

        x, means, shapes = x[:, :, None], self._grid(self.means).T, self._grid(self.shapes).T
        zeros = 0.0 if self.zero_probs is None else self._grid(self.zero_probs).T
        shares = gammainc(shapes, np.maximum(x, 0) / means * shapes)
        return np.where(x < 0, 0.0, zeros + (1 - zeros) * shares)

    @staticmethod
    def telling_rows(values: NDArray[Any]) -> Integers:
        zeros = as_numbers(values) == 0
        return np.unique(zeros.argmax(axis=0)[zeros.any(axis=0)])

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        means = for_each_state(typical(values, lambda x: x > 0)[0], states)
        has_zeros = (as_numbers(values) == 0).any(axis=0)
        zero_probs = for_each_state(0.1 * has_zeros, states) if has_zeros.any() else None
        return cls(means, np.ones(means.shape), zero_probs)

    def links(self, sample: Floats) -> Links:
        most = 1 / least_variances(positive_logs(sample))  # log(x) has a variance near 1 / shape
        links = {"means": Positive(), "shapes": Positive(most=most, spread=True)}
        return links if self.zero_probs is None else {**links, "zero_probs": Probability()}

    def estimates(self, totals: Floats, links: Any) -> Parameters:
        _, zeros, weights, amounts, misfits = self._sums(totals)
        means, shapes = links["means"].average(self.means, amounts, weights), misfits / weights
        _solve_for_shapes(self.means.flatten(), means.flatten(), shapes.reshape(-1))
        estimates = {"means": means, "shapes": links["shapes"].settle(self.shapes, shapes)}
        if self.zero_probs is not None:
            zero_probs = links["zero_probs"].from_counts(self.zero_probs, zeros, weights)
            estimates["zero_probs"] = zero_probs
        return estimates

    def features(self, sample: Floats) -> Floats:
        logs = positive_logs(sample)
        return np.where(sample == 0, np.fmin.reduce(logs) - 1, logs)

    def reported(self) -> Parameters:
        return {"means": self.means, "sds": self.means / np.sqrt(self.shapes), **self.parameters}


@inlined
def _misfit(x: Any, log_x: Any, mean: float, log_mean: float) -> Any:
    """x / mean - 1 - log(x / mean)."""
    return deviance(1.0, (mean - x) / mean, log_mean - log_x)


@kernel
def _solve_for_shapes(old_means: Floats, means: Floats, misfits: Floats) -> None:
    """Replace each average misfit about an old mean with the best shape for the new mean.

    That solves log(shape) - digamma(shape) = misfit, which is nearly linear in 1 / shape.
    """
    for i in range(len(means)):
        moved = _misfit(means[i], math.log(means[i]), old_means[i], math.log(old_means[i]))
        misfit = maximum(1e-60, misfits[i] - moved)  # equal values must reach the bound
        inverse = 2 * misfit
        for _ in range(8):
            shape = 1 / inverse
            _, slope, curvature = stirling_error(shape, math.log(shape))
            step = (inverse / 2 - slope - misfit) / (0.5 + shape * shape * curvature)
            inverse -= step
            if abs(step) < 1e-8 * inverse:  # the error is about the square of this
                break
        misfits[i] = 1 / inverse
