"""One matrix that stands for a model's transitions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forback.covariates import LogitTransitions
from forback.engine.arithmetic import rounded
from forback.learning import Fit
from forback.model import HMM
from forback.plot.observed import Observed, model_of


class Moves(NamedTuple):
    matrix: Any
    """(K, K), and perhaps sparse."""
    caveat: str = ""
    """Where the matrix holds, if the transitions vary."""


def moves_of(subject: HMM | Fit, at: ArrayLike | None = None) -> Moves:
    transitions = model_of(subject).transitions
    if not isinstance(transitions, LogitTransitions):
        if at is not None:
            raise ValueError("at is for covariates, but this model has none")
        if transitions.ndim == 2:
            return Moves(transitions)
        return Moves(transitions.sum(axis=0) / max(len(transitions), 1), "averaged over the steps")
    if at is None and isinstance(subject, Fit):
        return Moves(subject.estimates()["transitions"], "at the covariates' means")
    z = np.zeros(transitions.slopes.shape[-1]) if at is None else np.ravel(at)
    if len(z) != transitions.slopes.shape[-1]:
        raise ValueError(f"at needs a value for each of {transitions.slopes.shape[-1]} covariates")
    names = transitions.covariates or [f"covariate {c}" for c in range(len(z))]
    where = ", ".join(f"{name} = {value:.3g}" for name, value in zip(names, z, strict=True))
    return Moves(transitions.at(z[None])[0], f"at {where}")


def moves_in(subject: HMM | Fit, observed: Observed) -> Moves:
    """As `moves_of`, but a model with covariates takes them from the data."""
    if isinstance(subject, Fit) or not isinstance(subject.transitions, LogitTransitions):
        return moves_of(subject)
    problem = observed.query.problem
    into = np.ones(problem.rows, bool)
    into[problem.firsts] = False
    if not into.any():
        return moves_of(subject)
    total = np.zeros(subject.transitions.intercepts.shape)
    size = max(2**21 // total.size, 1)
    for first in range(0, problem.rows - 1, size):
        part = problem.chain.transitions.part(first, min(first + size, problem.rows - 1))
        total += np.tensordot(into[first + 1 : first + 1 + size], rounded(part.matrices), 1)
    return Moves(total / into.sum(), "averaged over the steps")
