"""Normal observations, in one column or several."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.columnwise import Columnwise, for_each_state
from forback.emissions.correlated import LOG_ROOT_2_PI, Correlated
from forback.emissions.family import Links, Parameters
from forback.emissions.scales import least_variances, typical
from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.tracing import is_finite
from forback.links import Covariance, Link, Positive
from forback.parameters import ByState, Names, by_state, require, require_shape

_SHARED_AXES = {"full": (), "diag": (), "spherical": (1,), "tied": (0,)}
_NARROWEST = 1e-8  # of the squared width of the data; it keeps collinear columns well conditioned


class _Formulas(NamedTuple):
    means: Floats
    whitening: Floats
    log_heights: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_finite(x)

    def prepare(self, x: Any, d: int) -> Any:
        return x

    def log_density(self, x: Any, k: int, d: int) -> Any:
        z = (x - self.means[k, d]) * self.whitening[k, d]
        return self.log_heights[k, d] - z * z

    def statistics(self, x: Any, k: int, d: int) -> Any:
        deviation = x - self.means[k, d]  # about the state's own mean, so that nothing cancels
        return deviation, deviation * deviation


class Moments(NamedTuple):
    """Weighted sums of 1, of the deviations from the means, and of their squares.

    All are shaped like the means or, with covariances, they are (K, 1, 1), (K, D, 1) and (K, D, D).
    """

    weights: Floats
    sums: Floats
    squares: Floats

    def squares_about(self, shifts: Floats) -> Floats:
        """The squares, had the means been further on by `shifts`."""
        shifts = shifts.reshape(self.sums.shape)
        halfway = self.sums - shifts * self.weights / 2
        if self.squares.ndim < 3:
            return self.squares - 2 * shifts * halfway
        crossed = shifts * halfway.mT
        return self.squares - (crossed + crossed.mT)


class Gaussian(Columnwise):
    """`Gaussian(means, variances)` for independent columns, each (K,) or (K, D).

    `Gaussian(means, covariances=...)` takes (K, D, D) matrices. Missing columns are integrated out.
    Each parameter may be a dict by state.

    `covariance` is the form that training keeps: "full", "diag", "spherical" (one variance for all
    of a state's columns) or "tied" (the same for all states).
    """

    means: Floats
    variances: Floats
    covariances: Floats | None = None
    covariance: str
    settings = ("covariance",)
    rule = "Gaussian observations must be finite"
    statistics = 2
    continuous = True
    _correlated: Correlated | None = None

    def __init__(
        self,
        means: ByState,
        variances: ByState | None = None,
        *,
        covariances: ByState | None = None,
        covariance: str | None = None,
    ) -> None:
        if (variances is None) == (covariances is None):
            raise ValueError("Gaussian takes either variances or covariances, and not both")
        names, given = self._read(means=means)
        centres = given["means"]
        if covariances is None:
            given["variances"], names = spreads, _ = by_state(variances, "variances", names)
            expected = f"{centres.shape}, like means; pass full matrices as covariances="
            require_shape(spreads.shape == centres.shape, spreads, "variances", expected)
            require(spreads > 0, spreads, "variances", "a variance must be positive")
        else:
            matrices, names = by_state(covariances, "covariances", names)
            shape = len(centres), self.columns, self.columns
            given["covariances"] = checked_covariances(matrices, shape)
        own = "diag" if covariances is None else "full"
        if _checked_form(covariance or own) not in (
            own,
            "tied",
            "spherical" if own == "diag" else own,
        ):
            wanted = "covariances" if own == "diag" else "variances"
            raise ValueError(f"covariance={covariance!r} goes with {wanted}=...")
        self._set(covariance=covariance or own)
        self._define(names, **given)

    def _prepare(self) -> None:
        means = self._grid(self.means)
        if self.covariances is not None:
            variances = self.covariances.diagonal(axis1=1, axis2=2).reshape(self.means.shape)
            self._set(variances=variances, _correlated=Correlated.of(means, self.covariances))
        scales = np.sqrt(self.variances).reshape(means.shape)
        log_heights = -LOG_ROOT_2_PI - np.log(scales)
        self._set(_formulas=_Formulas(means, math.sqrt(0.5) / scales, log_heights))

    def score(self, x: Numbers, out: Numbers) -> None:
        if self._correlated is None:
            super().score(x, out)
        else:
            self._correlated.score(x, out)

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(states), *self.means.shape[1:]))
        if self.covariances is None or self.columns == 1:
            noise *= np.sqrt(self.variances)[states]
        else:
            for state, root in enumerate(np.linalg.cholesky(self.covariances)):
                noise[states == state] @= root.T
        noise += self.means[states]
        return noise

    def mean(self) -> Floats:
        return self.means

    def cdf(self, x: Floats) -> Floats:
        from scipy.special import ndtr  # slow to import, and seldom needed

        means, scales = self._grid(self.means).T, np.sqrt(self._grid(self.variances)).T
        return np.asarray(ndtr((x[:, :, None] - means) / scales))

    @classmethod
    def template(cls, values: NDArray[Any], states: int, covariance: str = "full") -> "Gaussian":
        centres, spreads = typical(values)
        require(
            (spreads > 1e-140) & (spreads < 1e140),
            spreads,
            "the spread of x",
            "its square would not fit in a float; rescale x",
        )
        independent = cls(for_each_state(centres, states), for_each_state(spreads**2, states))
        return independent.reformed(covariance)

    def reformed(self, covariance: str) -> "Gaussian":
        """The nearest family of another form."""
        axes = self._shared_axes(_checked_form(covariance))
        if self.columns == 1 or covariance in ("diag", "spherical"):
            variances = np.broadcast_to(self.variances.mean(axes, keepdims=True), self.means.shape)
            return Gaussian(self.means, variances, covariance=covariance.replace("full", "diag"))
        diagonals = self.variances[:, :, None] * np.eye(self.columns)
        matrices = diagonals if self.covariances is None else self.covariances
        matrices = np.broadcast_to(matrices.mean(axes, keepdims=True), matrices.shape)
        return Gaussian(self.means, covariances=matrices, covariance=covariance)

    def _shared_axes(self, covariance: str) -> tuple[int, ...]:
        return () if covariance == "spherical" and self.columns == 1 else _SHARED_AXES[covariance]

    def links(self, sample: Floats) -> Links:
        shared = self._shared_axes(self.covariance)
        if self.covariances is not None:
            least = least_variances(sample, _NARROWEST)
            return {"means": Link(), "covariances": Covariance(least, spread=True, shared=shared)}
        least = least_variances(sample)
        if 1 in shared:
            varies = np.fmax.reduce(sample) > np.fmin.reduce(sample)
            least = least[varies].min() if varies.any() else least.min()
        return {"means": Link(), "variances": Positive(least, spread=True, shared=shared)}

    @property
    def totals_size(self) -> int:
        return self.n_states * (self.columns + 1) ** 2 if self._correlated else super().totals_size

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        if self._correlated is None:
            super().add_statistics(x, weights, totals)
        else:
            self._correlated.add_moments(
                x, weights, totals.reshape(self.n_states, -1, self.columns + 1)
            )

    def moments(self, totals: Floats) -> Moments:
        if self.covariances is None:
            return Moments(*self._sums(totals))
        products = totals.reshape(self.n_states, -1, self.columns + 1)
        lower = products[:, 1:, 1:]
        return Moments(products[:, :1, :1], products[:, 1:, :1], lower + np.tril(lower, -1).mT)

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        return normal_estimates(self.parameters, self.moments(totals), links)

    def reported(self) -> Parameters:
        reported = {"means": self.means, "sds": np.sqrt(self.variances)}
        if self.covariances is not None and self.columns > 1:
            later, earlier = np.tril_indices(self.columns, -1)
            scales = reported["sds"][:, later] * reported["sds"][:, earlier]
            reported["correlations"] = self.covariances[:, later, earlier] / scales
        return reported

    def headings(self, name: str, columns: Names | None = None) -> list[str]:
        if name != "correlations":
            return super().headings(name, columns)
        names = columns or range(self.columns)
        pairs = zip(*np.tril_indices(self.columns, -1), strict=True)
        return [f"correlation {names[earlier]}, {names[later]}" for later, earlier in pairs]


def normal_estimates(old: Parameters, moments: Moments, links: Links) -> Parameters:
    """Means and spreads, named as in `old`, from the moments about the old means."""
    (centre, old_means), (spread, old_spreads) = old.items()
    shifts = (moments.sums / moments.weights).reshape(old_means.shape)
    means = links[centre].settle(old_means, old_means + shifts)
    squares = moments.squares_about(means - old_means)
    return {centre: means, spread: links[spread].average(old_spreads, squares, moments.weights)}


def _checked_form(covariance: str) -> str:
    if covariance not in _SHARED_AXES:
        raise ValueError(
            f'covariance must be "full", "diag", "spherical" or "tied"; got {covariance!r}'
        )
    return covariance


def checked_covariances(
    matrices: Floats, shape: tuple[int, ...], argument: str = "covariances"
) -> Floats:
    require_shape(matrices.shape == shape, matrices, argument, f"{shape}, a matrix a mean")
    scales = np.sqrt(np.abs(matrices.diagonal(axis1=-2, axis2=-1)))
    symmetric = np.abs(matrices - matrices.mT) <= 1e-6 * scales[..., None] * scales[..., None, :]
    require(symmetric, matrices, argument, "it differs from its mirror image")
    matrices = np.where(matrices == matrices.mT, matrices, (matrices + matrices.mT) / 2)
    for place in np.ndindex(shape[:-2]):
        try:
            np.linalg.cholesky(matrices[place])
        except np.linalg.LinAlgError:
            raise ValueError(
                f"{argument}{list(place) or ''} is not positive definite; check its entries, and "
                "drop any column that is constant or follows from the others"
            ) from None
    return matrices
