"""Transition operators: push a vector through one step of the chain, in any arithmetic."""

from collections.abc import Callable
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from forback.engine.arithmetic import FAINT, Floats, Number, Numbers, Wide, zero
from forback.engine.compiling import INLINED, compiled_methods
from forback.engine.lanes import REGISTER, WIDTH, Lanes, Table
from forback.engine.memory import aligned_empty
from forback.engine.tracing import clip, load_run, run_length, store_run, take, traced

MOST_PADDING = 4 * REGISTER
"""A push or a sweep may touch this many elements past the last state."""

_MOST_SMALL = 8  # each size is compiled on its own


@compiled_methods
class Operator(Protocol):
    def push(self, rows: Lanes, vector: Numbers, out: Numbers) -> None:
        """out[j] = sum over i of vector[i] * weight[i, j], for the move that leaves `rows`.

        Past the last state, `vector` must hold zeros and `out` may be given them.
        """

    def __getitem__(self, field: int, /) -> Any: ...


class Small(NamedTuple):
    """A matrix whose size is compiled in, so that a message never leaves the registers."""

    rows: Numbers

    def push(self, rows: Lanes, vector: Numbers, out: Numbers) -> None:
        whole = load_run(vector[0], _outer(self.rows[0, 0], vector[0]))
        store_run(out[0], _product(self.rows, 0, 0, whole, vector[0]))


class Dense(NamedTuple):
    """The matrix in panels of a few columns, whose sums fill the registers."""

    panels: Numbers

    def push(self, rows: Lanes, vector: Numbers, out: Numbers) -> None:
        run = _full_width(vector[0])
        stride = run_length(run, vector[0])
        for panel in range(len(self.panels)):
            totals = _product(self.panels, panel, 0, load_run(vector[0], run), vector[0])
            for i in range(stride, self.panels.shape[1], stride):
                totals += _product(self.panels, panel, i, load_run(vector[i], run), vector[0])
            store_run(out[panel * run_length(totals, out[0])], totals)


class Sparse(NamedTuple):
    """For each target state, the states that lead to it. If none does, it lists a zero."""

    bounds: NDArray[np.uintp]
    sources: NDArray[np.uintp]
    weights: Numbers

    def push(self, rows: Lanes, vector: Numbers, out: Numbers) -> None:
        for j in range(len(self.bounds) - 1):
            first = self.bounds[j]
            total = vector[self.sources[first]] * self.weights[first]
            for entry in range(first + np.uintp(1), self.bounds[j + 1]):
                total += vector[self.sources[entry]] * self.weights[entry]
            out[j] = total


class PerStep(NamedTuple):
    """A flattened matrix for each row. Other strides and a lag read it backwards."""

    matrices: Numbers
    states: int
    source_stride: int
    target_stride: int
    lag: int

    def push(self, rows: Lanes, vector: Numbers, out: Numbers) -> None:
        steps = clip(rows - self.lag, len(self.matrices))
        for j in range(self.states):
            total = zero(vector[0])
            for i in range(self.states):
                entry = i * self.source_stride + j * self.target_stride
                total += vector[i] * take(self.matrices, steps, entry)
            out[j] = total


def state_runs(operator: Operator, evidence: Numbers) -> tuple[int, Any]:
    """Where runs of states stop, and zeros for one run: the states that a sweep takes at once."""
    raise NotImplementedError("only kernels call this")


@overload(state_runs, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _state_runs(operator: Any, evidence: Any) -> Any:
    def all_at_once(operator: Small, evidence: Numbers) -> Any:
        run = zero(_outer(operator.rows[0, 0], evidence[0, 0]))
        return run_length(run, evidence[0, 0]), run

    def filling_the_lanes(operator: Operator, evidence: Numbers) -> Any:
        return evidence.shape[1], zero(_full_width(evidence[0, 0]))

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
_full_width = traced(lambda number: number.repeated(WIDTH))


@traced
def _product(panels: Table, panel: Lanes, first: Lanes, run: Number, cell: Number) -> Number:
    """What a run of states, from the `first` on, sends to the columns of a panel."""
    states = [run.pick(range(i, i + cell.width)) for i in range(0, run.width, cell.width)]
    terms = [_times_each(panels.cell(panel, first + i).load(), x) for i, x in enumerate(states)]
    chains = 2 if cell.width == 1 else 1  # a lone lane waits for each sum, so it keeps two going
    return reduce(add, (reduce(add, terms[i::chains]) for i in range(min(chains, len(terms)))))


class Transitions:
    """Non-negative weights, (K, K) or one such matrix a step, and the operators that apply them."""

    def __init__(self, weights: Floats) -> None:
        self.states: int = weights.shape[-1]
        self.varies = weights.ndim == 3
        self.matrices = weights.reshape(-1, self.states, self.states)
        if not len(self.matrices):  # one step uses no matrix, but kernels expect one to exist
            self.matrices = np.ones((1, self.states, self.states))
        self._prepared: dict[Any, Any] = {}

    @cached_property
    def has_faint_weight(self) -> bool:
        return bool(((self.matrices > 0) & (self.matrices < FAINT)).any())

    @cached_property
    def allowed(self) -> NDArray[np.bool_]:
        """(K, K): the moves that ever have weight."""
        return np.asarray(self.matrices.any(axis=0))

    @cached_property
    def is_one_way(self) -> bool:
        """Whether some state cannot be reached from some other, as in a left-to-right chain."""
        return not (_reaches_all(self.allowed) and _reaches_all(self.allowed.T))

    @cached_property
    def lone_cost(self) -> float:
        """Roughly the nanoseconds that a step of a lone piece takes, with its evidence."""
        dense = self.states**2 * min(max(self.states / 3000, 1 / 40), 1 / 8)  # it outgrows caches
        return 10 + 1.3 * self.states + min(dense, int(self.allowed.sum()) / 2)

    @cached_property
    def lane_cost(self) -> float:
        """The same for each piece in a full group."""
        return 1 + 1.2 * self.states + min(self.states**2, 3 * int(self.allowed.sum())) / 50

    def table(self, number: type[Number]) -> Numbers:
        """The matrices as numbers, one a row. Column j * K + i is the move from i to j."""
        arrivals = self.matrices.transpose(0, 2, 1)
        table: Numbers = self._once(
            number, lambda: number.array(arrivals).reshape(len(arrivals), -1)
        )
        return table

    def operator(self, number: type[Number], width: int, backward: bool) -> Operator:
        """The quickest operator for this arithmetic and number of lanes."""
        key = number, width, backward
        operator: Operator = self._prepared.get(key) or self._once(key, lambda: self._build(*key))
        return operator

    def _once(self, key: Any, build: Callable[[], Any]) -> Any:
        if key not in self._prepared:
            self._prepared[key] = build()
        return self._prepared[key]

    def _build(self, number: type[Number], width: int, backward: bool) -> Operator:
        states = self.states
        if self.varies:
            strides = (states, 1) if backward else (1, states)
            return PerStep(self.table(number), states, *strides, int(backward))
        matrix = self.matrices[0].T if backward else self.matrices[0]
        # Eight registers of sums hide the latency of a multiply-add; a wide sum takes two.
        columns = min(8 * REGISTER // width, MOST_PADDING) // len(number.parts)
        if width == 1 and states <= columns // 2:
            columns = max(columns // 2, min(columns, 2 * _MOST_SMALL))
        if states <= min(columns, _MOST_SMALL) and (number is not Wide or width == 1):
            size = states if width > 1 else 1 << (states - 1).bit_length()  # a whole register
            return Small(_panels(matrix, number, size, size))
        # Cost of a listed weight, in units of one in a panel.
        listed_cost = (1.2 if number is Wide else 3) * (REGISTER if width == 1 else 1)
        if listed_cost * self.allowed.sum() < states * -(-states // columns) * columns:
            return _sparse(matrix, number)
        return Dense(_panels(matrix, number, WIDTH // width, columns))


def _reaches_all(allowed: NDArray[np.bool_]) -> bool:
    reached = newest = np.arange(len(allowed)) == 0
    while newest.any():
        newest = allowed[newest].any(axis=0) & ~reached
        reached = reached | newest
    return bool(reached.all())


def _panels(matrix: Floats, number: type[Number], rows: int, columns: int) -> Numbers:
    states = len(matrix)
    padded = np.zeros((states + -states % rows, states + -states % columns))
    padded[:states, :states] = matrix
    weights = padded.reshape(len(padded), -1, columns).transpose(1, 0, 2)
    panels = aligned_empty(weights.shape[:2], number.dtype(columns))
    for name, part in zip(number.parts, number.parts_of(weights), strict=True):
        panels[name] = part
    return panels


def _sparse(matrix: Floats, number: type[Number]) -> Sparse:
    listed = matrix.T > 0
    listed[:, 0] |= ~listed.any(axis=1)
    targets, sources = np.nonzero(listed)
    bounds = np.searchsorted(targets, np.arange(len(matrix) + 1))
    weights = number.array(matrix[sources, targets])
    return Sparse(bounds.astype(np.uintp), sources.astype(np.uintp), weights)
