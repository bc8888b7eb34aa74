"""One short sequence, on arrays that are kept ready.

Planning and laying out a block take several times as long as sweeping a hundred steps. These are
the same kernels on the same numbers. Where anything is amiss they give None, and the usual way then
widens the arithmetic or finds the cause.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Integers, MaxPlus, Number, Numbers, Scaled
from forback.engine.blocks import NO_FLOATS, sweeps
from forback.engine.compiling import Variants
from forback.engine.evidence import gather, weigh, weigh_ends
from forback.engine.lanes import FLOATS, WIDTH, Lanes
from forback.engine.lookup import Lookup
from forback.engine.memory import aligned_empty
from forback.engine.operators import MOST_PADDING
from forback.engine.paths import trace_best
from forback.engine.pieces import lone_task
from forback.engine.posteriors import write_probs
from forback.engine.problem import ROOM, SUM_PRODUCT, Problem

_MOST_VALUES = 1 << 14  # rows times the states and columns
_weigh, _write_probs, _trace_best = map(Variants, (weigh, write_probs, trace_best))


class _Bench:
    """Like a `Block` of one lane, for any sequence that fits."""

    def __init__(self, number: type[Number], states: int, columns: int) -> None:
        packets, self.number = _MOST_VALUES // (states + columns) // WIDTH + 1, number
        self.exact: Any = MaxPlus if number is MaxPlus else SUM_PRODUCT[-1]
        self.observed = aligned_empty((packets, columns), FLOATS)
        self.logs = aligned_empty((packets, states), FLOATS)
        self.peaks = aligned_empty((packets * WIDTH,), Lanes.dtype())
        self.evidence = aligned_empty(((packets + 1) * WIDTH + 1, states), number.dtype())
        shape = 2, packets * WIDTH, states + -states % WIDTH
        self.forward, self.backward = aligned_empty(shape, number.dtype())
        self.work = aligned_empty((3, states + MOST_PADDING), number.dtype())
        self.exits = np.empty((1, states + 1), self.exact.dtype())
        self.no_messages, self.no_exits = self.work[:0], self.exits[:0]

    def take(self, problem: Problem) -> bool:
        """Weigh the evidence. Return whether it is valid."""
        data, score, self.chain = problem.data, problem.score, problem.chain
        self.groups, steps, _ = lone_task(0, 0, len(data), False)
        logs, observed = self.logs[: steps // WIDTH], self.observed[: steps // WIDTH]
        gather(data, self.groups, logs if score is None else observed)
        if isinstance(score, Lookup):
            invalid, faint = score.weigh(observed, self.number, self.evidence, self.peaks)
        else:
            if score is not None:
                score(observed, logs)
            invalid, faint = _weigh(self.number, logs, self.evidence, self.peaks)
        self.faint = faint or self.chain.transitions.has_faint_weight
        if (end := problem.end) is not None:
            weigh_ends(self.groups, end.row(self.number), self.evidence)
            self.faint = self.faint or end.has_faint_weight
        return not invalid

    def sweep(self, backward: bool, entry: Numbers, messages: Numbers, *ends: Any) -> Any:
        """`ends` are the exits and the log-likelihoods."""
        operator = self.chain.transitions.operator(self.number, 1, backward)
        steps = self.groups, self.evidence, self.peaks, self.faint
        kinds = type(operator), operator[0].dtype, self.work.dtype
        return sweeps(kinds, operator, backward, *steps, entry, messages, *ends, self.work)


@lru_cache(16)
def _idle(number: type[Number], states: int, columns: int) -> list[_Bench]:
    return []


def _solve(problem: Problem, number: type[Number], keeps: bool, then: Callable[..., Any]) -> Any:
    """`then(bench, rows)` after the forward sweep, and the log-likelihood."""
    data, chain = problem.data, problem.chain
    if not (
        len(problem.lengths) == 1
        and len(data) * (chain.states + data.shape[1]) <= _MOST_VALUES
        and type(data) is np.ndarray
        and problem.future is problem.block_type is None
        and problem.arithmetic is SUM_PRODUCT
        and problem.room == ROOM
        and not chain.transitions.varies
    ):
        return None
    idle, totals = _idle(number, chain.states, data.shape[1]), np.empty((1, 1))
    try:
        bench = idle.pop()
    except IndexError:
        bench = _Bench(number, chain.states, data.shape[1])
    messages = bench.forward if keeps else bench.no_messages
    entry, exits = problem.resume, bench.exits
    if entry is None:
        entry, exits = chain.start.row(bench.exact), bench.no_exits
    sound = bench.take(problem) and bench.sweep(False, entry, messages, exits, totals)
    answer = then(bench, len(data)) if sound and totals.item() > -math.inf else None
    del bench.chain  # or it would outlive its model
    idle.append(bench)
    return None if answer is None else (answer, totals[0])


def log_likelihoods(problem: Problem) -> Floats | None:
    return (found := _solve(problem, Scaled, False, lambda *_: True)) and found[1]


def beliefs(problem: Problem, smoothed: bool) -> tuple[Floats, Floats] | None:
    return _solve(problem, Scaled, True, _smoothed if smoothed else _written)


def resumed(problem: Problem, dtype: Any) -> tuple[tuple[Any, Numbers], Floats] | None:
    """The filtered rows of a problem that has a `resume`, and the message that follows them."""

    def then(bench: _Bench, rows: int) -> tuple[Any, Numbers]:
        following = bench.exits.view(float)[:, :-2].copy().view(bench.exits.dtype)
        return _written(bench, rows, dtype=dtype), following

    return _solve(problem, Scaled, True, then)


def best_path(problem: Problem) -> tuple[Integers, Floats] | None:
    return _solve(problem, MaxPlus, True, _traced) if problem.resume is None else None


def _smoothed(bench: _Bench, rows: int) -> Floats | None:
    flat = bench.chain.flat.row(bench.exact)
    in_range = bench.sweep(True, flat, bench.backward, bench.no_exits, NO_FLOATS)
    return _written(bench, rows, bench.backward) if in_range else None


def _written(bench: _Bench, rows: int, backward: Numbers | None = None, dtype: Any = float) -> Any:
    out = np.empty((rows, bench.chain.states), dtype)
    backward = bench.no_messages if backward is None else backward
    _write_probs(dtype, bench.groups, bench.evidence, bench.forward, backward, out, bench.work)
    return out


def _traced(bench: _Bench, rows: int) -> Integers:
    path, arrivals = np.empty((rows, 1), np.int64), bench.chain.transitions.arrivals(MaxPlus)
    steps, last = (bench.groups, bench.evidence, bench.forward), bench.chain.flat.row(MaxPlus)
    _trace_best(type(arrivals), *steps, arrivals, last, bench.no_exits, path, bench.work)
    return path[:, 0]
