"""Observations with heavy tails."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise
from forback.emissions.correlated import LOG_ROOT_2_PI
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.gaussian import Gaussian
from forback.emissions.scales import least_variances, typical
from forback.emissions.special import (
    log1p,
    newton_in_log,
    stirling_errors,
)
from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import inlined
from forback.engine.tracing import (
    is_finite,
    maximum,
    minimum,
    where,
)
from forback.links import Link, Positive
from forback.parameters import ByState, require

_LEAST_DOF, _MOST_DOF = 0.5, 1e3  # data with light tails has no best number
_FAR = 1e100  # beyond it 1 + y**2 is y**2, which may not fit in a float


class _Formulas(NamedTuple):
    means: Floats
    widths: Floats
    powers: Floats
    log_heights: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_finite(x)

    def prepare(self, x: Any, d: int) -> Any:
        return x

    def log_density(self, x: Any, k: int, d: int) -> Any:
        y = (x - self.means[k, d]) / self.widths[k, d]
        return self.log_heights[k, d] - self.powers[k, d] * _log1p_square(y)

    def statistics(self, x: Any, k: int, d: int) -> Any:
        y = (x - self.means[k, d]) / self.widths[k, d]
        near = maximum(minimum(y, _FAR), -_FAR)
        trust = 1.0 / (1.0 + near * near)
        doubt = trust * near * near  # 1 - trust
        return trust, trust * near, doubt, trust * doubt, _log1p_square(y)


class StudentT(Columnwise):
    """`StudentT(means, scales, dofs)`, each (K,), (K, D) or a dict by state.

    (x - mean) / scale has Student's t law with `dofs` degrees of freedom. With 1 or fewer, `means`
    is only the centre, and `mean()` is NaN.
    """

    means: Floats
    scales: Floats
    dofs: Floats
    rule = "StudentT observations must be finite"
    statistics = 5
    continuous = True
    _stirling_gaps: Floats

    def __init__(self, means: ByState, scales: ByState, dofs: ByState) -> None:
        names, given = self._read(means=means, scales=scales, dofs=dofs)
        require(given["scales"] > 0, given["scales"], "scales", "a scale must be positive")
        require(given["dofs"] > 0, given["dofs"], "dofs", "degrees of freedom must be positive")
        with np.errstate(over="ignore"):
            widths = given["scales"] * np.sqrt(given["dofs"])
        fits = (widths > 0) & (widths < np.inf) & (given["dofs"] > 1e-300)
        require(fits, given["dofs"], "dofs", "with its scale that leaves the range of a float")
        self._define(names, **given)

    def _prepare(self) -> None:
        scales, dofs = self._grid(self.scales), self._grid(self.dofs)
        halves = dofs / 2
        powers = halves + 0.5
        gaps = stirling_errors(powers) - stirling_errors(halves)
        heights = halves * np.log1p(1 / dofs) + gaps[0] - np.log(scales) - (0.5 + LOG_ROOT_2_PI)
        formulas = _Formulas(self._grid(self.means), scales * np.sqrt(dofs), powers, heights)
        self._set(_formulas=formulas, _stirling_gaps=gaps.reshape(3, *self.dofs.shape))

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        return self.means[states] + self.scales[states] * rng.standard_t(self.dofs[states])

    def mean(self) -> Floats:
        return np.where(self.dofs > 1, self.means, np.nan)

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import stdtr  # slow to import, and seldom needed

        means, scales, dofs = (self._grid(values).T for values in self.parameters.values())
        return np.asarray(stdtr(dofs, (x[:, :, None] - means) / scales))

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Family:
        normal = Gaussian.template(values, states, "diag")
        return cls(normal.means, np.sqrt(normal.variances), np.full(normal.means.shape, 5.0))

    def links(self, sample: Floats) -> Links:
        scales = Positive(np.sqrt(least_variances(sample)), spread=True)
        return {"means": Link(), "scales": scales, "dofs": Positive(_LEAST_DOF, _MOST_DOF)}

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        weights, trust, pulls, doubt, products, logs = self._sums(totals)
        dofs, (_, slope_gaps, curvature_gaps) = self.dofs, self._stirling_gaps
        widths = self.scales * np.sqrt(dofs)
        means = links["means"].settle(self.means, self.means + widths * pulls / trust)
        moved = (means - self.means) / widths
        squares = np.maximum(doubt - moved * (2 * pulls - moved * trust), 0)
        # Dividing by the trust and not the weights has the same fixed point, and is far quicker.
        scales = links["scales"].settle(self.scales, widths * np.sqrt(squares / trust))

        # Twice the derivatives of the weighted log-likelihood in the degrees of freedom.
        inverse, following = 1 / dofs, 1 / (dofs + 1)
        slopes = weights * (np.log1p(inverse) - following + slope_gaps)
        slopes += (1 + inverse) * doubt - logs
        curvatures = weights * (curvature_gaps / 2 - inverse * following * following)
        curvatures += inverse * ((1 - inverse) * doubt - (1 + inverse) * products)
        dofs = links["dofs"].settle(dofs, newton_in_log(dofs, slopes, curvatures))
        return {"means": means, "scales": scales, "dofs": dofs}

    def features(self, sample: Floats) -> Floats:
        """Outliers are drawn in, or they would claim states of their own."""
        centres = typical(sample)[0]
        spreads = typical(np.abs(sample - centres), lambda x: x > 0)[0]
        return np.arcsinh((sample - centres) / (2 * spreads))


@inlined
def _log1p_square(y: Any) -> Any:
    far = abs(y) > _FAR
    return log1p(where(far, abs(y), y * y)) * where(far, 2.0, 1.0)
