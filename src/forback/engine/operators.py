"""Transition operators: push a vector through one step of the chain, in any arithmetic."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers, Number, Numbers, zero
from forback.engine.compiling import INLINED, compiled_methods, inlined
from forback.engine.lanes import REGISTER, WIDTH, Lanes, Table
from forback.engine.tracing import (
    any_lane,
    clip,
    lane_max,
    load_run,
    maximum,
    run_length,
    run_offsets,
    run_sum,
    store_run,
    take,
    traced,
    where,
    widened,
)

MOST_PADDING = 4 * REGISTER
"""A push or a sweep may touch this many elements past the last state."""


@compiled_methods
class Operator(Protocol):
    def push(self, t: int, vector: Numbers, out: Numbers) -> None:
        """out[j] = sum over i of vector[i] * weight[i, j], for the move from step t of a block.

        For a run before the first state and after the last, `vector` must hold zeros. Past the
        last state, `out` may be given them.
        """

    def __getitem__(self, field: int, /) -> Any:
        """The first field holds the weights."""


class Small(NamedTuple):
    """A matrix whose size is compiled in, so that a message never leaves the registers."""

    rows: Numbers

    def push(self, t: int, vector: Numbers, out: Numbers) -> None:
        whole = load_run(vector[0], _outer(self.rows[0, 0], vector[0]))
        store_run(out[0], _product(self.rows, 0, 0, whole, vector[0]))


class Dense(NamedTuple):
    """The matrix in panels of a few columns, whose sums fill the registers."""

    panels: Numbers

    def push(self, t: int, vector: Numbers, out: Numbers) -> None:
        run = widened(vector[0])
        stride = run_length(run, vector[0])
        for panel in range(len(self.panels)):
            totals = _product(self.panels, panel, 0, load_run(vector[0], run), vector[0])
            for i in range(stride, self.panels.shape[1], stride):
                totals += _product(self.panels, panel, i, load_run(vector[i], run), vector[0])
            store_run(out[panel * run_length(totals, out[0])], totals)


class Sparse(NamedTuple):
    """For each state, or each run of them, the moves that lead to it. See `Pattern.runs`."""

    weights: Numbers
    bounds: NDArray[np.uintp]
    sources: Integers

    def push(self, t: int, vector: Numbers, out: Numbers) -> None:
        for j in range(len(self.bounds) - 1):
            first = self.bounds[j]
            total = _stretch(vector, self.sources[first], self.weights[first])
            for entry in range(first + np.uintp(1), self.bounds[j + 1]):
                total += _stretch(vector, self.sources[entry], self.weights[entry])
            store_run(out[j * run_length(total, out[0])], total)


class PerStep(NamedTuple):
    """The flattened matrix that leaves each step. A last run of states reads past its row."""

    moves: Numbers
    states: int
    backward: bool

    def push(self, t: int, vector: Numbers, out: Numbers) -> None:
        blank, states = zero(widened(vector[0])), self.states
        stride, offsets = run_length(blank, vector[0]), run_offsets(blank, vector[0])
        if self.backward:
            matrix = self.moves[maximum(t - 1, 0)]
            for i in range(states):
                totals = blank
                for j in range(0, states, stride):
                    terms = load_run(vector[j], blank) * load_run(matrix[i * states + j], blank)
                    totals += where((offsets < states - j) | (stride == 1), terms, blank)
                out[i] = run_sum(totals, vector[0])
        else:
            matrix = self.moves[t]
            for j in range(0, states, stride):
                totals = blank
                for i in range(states):
                    totals += vector[i] * load_run(matrix[i * states + j], blank)
                store_run(out[j], totals)


def state_runs(operator: Operator, evidence: Numbers) -> tuple[int, Any]:
    """Where runs of states stop, and zeros for one run: the states that a sweep takes at once."""
    raise NotImplementedError("only kernels call this")


@overload(state_runs, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _state_runs(operator: Any, evidence: Any) -> Any:
    def all_at_once(operator: Small, evidence: Numbers) -> Any:
        run = zero(_outer(operator.rows[0, 0], evidence[0, 0]))
        return run_length(run, evidence[0, 0]), run

    def filling_the_lanes(operator: Operator, evidence: Numbers) -> Any:
        return evidence.shape[1], zero(widened(evidence[0, 0]))

    return all_at_once if operator.instance_class is Small else filling_the_lanes


def padded_states(operator: Operator, states: int, width: int) -> int:
    """The states, and whatever more their last run covers."""
    if type(operator) is Small:
        return operator.rows.size
    return states + (-states % WIDTH if width == 1 else 0)


def _times_each(weights: Number, value: Number) -> Number:
    """Each weight times all the lanes of `value`, side by side in one long packet."""
    width = weights.width * value.width
    return weights.pick([lane // value.width for lane in range(width)]) * value.repeated(width)


_outer = traced(_times_each)


@traced
def _stretch(vector: Table, first: Lanes, weights: Number) -> Number:
    """The states from `first` on, which may lie before the array, each times its weight."""
    cell = vector.corner.moved(first * vector.strides[0])
    product: Number = cell.load_run(_times_each(weights, cell.load())) * weights
    return product


@traced
def _product(panels: Table, panel: Lanes, first: Lanes, run: Number, cell: Number) -> Number:
    """What a run of states, from the `first` on, sends to the columns of a panel."""
    states = [run.pick(range(i, i + cell.width)) for i in range(0, run.width, cell.width)]
    terms = [_times_each(panels.cell(panel, first + i).load(), x) for i, x in enumerate(states)]
    chains = 2 if cell.width == 1 else 1  # a lone lane waits for each sum, so it keeps two going
    return reduce(add, (reduce(add, terms[i::chains]) for i in range(min(chains, len(terms)))))


@compiled_methods
class Arrivals(Protocol):
    """The moves into a state, for walking a path backwards. Where it `ends`, every state counts."""

    def source_count(self, state: Any, ends: Any, states: int) -> int:
        """How many sources to try, for the lane that has the most."""

    def source(self, state: Any, ends: Any, n: int) -> Any: ...

    def move(self, t: Any, state: Any, n: int) -> Any:
        """The weight of leaving step t from the nth source; zero if there are not so many."""

    def __getitem__(self, field: int, /) -> Any: ...


class AllArrivals(NamedTuple):
    """The flattened matrices: one for each step, or one for all."""

    table: Numbers
    source_stride: int
    target_stride: int

    def source_count(self, state: Any, ends: Any, states: int) -> int:
        return states

    def source(self, state: Any, ends: Any, n: int) -> Any:
        return n

    def move(self, t: Any, state: Any, n: int) -> Any:
        entry = n * self.source_stride + state * self.target_stride
        return take(self.table, clip(t, len(self.table)), entry)


class ListedArrivals(NamedTuple):
    """Each array is one row. The last source and weight stand for no move."""

    bounds: Integers
    sources: Integers
    weights: Numbers

    def source_count(self, state: Any, ends: Any, states: int) -> int:
        counts = take(self.bounds, 0, state + 1) - take(self.bounds, 0, state)
        return states if any_lane(ends) else lane_max(counts)

    def source(self, state: Any, ends: Any, n: int) -> Any:
        return where(ends, n, take(self.sources, 0, _place(self, state, n)))

    def move(self, t: Any, state: Any, n: int) -> Any:
        return take(self.weights, 0, _place(self, state, n))


@inlined
def _place(arrivals: ListedArrivals, state: Any, n: int) -> Any:
    place = take(arrivals.bounds, 0, state) + n
    return where(place < take(arrivals.bounds, 0, state + 1), place, arrivals.sources.shape[1] - 1)
