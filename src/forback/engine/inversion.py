"""Recover earlier forward messages by undoing steps, for as long as that is provably accurate."""

import numpy as np

from forback.engine.arithmetic import Floats, Numbers, Wide
from forback.engine.checkpoints import Checkpoints
from forback.engine.planning import SEAM_TOLERANCE
from forback.engine.problem import Problem

_MOST_ERROR = 1e-10
_SMALLEST = 1e-200  # far enough from underflow for relative errors to hold
_WORST_CONDITION = 1e12


class Inverter:
    """Gives forward messages at falling rows, like `Checkpoints`, and restarts from those."""

    def __init__(self, problem: Problem, restarts: Checkpoints) -> None:
        transitions = problem.chain.transitions
        if transitions.varies or not np.linalg.cond(transitions.matrices[0]) < _WORST_CONDITION:
            cause = "vary from step to step" if transitions.varies else "are singular"
            raise ValueError(
                f'method="inversion" cannot undo transitions that {cause}; leave it out, and pass '
                "a small memory= instead"
            )
        self._problem, self._restarts, moves = problem, restarts, transitions.matrices[0]
        self._inverse = np.linalg.inv(moves)
        self._size, self._rounding = np.abs(self._inverse), (len(moves) + 8) * np.finfo(float).eps
        self._residual = np.abs(moves @ self._inverse - np.eye(len(moves)))
        self._residual += self._rounding * moves @ self._size
        self._row, self._message, self._error = 0, np.empty(0), np.empty(0)

    def at(self, row: int) -> Numbers | None:
        first, stop = self._problem.bounds_at(row)
        with np.errstate(all="ignore"):
            if first < row < self._row < stop and self._undo(row):
                belief_sum = (self._message @ self._inverse).sum()  # sweeps leave this at 1
                return Wide.array(self._message[None] / belief_sum)
            if (found := self._restarts.at(row)) is not None:
                self._row, self._message = row, np.exp(Wide.logs(found[0]))
                self._error = 2 * SEAM_TOLERANCE * self._message
        return found

    def _undo(self, row: int) -> bool:
        """Step back to `row`, with a bound on each state's error. Return whether it is small."""
        message, error = self._message, self._error
        for logs in self._problem.logs(slice(row, self._row))[::-1]:
            belief = message @ self._inverse
            error = (error + self._rounding * message) @ self._size + abs(belief) @ self._residual
            evidence: Floats = np.exp(np.nan_to_num(logs - logs.max(), neginf=-np.inf))
            scale = evidence * (belief / evidence).sum()
            message, error = belief / scale, error / scale
            if not ((error < _MOST_ERROR * message) & (message * evidence > _SMALLEST)).all():
                return False
        self._row, self._message, self._error = row, message, error
        return True
