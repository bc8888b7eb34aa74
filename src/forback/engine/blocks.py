"""One task's evidence in scratch memory, and the sweeps over it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from forback.engine.arithmetic import Floats, Integers, Number, Numbers
from forback.engine.compiling import Variants
from forback.engine.evidence import InvalidEvidenceError, gather, weigh, weigh_ends
from forback.engine.lanes import FLOATS, WIDTH, Lanes
from forback.engine.lookup import Lookup
from forback.engine.memory import Scratch
from forback.engine.operators import (
    MOST_PADDING,
    AllArrivals,
    Arrivals,
    Operator,
    PerStep,
    padded_states,
)
from forback.engine.pieces import Pieces, Task, make_tasks
from forback.engine.problem import Problem
from forback.engine.sweep import sweep
from forback.engine.threads import run_all

Result = TypeVar("Result")

NO_FLOATS: Floats = np.empty((0, 1))
_sweeps = Variants(sweep)


@dataclass(slots=True)
class Flow:
    """The messages that enter and leave each piece in one direction. See `sweep`.

    The arrays must be contiguous, and the messages in the problem's exact numbers.
    """

    backward: bool
    entries: Numbers
    exits: Numbers
    log_likelihoods: Floats


class OutOfRangeError(Exception):
    """The block must be redone in a wider arithmetic."""


class Block:
    """The evidence of a task, (steps, K) with a piece in each lane, in one kind of number."""

    def __init__(
        self, problem: Problem, task: Task, number: type[Number], scratch: Scratch
    ) -> None:
        self.problem, self.number, self.scratch = problem, number, scratch
        self.groups, self.steps, self.width = _, steps, width = task
        self._transitions = problem.chain.transitions
        self.states = states = problem.chain.states
        self.dtype = dtype = number.dtype(width)
        self.work = scratch.array((3, states + MOST_PADDING), dtype)
        self.no_messages = self.work[:0]
        invalid, faint = self._weigh(steps * width // WIDTH)
        if invalid:
            raise InvalidEvidenceError
        self._weigh_chain(task, faint)

    def _weigh_chain(self, task: Task, faint_evidence: bool) -> None:
        """Make the moves, and count the ends as evidence."""
        self.moves, faint_moves = self._transitions.weigh(task, self.number, self.scratch)
        """If the transitions vary, the flattened matrix that leaves each step."""
        self._faint = faint_evidence or faint_moves
        if (end := self.problem.end) is not None:
            weigh_ends(self.groups, end.row(self.number), self.evidence)
            self._faint = self._faint or end.has_faint_weight

    def _weigh(self, packets: int) -> tuple[bool, bool]:
        """Make `evidence` and `peaks`. Return whether any of it is invalid, and is faint."""
        self.peaks = self.scratch.array((self.steps,), Lanes.dtype(self.width))
        spare_rows = WIDTH // self.states + 1  # the last run of states reads past its row
        self.evidence = self.scratch.array((self.steps + spare_rows, self.states), self.dtype)
        data, score, shape = self.problem.data, self.problem.score, (packets, self.states)
        if score is not None:
            self.observed = self.scratch.array((packets, data.shape[1]), FLOATS)
            gather(data, self.groups, self.observed)
        if isinstance(score, Lookup):
            return score.weigh(self.observed, self.number, self.evidence, self.peaks)
        in_place = self.width > 1 and len(self.number.parts) == 1  # it spares the caches
        logs = (
            np.ndarray(shape, FLOATS, self.evidence)
            if in_place
            else self.scratch.array(shape, FLOATS)
        )
        if score is None:
            gather(data, self.groups, logs)
        else:
            score(self.observed, logs)
        flags: tuple[bool, bool] = weigh(logs, self.evidence, self.peaks)
        return flags

    def messages(self, flow: Flow) -> Numbers:
        """Sweep, and keep the message at every step."""
        operator = self._operator(flow.backward)
        columns = padded_states(operator, self.states, self.width)
        messages = self.scratch.array((self.steps, columns), self.dtype)
        self._sweep(operator, flow, messages)
        return messages

    def carry(self, *flows: Flow) -> None:
        """Sweep for the exits and likelihoods alone."""
        for flow in flows:
            self._sweep(self._operator(flow.backward), flow, self.no_messages)

    def arrivals(self) -> Arrivals:
        if self.moves is not None:
            return AllArrivals(self.moves, self.states, 1)
        return self._transitions.arrivals(self.number)

    def _operator(self, backward: bool) -> Operator:
        if self.moves is not None:
            return PerStep(self.moves, self.states, backward)
        return self._transitions.operator(self.number, self.width, backward)

    def _sweep(self, operator: Operator, flow: Flow, messages: Numbers) -> None:
        inputs = operator, flow.backward, self.groups, self.evidence, self.peaks, self._faint
        arguments = *inputs, flow.entries, messages, flow.exits, flow.log_likelihoods, self.work
        if not _sweeps((type(operator), operator[0].dtype, self.dtype), *arguments):
            raise OutOfRangeError


def run_block(problem: Problem, job: Callable[[Block], Result], task: Task) -> Result:
    """Run `job` on a task's block, in the first arithmetic whose range suffices."""
    for number in problem.arithmetic:
        scratch = Scratch.borrow()
        try:
            return job((problem.block_type or Block)(problem, task, number, scratch))
        except OutOfRangeError:
            continue
        finally:
            scratch.give_back()
    raise AssertionError("the last arithmetic cannot fail")


def run_blocks(
    problem: Problem, pieces: Pieces, job: Callable[[Block], Any], only: Integers | None = None
) -> None:
    run_all(partial(run_block, problem, job), make_tasks(pieces, problem, only), problem.threads)


def carry_each(
    problem: Problem, firsts: Integers, steps: int, backward: bool, messages: Numbers
) -> Numbers:
    """Carry each message between its first row and the one `steps` later. The runs may overlap."""
    count, states = messages.shape
    flow = Flow(backward, messages.copy(), np.empty((count, states + 1), messages.dtype), NO_FLOATS)
    stride = max(problem.room // (WIDTH * states), 1)
    for done in range(0, steps, stride)[:: -1 if backward else 1]:
        runs = Pieces(
            firsts + done, np.full(count, min(stride, steps - done)), np.ones(count, bool)
        )
        run_blocks(problem, runs, lambda block: block.carry(flow))
        flow.entries[:] = flow.exits[:, :states]
    return flow.entries
