"""What the filter and the smoother return."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.display import Block, Displayed, Table, counted
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.parameters import floats, require, require_count
from forback.particles.functions import Particles

Statistic = Callable[[Particles], ArrayLike] | None
"""A function from one step's particles to a value, or an array of them, for each."""


@dataclass(repr=False, eq=False)
class _Weighted(Displayed):
    particles: Particles
    """(T, n, ...): the states."""
    log_weights: Floats
    """(T, n)."""
    ess: Floats
    """(T,): the effective sample size."""
    log_scales: Floats
    """(T,): estimates of log p(step t | earlier steps)."""

    @property
    def log_likelihood(self) -> float:
        """The log of an unbiased estimate of p(x)."""
        return math.fsum(self.log_scales)

    @property
    def weights(self) -> Floats:
        """(T, n): each row sums to 1."""
        return np.exp(self.log_weights)

    def mean(self, of: Statistic = None) -> Floats:
        """(T, ...): the expected state, or the expectation of a function `of` it."""
        return self._at_each_step(_average, of)

    def variance(self, of: Statistic = None) -> Floats:
        """Shaped like `mean`."""
        return self._at_each_step(lambda x, w: _average((x - _average(x, w)) ** 2, w), of)

    def quantile(self, q: ArrayLike, of: Statistic = None) -> Floats:
        """Shaped like `mean`, after a first axis for `q` if that is a list."""
        levels = floats(q, "q")
        require((levels > 0) & (levels < 1), levels, "q", "it must lie strictly between 0 and 1")
        found = self._at_each_step(
            lambda x, w: np.quantile(x, levels, axis=0, weights=w, method="inverted_cdf"), of
        )
        return np.moveaxis(found, 0, levels.ndim)

    def probs(self, states: int, of: Statistic = None) -> Floats:
        """(T, `states`): the probability of each value of a state, or a function, from 0 up."""
        states = require_count(states, "states")
        require_memory(16 * states * len(self.ess), "the result", "group the states with of=")

        def shares(values: Floats, weights: Floats) -> Floats:
            whole = (values >= 0) & (values < states) & (values == np.floor(values))
            if values.ndim != 1 or not whole.all():
                raise ValueError(
                    f"probs needs a whole number from 0 to {states - 1} for each particle; "
                    "raise states, or pick such a number with of="
                )
            return np.bincount(values.astype(np.int64), weights, states).astype(float)

        return self._at_each_step(shares, of)

    def _at_each_step(self, summary: Callable[[Floats, Floats], Any], of: Statistic) -> Floats:
        rows = []
        for particles, logs in zip(self.particles, self.log_weights, strict=True):
            weights = np.exp(logs)
            alive = weights > 0  # a function need not be defined on impossible states
            values = np.asarray(particles[alive] if of is None else of(particles[alive]))
            if values.shape[:1] != (alive.sum(),) or values.dtype.kind not in "biuf":
                raise ValueError(
                    "a summary needs real numbers with a row for each particle, but got "
                    f"{values.dtype} of shape {values.shape}; compute them with of="
                )
            rows.append(summary(values.astype(float, copy=False), weights[alive]))
        return np.array(rows)

    def _described(self, title: str, noun: str) -> list[Block]:
        steps, count = self.log_weights.shape
        columns: dict[Hashable, Floats] = {"ESS": self.ess}
        if self.particles.dtype.kind == "f" and self.particles.ndim <= 3:
            means = self.mean().reshape(steps, -1).T
            columns |= {f"mean {v}" if len(means) > 1 else "mean": m for v, m in enumerate(means)}
        return [
            f"{title}: {counted(steps, 'step')}, {counted(count, noun)}, "
            f"log-likelihood about {self.log_likelihood:.6g}",
            f"The effective sample size is least at step {self.ess.argmin():,}: "
            f"{self.ess.min():,.1f}",
            Table(range(steps), list(columns), np.column_stack(list(columns.values()))),
        ]


@dataclass(repr=False, eq=False)
class Filtered(_Weighted):
    """Weighted particles that stand for p(state t | steps up to t)."""

    ancestors: Integers
    """(T, n): the particle of the step before from which each one moved."""
    resampled: NDArray[np.bool_]
    """(T,): whether those were drawn by weight."""

    def _blocks(self) -> list[Block]:
        return self._described("Filtered", "particle")


@dataclass(repr=False, eq=False)
class Smoothed(_Weighted):
    """Equally weighted paths that stand for p(states | all steps).

    Here `ess` counts paths that share a particle as one, with their weights added.
    """

    filtered: Filtered
    """The forward pass through whose particles the paths run."""

    @classmethod
    def through(cls, run: Filtered, chosen: Integers) -> "Smoothed":
        steps, count = chosen.shape
        particles = run.particles[np.arange(steps)[:, None], chosen]
        ess = np.array([count**2 / np.square(np.bincount(row)).sum() for row in chosen])
        even = np.broadcast_to(-math.log(count), chosen.shape)
        return cls(particles, even, ess, run.log_scales, run)

    @property
    def paths(self) -> Particles:
        """(paths, T, ...): `particles`, with a path in each row."""
        return self.particles.swapaxes(0, 1)

    def _blocks(self) -> list[Block]:
        return self._described("Smoothed", "path")


def _average(values: Floats, weights: Floats) -> Floats:
    return np.einsum("n,n...->...", weights, values)
