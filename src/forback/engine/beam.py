"""Approximate forward-backward and Viterbi, on only the states that stay near the best one."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from forback.engine.arithmetic import (
    Floats,
    Integers,
    MaxPlus,
    Numbers,
    Wide,
    exp,
    log,
    one,
    reciprocal,
    rough_log,
    tidy,
    zero,
)
from forback.engine.compiling import inlined, kernel
from forback.engine.evidence import InvalidEvidenceError
from forback.engine.lookup import Lookup
from forback.engine.memory import require_memory
from forback.engine.pieces import CACHED_VALUES
from forback.engine.problem import Problem
from forback.engine.threads import run_all
from forback.engine.tracing import load, maximum, minimum

_SHARES = 16


class Pruning(NamedTuple):
    """What a beam left out. Later steps could have favoured that, so it bounds no error."""

    discarded: Floats
    """(T,): the share of each step's forward weight that was dropped."""
    kept: Integers
    """(T,): how many states each step kept."""


class _Chain(NamedTuple):
    start: Numbers
    end: Numbers
    bounds: Integers
    targets: Integers
    weights: Numbers


class _Lattice(NamedTuple):
    """The states that survive, step after step."""

    states: Integers
    scores: Numbers
    """Each one's filtered weight, and then its evidence."""


def pruned(problem: Problem, beam: float, best_path: bool) -> tuple[tuple[Any, Pruning], Floats]:
    """The path or the smoothed probabilities, and each sequence's score over the paths kept."""
    number, transitions = MaxPlus if best_path else Wide, problem.chain.transitions
    start, end = (
        w.row(number)[0] for w in (problem.chain.start, problem.end or problem.chain.flat)
    )
    pattern, rows, states = transitions.pattern, problem.rows, problem.chain.states
    chain = _Chain(start, end, pattern.bounds, pattern.targets, transitions.listed(number))
    path = np.zeros(rows if best_path else 0, np.int64)
    probs = np.zeros((0 if best_path else rows, states))
    pruning = Pruning(np.zeros(rows), np.zeros(rows, np.int64))
    totals = np.zeros(len(problem.lengths))

    def solve(sequences: Integers) -> None:
        lattice = _Lattice(np.empty(2 * states, np.int64), np.empty((2 * states, 2), start.dtype))
        sums, logs = number.array(np.zeros(states)), np.empty(states)
        for sequence in sequences:
            (first, stop), size = problem.bounds_at(problem.firsts[sequence]), 0
            for t, table, places in _evidence(problem, first, stop):
                while len(places) and totals[sequence] > -math.inf:
                    if size + 2 * states > len(lattice.states):
                        lattice = _grown(lattice)
                    steps, work = (table, places, first, t, stop), (lattice, size, sums, logs)
                    done, size, total = _forward(chain, beam, *steps, *work, *pruning)
                    if not total < math.inf:
                        raise InvalidEvidenceError
                    t, places, totals[sequence] = t + done, places[done:], totals[sequence] + total
            if totals[sequence] > -math.inf:
                _backward(chain, first, stop, lattice, size, pruning.kept, sums, path, probs)

    run_all(solve, np.array_split(np.arange(len(totals)), min(len(totals), _SHARES)))
    return (path if best_path else probs, pruning), totals


def _grown(lattice: _Lattice) -> _Lattice:
    require_memory(3 * sum(part.nbytes for part in lattice), "the states kept", "narrow the beam")
    return _Lattice(*(np.concatenate([part, np.empty_like(part)]) for part in lattice))


def _evidence(problem: Problem, first: int, stop: int) -> Iterator[tuple[int, Any, Integers]]:
    """Blocks of steps: the first, a table of log-likelihoods, and each step's place in that.

    Place p is table[p // lanes, :, p % lanes]. What needs no scoring is only read where it is used.
    """
    score, tabled = problem.score, problem.score is None or isinstance(problem.score, Lookup)
    count = CACHED_VALUES if tabled else max(CACHED_VALUES // problem.chain.states // 8, 1) * 8
    for t in range(first, stop, count):
        rows = slice(t, min(t + count, stop))
        if isinstance(score, Lookup):
            yield t, score.logs[..., None], score.rows(problem.data[rows][:, 0])
        else:
            table = problem.data[rows][..., None] if tabled else problem.logs_in_lanes(rows)
            yield t, table, np.arange(rows.stop - t)


@kernel
def _forward(
    chain: _Chain,
    beam: float,
    table: Any,
    places: Integers,
    first: int,
    t: int,
    stop: int,
    lattice: _Lattice,
    size: int,
    sums: Numbers,
    logs: Floats,
    discarded: Floats,
    kept: Integers,
) -> tuple[int, int, float]:
    """Extend the lattice while it has room. Return the steps taken, its size, and their score.

    `sums` must be all zeros, and is left so.
    """
    done, score, nothing = 0, 0.0, zero(sums[0])
    while done < len(places) and size + len(sums) <= len(lattice.states):
        states, scores = lattice.states[size:], lattice.scores[size:]
        count = _reach(chain, lattice, size, 0 if t == first else kept[t - 1], t, sums, states)
        row, lane = divmod(places[done], table.shape[2])
        missing, peak = math.isnan(table[row, 0, lane]), -math.inf
        for n in range(count):
            logs[n] = 0.0 if missing else table[row, states[n], lane]
            if math.isnan(table[row, states[n], lane]) != missing or logs[n] == math.inf:
                return done, size, math.inf
            peak = maximum(logs[n], peak)

        best, peak = -math.inf, peak if peak > -math.inf else 0.0
        for n in range(count):
            state, evidence = states[n], exp(logs[n] - peak, nothing)
            evidence = evidence * chain.end[state] if t == stop - 1 else evidence
            scores[n, 0], scores[n, 1], sums[state] = sums[state] * evidence, evidence, nothing
            logs[n] = log(scores[n, 0])
            best = maximum(logs[n], best)
        if best == -math.inf:
            return done, size, -math.inf

        total, shares, dropped, survivors = nothing, 0.0, 0.0, 0
        for n in range(count):
            share = math.exp(logs[n] - best)
            shares += share
            if best - logs[n] > beam or logs[n] == -math.inf:
                dropped += share
                continue
            total += scores[n, 0]
            states[survivors] = states[n]
            scores[survivors, 0], scores[survivors, 1] = load(scores[n, 0]), load(scores[n, 1])
            survivors += 1
        for n in range(survivors):
            scores[n, 0] = tidy(scores[n, 0] * reciprocal(total))
        discarded[t], kept[t] = dropped / shares, survivors
        done, t, size, score = done + 1, t + 1, size + survivors, score + (log(total) + peak)
    return done, size, score


@inlined
def _reach(
    chain: _Chain, lattice: _Lattice, size: int, last: int, t: int, sums: Numbers, reached: Integers
) -> int:
    """Add up and list what the `last` survivors lead to or, with none, where the chain starts."""
    count, weights = 0, chain.weights[maximum(minimum(t, len(chain.weights)) - 1, 0)]
    for k in range(0 if last else len(sums)):
        count = _add(sums, reached, count, k, load(chain.start[k]))
    for n in range(size - last, size):
        for entry in range(chain.bounds[lattice.states[n]], chain.bounds[lattice.states[n] + 1]):
            weight = lattice.scores[n, 0] * weights[entry]
            count = _add(sums, reached, count, chain.targets[entry], weight)
    return count


@inlined
def _add(sums: Numbers, reached: Integers, count: int, state: int, weight: Any) -> int:
    if rough_log(sums[state]) == -math.inf and rough_log(weight) > -math.inf:
        reached[count] = state
        count += 1
    sums[state] = sums[state] + weight
    return count


@kernel
def _backward(
    chain: _Chain,
    first: int,
    stop: int,
    lattice: _Lattice,
    size: int,
    kept: Integers,
    ahead: Numbers,
    path: Integers,
    probs: Floats,
) -> None:
    """Write the `path` if it has rows, or else `probs`. `ahead` must be zeros, and is left so."""
    states, scores, nothing, later = lattice.states, lattice.scores, zero(ahead[0]), 0
    for t in range(stop - 1, first - 1, -1):
        weights, total, here = (
            chain.weights[minimum(t, len(chain.weights) - 1)],
            nothing,
            size - kept[t],
        )
        best, chosen = -math.inf, 0
        for n in range(here, size):
            future = nothing if later else one(nothing)
            for entry in range(chain.bounds[states[n]], chain.bounds[states[n] + 1]):
                future += weights[entry] * ahead[chain.targets[entry]]
            scores[n, 0], scores[n, 1] = scores[n, 0] * future, scores[n, 1] * future
            total += scores[n, 0]
            if len(path) and log(scores[n, 0]) > best:
                best, chosen = log(scores[n, 0]), states[n]
        for n in range(size, size + later):
            ahead[states[n]] = nothing
        if len(path):
            path[t], ahead[chosen] = chosen, one(nothing)
        else:
            for n in range(here, size):
                probs[t, states[n]] = math.exp(log(scores[n, 0] * reciprocal(total)))
                ahead[states[n]] = tidy(scores[n, 1] * reciprocal(total))
        size, later = here, kept[t]
    for n in range(size, size + later):
        ahead[states[n]] = nothing
