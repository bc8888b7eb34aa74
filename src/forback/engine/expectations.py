"""The expectation step of Baum-Welch: sums over all steps, gathered block by block."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Numbers, probability, reciprocal, zero
from forback.engine.blocks import Block
from forback.engine.compiling import inlined, kernel
from forback.engine.derivatives import Derivatives
from forback.engine.lanes import FLOATS
from forback.engine.pairs import PairCounter
from forback.engine.pieces import Groups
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
    starts: Floats
    """(K,): the expected number of sequences that start in each state."""
    stops: Floats
    visits: Floats
    moves: Floats
    """The expected count for each entry of the pattern, or the sums of the `Derivatives`."""
    totals: Floats
    """The flat statistics of the emissions."""


def expect(
    solver: Solver,
    add_statistics: Callable[[Numbers, Numbers, Floats], None],
    size: int,
    derivatives: Derivatives | None,
) -> Expectations:
    """`add_statistics(x, weights, totals)` gets observations and their posteriors, in lanes."""
    problem, heads = solver.problem, solver.plan.heads
    states, pairs, begins = problem.chain.states, derivatives or PairCounter(problem), _ALL_BEGIN
    if heads is not None or problem.resume is not None:
        begins = np.zeros((len(solver.plan.pieces.firsts), 1))
        begins[slice(None) if heads is None else heads] = 1
        begins[0] = problem.resume is None
    edges, split = 2 * states, 2 * states + pairs.size

    def job(block: Block, sums: Floats) -> None:
        forward, backward = block.messages(solver.forward), block.messages(solver.backward)
        pairs.add(block, forward, backward, sums[edges:split])
        weights = block.scratch.array((len(block.observed), states), FLOATS)
        ends = sums[:edges].reshape(2, states)
        _weigh_states(block.groups, block.evidence, forward, backward, begins, weights, ends)
        add_statistics(block.observed, weights, sums[split:])

    sums = solver.add_up(job, split + size)
    starts, stops, moves = sums[:states], sums[states:edges], sums[edges:split]
    return Expectations(starts, stops, pairs.leaving(moves) + stops, moves, sums[split:])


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
