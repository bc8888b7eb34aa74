"""The order in which a search's states come out."""

from typing import Any

import numpy as np

from forback.emissions import Independent
from forback.emissions.family import Parameters
from forback.engine.arithmetic import Floats, Integers
from forback.learning.baum_welch import Point, Trainer
from forback.learning.data import Data

_ROWS = 2000


def in_order(trainer: Trainer, point: Point, template: Parameters, given: Data | None) -> Point:
    """By their means. With data `given`, `template` has the caller's values, and they follow it."""
    if not _are_exchangeable(trainer, template):
        return point
    point = _reordered(
        trainer, point, np.lexsort(_ranks(trainer.family.replaced(point.parameters)).T[::-1])
    )
    if given is None:
        return point
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    sample = given.sample(_ROWS, whole_sequences=False)
    fitted, guessed = (trainer.relative_logs(p, sample) for p in (point.parameters, template))
    weights = np.exp(fitted) / np.exp(fitted).sum(axis=1, keepdims=True)
    return _reordered(trainer, point, linear_sum_assignment(guessed.T @ weights, maximize=True)[1])


def _reordered(trainer: Trainer, point: Point, order: Integers) -> Point:
    parameters = {n: trainer.form.reordered(n, x, order) for n, x in point.parameters.items()}
    return Point(parameters, point.objective, parameters, point.visits[order])


def _are_exchangeable(trainer: Trainer, template: Parameters) -> bool:
    """Whether nothing that the caller fixed tells the states apart."""
    chain = trainer.form.reported(template)
    open_chain = bool(chain["start"].all() and chain["transitions"].all())
    return open_chain and not any(link.frozen for link in trainer.links.values())


def _ranks(family: Any) -> Floats:
    """(K, n) keys to sort the states by: their means or, if they have none, their parameters."""
    if isinstance(family, Independent):
        return np.hstack([_ranks(part) for part in family.parts.values()])
    try:
        keys = family.mean()
    except (NotImplementedError, ValueError):
        keys = getattr(family, "levels", next(iter(family.parameters.values())))
    return np.reshape(keys, (family.n_states, -1))
