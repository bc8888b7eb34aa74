"""A mixture of normal laws in each state."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.family import Family, Links, Parameters
from forback.emissions.gaussian import Gaussian, checked_covariances
from forback.engine.arithmetic import Floats, Integers, Numbers, log_of, plain_exp
from forback.engine.compiling import inlined, kernel
from forback.engine.memory import Scratch
from forback.engine.tracing import is_finite, lane_sum, maximum, spread, store, where
from forback.engine.walks import draw
from forback.links import Distribution, Link
from forback.parameters import (
    ByState,
    Names,
    by_state,
    probabilities,
    require,
    require_count,
    require_shape,
    row_totals,
)

_NEGLIGIBLE = 1e-200  # smaller weights would lead to subnormal products, which are slow


class GaussianMixture(Family):
    """`GaussianMixture(weights, means, variances)`: weights[k, m] = P(component m | state k).

    `means` and `variances` are (K, M) or (K, M, D), and `covariances=` is (K, M, D, D). Missing
    columns are integrated out. Each parameter may be a dict by state.

    `covariance` is as for `Gaussian`, but "tied" means the same for all of one state's components.
    """

    weights: Floats
    means: Floats
    variances: Floats
    covariances: Floats | None = None
    covariance: str
    settings = ("covariance",)
    continuous = True
    _components: Gaussian
    """Its state k * M + m is component m of state k."""
    _log_weights: Floats

    def __init__(
        self,
        weights: ByState,
        means: ByState,
        variances: ByState | None = None,
        *,
        covariances: ByState | None = None,
        covariance: str | None = None,
    ) -> None:
        if (variances is None) == (covariances is None):
            raise ValueError("GaussianMixture takes either variances or covariances, and not both")
        shares, names = by_state(weights, "weights")
        require_shape(shares.ndim == 2 and shares.size > 0, shares, "weights", "(K, components)")
        shares = probabilities(shares, "weights") / row_totals(shares, "weights", names)
        centres, names = by_state(means, "means", names)
        fits = centres.shape[:2] == shares.shape and centres.ndim < 4 and centres.size > 0
        require_shape(fits, centres, "means", f"{shares.shape} like weights, or that by columns")
        given, columns = {"means": centres}, centres.size // shares.size
        if covariances is None:
            given["variances"], names = spreads, _ = by_state(variances, "variances", names)
            expected = f"{centres.shape}, like means; pass full matrices as covariances="
            require_shape(spreads.shape == centres.shape, spreads, "variances", expected)
            require(spreads > 0, spreads, "variances", "a variance must be positive")
        else:
            matrices, names = by_state(covariances, "covariances", names)
            given["covariances"] = checked_covariances(matrices, (*shares.shape, columns, columns))
        components = Gaussian(**{n: _flat(x) for n, x in given.items()}, covariance=covariance)
        self._set(columns=columns, covariance=components.covariance, _components=components)
        with np.errstate(divide="ignore"):
            self._define(names, weights=shares, **given)

    def _prepare(self) -> None:
        flat = {name: _flat(getattr(self, name)) for name in self.parameter_names[1:]}
        self._set(_components=self._components.replaced(flat), _log_weights=np.log(self.weights))
        self._set(variances=self._components.variances.reshape(self.means.shape))

    def _nested(self, flat: Parameters) -> Parameters:
        return {name: x.reshape(*self.weights.shape, *x.shape[1:]) for name, x in flat.items()}

    def _averaged(self, values: Floats) -> Floats:
        return np.einsum("km,km...->k...", self.weights, values)

    def _component_logs(self, x: Numbers, scratch: Scratch) -> Numbers:
        logs = scratch.array((len(x), self.weights.size), x.dtype)
        self._components.score(x, logs)
        return logs

    def score(self, x: Numbers, out: Numbers) -> None:
        scratch = Scratch.borrow()
        _mix(x, self._component_logs(x, scratch), self._log_weights, out)
        scratch.give_back()

    def check(self, data: NDArray[Any], states: int) -> None:
        self._components.check(data, self.weights.size)

    def sample(self, states: Integers, rng: np.random.Generator) -> Floats:
        chosen = states * self.weights.shape[1] + draw(self.weights, states, rng)
        return self._components.sample(chosen, rng)

    def mean(self) -> Floats:
        return self._averaged(self.means)

    def cdf(self, x: Floats) -> Floats:
        shares = self._components.cdf(x).reshape(*x.shape, *self.weights.shape)
        return (shares * self.weights).sum(axis=-1)

    @classmethod
    def template(
        cls, values: NDArray[Any], states: int, components: int = 2, covariance: str = "full"
    ) -> "GaussianMixture":
        count = require_count(components, "components")
        alike = Gaussian.template(values, count, covariance)
        steps = (np.arange(count) - (count - 1) / 2) / count  # equal components would never part
        apart = alike.parameters | {"means": alike.means + (steps * alike.variances.T**0.5).T}
        return cls._of(np.full((states, count), 1 / count), [alike.replaced(apart)] * states)

    @classmethod
    def _of(cls, weights: Floats, states: list[Gaussian]) -> "GaussianMixture":
        stacked = {n: [getattr(state, n) for state in states] for n in states[0].parameter_names}
        return cls(weights, **stacked, covariance=states[0].covariance)

    def reformed(self, covariance: str) -> "GaussianMixture":
        """The nearest family of another form."""
        name = self.parameter_names[-1]
        pairs = zip(self.means, getattr(self, name), strict=True)
        states = [Gaussian(means, **{name: spreads}) for means, spreads in pairs]
        return self._of(self.weights, [state.reformed(covariance) for state in states])

    def varied(self, rng: np.random.Generator) -> Parameters:
        """Components scattered afresh, by about a standard deviation, around each state's mean."""
        (states, count), name = self.weights.shape, self.parameter_names[-1]
        if count == 1:
            return self.parameters
        weights, centres = rng.dirichlet(np.full(count, 4.0), states), self.mean()[:, None]
        widths = self._averaged(self.variances + (self.means - centres) ** 2)[:, None] ** 0.5
        drawn = self.sample(np.arange(states).repeat(count), rng).reshape(self.means.shape)
        steps = ((drawn - centres) / widths).reshape(states, count, -1)
        steps -= weights[:, None] @ steps
        steps /= np.sqrt((weights[:, None] @ steps**2).mean(axis=2, keepdims=True)) + 1e-9
        # An average of the spreads keeps their form and their floor.
        spreads = self._averaged(getattr(self, name))[:, None].repeat(count, axis=1)
        means = centres + widths * steps.reshape(drawn.shape)
        return {"weights": weights, "means": means, name: spreads}

    def links(self, sample: Floats) -> Links:
        return {"weights": Distribution()} | {
            name: replace(link, shared=tuple(axis + 1 for axis in link.shared))
            for name, link in self._components.links(sample).items()
        }

    @property
    def totals_size(self) -> int:
        return self.weights.size + self._components.totals_size

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        scratch, split = Scratch.borrow(), self.weights.size
        shares = self._component_logs(x, scratch)
        _share_out(x, weights, self._log_weights, shares, scratch.array((split,), x.dtype), totals)
        self._components.add_statistics(x, shares, totals[split:])
        scratch.give_back()

    def estimates(self, totals: Floats, links: Any, update: Any = Gaussian.estimates) -> Parameters:
        """`update` estimates the components, as a `Gaussian` with K * M states."""
        shape, split = self.weights.shape, self.weights.size
        weights = links["weights"].from_counts(self.weights, totals[:split].reshape(shape))
        flat: Any = {name: _FlatLink(links[name], shape) for name in self.parameter_names[1:]}
        return {"weights": weights} | self._nested(update(self._components, totals[split:], flat))

    def reported(self) -> Parameters:
        return {"weights": self.weights} | self._nested(self._components.reported())

    def headings(self, name: str, columns: Names | None = None) -> list[str]:
        own = ["weight"] if name == "weights" else self._components.headings(name, columns)
        return [f"{heading} #{m}" for m in range(self.weights.shape[1]) for heading in own]


class _FlatLink(NamedTuple):
    """Applies a link for (K, M, ...) arrays to the (K * M, ...) ones of the components."""

    link: Link
    shape: tuple[int, ...]

    def settle(self, *arrays: Floats) -> Floats:
        return _flat(self.link.settle(*map(self._nested, arrays)))

    def average(self, *arrays: Floats) -> Floats:
        return _flat(self.link.average(*map(self._nested, arrays)))

    def _nested(self, array: Floats) -> Floats:
        return array.reshape(self.shape + array.shape[1:])


def _flat(array: Floats) -> Floats:
    return array.reshape(-1, *array.shape[2:])


@inlined
def _any_present(row: Numbers) -> Any:
    present = spread(False, row[0])
    for d in range(len(row)):
        present |= row[d] == row[d]
    return present


@inlined
def _exponentiate(logs: Numbers, log_weights: Floats, k: int) -> tuple[Any, Any]:
    """Turn state k's logs into weighted densities over the largest. Return its log and the sum."""
    count = log_weights.shape[1]
    peak, total = spread(-math.inf, logs[0]), spread(0.0, logs[0])
    for m in range(count):
        peak = maximum(logs[k * count + m] + log_weights[k, m], peak)
    for m in range(count):
        density = plain_exp(logs[k * count + m] + log_weights[k, m] - peak)
        store(logs[k * count + m], density)
        total += density
    return peak, total


@kernel
def _mix(x: Numbers, logs: Numbers, log_weights: Floats, out: Numbers) -> None:
    for t in range(len(x)):
        present = _any_present(x[t])
        for k in range(len(log_weights)):
            peak, total = _exponentiate(logs[t], log_weights, k)
            mixed = where(is_finite(peak), peak + log_of(total), peak)
            store(out[t, k], where(present, mixed, 0.0))


@kernel
def _share_out(
    x: Numbers, weights: Numbers, log_weights: Floats, logs: Numbers, sums: Numbers, counts: Floats
) -> None:
    """Replace the components' logs by their shares of the states' weights, and count those."""
    count = log_weights.shape[1]
    for i in range(len(sums)):
        store(sums[i], spread(0.0, sums[i]))
    for t in range(len(x)):
        present = _any_present(x[t])
        for k in range(len(log_weights)):
            scale = where(present, weights[t, k], 0.0) / _exponentiate(logs[t], log_weights, k)[1]
            for i in range(k * count, (k + 1) * count):
                share = logs[t, i] * scale
                store(logs[t, i], where(share > _NEGLIGIBLE, share, 0.0))
                store(sums[i], sums[i] + logs[t, i])
    for i in range(len(sums)):
        counts[i] += lane_sum(sums[i])
