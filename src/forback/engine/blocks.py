"""One task's evidence in scratch memory, and the sweeps over it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from forback.engine.arithmetic import Floats, Number, Numbers
from forback.engine.evidence import InvalidEvidenceError, gather, weigh, weigh_ends
from forback.engine.lanes import WIDTH, Lanes
from forback.engine.memory import Scratch
from forback.engine.operators import MOST_PADDING, Operator, Small
from forback.engine.pieces import Task
from forback.engine.problem import Problem
from forback.engine.sweep import sweep
from forback.engine.threads import run_all

Result = TypeVar("Result")

NO_FLOATS: Floats = np.empty((0, 1))
_FLOATS = Lanes.dtype(WIDTH)


@dataclass(slots=True)
class Flow:
    """The messages that enter and leave each piece in one direction. See `sweep`."""

    backward: bool
    entries: Numbers
    exits: Numbers
    log_likelihoods: Floats


class _OutOfRangeError(Exception):
    """The block must be redone in a wider arithmetic."""


class Block:
    """The evidence of a task, (steps, K) with a piece in each lane, in one kind of number."""

    def __init__(
        self, problem: Problem, task: Task, number: type[Number], scratch: Scratch
    ) -> None:
        self.problem, self.number, self.scratch = problem, number, scratch
        self.groups, self.steps, self.width = _, steps, width = task
        self.states = states = problem.chain.states
        self.dtype = dtype = number.dtype(width)
        self.work = scratch.array((3, states + MOST_PADDING), dtype)
        self.peaks = scratch.array((steps,), Lanes.dtype(width))
        spare_rows = WIDTH // states + 1  # the last run of states reads past its row
        self.evidence = scratch.array((steps + spare_rows, states), dtype)
        self.no_messages = self.evidence[:0]
        shape = steps * width // WIDTH, states
        if width > 1 and len(number.parts) == 1:  # weighing in place spares the caches
            self._weigh(np.ndarray(shape, _FLOATS, self.evidence))
        else:
            self._weigh(scratch.array(shape, _FLOATS))

    def _weigh(self, logs: Numbers) -> None:
        problem = self.problem
        if problem.score is None:
            gather(problem.data, self.groups, logs)
        else:
            observed = self.scratch.array((len(logs), problem.data.shape[1]), _FLOATS)
            gather(problem.data, self.groups, observed)
            problem.score(observed, logs)
        invalid, faint = weigh(logs, self.evidence, self.peaks)
        if invalid:
            raise InvalidEvidenceError
        self._faint = faint or self.problem.chain.transitions.has_faint_weight
        if (end := self.problem.end) is not None:
            weigh_ends(self.groups, end.row(self.number), self.evidence)
            self._faint = self._faint or end.has_faint_weight

    def messages(self, flow: Flow) -> Numbers:
        """Sweep, and keep the message at every step."""
        operator = self._operator(flow)
        padding = 0 if self.width > 1 or type(operator) is Small else -self.states % WIDTH
        messages = self.scratch.array((self.steps, self.states + padding), self.dtype)
        self._sweep(operator, flow, messages)
        return messages

    def carry(self, *flows: Flow) -> None:
        """Sweep for the exits and likelihoods alone."""
        for flow in flows:
            self._sweep(self._operator(flow), flow, self.no_messages)

    def arrivals(self) -> Numbers:
        return self.problem.chain.transitions.table(self.number)

    def _operator(self, flow: Flow) -> Operator:
        return self.problem.chain.transitions.operator(self.number, self.width, flow.backward)

    def _sweep(self, operator: Operator, flow: Flow, messages: Numbers) -> None:
        if not sweep(
            operator,
            flow.backward,
            self.groups,
            self.evidence,
            self.peaks,
            self._faint,
            flow.entries,
            messages,
            flow.exits,
            flow.log_likelihoods,
            self.work,
        ):
            raise _OutOfRangeError


def run_block(problem: Problem, job: Callable[[Block], Result], task: Task) -> Result:
    """Run `job` on a task's block, in the first arithmetic whose range suffices."""
    for number in problem.arithmetic:
        scratch = Scratch.borrow()
        try:
            return job(Block(problem, task, number, scratch))
        except _OutOfRangeError:
            continue
        finally:
            scratch.give_back()
    raise AssertionError("the last arithmetic cannot fail")


def run_blocks(problem: Problem, tasks: list[Task], job: Callable[[Block], Result]) -> list[Result]:
    return run_all(partial(run_block, problem, job), tasks)
