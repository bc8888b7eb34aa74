"""The messages that run against a walk through the data, from few stored ones."""

import math

import numpy as np

from forback.engine.arithmetic import Numbers
from forback.engine.blocks import carry_each
from forback.engine.planning import SEAM_TOLERANCE, widest_gap
from forback.engine.problem import Problem
from forback.engine.solving import Solver

_FIRST_HORIZON = 64
_FEW_STATES = 8


class Checkpoints:
    """Gives the messages of one direction at seams `spacing` rows apart, in the other order.

    With a slot for every seam that costs one sweep. With log n slots it is the island algorithm,
    at log n sweeps. With none, each message is swept anew from the end of its sequence.
    """

    def __init__(
        self, problem: Problem, backward: bool, spacing: int, stride: int, slots: int
    ) -> None:
        self._problem, self._backward, self._onward = problem, backward, -1 if backward else 1
        self._spacing, self._stride, self._slots = spacing, stride, slots
        self._horizon = _FIRST_HORIZON
        self._stored: list[tuple[int, Numbers | None]] = []

    def at(self, row: int) -> Numbers | None:
        """None if no sequence is cut there."""
        problem, stored, onward = self._problem, self._stored, self._onward
        first, stop = problem.bounds_at(row)
        if row in (first, stop):
            return None
        while stored and not (first < stored[-1][0] < stop and onward * (row - stored[-1][0]) >= 0):
            stored.pop()
        known, message = stored[-1] if stored else (stop if self._backward else first, None)
        if (distance := abs(row - known)) > self._spacing:
            effort = self._spacing / 2 if self._slots else distance / 4
            limits = effort, self._stride, self._horizon
            if proof := forgotten(problem, row, self._backward, *limits):
                message, self._horizon = proof
                return message
        while known != row:
            seams = _seams_to_leave(
                -(-abs(row - known) // self._spacing), self._slots - len(stored)
            )
            target = row - onward * seams * self._spacing
            message = carry(problem, known, target, message, self._stride)
            if (known := target) != row:
                stored.append((known, message))
        return message


def _seams_to_leave(seams: int, slots: int) -> int:
    """How many seams to leave beyond the next checkpoint, by Griewank's binomial rule."""
    if not slots:
        return 0
    sweeps = 1
    while math.comb(slots + 1 + sweeps, sweeps) <= seams:
        sweeps += 1
    return min(math.comb(slots + sweeps, sweeps), seams) - 1


def carry(problem: Problem, row: int, target: int, message: Numbers | None, stride: int) -> Numbers:
    """The message at `target`, from that at `row` or from the end of a sequence that lies there."""
    backward = target < row
    for here in range(row, target, -stride if backward else stride):
        if backward:
            part = problem.part(max(here - stride, target), here, future=message)
        else:
            part = problem.part(here, min(here + stride, target), past=message)
        message = Solver(part, exits=True).carry(backward)
    assert message is not None
    return message


def forgotten(
    problem: Problem,
    row: int,
    backward: bool,
    effort: float,
    stride: int,
    horizon: int = _FIRST_HORIZON,
) -> tuple[Numbers, int] | None:
    """The message at a row from the steps nearby, if they prove that further ones do not matter.

    The true message is a mixture of those swept from each single state at the horizon. Where all of
    those agree, so does it. This sweeps at most about `effort` rows, and also returns the horizon
    that sufficed.
    """
    states = problem.chain.states
    first, stop = problem.bounds_at(row - (not backward))
    reach = min(stop - 1 - row if backward else row - first - 1, effort / states)
    if not problem.is_linear or states > max(stride // 4, _FEW_STATES):
        return None
    while horizon <= reach:
        messages, origin = problem.exact.array(np.eye(states)), row if backward else row - horizon
        for done in range(0, horizon, stride)[:: -1 if backward else 1]:
            steps = min(stride, horizon - done)
            part = problem.part(origin + done, origin + done + steps)
            messages = carry_each(part, np.zeros(states, np.int64), steps, backward, messages)
        possible = messages[np.isfinite(problem.exact.logs(messages)).any(axis=1)]
        if not len(possible):
            return messages[:1], horizon
        if widest_gap(possible, possible[:1].repeat(len(possible), axis=0)) <= SEAM_TOLERANCE:
            return possible[:1], horizon
        horizon *= 3
    return None
