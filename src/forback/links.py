"""The kinds of parameter: what values each may take, and a scale on which it is unconstrained.

Training is written once against these, for the chain and for every family.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers

Mask = NDArray[np.bool_]

_SLACK = 0.9


@dataclass(frozen=True)
class Link:
    """Any real numbers."""

    least: Any = None
    most: Any = None
    spread: bool = False
    """Whether reaching a bound means that a state has collapsed onto a point."""
    shared: tuple[int, ...] = ()
    """The axes along which all entries are one parameter."""
    fixed: Any = False
    """Which entries are no parameters at all."""
    frozen: bool = False
    pseudocount: Any = 0.0
    """A number. For a `Distribution` it may be one for each entry, and below zero."""

    def to_reals(self, values: Floats) -> Floats:
        return values

    def from_reals(self, reals: Floats) -> Floats:
        return reals

    def clipped(self, values: Floats) -> Floats:
        values = values if self.least is None else np.maximum(values, self.least)
        return values if self.most is None else np.minimum(values, self.most)

    def pinned(self, values: Floats) -> NDArray[Any]:
        """For each entry, the number of bounds that hold it."""
        bounds = [bound for bound in (self.least, self.most) if bound is not None]
        held = (np.isclose(values, bound, rtol=1e-9, atol=0) for bound in bounds)
        return sum(held, np.zeros(values.shape, int))

    def tightened(self, values: Floats, suspect: Mask) -> "Link":
        """With the bound at the narrowest sound entry, in columns that have a narrower suspect."""
        side, sign = ("least", 1) if self.least is not None else ("most", -1)
        bound = np.atleast_1d(getattr(self, side))
        widths, suspect = (values**sign).reshape(-1, len(bound)), suspect.reshape(-1, len(bound))
        narrowest = _SLACK * np.where(suspect, np.inf, widths).min(axis=0)
        moves = (suspect & (widths < _SLACK * narrowest)).any(axis=0) & (narrowest < np.inf)
        changes: Any = {side: np.where(moves, narrowest**sign, bound)}
        return replace(self, **changes) if moves.any() else self

    def settle(self, old: Floats, new: Floats) -> Floats:
        """The value after an update. Where the data says nothing, `new` is NaN and `old` stays."""
        if self.frozen:
            return old
        new = new if new.shape == old.shape or new.size != old.size else new.reshape(old.shape)
        return self.clipped(np.where(np.isfinite(new), new, old))

    def average(self, old: Floats, sums: Floats, weights: Floats) -> Floats:
        """`settle` on sums / weights, pooled over the shared axes."""
        if self.shared:
            pool = (x.sum(self.shared, keepdims=True) for x in np.broadcast_arrays(sums, weights))
            return self.settle(old, np.broadcast_to(np.divide(*pool), sums.shape))
        return self.settle(old, sums / weights)

    def log_prior(self, values: Floats) -> float:
        """What the pseudo-counts add to the objective."""
        return 0.0

    def varies(self, values: Floats) -> Mask:
        """The entries that can each move alone."""
        return np.isfinite(self.to_reals(values)) & ~np.asarray(self.fixed)

    def coordinates(self, values: Floats) -> Integers:
        """For each entry, a number that names the free parameter that moves it, or -1."""
        numbers = np.arange(values.size).reshape(values.shape).min(self.shared, keepdims=True)
        return np.where(self.varies(values) & (not self.frozen), numbers, -1)

    def interval(self, values: Floats, margins: Floats) -> tuple[Floats, Floats]:
        """The values give or take the margins, bent to stay within range."""
        return values - margins, values + margins


class Positive(Link):
    """A parameter above 0, such as a rate or a variance."""

    def to_reals(self, values: Floats) -> Floats:
        return np.log(values)

    def from_reals(self, reals: Floats) -> Floats:
        return np.exp(reals)

    def interval(self, values: Floats, margins: Floats) -> tuple[Floats, Floats]:
        factors = np.exp(margins / values)
        return values / factors, values * factors


class Probability(Link):
    """Each entry is the chance of a success."""

    def to_reals(self, values: Floats) -> Floats:
        return np.log(values) - np.log1p(-values)

    def from_reals(self, reals: Floats) -> Floats:
        return 1 / (1 + np.exp(-reals))

    def from_counts(self, old: Floats, successes: Floats, failures: Floats) -> Floats:
        extra = self.pseudocount * ((old > 0) & (old < 1)).reshape(successes.shape)
        return self.average(old, successes + extra, successes + failures + 2 * extra)

    def log_prior(self, values: Floats) -> float:
        return _log_product(values * (1 - values), self.pseudocount)

    def interval(self, values: Floats, margins: Floats) -> tuple[Floats, Floats]:
        odds, factors = values / (1 - values), np.exp(margins / (values * (1 - values)))
        return 1 / (1 + factors / odds), 1 / (1 + 1 / (odds * factors))


class Distribution(Link):
    """Probabilities that sum to 1 along the last axis. Zeros stay zeros."""

    def to_reals(self, values: Floats) -> Floats:
        return np.log(values)

    def from_reals(self, reals: Floats) -> Floats:
        weights: Floats = np.exp(reals - self._over_rows(np.maximum, reals))
        return weights / self._over_rows(np.add, weights)

    def _over_rows(self, reduction: np.ufunc, values: Floats) -> Floats:
        return reduction.reduce(values, axis=-1, keepdims=True)

    def from_counts(self, old: Floats, counts: Floats) -> Floats:
        counts = np.where(old > 0, np.maximum(counts + self.pseudocount, 0.0), 0.0)
        return self.settle(old, counts / self._over_rows(np.add, counts))

    def log_prior(self, values: Floats) -> float:
        return _log_product(values, self.pseudocount)

    def varies(self, values: Floats) -> Mask:
        places = np.arange(values.shape[-1])
        largest = np.where(values == self._over_rows(np.maximum, values), places, len(places))
        return np.asarray((values > 0) & (places != self._over_rows(np.minimum, largest)))

    def interval(self, values: Floats, margins: Floats) -> tuple[Floats, Floats]:
        return Probability().interval(values, margins)


class Covariance(Link):
    """Positive definite matrices in the last two axes, no less than the diagonal matrix `least`."""

    def to_reals(self, values: Floats) -> Floats:
        roots, diagonal = np.linalg.cholesky(values), np.eye(values.shape[-1], dtype=bool)
        return np.log(roots, out=roots, where=diagonal)

    def from_reals(self, reals: Floats) -> Floats:
        roots = np.exp(reals, out=np.tril(reals), where=np.eye(reals.shape[-1], dtype=bool))
        return roots @ roots.mT

    def clipped(self, values: Floats) -> Floats:
        units = np.sqrt(np.outer(self.least, self.least))
        try:  # ten times quicker than eigenvalues, and enough for all but collapsing states
            np.linalg.cholesky(values * (1 - 1e-11 * np.eye(len(units))) - np.diag(self.least))
            return values
        except np.linalg.LinAlgError:
            sizes, axes = np.linalg.eigh(values / units)
        # The relative bound keeps a matrix positive definite through rounding.
        raised = np.maximum(sizes, np.maximum(1, 1e-13 * sizes[..., -1:]))
        extra = (axes * (raised - sizes)[..., None, :]) @ axes.mT
        return np.asarray(values + (extra + extra.mT) / 2 * units)

    def pinned(self, values: Floats) -> NDArray[Any]:
        sizes = np.linalg.eigvalsh(values / np.sqrt(np.outer(self.least, self.least)))
        counts = (sizes < np.maximum(1.01, 1e-12 * sizes[..., -1:])).sum(axis=-1)
        return np.broadcast_to(counts[..., None, None], values.shape)

    def tightened(self, values: Floats, suspect: Mask) -> Link:
        matrices, suspect = (
            values.reshape(-1, *values.shape[-2:]),
            suspect.any(axis=(-2, -1)).ravel(),
        )
        if suspect.all():
            return self
        scales = np.sqrt(matrices[~suspect].diagonal(axis1=1, axis2=2).min(axis=0))
        sizes = np.linalg.eigvalsh(matrices / np.outer(scales, scales))[:, 0]
        narrowest = _SLACK * sizes[~suspect].min()
        least = np.maximum(self.least, narrowest * scales**2)
        return replace(self, least=least) if sizes.min() < _SLACK * narrowest else self

    def varies(self, values: Floats) -> Mask:
        return np.broadcast_to(np.tri(values.shape[-1], dtype=bool), values.shape)


def _log_product(values: Floats, powers: Any) -> float:
    return float((powers * np.log(np.where(values > 0, values, 1.0))).sum())
