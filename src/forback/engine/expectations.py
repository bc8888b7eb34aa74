"""The expectation step of Baum-Welch: sums over all steps, gathered block by block."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Numbers, probability, reciprocal, zero
from forback.engine.blocks import FLOATS, Block
from forback.engine.compiling import inlined, kernel
from forback.engine.pairs import PairCounter
from forback.engine.pieces import Groups
from forback.engine.problem import Problem
from forback.engine.solving import Solver
from forback.engine.tracing import (
    any_lane,
    clip,
    lane_sum,
    load_down,
    run_length,
    run_offsets,
    store,
    take,
    where,
)

_NEGLIGIBLE = 1e-200  # smaller weights would lead to subnormal products, which are slow
_ALL_BEGIN = np.ones((1, 1))


class Expectations(NamedTuple):
    log_likelihoods: Floats
    starts: Floats
    """(K,): the expected number of sequences that start in each state."""
    stops: Floats
    moves: Floats
    """(K, K) expected counts or, if the transitions vary, the (T, K, K) pairwise posteriors."""
    totals: Floats
    """The flat statistics of the emissions."""


def expect(
    problem: Problem, add_statistics: Callable[[Numbers, Numbers, Floats], None], size: int
) -> Expectations:
    """`add_statistics(x, weights, totals)` gets observations and their posteriors, in lanes."""
    states, varies = problem.chain.states, problem.chain.transitions.varies
    solver, pairs = Solver(problem, both_ways=True), PairCounter(problem, varies)
    begins, split = _ALL_BEGIN, (states + 2) * states
    if solver.plan.heads is not None:
        begins = np.zeros((len(solver.plan.pieces.firsts), 1))
        begins[solver.plan.heads] = 1

    def job(block: Block, sums: Floats) -> None:
        forward, backward = block.messages(solver.forward), block.messages(solver.backward)
        counts = sums[:split].reshape(-1, states)
        pairs.add(block, forward, backward, counts[2:])
        weights = block.scratch.array((len(block.observed), states), FLOATS)
        _weigh_states(block.groups, block.evidence, forward, backward, begins, weights, counts)
        add_statistics(block.observed, weights, sums[split:])

    sums, log_likelihoods = solver.add_up(job, split + size)
    counts = sums[:split].reshape(-1, states)
    moves = pairs.by_step if varies else counts[2:]
    return Expectations(log_likelihoods, counts[0], counts[1], moves, sums[split:])


@kernel
def _weigh_states(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    begins: Floats,
    weights: Numbers,
    edges: Floats,
) -> None:
    """Write posteriors in the lanes that `gather` uses, and add those of sequences' two ends."""
    states, like = evidence.shape[1], weights[0, 0]
    for group in groups:
        stride, offsets = run_length(like, group.first), run_offsets(like, group.first)
        begun = take(begins, clip(group.piece, len(begins)), 0) > 0
        for step in range(0, group.steps, stride):
            t, steps = group.at + step, offsets + step
            total = zero(load_down(evidence, t, 0, like))
            for k in range(states):
                total += _joint(evidence, forward, backward, t, k, like)
            scale, row = reciprocal(total), weights[t // stride]
            for k in range(states):
                weight = probability(_joint(evidence, forward, backward, t, k, like) * scale)
                store(row[k], where((steps < group.own) & (weight > _NEGLIGIBLE), weight, 0.0))

            first = begun & (steps == 0)
            last = (group.span == group.own) & (steps + 1 == group.own)
            if any_lane(first | last):
                for k in range(states):
                    edges[0, k] += lane_sum(where(first, row[k], 0.0))
                    edges[1, k] += lane_sum(where(last, row[k], 0.0))


@inlined
def _joint(
    evidence: Numbers, forward: Numbers, backward: Numbers, t: int, k: int, like: Any
) -> Any:
    prior = load_down(forward, t, k, like) * load_down(evidence, t, k, like)
    return prior * load_down(backward, t, k, like)
