"""Transitions that change from step to step. Each block makes its own, in its own lanes."""

import math
import sys
from functools import cached_property
from typing import Any

import numpy as np

from forback.engine.arithmetic import (
    FAINT,
    Floats,
    Number,
    Numbers,
    Scaled,
    Wide,
    exp,
    from_weight,
    is_faint,
    kept_whole,
    plain_exp,
)
from forback.engine.compiling import kernel
from forback.engine.evidence import InvalidEvidenceError, gather
from forback.engine.lanes import FLOATS, WIDTH
from forback.engine.memory import Scratch, require_memory
from forback.engine.operators import AllArrivals
from forback.engine.patterns import Pattern
from forback.engine.pieces import Groups, Task, lone_task
from forback.engine.threads import in_parts
from forback.engine.tracing import (
    any_lane,
    clip,
    load,
    maximum,
    minimum,
    run_length,
    run_offsets,
    spread,
    store,
    store_down,
    store_run,
    take,
    where,
    widened,
)
from forback.engine.transitions import Transitions

_MADE_AT_ONCE = 1 << 17  # weights


class Stepwise(Transitions):
    """(n, K, K): the matrix that leaves each row. From the row `rest` on, the chain stays put."""

    varies = True

    def __init__(self, given: Floats, states: int = 0, rest: int = sys.maxsize) -> None:
        # A lone step takes no move, but kernels expect one to exist.
        self._given = given if len(given) else np.ones((1, *given.shape[1:]))
        self._length, self._prepared, self.states = len(given), {}, states or given.shape[-1]
        self.columns, self._rest = self.states**2, rest
        self.is_sparse = False
        self.lone_cost = 10 + 1.3 * self.states + 1.2 * self.columns
        self.lane_cost = 1 + 1.2 * self.states + 0.7 * self.columns

    def __len__(self) -> int:
        return self._length

    def part(self, first: int, stop: int) -> "Stepwise":
        return Stepwise(self._given[first:stop], rest=self._rest - first)

    @cached_property
    def matrices(self) -> Floats:
        return self._given

    @cached_property
    def pattern(self) -> Pattern:
        first = self._given[0] > 0
        return Pattern.of(first if first.all() else np.asarray(self._given.any(axis=0)))

    @cached_property
    def is_one_way(self) -> bool:
        return len(self.pattern) < self.states**2 and self.pattern.is_one_way

    def pushed(self, probs: Floats, rows: slice) -> Floats:
        matrices = self.part(rows.start, rows.stop).matrices[: len(probs)]
        return np.einsum("ti,tij->tj", probs, np.maximum(matrices, 0))

    def _arrivals(self, number: type[Number]) -> Any:
        return AllArrivals(number.array(self.matrices.reshape(-1, self.states**2)), self.states, 1)

    def weigh(self, task: Task, number: type[Number], scratch: Scratch) -> tuple[Numbers, bool]:
        """The flattened matrix that leaves each step of a task, and whether any weight is faint."""
        shape = task.steps + WIDTH // self.states**2 + 1, self.states**2  # runs read past a row
        moves = scratch.array(shape, number.dtype(task.width))
        return moves, self._fill(task, number, scratch, moves)

    def _fill(self, task: Task, number: type[Number], scratch: Scratch, moves: Numbers) -> bool:
        matrices = self._given.reshape(len(self._given), -1)
        faint: bool = _gather_moves(matrices, self.states, self._rest, task.groups, moves)
        return faint


class Odds(Stepwise):
    """The move from i to j is proportional to exp(intercepts[i, j] + slopes[i, j] @ z).

    `z` has the covariates of the move that leaves each row.
    """

    def __init__(self, intercepts: Floats, slopes: Floats, z: Floats) -> None:
        super().__init__(z, len(intercepts))
        self.intercepts, self.slopes = np.array(intercepts, order="C"), np.array(slopes, order="C")
        self.z = self._given
        self.columns += z.shape[1]

    def part(self, first: int, stop: int) -> "Odds":
        return Odds(self.intercepts, self.slopes, self.z[first:stop])

    @cached_property
    def matrices(self) -> Floats:
        """A weight that is too small for a double is its logarithm. See `from_logs`."""
        rows, size = len(self.z), self.states**2
        require_memory(32 * rows * size, "a matrix for each step", "pass fewer steps at a time")
        moves = np.empty((rows + -rows % WIDTH, size), Scaled.dtype())

        def make(part: slice) -> None:
            task, scratch = (
                lone_task(0, part.start, part.stop - part.start, False),
                Scratch.borrow(),
            )
            if self._fill(task, Scaled, scratch, moves[part.start :]):
                self._fill(task, Wide, scratch, wide := np.empty((task.steps, size), Wide.dtype()))
                moves[part].view(float)[:] = kept_whole(Wide.logs(wide[: part.stop - part.start]))
            scratch.give_back()

        in_parts(make, rows, WIDTH * (_MADE_AT_ONCE // (WIDTH * size) + 1))
        return moves[:rows].view(float).reshape(rows, self.states, self.states)

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern.of(self.intercepts > -math.inf)

    def _fill(self, task: Task, number: type[Number], scratch: Scratch, moves: Numbers) -> bool:
        z = scratch.array((task.steps * task.width // WIDTH, self.z.shape[1]), FLOATS)
        work = (scratch.array((self.states,), kind) for kind in (FLOATS, number.dtype(WIDTH)))
        gather(self.z, task.groups, z)
        invalid, faint = _softmax(z, self.intercepts, self.slopes, *work, moves)
        if invalid:
            raise InvalidEvidenceError
        return bool(faint)


@kernel
def _gather_moves(matrices: Floats, states: int, rest: int, groups: Groups, moves: Numbers) -> bool:
    """A piece that runs alone fills the lanes with its neighbouring entries."""
    size, run = moves.shape[1], widened(moves[0, 0])
    stride, offsets = run_length(run, moves[0, 0]), run_offsets(run, moves[0, 0])
    faint = spread(False, run)
    for group in groups:
        for step in range(group.steps):
            rows = clip(group.first + step, len(matrices))
            for entry in range(0, size, stride):
                weight = take(matrices, rows, minimum(offsets + entry, size - 1))
                move, small = from_weight(weight, run), ~(weight == 0) & (weight < FAINT)
                if any_lane(small):  # it may be a logarithm
                    move = where(weight < 0, exp(weight, run), move)
                    faint |= small
                store_run(moves[group.at + step, entry], move)
            rests = group.first + step >= rest
            if any_lane(rests):
                for entry in range(size):
                    stay = spread(1.0 if entry % (states + 1) == 0 else 0.0, rests)
                    cell = moves[group.at + step, entry]
                    store(cell, where(rests, from_weight(stay, cell), load(cell)))
    return bool(any_lane(faint))


@kernel
def _softmax(
    z: Numbers, intercepts: Floats, slopes: Floats, odds: Numbers, shares: Numbers, moves: Numbers
) -> tuple[bool, bool]:
    """Return whether any odds overflow, and whether any move is faint."""
    states, stride = len(intercepts), run_length(z[0, 0], moves[0, 0])
    invalid = faint = spread(False, z[0, 0])
    for t in range(len(z)):
        for i in range(states):
            peak, total = spread(-math.inf, faint), spread(0.0, faint)
            for j in range(states):
                logit = spread(intercepts[i, j], faint)
                for c in range(z.shape[1]):
                    logit += z[t, c] * slopes[i, j, c]
                store(odds[j], logit)
                invalid |= ~(logit < math.inf)
                peak = maximum(logit, peak)
            invalid |= peak == -math.inf
            for j in range(states):
                relative = odds[j] - peak
                shares[j] = exp(relative, shares[j])
                total += plain_exp(relative)
                faint |= is_faint(relative - states)  # the total is less than exp(states)
            scale = from_weight(1.0 / total, shares[0])
            for j in range(states):
                store_down(moves, t * stride, i * states + j, shares[j] * scale)
    return any_lane(invalid), any_lane(faint)
