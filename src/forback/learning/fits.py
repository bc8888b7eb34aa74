"""What `fit` returns."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np

from forback.display import Block, Displayed
from forback.emissions.family import Parameters
from forback.engine.arithmetic import Floats
from forback.learning import summaries, uncertainty
from forback.learning.baum_welch import Trainer
from forback.learning.progress import Progress
from forback.learning.request import Request
from forback.learning.search import Tally
from forback.links import Distribution, Link, Positive, Probability
from forback.model import HMM
from forback.residuals import pseudo_residuals


class _Duration(Positive):
    """At least one step."""

    def interval(self, values: Floats, margins: Floats) -> tuple[Floats, Floats]:
        lower, upper = super().interval(values - 1, margins)
        return lower + 1, upper + 1


_DERIVED_LINKS = {
    "start": Probability(),
    "transitions": Probability(),
    "sds": Positive(),
    "dwell_times": _Duration(),
}
_EDGE = 0.01  # expected cases, below which a probability is at the edge of its range
_SUMMARY_BUDGET = 3e9  # roughly nanoseconds, for standard errors that were not asked for


class FitWarning(UserWarning):
    """A fit stopped short, or has states that the data does not support."""


@dataclass(repr=False, eq=False)
class Fit(Displayed):
    """What `fit` returns: the model, how it was reached, and how certain its parameters are."""

    model: HMM
    """The fitted model."""
    log_likelihood: float
    """log p(x) under `model`, with no penalty."""
    history: Floats
    """The objective before the final run's first step, and after each. It never falls."""
    converged: bool
    """Whether less than `tol` was left to gain."""
    n_parameters: int
    """The free ones: not the frozen, the tied, the zeros of a pattern, or those that sums imply."""
    notes: list[str]
    """Whatever calls for caution, in plain words."""
    starts: Tally | None
    """How the search went, if there was one."""
    _request: Request
    _trainer: Trainer
    _parameters: Parameters
    _inflation: float
    """The part of the log-likelihood that is owed to collapsed states."""
    _errors: Parameters | None = field(default=None, init=False)

    @property
    def n_iter(self) -> int:
        """The steps of the final run."""
        return len(self.history) - 1

    @cached_property
    def n_observations(self) -> int:
        """The steps that are not wholly missing."""
        return self._request.source.data.count_observed() - self._conditioned_on()

    def _conditioned_on(self) -> int:
        family = self._request.emissions
        lags = min(part.lags for part in getattr(family, "parts", {0: family}).values())
        return int(np.minimum(self._request.source.data.lengths, lags).sum())

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, for `n_observations`. Lower is better."""
        return math.log(self.n_observations) * self.n_parameters - 2 * self.log_likelihood

    def estimates(self) -> Parameters:
        """The parameters by name, with standard deviations and dwell times that follow from them.

        With covariates, "transitions" and "dwell_times" are those at the covariates' means.
        """
        with np.errstate(all="ignore"):
            return {name: np.array(x) for name, x in self._report(self._parameters).items()}

    def standard_errors(self) -> Parameters:
        """Shaped like `estimates()`, from the observed information. It takes P * P passes over x.

        NaN marks a value that is fixed, at the edge of its range, or not identified.
        """
        if self._errors is None:
            self._errors = self._find_errors()
        return {name: values.copy() for name, values in self._errors.items()}

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Floats, Floats]]:
        """(lower, upper) for each of `estimates()`, on a log or logit scale if it has a range."""
        if not 0 < level < 1:
            raise ValueError(
                f"level must lie strictly between 0 and 1, such as 0.95; got {level!r}"
            )
        z, errors = NormalDist().inv_cdf((1 + level) / 2), self.standard_errors()
        with np.errstate(all="ignore"):
            return {
                n: self._link(n).interval(x, z * errors[n]) for n, x in self.estimates().items()
            }

    def pseudo_residuals(self, given: Literal["past", "all"] = "past") -> Floats:
        """`model.pseudo_residuals` for the data that was fitted."""
        source, family = self._request.source, self.model.emissions or self._request.emissions
        z = None if source.data.covariates is None else source.data.covariates[:]
        chain = self._trainer.form.chain(self._parameters, z)
        query = source.query(chain, family, source.data.rows[:])
        return pseudo_residuals(query, self.model.emissions, given)

    def dwell_times(self) -> Floats:
        """(K,): the expected number of steps in one visit to each state."""
        return self.estimates()["dwell_times"]

    def summary(self) -> summaries.Summary:
        """The fit in words and tables. It has standard errors if those are known or quick."""
        data, states = self._request.source.data, len(self.model.states)
        one_pass = (
            1e5
            + math.prod(data.rows.shape) * states
            + len(data.rows) * states * (states / 50 + 30 * (data.covariates is not None))
        )
        quick = (self.n_parameters + 8) * self.n_parameters * one_pass < _SUMMARY_BUDGET
        errors = self.standard_errors() if quick or self._errors else None
        family = self._trainer.family.replaced(self._parameters)
        return summaries.summary(self, family, errors)

    def _report(self, parameters: Parameters) -> Parameters:
        family = self._trainer.family.replaced(parameters)
        return family.parameters | family.reported() | self._trainer.form.reported(parameters)

    def _link(self, name: str) -> Link:
        return self._trainer.links.get(name) or _DERIVED_LINKS.get(name.rpartition(".")[2], Link())

    def _find_errors(self) -> Parameters:
        count, data = self.n_parameters, self._request.source.data
        if count > uncertainty.MOST_PARAMETERS:
            raise ValueError(
                f"standard errors are limited to {uncertainty.MOST_PARAMETERS:,} free parameters, "
                f"and this fit has {count:,}; refit from it with some of them frozen"
            )
        with np.errstate(all="ignore"), Progress(None) as bar:
            bar.begin("standard errors", count * (count + 6))
            trainer = replace(self._trainer, tick=bar.tick)
            if not math.isclose(
                trainer.objective(self._parameters, data),
                self.history[-1],
                rel_tol=1e-9,
                abs_tol=1e-6,
            ):
                raise ValueError("x has been changed since the fit; fit again, or fit to a copy")
            errors = uncertainty.standard_errors(
                lambda parameters: trainer.objective(parameters, data),
                self._report,
                trainer.links,
                self._parameters,
            )
        for name, values in self.estimates().items():
            if isinstance(self._link(name), Probability | Distribution):
                errors[name][np.minimum(values, 1 - values) * len(data.rows) < _EDGE] = np.nan
        if errors["transitions"].ndim == 2:
            errors["dwell_times"][np.isnan(errors["transitions"].diagonal())] = np.nan
        return errors

    def _blocks(self) -> list[Block]:
        return [*summaries.heading(self), *self.notes, "", *self.model._blocks()]
