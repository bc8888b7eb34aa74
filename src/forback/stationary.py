"""The distribution that a chain leaves unchanged."""

from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats
from forback.engine.balance import balance
from forback.parameters import Names

_MOST_WORK = 3e10  # states times the square of the longest move


def stationary(transitions: Any, names: Names) -> Floats:
    from scipy.sparse import csgraph, csr_array  # slow to import, and seldom needed

    transitions = csr_array(transitions, copy=True)
    count, classes = csgraph.connected_components(transitions, connection="strong")
    sources, targets = (classes[side] for side in transitions.nonzero())
    closed = np.setdiff1d(np.arange(count), sources[sources != targets])
    if len(closed) > 1:
        first, second = (names[int(np.argmax(classes == label))] for label in closed[:2])
        raise ValueError(
            f"start: the chain has no single stationary distribution, as states {first!r} and "
            f"{second!r} never reach each other; give probabilities"
        )
    recurrent = np.flatnonzero(classes == closed[0])
    # In this order the moves are short, and so are those that the elimination adds.
    order = recurrent[csgraph.reverse_cuthill_mckee(transitions[recurrent][:, recurrent] > 0)]
    moves, distribution = transitions[order][:, order].tocoo(), np.zeros(len(names))
    if len(order) * float(np.abs(moves.row - moves.col).max()) ** 2 > _MOST_WORK:
        raise ValueError(
            "start: the states are too many and too widely linked to find their stationary "
            "distribution; give probabilities"
        )
    distribution[order] = balance(len(order), moves.row, moves.col, moves.data)
    return distribution
