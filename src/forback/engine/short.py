"""A few short sequences, on arrays that are kept ready.

Planning and laying out a block take several times as long as sweeping a hundred steps. These are
the same kernels on the same numbers. Where anything is amiss they give None, and the usual way then
finds the cause.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Integers, MaxPlus, Number, Numbers
from forback.engine.blocks import NO_FLOATS, Block, Flow, OutOfRangeError
from forback.engine.compiling import Variants
from forback.engine.evidence import gather, weigh
from forback.engine.lanes import FLOATS, WIDTH, Lanes
from forback.engine.lookup import Lookup
from forback.engine.memory import Scratch, aligned_empty
from forback.engine.operators import MOST_PADDING
from forback.engine.pairs import PairCounter
from forback.engine.paths import trace_best
from forback.engine.pieces import in_turn
from forback.engine.posteriors import write_probs
from forback.engine.problem import MAX_PRODUCT, ROOM, SUM_PRODUCT, Arithmetic, Problem

_MOST_VALUES = 1 << 14  # rows times the states and columns
_WORTH_LANES = 60_000  # nanoseconds of sweeping several sequences in turn
_weigh, _write_probs, _trace_best = map(Variants, (weigh, write_probs, trace_best))


class _Bench(Block):
    """A block of one lane, for any sequences that fit."""

    def __init__(self, number: type[Number], states: int, columns: int) -> None:
        packets = _MOST_VALUES // (states + columns) // WIDTH + 1
        self.number, self.dtype, self.states, self.width = number, number.dtype(), states, 1
        self.exact: Any = MaxPlus if number is MaxPlus else SUM_PRODUCT[-1]
        self.observed = aligned_empty((packets, columns), FLOATS)
        self.logs = aligned_empty((packets, states), FLOATS)
        self.peaks = aligned_empty((packets * WIDTH,), Lanes.dtype())
        self.evidence = aligned_empty(((packets + 1) * WIDTH + 1, states), self.dtype)
        shape = 2, packets * WIDTH, states + -states % WIDTH
        self.forward, self.backward = aligned_empty(shape, self.dtype)
        self.work = aligned_empty((3, states + MOST_PADDING), self.dtype)
        self.exits = np.empty((1, states + 1), self.exact.dtype())
        self.no_messages, self.no_exits = self.work[:0], self.exits[:0]

    def take(self, problem: Problem) -> bool:
        """Weigh the evidence. Return whether it is valid."""
        data, score, self.problem, self.moves = problem.data, problem.score, problem, None
        self._transitions = problem.chain.transitions
        self.groups, steps, _ = task = in_turn(problem.firsts, problem.lengths)
        logs, observed = self.logs[: steps // WIDTH], self.observed[: steps // WIDTH]
        gather(data, self.groups, logs if score is None else observed)
        if isinstance(score, Lookup):
            invalid, faint = score.weigh(observed, self.number, self.evidence, self.peaks)
        else:
            if score is not None:
                score(observed, logs)
            invalid, faint = _weigh(self.number, logs, self.evidence, self.peaks)
        self._weigh_chain(task, faint)
        return not invalid

    def sweep(self, flow: Flow, messages: Numbers) -> None:
        self._sweep(self._operator(flow.backward), flow, messages)

    def sweep_back(self) -> Numbers:
        flat = self.problem.chain.flat.row(self.exact)
        self.sweep(Flow(True, flat, self.no_exits, NO_FLOATS), self.backward)
        return self.backward

    def clear(self) -> None:
        """Let go of the problem, or an idle bench would keep its model and data alive."""
        self.scratch.give_back()
        del self.problem, self._transitions, self.moves, self.scratch


@lru_cache(16)
def _idle(number: type[Number], states: int, columns: int) -> list[_Bench]:
    return []


def _fits(problem: Problem) -> bool:
    data, transitions, later = problem.data, problem.chain.transitions, len(problem.lengths) - 1
    rows = len(data) + WIDTH * later  # each sequence takes whole packets
    return (
        rows * (transitions.states + data.shape[1] + transitions.columns) <= _MOST_VALUES
        and not (
            later and (problem.resume is not None or rows * transitions.lone_cost > _WORTH_LANES)
        )
        and type(data) is np.ndarray
        and problem.future is problem.block_type is None
        and problem.arithmetic is SUM_PRODUCT
        and problem.room == ROOM
    )


def _solve(problem: Problem, arithmetic: Arithmetic, keeps: bool, then: Callable[..., Any]) -> Any:
    """`then(bench, rows)` after the forward sweep, and the log-likelihoods."""
    if not _fits(problem):
        return None
    data, chain, totals = problem.data, problem.chain, np.empty((len(problem.lengths), 1))
    for number in arithmetic:
        idle = _idle(number, chain.states, data.shape[1])
        try:
            bench = idle.pop()
        except IndexError:
            bench = _Bench(number, chain.states, data.shape[1])
        bench.scratch, entry, exits = Scratch.borrow(), problem.resume, bench.exits
        if entry is None:
            entry, exits = chain.start.row(bench.exact), bench.no_exits
        try:
            if bench.take(problem):
                messages = bench.forward if keeps else bench.no_messages
                bench.sweep(Flow(False, entry, exits, totals), messages)
                if sum((each := totals.ravel()).tolist()) > -math.inf:
                    return then(bench, len(data)), each
            break
        except OutOfRangeError:
            continue
        finally:
            bench.clear()
            idle.append(bench)
    return None


def log_likelihoods(problem: Problem) -> Floats | None:
    return (found := _solve(problem, SUM_PRODUCT, False, lambda *_: None)) and found[1]


def beliefs(problem: Problem, smoothed: bool) -> tuple[Floats, Floats] | None:
    return _solve(problem, SUM_PRODUCT, True, _smoothed if smoothed else _written)


def filtered(problem: Problem) -> tuple[tuple[Any, Numbers], Floats] | None:
    """The first kind of number whose range suffices, and the filtered rows in it."""

    def then(bench: _Bench, rows: int) -> tuple[Any, Numbers]:
        dtype = bench.dtype if bench.number is bench.exact else float
        return bench.number, _written(bench, rows, dtype=dtype).view(bench.dtype)

    return _solve(problem, SUM_PRODUCT, True, then)


def resumed(problem: Problem, dtype: Any) -> tuple[tuple[Any, Numbers], Floats] | None:
    """The filtered rows of a problem that has a `resume`, and the message that follows them."""

    def then(bench: _Bench, rows: int) -> tuple[Any, Numbers]:
        following = bench.exits.view(float)[:, :-2].copy().view(bench.exits.dtype)
        return _written(bench, rows, dtype=dtype), following

    return _solve(problem, SUM_PRODUCT, True, then)


def pair_counts(problem: Problem, pairs: PairCounter) -> tuple[Floats, Floats] | None:
    def then(bench: _Bench, rows: int) -> Floats:
        pairs.add(bench, bench.forward, bench.sweep_back(), counts := np.zeros(pairs.size))
        return counts

    return _solve(problem, SUM_PRODUCT, True, then)


def best_path(problem: Problem) -> tuple[Integers, Floats] | None:
    return _solve(problem, MAX_PRODUCT, True, _traced) if problem.resume is None else None


def _smoothed(bench: _Bench, rows: int) -> Any:
    return _written(bench, rows, bench.sweep_back())


def _written(bench: _Bench, rows: int, backward: Numbers | None = None, dtype: Any = float) -> Any:
    out = np.empty((rows, bench.states), dtype)
    messages = bench.forward, bench.no_messages if backward is None else backward
    _write_probs((bench.number, dtype), bench.groups, bench.evidence, *messages, out, bench.work)
    return out


def _traced(bench: _Bench, rows: int) -> Integers:
    path, arrivals = np.empty((rows, 1), np.int64), bench.arrivals()
    steps = bench.groups, bench.evidence, bench.forward
    last = bench.problem.chain.flat.row(MaxPlus)
    _trace_best(type(arrivals), *steps, arrivals, last, bench.no_exits, path, bench.work)
    return path[:, 0]
