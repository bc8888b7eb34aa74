"""Angles, such as headings and turns."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.scales import least_variances, typical
from forback.emissions.special import (
    bessel_terms,
    half_sin_cos,
)
from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import kernel
from forback.engine.tracing import (
    maximum,
)
from forback.links import Link, Positive
from forback.parameters import ByState, require

_WIDEST = 4 * math.pi  # larger values are surely degrees


class _Formulas(NamedTuple):
    means: Floats
    concentrations: Floats
    log_heights: Floats

    def usable(self, x: Any, d: int) -> Any:
        return abs(x) <= _WIDEST

    def prepare(self, x: Any, d: int) -> Any:
        return x

    def log_density(self, x: Any, k: int, d: int) -> Any:
        sine, _ = half_sin_cos(x, self.means[k, d])
        return self.log_heights[k, d] - self.concentrations[k, d] * (2 * sine * sine)

    def statistics(self, x: Any, k: int, d: int) -> Any:
        """The sine of the deviation, and 1 less its cosine."""
        sine, cosine = half_sin_cos(x, self.means[k, d])
        return 2 * sine * cosine, 2 * sine * sine


class VonMises(Columnwise):
    """`VonMises(means, concentrations)` in radians, each (K,), (K, D) or a dict by state.

    A concentration of 0 is the uniform law, and a large one is about 1 / variance. Observations may
    run from -pi or from 0; `means`, samples and quantiles lie in (-pi, pi].
    """

    means: Floats
    concentrations: Floats
    rule = "VonMises observations must be radians within 4 pi of 0 (np.radians converts degrees)"
    statistics = 2
    continuous = True

    def __init__(self, means: ByState, concentrations: ByState) -> None:
        names, given = self._read(means=means, concentrations=concentrations)
        sizes = given["concentrations"]
        require(sizes >= 0, sizes, "concentrations", "a concentration cannot be negative")
        self._define(names, means=_wrapped(given["means"]), concentrations=sizes)

    def _prepare(self) -> None:
        concentrations = self._grid(self.concentrations)
        log_heights = np.empty(concentrations.shape)
        _find_log_heights(concentrations.ravel(), log_heights.ravel())
        self._set(_formulas=_Formulas(self._grid(self.means), concentrations, log_heights))

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        return _wrapped(rng.vonmises(self.means[states], self.concentrations[states]))

    def mean(self) -> Floats:
        """The mean directions. An average of these is not the mean direction of a mixture."""
        return _wrapped(self.means)

    def cdf(self, x: Floats) -> Floats:
        from scipy.stats import vonmises  # slow to import, and seldom needed

        law = vonmises(self._grid(self.concentrations).T, self._grid(self.means).T)
        return np.clip(law.cdf(np.clip(x[:, :, None], -np.pi, np.pi)) - law.cdf(-np.pi), 0, 1)

    def cdf_of_encoded(self, data: Floats) -> Floats:
        return super().cdf_of_encoded(_wrapped(data))

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        means = for_each_state(typical(values)[0], states)
        return cls(means, np.ones(means.shape))

    def links(self, sample: Floats) -> Links:
        most = 1 / least_variances(_wrapped(sample))
        return {"means": Link(), "concentrations": Positive(most=most, spread=True)}

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        weights, sines, versines = self._sums(totals)
        cosines = weights - versines
        # Not wrapped: training extrapolates from one step to the next, and must see no jump.
        means = links["means"].settle(self.means, self.means + np.arctan2(sines, cosines))
        moved = means - self.means
        found = (versines + 2 * cosines * np.sin(moved / 2) ** 2 - sines * np.sin(moved)) / weights
        _solve_for_concentrations(found.reshape(-1))
        concentrations = links["concentrations"].settle(self.concentrations, found)
        return {"means": means, "concentrations": concentrations}

    def features(self, sample: Floats) -> Floats:
        return np.hstack([np.cos(sample), np.sin(sample)])


def _wrapped(angles: Floats) -> Floats:
    """In (-pi, pi]. Those that are there already keep their bits."""
    rest = np.fmod(angles, math.tau)
    return rest - math.tau * (rest > math.pi) + math.tau * (rest <= -math.pi)


@kernel
def _find_log_heights(concentrations: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = -math.log(math.tau) - bessel_terms(concentrations[i])[0]


@kernel
def _solve_for_concentrations(versines: Floats) -> None:
    """Replace each average of 1 - cos(deviation) with the concentration that expects it."""
    for i in range(len(versines)):
        versine = maximum(1e-60, versines[i])  # equal values must reach the bound
        length = 1 - versine
        if length < 1e-6:  # at either end a series is exact, and Newton's slope would cancel
            found = max(2 * length, 0.0)
        elif versine < 1e-6:
            found = 0.5 / versine + 0.25
        else:
            found = length * (2 - length * length) / (versine * (1 + length))
            for _ in range(8):
                expected = bessel_terms(found)[1]
                step = (expected - versine) / (expected * (2 - expected) - (1 - expected) / found)
                found += step
                if abs(step) < 1e-8 * found:  # the error is about the square of this
                    break
        versines[i] = found
