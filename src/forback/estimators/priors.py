"""Conjugate priors on emissions.

Some of hmmlearn's steps are not quite the maximum. A prior takes those if it is `mimicking`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forback.emissions import Gaussian, GaussianMixture, Poisson
from forback.emissions.family import Links, Parameters
from forback.engine.arithmetic import Floats
from forback.learning.baum_welch import Prior


@dataclass(frozen=True)
class GammaPrior(Prior):
    """As if each state had seen `counts` more events in `exposure` more steps."""

    counts: Floats
    exposure: Floats
    mimicking: bool

    def estimates(self, family: Poisson, totals: Floats, links: Links) -> Parameters:
        weights, counts = family.moments(totals)
        share = weights / weights.sum(axis=0) if self.mimicking else 1.0
        sums = counts + share * self.counts, weights + share * self.exposure
        return {"rates": links["rates"].average(family.rates, *sums)}

    def log_density(self, parameters: Parameters) -> float:
        rates = parameters["rates"]
        logs = np.log(np.where(rates > 0, rates, 1.0))
        return float((self.counts * logs - self.exposure * rates).sum())


@dataclass(frozen=True)
class NormalPrior(Prior):
    """Normal on the means, and inverse gamma or inverse Wishart on the spreads.

    Each array has a row for each normal law, and is shaped like a part of `Moments`.
    """

    centres: Floats
    strength: Floats
    """The steps' worth of belief in the centres."""
    squares: Floats
    """Added to the sums of squares."""
    steps: Floats
    """Added to what those are divided by."""
    mimicking: bool

    def estimates(self, family: Any, totals: Floats, links: Links) -> Parameters:
        if isinstance(family, GaussianMixture):
            return family.estimates(totals, links, self._of_components)
        return self._updated(family, totals, links, about_old_means=False)

    def _of_components(self, family: Gaussian, totals: Floats, links: Links) -> Parameters:
        return self._updated(family, totals, links, about_old_means=self.mimicking)

    def _updated(
        self, family: Gaussian, totals: Floats, links: Links, about_old_means: bool
    ) -> Parameters:
        moments, (_, (name, spreads)) = family.moments(totals), family.parameters.items()
        pull = self.strength * self._offsets(family.means)
        shifts = (moments.sums - pull) / (moments.weights + self.strength)
        means = links["means"].settle(family.means, family.means + shifts.reshape(len(shifts), -1))
        seen = moments.squares if about_old_means else moments.squares_about(means - family.means)
        sums = seen + self._imagined(means), moments.weights + self.steps
        return {"means": means, name: links[name].average(spreads, *sums)}

    def _offsets(self, means: Floats) -> Floats:
        return means.reshape(self.centres.shape) - self.centres

    def _imagined(self, means: Floats) -> Floats:
        """All that the prior adds to the sums of squares."""
        offsets = self._offsets(means)
        products = offsets * (offsets.mT if offsets.ndim == 3 else offsets)
        return self.squares + self.strength * products

    def log_density(self, parameters: Parameters) -> float:
        if not (self.strength.any() or self.squares.any() or self.steps.any()):
            return 0.0
        squares = self._imagined(parameters["means"])
        if "variances" in parameters:
            variances = parameters["variances"].reshape(squares.shape)
            return float((squares / variances + self.steps * np.log(variances)).sum()) / -2
        matrices = parameters["covariances"].reshape(squares.shape)
        misfit = np.linalg.solve(matrices, squares).trace(axis1=1, axis2=2).sum()
        return float(misfit + self.steps.ravel() @ np.linalg.slogdet(matrices)[1]) / -2

    def prevents_collapse(self) -> bool:
        if self.squares.ndim < 3:
            return bool((self.squares > 0).all() and (self.steps >= 0).all())
        sizes = np.linalg.eigvalsh(self.squares)
        return bool((sizes[:, 0] > 1e-12 * sizes[:, -1]).all() and (self.steps >= 0).all())
