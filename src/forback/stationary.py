"""The distribution that a chain leaves unchanged."""

import math
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats
from forback.parameters import Names
from forback.sparse import is_sparse

_MOST_DENSE = 500
_MOST_UPDATES = 20_000_000


def stationary(transitions: Any, names: Names) -> Floats:
    from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

    count, classes = connected_components(transitions > 0, connection="strong")
    sources, targets = (classes[side] for side in transitions.nonzero())
    closed = np.setdiff1d(np.arange(count), sources[sources != targets])
    if len(closed) > 1:
        first, second = (names[int(np.argmax(classes == label))] for label in closed[:2])
        raise ValueError(
            f"start: the chain has no single stationary distribution, as states {first!r} and "
            f"{second!r} never reach each other; give probabilities"
        )
    recurrent = np.flatnonzero(classes == closed[0])
    inner, distribution = transitions[recurrent][:, recurrent], np.zeros(len(names))
    distribution[recurrent] = _reduce_sparse(inner) if is_sparse(inner) else _reduce_states(inner)
    return distribution


def _reduce_states(matrix: Floats) -> Floats:
    """Grassmann, Taksar and Heyman's method. It never subtracts, so rare moves keep digits."""
    count = len(matrix)
    leaving = np.ones(count)
    for k in range(count - 1, 0, -1):
        matrix[k, :k] += matrix[k, k + 1 :] @ matrix[k + 1 :, :k]
        matrix[:k, k] += matrix[:k, k + 1 :] @ matrix[k + 1 :, k]
        leaving[k] = matrix[k, :k].sum()
        matrix[k, :k] /= leaving[k]
    weights = np.ones(count)
    for k in range(1, count):
        weights[k] = weights[:k] @ matrix[:k, k]
        weights[:k] *= leaving[k]
        weights[: k + 1] /= weights[: k + 1].sum()
    return weights


def _reduce_sparse(matrix: Any) -> Floats:
    """The same on lists of moves, until the states that are left are few or densely linked."""
    count, lists, columns, updates = matrix.shape[0], matrix.tolil(), matrix.tocsc(), 0
    rows = [dict(zip(*row, strict=True)) for row in zip(lists.rows, lists.data, strict=True)]
    sources = [set(part.tolist()) for part in np.split(columns.indices, columns.indptr[1:-1])]
    removed = []
    while count > _MOST_DENSE and 20 * len(rows[count - 1]) * len(sources[count - 1]) < count**2:
        count -= 1
        onward = {j: weight for j, weight in rows[count].items() if j < count}
        leaving = sum(onward.values())
        inward = {i: rows[i].pop(count) / leaving for i in sources[count] if i < count}
        for i, share in inward.items():
            for j, weight in onward.items():
                rows[i][j] = rows[i].get(j, 0.0) + share * weight
        for j in onward:
            sources[j].update(inward)
        removed.append(inward)
        if (updates := updates + len(inward) * len(onward)) > _MOST_UPDATES:
            raise ValueError(
                "start: the states are too many and too widely linked to find their stationary "
                "distribution; give probabilities"
            )
    rest = np.zeros((count, count))
    for i, row in enumerate(rows[:count]):
        rest[i, list(row)] = list(row.values())
    with np.errstate(divide="ignore"):
        logs = np.log(_reduce_states(rest)).tolist()  # ratios may pass the range of a float
        for inward in reversed(removed):
            terms = np.log(list(inward.values())) + [logs[i] for i in inward]
            logs.append(np.logaddexp.reduce(terms, initial=-math.inf))
    return np.exp(logs - np.logaddexp.reduce(logs))
