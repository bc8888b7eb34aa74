"""Cross the seams of a chain that does not forget, by the K x K matrix of each piece."""

import math
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Numbers, exp, reciprocal, tidy, zero
from forback.engine.blocks import Flow, run_blocks
from forback.engine.compiling import inlined, kernel
from forback.engine.pieces import Pieces
from forback.engine.problem import Problem
from forback.engine.tracing import load, maximum


class Transfers:
    """Sweeps every piece forward from each state. That serves both directions."""

    def __init__(self, problem: Problem, pieces: Pieces) -> None:
        self._problem, self._pieces = problem, pieces
        count, states = len(pieces.firsts), problem.chain.states
        units = problem.exact.array(np.eye(states))
        self._exits = np.empty((states, count, states + 1), units.dtype)
        self._totals = np.empty((states, count, 1))
        trials = [
            Flow(False, units[i : i + 1], self._exits[i], self._totals[i]) for i in range(states)
        ]
        run_blocks(problem, pieces, lambda block: block.carry(*trials))

    def apply(self, flow: Flow) -> None:
        """Fill in all that a sweep of the flow would, and the entries at its seams."""
        problem, (firsts, lengths, continued) = self._problem, self._pieces
        if flow.backward:
            rows = np.append(firsts, firsts[-1] + lengths[-1] - (not continued[-1]))
            logs = problem.logs(rows)
            _chain_backward(self._exits, continued, logs, flow.entries, flow.exits)
        else:
            _chain_forward(self._exits, continued, flow.entries, flow.exits)
            terms = problem.exact.logs(flow.entries).T[..., None] + self._totals
            flow.log_likelihoods[:] = problem.exact.sum_of_logs.reduce(terms)


@kernel
def _chain_forward(matrices: Numbers, continued: Any, entries: Numbers, exits: Numbers) -> None:
    states = len(matrices)
    for piece in range(len(continued)):
        total = zero(entries[piece, 0])
        for j in range(states):
            exits[piece, j] = zero(total)
        for i in range(states):
            weight = entries[piece, i] * matrices[i, piece, states]
            total += weight
            for j in range(states):
                exits[piece, j] += weight * matrices[i, piece, j]
        for j in range(states):
            exits[piece, j] = tidy(exits[piece, j] * reciprocal(total))
            if continued[piece] and piece + 1 < len(continued):
                entries[piece + 1, j] = load(exits[piece, j])


@kernel
def _chain_backward(
    matrices: Numbers, continued: Any, logs: Floats, entries: Numbers, exits: Numbers
) -> None:
    """A matrix has the evidence of its piece's first row but not of its seam, and a backward
    message needs the opposite. `logs` has that of each first row, and of the last seam."""
    states = len(matrices)
    for piece in range(len(continued) - 1, -1, -1):
        total = zero(entries[piece, 0])
        for i in range(states):
            onward = zero(total) if continued[piece] else load(entries[piece, i])
            for j in range(states if continued[piece] else 0):
                ahead = _evidence(logs[piece + 1], j, total) * entries[piece, j]
                onward += matrices[i, piece, j] * ahead
            own = reciprocal(_evidence(logs[piece], i, total))  # zero if the row rules i out
            exits[piece, i] = tidy(matrices[i, piece, states] * onward * own)
            total += exits[piece, i]
        for i in range(states):
            exits[piece, i] = tidy(exits[piece, i] * reciprocal(total))
            if piece and continued[piece - 1]:
                entries[piece - 1, i] = load(exits[piece, i])


@inlined
def _evidence(logs: Floats, state: int, like: Any) -> Any:
    peak = -math.inf
    for value in logs:
        peak = maximum(value, peak)
    return exp(0.0 if math.isnan(logs[state]) or peak == -math.inf else logs[state] - peak, like)
