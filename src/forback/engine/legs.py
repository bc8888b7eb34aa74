"""Solve a problem some rows at a time, so that working memory does not grow with its length."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats
from forback.engine.checkpoints import Checkpoints
from forback.engine.inversion import Inverter
from forback.engine.lanes import WIDTH
from forback.engine.pieces import CACHED_VALUES
from forback.engine.problem import Pilot, Problem
from forback.engine.rows import MOST_AT_ONCE
from forback.engine.solving import Solver

_FOR_SEAMS = 32 << 20
_SEAM = 1400  # bytes beside its messages
_SEQUENCE = 200  # the same
_MOST_SEQUENCES = 1 << 14
_LARGEST_BLOCK = 30 << 20  # malloc reuses blocks up to about this size, which spares page faults
_AMPLE = 256 << 10  # bytes for each state that leave room to cut a leg into pieces
_SCRATCH = 80  # bytes for each state-step, in wide numbers
_CHECKPOINT = 400  # bytes beside its numbers
_SHORTEST_CARRY = 256  # state-steps; they take less memory than the bookkeeping does
_INVERTED_ROWS = 16
_SURELY_SMALL = 1 << 19  # rows times states squared
_ALL = slice(None)


class Budget(NamedTuple):
    rows: int
    """In each leg."""
    slots: int
    """The most checkpoints to keep."""
    room: int
    threads: int | None = None
    sequences: int = _MOST_SEQUENCES
    """The most in a leg."""
    inverts: bool = False

    @staticmethod
    def usual(problem: Problem) -> "Budget":
        """Legs as long as a few tens of megabytes allow."""
        states, rows = problem.chain.states, problem.rows
        piece = max(CACHED_VALUES // (WIDTH * states), 64)
        most = min(
            piece * max(_FOR_SEAMS // (64 * states + _SEAM), 2 * WIDTH),
            MOST_AT_ONCE // _made_for_each_row(problem),
        )
        count = math.ceil(rows / max(most, 1))
        return Budget(math.ceil(rows / count), _FOR_SEAMS // (16 * states) + 8, problem.room)

    @staticmethod
    def within(problem: Problem, memory: int) -> "Budget":
        """For smoothing in so many bytes, which also hold two blocks of results."""
        states, usual = problem.chain.states, Budget.usual(problem)
        width = states + problem.data.shape[1] + problem.chain.transitions.columns
        for_each_row = 16 * (states + _made_for_each_row(problem))
        sequences = min(max(memory // 8 // (64 * states + _SEQUENCE), 1), _MOST_SEQUENCES)
        slots = memory // 8 // (16 * states + _CHECKPOINT)
        if memory < _AMPLE * width:
            rows = memory * 3 // 4 // (for_each_row + 2 * _SCRATCH * width)
            return Budget(min(max(rows, 1), usual.rows), slots, max(rows, 1) * states, 1, sequences)
        rows = min(memory // 2 // for_each_row, _LARGEST_BLOCK // (8 * states), usual.rows)
        values = memory * 3 // 8 // _SCRATCH * states // width
        room = min(values // 2, max(4 * CACHED_VALUES, 2048 * states), problem.room)
        return Budget(max(rows, 1), slots, room, values // room, sequences)

    @staticmethod
    def inverting(problem: Problem) -> "Budget":
        return Budget(
            _INVERTED_ROWS, 0, _INVERTED_ROWS * WIDTH * problem.chain.states, 1, inverts=True
        )


def _made_for_each_row(problem: Problem) -> int:
    """The encoded values that a leg may have to make for each row."""
    return 1 if isinstance(problem.data, np.ndarray) else int(problem.data.shape[1])


class Legs:
    """Iterating gives each leg's rows and a solver, which must be run before the next is taken.

    One message travels on from leg to leg. If the job needs the opposing one too, that comes from
    checkpoints. Traces and inversion go from the last leg to the first.
    """

    log_likelihoods: Floats
    """Each sequence's, over the legs so far."""

    def __init__(
        self,
        problem: Problem,
        both_ways: bool = False,
        traces: bool = False,
        budget: Budget | None = None,
        exits: bool = False,
    ) -> None:
        self._problem, self._budget, self._options = problem, budget, (both_ways, traces)
        self._exits = exits

    def __iter__(self) -> Iterator[tuple[slice, Solver]]:
        problem, budget = self._problem, self._budget
        if budget is None and not self._exits and _fits_one_leg(problem):
            yield _ALL, (solver := Solver(problem, *self._options))
            self.log_likelihoods = solver.log_likelihoods()
        else:
            yield from self._walk(budget or Budget.usual(problem))

    def _walk(self, budget: Budget) -> Iterator[tuple[slice, Solver]]:
        both_ways, traces = self._options
        pilot = self._problem.pilot or Pilot()
        problem = replace(self._problem, room=budget.room, threads=budget.threads, pilot=pilot)
        backward = traces or budget.inverts
        stride = max(budget.rows, _SHORTEST_CARRY // problem.chain.states)
        stored = Checkpoints(problem, not backward, budget.rows, stride, budget.slots)
        opposing = Inverter(problem, stored) if budget.inverts else stored
        self.log_likelihoods, message = np.zeros(len(problem.lengths)), None
        for first, stop in _spans(problem, budget, -1 if backward else 1):
            if backward:
                part = problem.part(first, stop, opposing.at(first), message)
            else:
                part = problem.part(first, stop, message, opposing.at(stop) if both_ways else None)
            yield slice(first, stop), (solver := Solver(part, both_ways, traces, exits=True))
            totals, sequence = solver.log_likelihoods(), problem.sequence_at(first)
            self.log_likelihoods[sequence : sequence + len(totals)] += totals
            message = solver.exit(backward)


def _spans(problem: Problem, budget: Budget, onward: int) -> Iterator[tuple[int, int]]:
    """Evenly spaced, as checkpoints need, with further stops among very many sequences."""
    for first in range(0, problem.rows, budget.rows)[::onward]:
        stop = min(first + budget.rows, problem.rows)
        within = problem.firsts[problem.sequence_at(first) : problem.sequence_at(stop - 1) + 1]
        bounds = first, *within[budget.sequences :: budget.sequences].tolist(), stop
        yield from list(pairwise(bounds))[::onward]


def _fits_one_leg(problem: Problem) -> bool:
    if type(data := problem.data) is not np.ndarray:
        return False
    surely = len(data) * problem.chain.states**2 < _SURELY_SMALL  # this spares small calls the rest
    if surely or len(problem.lengths) > _MOST_SEQUENCES:
        return surely
    return Budget.usual(problem).rows >= problem.rows
