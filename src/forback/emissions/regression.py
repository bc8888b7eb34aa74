"""A normal response whose mean is linear in other columns and in its own past."""

import copy
import math
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from forback.emissions.correlated import LOG_ROOT_2_PI, add_products, screen
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.gaussian import Gaussian
from forback.emissions.scales import least_variances, typical
from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.compiling import kernel
from forback.engine.tracing import is_finite, store, where
from forback.links import Link, Positive
from forback.parameters import ByState, Names, by_state, require, require_count, require_shape
from forback.sequences import Sequences
from forback.values import as_numbers, require_observations

_RESOLVED = 1e-12  # of a sum of squares; a smaller remainder may be all rounding


class LinearRegression(Family):
    """`LinearRegression(intercepts, slopes, variances)`: y ~ N(intercept + slopes @ z, variance).

    An observation is the response y and then R regressors. z holds those and then y's last `lags`
    values, latest first, so `slopes` is (K, R + lags). Each parameter may be a dict by state.
    A row carries no evidence unless y and all of z are present, so the likelihood is conditional
    on each sequence's first `lags` rows.

    With `covariance="tied"`, training keeps one variance for all states.
    """

    intercepts: Floats
    slopes: Floats
    variances: Floats
    lags: int
    covariance: str
    settings = ("lags", "covariance")
    continuous = True
    _origin: Floats
    """The z that sums are taken about. Training moves it into the data, so that nothing cancels."""
    _centres: Floats
    """For each state, an encoded row: the mean response at the origin, and then the origin."""
    _line: tuple[Floats, ...]

    def __init__(
        self,
        intercepts: ByState,
        slopes: ByState,
        variances: ByState,
        *,
        lags: int = 0,
        covariance: str | None = None,
    ) -> None:
        bases, names = by_state(intercepts, "intercepts")
        require_shape(bases.ndim == 1 and bases.size > 0, bases, "intercepts", "(K,)")
        effects, names = by_state(slopes, "slopes", names)
        effects = effects[:, None] if effects.shape == bases.shape else effects
        lags = require_count(lags, "lags", 0)
        fits = effects.shape[:-1] == bases.shape and effects.shape[1] >= max(lags, 1)
        require_shape(fits, effects, "slopes", f"({len(bases)}, regressors + {lags} lags)")
        spreads, names = by_state(variances, "variances", names)
        require_shape(spreads.shape == bases.shape, spreads, "variances", f"{bases.shape}")
        require(spreads > 0, spreads, "variances", "a variance must be positive")
        # With one response, Gaussian's other forms all come to the same.
        form = Gaussian(bases, spreads).reformed(covariance or "diag").covariance
        self._set(lags=lags, covariance=form.replace("spherical", "diag"))
        count = effects.shape[1]
        self._set(columns=1 + count - lags, n_regressors=count - lags, _origin=np.zeros(count))
        self._define(names, intercepts=bases, slopes=effects, variances=spreads)

    def _prepare(self) -> None:
        centres, scales = np.empty((self.n_states, self.encoded_columns)), np.sqrt(self.variances)
        centres[:, 0], centres[:, 1:] = self.intercepts + self.slopes @ self._origin, self._origin
        line = self.slopes.copy(), math.sqrt(0.5) / scales, -LOG_ROOT_2_PI - np.log(scales)
        self._set(_centres=centres, _line=line)

    @property
    def levels(self) -> Floats:
        """(K,): the mean responses at the origin. In training, their order ignores offsets."""
        return self._centres[:, 0]

    @property
    def encoded_columns(self) -> int:
        return self.columns + self.lags

    def encode(self, values: NDArray[Any], sequences: Sequences) -> NDArray[Any]:
        if not self.lags:
            return as_numbers(values)
        data = np.empty((len(values), self.encoded_columns))
        data[:, : self.columns], lagged = as_numbers(values), data[:, self.columns :]
        for lag in range(self.lags):
            lagged[lag + 1 :, lag] = data[: -lag - 1, 0]
        for step in range(self.lags):
            lagged[sequences.firsts[sequences.lengths > step] + step, step:] = np.nan
        return data

    def score(self, x: Numbers, out: Numbers) -> None:
        _score(x, self._centres, *self._line, out)

    def check(self, data: NDArray[Any], states: int) -> None:
        rule = "a response or regressor must be finite; mark a missing value with NaN"
        require_observations(~np.isinf(data), data, rule)

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        return self.sample_sequences(states, np.zeros(1, np.int64), rng)

    def sample_sequences(
        self, states: Integers, firsts: Integers, rng: np.random.Generator
    ) -> Floats:
        """Each sequence sets out from its first state's long-run mean or, with none, from zero."""
        if self.n_regressors:
            raise ValueError(
                "the model does not describe its regressors, so it cannot simulate them. Draw the "
                "states from HMM(start, transitions).sample(n), and work out responses from those"
            )
        pull = 1 - self.slopes.sum(axis=1)
        rests = np.divide(self.intercepts, pull, np.zeros(self.n_states), where=pull > 1e-9)
        y = rng.normal(self.intercepts[states], np.sqrt(self.variances)[states])
        _add_past(y, np.array(states), np.append(firsts, len(y)), self._line[0], rests)
        if not np.isfinite(y).all():
            raise ValueError("these slopes make the series explode; simulate fewer steps")
        return y

    def mean(self) -> NoReturn:
        raise ValueError(
            "a regression's response depends on its regressors or lags as well as on the state, so "
            "only the states can be forecast; use the forecast's probs"
        )

    def cdf(self, x: Floats) -> NoReturn:
        self.mean()

    def cdf_of_encoded(self, data: Floats) -> Floats:
        from scipy.special import ndtr  # slow to import, and seldom needed

        errors = data[:, :1] - self.levels - (data[:, 1:] - self._origin) @ self.slopes.T
        return np.asarray(ndtr(errors / np.sqrt(self.variances)))[:, None]

    @classmethod
    def template(
        cls, values: NDArray[Any], states: int, lags: int = 0, covariance: str = "diag"
    ) -> "LinearRegression":
        count = values.shape[1] - 1 + require_count(lags, "lags", 0)
        if not count:
            raise ValueError("a regression needs regressors beside its response, or lags=1 or more")
        rough = Gaussian.template(values, states, "diag")
        means, variances = rough.means.reshape(states, -1), rough.variances.reshape(states, -1)
        flat = np.zeros((states, count))
        family = cls(means[:, 0], flat, variances[:, 0], lags=lags, covariance=covariance)
        return family.centred(np.hstack([means, means[:, :1].repeat(lags, axis=1)]))

    def centred(self, sample: Floats) -> Self:
        other = copy.copy(self)
        other._set(_origin=typical(sample[:, 1:])[0])
        other._prepare()
        return other

    def reformed(self, covariance: str) -> "LinearRegression":
        """The nearest family of another form."""
        variances = Gaussian(self.intercepts, self.variances).reformed(covariance).variances
        return LinearRegression(
            self.intercepts, self.slopes, variances, lags=self.lags, covariance=covariance
        ).centred(self._centres)

    def links(self, sample: Floats) -> Links:
        (least,), y = least_variances(sample[:, :1]), sample[np.isfinite(sample[:, 0]), 0]
        if len(np.unique(y)) > 0.95 * len(y):
            # Unless it was rounded, a response can be predicted far more finely than it is spaced.
            least = min(least, max(_RESOLVED * least, (1e-13 * np.abs(y).max()) ** 2))
        shared = (0,) if self.covariance == "tied" else ()
        variances = Positive(least, spread=True, shared=shared)
        return {"intercepts": Link(), "slopes": Link(), "variances": variances}

    @property
    def totals_size(self) -> int:
        return self.n_states * (self.encoded_columns + 1) ** 2

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        products = totals.reshape(self.n_states, -1, self.encoded_columns + 1)
        add_products(x, weights, self._centres, products, self._line[0])

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        """Least squares on the residuals, so that each step mends the last one's rounding."""
        sums = totals.reshape(self.n_states, -1, self.encoded_columns + 1)
        weights, squares = sums[:, 0, 0], sums.diagonal(axis1=1, axis2=2)
        means = sums[:, 1:, 0] / np.where(weights > 0, weights, 1)[:, None]
        error, z = means[:, 0], means[:, 1:]
        scatter = sums[:, 1:, 1:] - sums[:, 1:, :1] * means[:, None]  # right in the lower triangle
        units = np.sqrt(np.where(squares[:, 2:] > 0, squares[:, 2:], 1))[:, :, None]
        sizes, axes = np.linalg.eigh(scatter[:, 1:, 1:] / units / units.mT)
        # Along these axes the regressors are uncorrelated. Those without spread keep their slope.
        axes /= units
        pulls = (scatter[:, None, 1:, 0] @ axes)[:, 0]
        steps = np.where(sizes > _RESOLVED, pulls / sizes, 0)
        if links["intercepts"].frozen:  # then the slopes must also make up for the mean error
            levers = ((z + self._origin)[:, None] @ axes)[:, 0]
            gives = levers / np.maximum(sizes, _RESOLVED)
            unmet = (error - np.vecdot(levers, steps)) / (1 / weights + np.vecdot(levers, gives))
            steps += gives * unmet[:, None]
        slopes = links["slopes"].settle(self.slopes, self.slopes + np.vecdot(axes, steps[:, None]))

        moved = slopes - self.slopes
        error, at_origin = error - np.vecdot(moved, z), slopes @ self._origin
        best = np.where(weights > 0, self.levels + error - at_origin, np.nan)
        intercepts = links["intercepts"].settle(self.intercepts, best)
        error -= intercepts + at_origin - self.levels
        steps = np.vecdot(axes.mT, moved[:, None] * units.mT**2)  # as they were taken
        rest = scatter[:, 0, 0] + np.vecdot(steps, sizes * steps - 2 * pulls) + weights * error**2
        rest = np.maximum(rest, _RESOLVED * squares[:, 1])
        variances = links["variances"].average(self.variances, rest, weights)
        return {"intercepts": intercepts, "slopes": slopes, "variances": variances}

    def features(self, sample: Floats) -> Floats:
        """The response, its residual from one line for all rows, and the slopes this hints at."""
        whole = np.isfinite(sample).all(axis=1)
        if not whole.any():
            return sample[:, :1]
        rows = sample[whole] - sample[whole][0]
        rows -= rows.mean(axis=0)
        lengths = np.linalg.norm(rows[:, 1:], axis=0)
        axes, sizes, _ = np.linalg.svd(rows[:, 1:] / np.where(lengths, lengths, 1), False)
        axes = axes[:, sizes**2 > _RESOLVED]
        errors, z = rows[:, :1] - axes @ (axes.T @ rows[:, :1]), axes * math.sqrt(len(rows))
        features = np.full((len(sample), 2 + z.shape[1]), np.nan)
        hints = errors * z / (1 + (z * z).sum(axis=1, keepdims=True))
        features[whole] = np.hstack([rows[:, :1], errors, hints])
        return features

    def reported(self) -> Parameters:
        return {"intercepts": self.intercepts, "slopes": self.slopes, "sds": self.variances**0.5}

    def headings(self, name: str, columns: Names | None = None) -> list[str]:
        if name != "slopes":
            return super().headings(name)
        regressors = (columns or range(self.columns))[1:]
        return [f"slope {r}" for r in regressors] + [f"lag {n + 1}" for n in range(self.lags)]


@kernel
def _score(
    x: Numbers, centres: Floats, slopes: Floats, whitening: Floats, heights: Floats, out: Numbers
) -> None:
    for t in range(len(x)):
        gaps, _, infinite = screen(x, t)
        for k in range(len(centres)):
            error = x[t, 0] - centres[k, 0]
            for d in range(1, x.shape[1]):
                error = error - slopes[k, d - 1] * (x[t, d] - centres[k, d])
            z = error * whitening[k]
            log_density = where(is_finite(z), heights[k] - z * z, -math.inf)
            store(out[t, k], where(infinite, math.inf, where(gaps, 0.0, log_density)))


@kernel
def _add_past(y: Floats, states: Integers, bounds: Integers, slopes: Floats, rests: Floats) -> None:
    for sequence in range(len(bounds) - 1):
        first = bounds[sequence]
        for t in range(first, bounds[sequence + 1]):
            for lag in range(slopes.shape[1]):
                past = y[t - lag - 1] if t - lag > first else rests[states[first]]
                y[t] += slopes[states[t], lag] * past
