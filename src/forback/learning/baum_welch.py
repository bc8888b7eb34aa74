"""One step of Baum-Welch, for any chain and family."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any, NamedTuple

import numpy as np

from forback.emissions.family import Family, Links, Parameters
from forback.emissions.independent import take_columns
from forback.engine import inference
from forback.engine.arithmetic import Floats, Numbers
from forback.engine.compiling import kernel
from forback.engine.evidence import InvalidEvidenceError
from forback.engine.expectations import expect
from forback.engine.problem import Problem
from forback.engine.tracing import is_nan, store, where
from forback.learning.chains import ChainForm
from forback.learning.data import Data

_OBSERVATIONS = slice(-1)  # labels travel as a last column


class Point(NamedTuple):
    parameters: Parameters
    objective: float
    """The log-likelihood, of the labels too, plus what pseudo-counts add."""
    following: Parameters
    """Where a step leads from here."""
    visits: Floats
    """(K,): the expected number of steps in each state."""


@dataclass(frozen=True)
class Trainer:
    """Everything about a model but the values of its parameters."""

    form: ChainForm
    family: Family
    links: Links
    tick: Callable[[], Any] = bool
    """Called after each pass over the data."""

    def step(self, parameters: Parameters, data: Data) -> Point:
        """Values that break down, as a bold guess may, get the objective -inf."""
        try:
            return self._step(parameters, data)
        except (InvalidEvidenceError, np.linalg.LinAlgError):
            return Point(parameters, -math.inf, parameters, np.zeros(self.family.n_states))

    def _step(self, parameters: Parameters, data: Data) -> Point:
        family, objective = self.family.replaced(parameters), self.log_prior(parameters)

        def add_statistics(x: Numbers, weights: Numbers, totals: Floats) -> None:
            x = x if data.labels is None else take_columns(x, _OBSERVATIONS)
            family.add_statistics(x, weights, totals)

        sums: list[Floats] = []
        for batch in data.batches:
            problem = self.problem(parameters, batch, family)
            found = expect(problem, add_statistics, family.totals_size)
            objective += found.log_likelihoods.sum()
            leaving = found.moves.sum(axis=(0, 2) if found.moves.ndim == 3 else 1)
            parts = [leaving + found.stops, found.totals]
            parts += self.form.totals(found, problem.chain, batch.covariates)
            sums = list(map(add, sums, parts)) if sums else parts
        self.tick()
        visits, totals, *counts = sums
        if not objective > -math.inf:
            return Point(parameters, -math.inf, parameters, visits)
        following = family.estimates(totals, self.links)
        following |= self.form.estimates(parameters, counts, self.links)
        return Point(parameters, float(objective), following, visits)

    def objective(self, parameters: Parameters, data: Data) -> float:
        return self.log_likelihood(parameters, data) + self.log_prior(parameters)

    def log_likelihood(self, parameters: Parameters, data: Data) -> float:
        try:
            family = self.family.replaced(parameters)
            problems = (self.problem(parameters, batch, family) for batch in data.batches)
            return sum(float(inference.log_likelihoods(problem).sum()) for problem in problems)
        except (InvalidEvidenceError, np.linalg.LinAlgError):
            return -math.inf
        finally:
            self.tick()

    def log_prior(self, parameters: Parameters) -> float:
        priors = (k.log_prior(parameters[name]) for name, k in self.links.items() if k.pseudocount)
        return sum(priors) + self.form.log_prior(parameters, self.links)

    def problem(self, parameters: Parameters, data: Data, family: Family) -> Problem:
        def score_with_labels(x: Numbers, out: Numbers) -> None:
            family.score(take_columns(x, _OBSERVATIONS), out)
            _rule_out_other_states(x, out)

        score: Any = (family.lookup or family.score) if data.labels is None else score_with_labels
        chain = self.form.chain(parameters, data.covariates)
        return Problem(chain, data.with_labels, score, data.firsts, data.lengths)

    def posteriors(self, parameters: Parameters, data: Data) -> Floats:
        problem = self.problem(parameters, data, self.family.replaced(parameters))
        return inference.beliefs(problem, smoothed=True)[0]


@kernel
def _rule_out_other_states(x: Numbers, logs: Numbers) -> None:
    for t in range(len(x)):
        label = x[t, x.shape[1] - 1]
        for k in range(logs.shape[1]):
            store(logs[t, k], where(is_nan(label) | (label == k), logs[t, k], -math.inf))
