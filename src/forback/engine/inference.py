"""The questions that the engine answers. Each returns every sequence's log-likelihood last.

Where that is -inf, the sequence's other results mean nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers, Numbers, Wide
from forback.engine.blocks import NO_FLOATS, Block
from forback.engine.lanes import WIDTH
from forback.engine.pairs import PairCounter
from forback.engine.paths import trace_best, trace_random
from forback.engine.pieces import index_dtype
from forback.engine.planning import needs_cutting
from forback.engine.posteriors import restore_scales, write_logs, write_probs
from forback.engine.problem import (
    MAX_PRODUCT,
    RAISED_MAX_PRODUCT,
    RAISED_SUM_PRODUCT,
    WIDE_ONLY,
    Arithmetic,
    Problem,
)
from forback.engine.solving import Solver
from forback.engine.threads import run_all


def log_likelihoods(problem: Problem) -> Floats:
    totals = _by_bounds(_write_beliefs, problem, RAISED_SUM_PRODUCT, True, NO_FLOATS)
    return Solver(problem).run() if totals is None else totals


def _by_bounds(
    solve: Callable[..., tuple[Floats, list[bool]]],
    problem: Problem,
    raised: Arithmetic,
    *options: Any,
) -> Floats | None:
    """Solve a long one-way chain in raised numbers. None unless every task proves them tight.

    The weights of states that such a chain has left dwindle for ever, so it never forgets and
    cannot be cut. Raised to a least weight, they are soon the same whatever came before.
    """
    if not (problem.chain.transitions.is_one_way and needs_cutting(problem)):
        return None
    totals, tight = solve(replace(problem, arithmetic=raised), *options)
    return totals if all(tight) and np.isfinite(totals).all() else None


def predict(problem: Problem) -> tuple[Numbers, Floats]:
    """P(state after the last step | all steps) for each sequence, to resume from."""
    solver = Solver(problem, exits=True)
    totals = solver.run()
    return solver.last_exits(), totals


def beliefs(problem: Problem, smoothed: bool, dtype: Any = float) -> tuple[NDArray[Any], Floats]:
    """(T, K) smoothed or filtered probabilities."""
    out = np.empty((len(problem.data), problem.chain.states), dtype)
    totals = (
        _by_bounds(_write_beliefs, problem, RAISED_SUM_PRODUCT, True, out) if smoothed else None
    )
    return out, _write_beliefs(problem, smoothed, out)[0] if totals is None else totals


def _write_beliefs(
    problem: Problem, smoothed: bool, out: NDArray[Any]
) -> tuple[Floats, list[bool]]:
    solver = Solver(problem, both_ways=smoothed)

    def job(block: Block) -> Any:
        forward = block.messages(solver.forward)
        backward = block.messages(solver.backward) if smoothed else block.no_messages
        return write_probs(block.groups, block.evidence, forward, backward, out, block.work)

    return solver.run(job), solver.results


def log_messages(problem: Problem, backward: bool) -> tuple[tuple[Floats, Floats], Floats]:
    """The (T, K) unnormalised log messages in one direction, and each step's log scale."""
    out = np.empty((len(problem.data), problem.chain.states))
    scales, totals = _sweep_in_logs(problem, backward, out)
    restore_scales(out, scales, problem.firsts, problem.lengths, backward)
    if backward and problem.end is not None:
        with np.errstate(divide="ignore"):
            out[problem.firsts + problem.lengths - 1] = np.log(problem.end.values)
    return (out, scales[:, 0]), totals


def first_impossible_step(problem: Problem, sequence: int) -> int | None:
    """None if every step is possible, which leaves only the end to rule the sequence out."""
    chosen = slice(sequence, sequence + 1)
    firsts, lengths = problem.firsts[chosen], problem.lengths[chosen]
    alone = replace(problem, firsts=firsts, lengths=lengths, open_ended=True)
    scales, _ = _sweep_in_logs(alone, False, NO_FLOATS)
    impossible = np.isneginf(scales[firsts[0] :][: lengths[0]])
    return int(impossible.argmax()) if impossible.any() else None


def _sweep_in_logs(problem: Problem, backward: bool, out: Floats) -> tuple[Floats, Floats]:
    # Scaled arithmetic may drop a state that no longer matters, whose logarithm is wanted here.
    solver = Solver(replace(problem, arithmetic=WIDE_ONLY), both_ways=backward)
    scales = np.empty((len(problem.data), 1))

    def job(block: Block) -> None:
        if backward:
            block.carry(solver.forward)
        messages = block.messages(solver.backward if backward else solver.forward)
        write_logs(block.groups, block.evidence, block.peaks, messages, not backward, out, scales)

    return scales, solver.run(job)


def pair_probs(problem: Problem, per_step: bool) -> tuple[Floats, Floats]:
    """The (T, K, K) pairwise posteriors, zero where a sequence ends, or their sum."""
    states = problem.chain.states
    solver, pairs = Solver(problem, both_ways=True), PairCounter(problem, per_step)

    def job(block: Block, counts: Floats) -> None:
        forward, backward = block.messages(solver.forward), block.messages(solver.backward)
        pairs.add(block, forward, backward, counts.reshape(states, states))

    counts, totals = solver.add_up(job, states * states)
    return pairs.by_step if per_step else counts.reshape(states, states), totals


def best_path(problem: Problem) -> tuple[Integers, Floats]:
    """The Viterbi path. Its log-probabilities take the place of the log-likelihoods."""
    path = np.empty((len(problem.data), 1), np.int64)
    totals = _by_bounds(_write_path, problem, RAISED_MAX_PRODUCT, path)
    if totals is None:
        totals, _ = _write_path(replace(problem, arithmetic=MAX_PRODUCT), path)
    return path[:, 0], totals


def _write_path(problem: Problem, path: Integers) -> tuple[Floats, list[bool]]:
    solver = Solver(problem, traces=True)
    seams = solver.backward.entries, solver.backward.exits

    def job(block: Block) -> Any:
        forward, arrivals = block.messages(solver.forward), block.arrivals()
        return trace_best(block.groups, block.evidence, forward, arrivals, *seams, path, block.work)

    return solver.run(job), solver.results


def random_paths(problem: Problem, count: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """(count, T) paths from the posterior: forward filtering, backward sampling."""
    filtered, totals = beliefs(problem, smoothed=False, dtype=Wide.dtype())
    uniforms = rng.random((count, len(problem.data)))
    paths = uniforms.view(np.int64)
    arrivals = problem.chain.transitions.table(Wide)
    width = 1 if count <= 2 else WIDTH
    draws = np.arange(count + -count % width)
    draws[count:] = -1

    def draw(chosen: Numbers) -> None:
        weights = np.empty(problem.chain.states, Wide.dtype(width))
        bounds = problem.firsts, problem.lengths
        trace_random(filtered, arrivals, *bounds, chosen, uniforms, paths, weights)

    groups = draws.view(index_dtype(width))
    run_all(draw, np.array_split(groups, min(max(len(groups), 1), 1 + paths.size // 50_000)))
    return paths, totals
