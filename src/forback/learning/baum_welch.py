"""One step of Baum-Welch, for any chain and family."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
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
from forback.engine.legs import Legs
from forback.engine.problem import Problem
from forback.engine.tracing import is_nan, store, where
from forback.learning.chains import ChainForm
from forback.learning.data import Data

_OBSERVATIONS = slice(-1)  # labels travel as a last column


class Point(NamedTuple):
    parameters: Parameters
    objective: float
    """The log-likelihood, of the labels too, plus what priors add."""
    following: Parameters
    """Where a step leads from here."""
    visits: Floats
    """(K,): the expected number of steps in each state."""


class Prior:
    """What is believed of a family's parameters, beyond pseudo-counts. This one is flat."""

    def estimates(self, family: Any, totals: Floats, links: Links) -> Parameters:
        """The maximisation step."""
        return family.estimates(totals, links)

    def log_density(self, parameters: Parameters) -> float:
        """Up to a constant."""
        return 0.0


@dataclass(frozen=True)
class Trainer:
    """Everything about a model but the values of its parameters."""

    form: ChainForm
    family: Family
    links: Links
    tick: Callable[[], Any] = bool
    """Called after each pass over the data."""
    prior: Prior = field(default_factory=Prior)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"tick": bool}  # a progress bar stays in its own process

    def step(self, parameters: Parameters, data: Data) -> Point:
        """Values that break down, as a bold guess may, get the objective -inf."""
        visits = np.zeros(self.family.n_states)
        try:
            family = self.family.replaced(parameters)
            pose, job = partial(self.problem, parameters, family), partial(self._sums, family)
            total, visits, totals, *counts = reduce(_added, data.solve(pose, job, both_ways=True))
            if (objective := float(total) + self.log_prior(parameters)) > -math.inf:
                following = self.prior.estimates(family, totals, self.links)
                following |= self.form.estimates(parameters, counts, self.links)
                return Point(parameters, objective, following, visits)
        except (InvalidEvidenceError, np.linalg.LinAlgError):
            pass
        finally:
            self.tick()
        return Point(parameters, -math.inf, parameters, visits)

    def _sums(self, family: Family, problem: Problem, data: Data) -> list[Any]:
        """The log-likelihood, the visits, the family's totals, and then the chain's."""

        def add_statistics(x: Numbers, weights: Numbers, totals: Floats) -> None:
            x = x if data.labels is None else take_columns(x, _OBSERVATIONS)
            family.add_statistics(x, weights, totals)

        sums: list[Any] = []
        for _, solver in (legs := Legs(problem, both_ways=True)):
            found = expect(solver, add_statistics, family.totals_size, self.form.derivatives)
            parts = [found.visits, found.totals, *self.form.totals(found, solver.problem.chain)]
            sums = _added(sums, parts) if sums else parts
        return [legs.log_likelihoods.sum(), *sums]

    def objective(self, parameters: Parameters, data: Data) -> float:
        return self.log_likelihood(parameters, data) + self.log_prior(parameters)

    def log_likelihood(self, parameters: Parameters, data: Data, labels: bool = True) -> float:
        try:
            pose = partial(
                self.problem, parameters, self.family.replaced(parameters), labels=labels
            )
            return sum(data.solve(pose, _log_likelihood, both_ways=False))
        except (InvalidEvidenceError, np.linalg.LinAlgError):
            return -math.inf
        finally:
            self.tick()

    def log_prior(self, parameters: Parameters) -> float:
        links = self.links.items()
        counts = sum(
            k.log_prior(parameters[n]) for n, k in links if np.count_nonzero(k.pseudocount)
        )
        chain = self.form.log_prior(parameters, self.links)
        return counts + chain + self.prior.log_density(parameters)

    def problem(
        self, parameters: Parameters, family: Family, data: Data, labels: bool = True
    ) -> Problem:
        def score_with_labels(x: Numbers, out: Numbers) -> None:
            family.score(take_columns(x, _OBSERVATIONS), out)
            _rule_out_other_states(x, out)

        chain, rows = self.form.chain(parameters, data.covariates), data.rows
        score: Any = family.lookup or family.score
        if labels and data.labels is not None:
            rows, score = data.with_labels, score_with_labels
        return Problem(chain, rows, score, data.firsts, data.lengths, pilot=data.pilot)

    def relative_logs(self, parameters: Parameters, sample: Data) -> Floats:
        """(n, K) log-likelihoods, less each row's greatest, and finite."""
        problem = self.problem(parameters, self.family.replaced(parameters), sample, labels=False)
        logs = problem.logs(slice(None))
        return np.fmax(logs - logs.max(axis=1, keepdims=True), -1e6)

    def posteriors(self, parameters: Parameters, data: Data) -> Floats:
        problem = self.problem(parameters, self.family.replaced(parameters), data)
        return inference.beliefs(replace(problem, data=problem.data[:]), smoothed=True)[0]


def _added(first: list[Any], second: list[Any]) -> list[Any]:
    return list(map(add, first, second))


def _log_likelihood(problem: Problem, _: Data) -> float:
    return float(inference.log_likelihoods(problem).sum())


@kernel
def _rule_out_other_states(x: Numbers, logs: Numbers) -> None:
    for t in range(len(x)):
        label = x[t, x.shape[1] - 1]
        for k in range(logs.shape[1]):
            store(logs[t, k], where(is_nan(label) | (label == k), logs[t, k], -math.inf))
