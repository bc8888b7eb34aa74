"""The questions that the engine answers. Each returns every sequence's log-likelihood last.

Where that is -inf, the sequence's other results mean nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine import short
from forback.engine.arithmetic import Floats, Integers, Numbers, Wide
from forback.engine.blocks import NO_FLOATS, Block
from forback.engine.legs import Budget, Legs
from forback.engine.pairs import PairCounter, count_by_piece
from forback.engine.paths import trace_best
from forback.engine.pieces import CACHED_VALUES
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
    if (totals := short.log_likelihoods(problem)) is not None:
        return totals
    if _never_forgets(problem):
        totals = _by_bounds(_smooth_in_legs, problem, RAISED_SUM_PRODUCT, NO_FLOATS, None, None)
        if totals is not None:
            return totals
    for _, solver in (legs := Legs(problem)):
        solver.run()
    return legs.log_likelihoods


def _never_forgets(problem: Problem) -> bool:
    """The weights of states that a one-way chain has left dwindle for ever, so it cannot be cut.

    Raised to a least weight, they are soon the same whatever came before.
    """
    return problem.chain.transitions.is_one_way and needs_cutting(problem)


def _smooths_raised(problem: Problem) -> bool:
    """In a sparse chain, distant states soon need wide numbers, which take three times as long."""
    return problem.chain.transitions.is_sparse or _never_forgets(problem)


def _by_bounds(
    solve: Callable[..., Floats | None], problem: Problem, raised: Arithmetic, *options: Any
) -> Floats | None:
    """Solve in raised numbers. None unless every task proves them tight."""
    if problem.resume is not None or problem.future is not None:  # the proof needs every step
        return None
    totals = solve(replace(problem, arithmetic=raised), *options)
    return totals if totals is not None and np.isfinite(totals).all() else None


def predict(problem: Problem) -> tuple[Numbers, Floats]:
    """P(state after the last step | all steps) for each sequence, to resume from."""
    exits = np.empty((len(problem.lengths), problem.chain.states), Wide.dtype())
    for rows, solver in (legs := Legs(problem, exits=True)):
        solver.run()
        exits[problem.sequence_at(rows.start) :][: len(solver.problem.lengths)] = (
            solver.last_exits()
        )
    return exits, legs.log_likelihoods


def beliefs(problem: Problem, smoothed: bool) -> tuple[Floats, Floats]:
    """(T, K) smoothed or filtered probabilities."""
    if found := short.beliefs(problem, smoothed):
        return found
    out = np.empty((problem.rows, problem.chain.states))
    totals = None
    if smoothed and _smooths_raised(problem):
        totals = _by_bounds(_write_all, problem, RAISED_SUM_PRODUCT, True, out)
    return out, _write_all(problem, smoothed, out) if totals is None else totals


def _write_all(problem: Problem, smoothed: bool, out: NDArray[Any]) -> Any:
    solver = Solver(problem, both_ways=smoothed)
    return solver.log_likelihoods() if write_beliefs(solver, smoothed, out) else None


def smooth_into(
    problem: Problem, out: NDArray[Any], order: Integers | None, budget: Budget
) -> tuple[None, Floats]:
    """`beliefs` in bounded memory, into any floats. Row t goes to row order[t], if given."""
    options, totals = (out, order, budget), None
    if _smooths_raised(problem) and not budget.inverts:
        totals = _by_bounds(_smooth_in_legs, problem, RAISED_SUM_PRODUCT, *options)
    return None, _smooth_in_legs(problem, *options) if totals is None else totals


def _smooth_in_legs(
    problem: Problem, out: NDArray[Any], order: Integers | None, budget: Budget | None
) -> Any:
    direct = order is None and out.dtype == float and out.flags.c_contiguous
    for rows, solver in (legs := Legs(problem, both_ways=True, budget=budget)):
        probs = np.asarray(out[rows]) if direct else np.empty(out[rows].shape)
        if not write_beliefs(solver, True, probs):
            return None
        if not direct:
            out[rows if order is None else order[rows]] = probs
    return legs.log_likelihoods


def smoothed_blocks(problem: Problem, budget: Budget) -> Iterator[tuple[int, Floats | None]]:
    """Each leg's first row and smoothed probabilities, or None if some sequence is impossible."""
    for rows, solver in Legs(problem, both_ways=True, budget=budget):
        probs = np.empty((rows.stop - rows.start, problem.chain.states))
        write_beliefs(solver, True, probs)
        # If only later steps rule the last sequence out, its two messages have no state in common.
        possible = np.isfinite(solver.log_likelihoods()).all() and probs[-1].sum() > 0
        yield rows.start, probs if possible else None


def write_beliefs(solver: Solver, smoothed: bool, out: NDArray[Any]) -> bool:
    """Return whether they are tight, which only raised numbers may fail to be."""

    def job(block: Block) -> Any:
        forward = block.messages(solver.forward)
        backward = block.messages(solver.backward) if smoothed else block.no_messages
        return write_probs(block.groups, block.evidence, forward, backward, out, block.work)

    solver.run(job)
    return all(solver.results)


def log_messages(problem: Problem) -> tuple[tuple[Floats, Floats, Floats], Floats]:
    """The (T, K) unnormalised log messages forward and backward, and each step's log scale."""
    forward, backward = (np.empty((problem.rows, problem.chain.states)) for _ in range(2))
    ends = problem.end is not None  # they must stay out of the forward messages
    ahead, behind, totals = _sweep_in_logs(problem, NO_FLOATS if ends else forward, backward)
    if ends:
        ahead, _, _ = _sweep_in_logs(replace(problem, open_ended=True), forward, NO_FLOATS)
    bounds, sides = (problem.firsts, problem.lengths), [(forward, ahead), (backward, behind)]
    threads = 1 if forward.size < CACHED_VALUES else None
    run_all(lambda side: restore_scales(*sides[side], *bounds, side), (False, True), threads)
    if problem.end is not None:
        with np.errstate(divide="ignore"):
            backward[problem.firsts + problem.lengths - 1] = np.log(problem.end.values)
    return (forward, backward, ahead[:, 0]), totals


def first_impossible_step(problem: Problem, sequence: int) -> int | None:
    """None if every step is possible, which leaves only the end to rule the sequence out."""
    first, stop = problem.bounds_at(problem.firsts[sequence])
    for rows, solver in Legs(replace(problem, open_ended=True), exits=True):
        solver.run()
        place = sequence - problem.sequence_at(rows.start)
        if rows.stop > first and rows.start < stop and solver.log_likelihoods()[place] == -np.inf:
            scales, _, _ = _sweep_in_logs(solver.problem, NO_FLOATS, NO_FLOATS)
            skipped = max(first - rows.start, 0)
            return int(np.isneginf(scales[skipped:]).argmax()) + skipped + rows.start - first
    return None


def _sweep_in_logs(
    problem: Problem, forward: Floats, backward: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fill those that have rows. Return each direction's (T, 1) log scales, and the likelihoods."""
    # Scaled arithmetic may drop a state that no longer matters, whose logarithm is wanted here.
    solver = Solver(replace(problem, arithmetic=WIDE_ONLY), both_ways=len(backward) > 0)
    ahead, behind = np.empty((len(problem.data), 1)), np.empty((len(backward), 1))

    def job(block: Block) -> None:
        steps = block.groups, block.evidence, block.peaks
        write_logs(*steps, block.messages(solver.forward), True, forward, ahead)
        if len(backward):
            write_logs(*steps, block.messages(solver.backward), False, backward, behind)

    solver.run(job)
    return ahead, behind, solver.log_likelihoods()


def pair_probs(problem: Problem, per_step: bool) -> tuple[Floats, Floats]:
    """(T, K, K) pairwise posteriors, zero where a sequence ends, or their sums by the pattern."""
    pairs = PairCounter(problem, per_step)

    def job(block: Block, counts: Floats) -> None:
        pairs.add(block, block.messages(solver.forward), block.messages(solver.backward), counts)

    if not (found := short.pair_counts(problem, pairs)):
        solver = Solver(problem, both_ways=True)
        found = solver.add_up(job, pairs.size), solver.log_likelihoods()
    return pairs.by_step if per_step else found[0], found[1]


def gradients(problem: Problem) -> tuple[tuple[Floats, Floats, Integers], Floats]:
    """The derivatives of each sequence's log-likelihood, for a fixed matrix.

    By the log evidence, they are the (T, K) smoothed probabilities. By the log transitions, they
    are the counts of the pattern's entries, in a row for each piece. Then come the pieces' owners.
    """
    solver, chain = Solver(problem, both_ways=True), problem.chain
    owners = problem.firsts.searchsorted(solver.plan.pieces.firsts, "right") - 1
    probs = np.empty((problem.rows, chain.states))
    counts = np.empty((len(owners), len(chain.transitions.pattern)))

    def job(block: Block) -> None:
        forward, backward = block.messages(solver.forward), block.messages(solver.backward)
        write_probs(block.groups, block.evidence, forward, backward, probs, block.work)
        count_by_piece(block, forward, backward, counts)

    solver.run(job)
    return (probs, counts, owners), solver.log_likelihoods()


def best_path(problem: Problem) -> tuple[Integers, Floats]:
    """The Viterbi path. Its log-probabilities take the place of the log-likelihoods."""
    if found := short.best_path(problem):
        return found
    path = np.empty((problem.rows, 1), np.int64)
    totals = None
    if _never_forgets(problem):
        totals = _by_bounds(_trace_in_legs, problem, RAISED_MAX_PRODUCT, path)
    if totals is None:
        totals = _trace_in_legs(replace(problem, arithmetic=MAX_PRODUCT), path)
    return path[:, 0], totals


def _trace_in_legs(problem: Problem, path: Integers) -> Any:
    legs = Legs(problem, traces=True)
    tight = all(_write_path(solver, path[rows]) for rows, solver in legs)
    return legs.log_likelihoods if tight else None


def _write_path(solver: Solver, path: Integers) -> bool:
    seams = solver.backward.entries, solver.backward.exits

    def job(block: Block) -> Any:
        forward, arrivals = block.messages(solver.forward), block.arrivals()
        return trace_best(block.groups, block.evidence, forward, arrivals, *seams, path, block.work)

    solver.run(job)
    return all(solver.results)
