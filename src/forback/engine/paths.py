"""Walk back from the last step to the first, choosing a state at each: the best, or at random."""

import math

from forback.engine.arithmetic import (
    Floats,
    Integers,
    Numbers,
    inflated,
    log,
    one,
    probability,
    reciprocal,
    zero,
)
from forback.engine.compiling import kernel
from forback.engine.operators import Arrivals
from forback.engine.pieces import Groups
from forback.engine.tracing import any_lane, clip, lane_max, load, maximum, put, spread, take, where


@kernel
def trace_best(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    arrivals: Arrivals,
    entries: Numbers,
    exits: Numbers,
    path: Integers,
    work: Numbers,
) -> bool:
    """Write the Viterbi path, finding each predecessor again from the forward scores.

    That costs K a step, where recording predecessors in the sweep would cost K * K.

    Across seams, the states chosen at a piece's two ends go to `entries` and `exits` as messages
    that allow no other state. The pieces' paths join up where those agree.

    Returns whether the path's score is tight, which only raised numbers may fail to be.
    """
    states = evidence.shape[1]
    future, loose = work[0], spread(False, work[0, 0])
    for group in groups:
        for k in range(states):
            future[k] = take(entries, clip(group.piece, len(entries)), k)
        state = last_state = spread(0, future[0])
        for step in range(group.steps - 1, -1, -1):
            t, rows, is_last = group.at + step, group.first + step, group.span == step + 1
            best, raised = spread(-math.inf, future[0]), spread(False, future[0])
            following = state
            for n in range(arrivals.source_count(following, is_last, states)):
                k = arrivals.source(following, is_last, n)
                prior = take(forward, t, k)
                onward = where(is_last, future[n], arrivals.move(t, following, n))
                score = log(prior * take(evidence, t, k) * onward)
                state = where(score > best, k, state)
                raised = where(score > best, inflated(prior), raised)
                best = maximum(score, best)
            loose |= raised & (group.span > step)
            last_state = where(is_last, state, last_state)
            put(path, where(group.own > step, rows, -1), 0, state)
        if len(exits):
            allowed, barred = one(future[0]), zero(future[0])
            seams = where(group.span > group.own, group.piece, -1)
            for k in range(states):
                put(entries, seams, k, where(last_state == k, allowed, barred))
                put(exits, group.piece, k, where(state == k, allowed, barred))
    return not any_lane(loose)


@kernel
def trace_random(
    filtered: Numbers,
    arrivals: Arrivals,
    runs: Numbers,
    mends: bool,
    uniforms: Floats,
    paths: Integers,
    weights: Numbers,
) -> None:
    """Draw runs of states, one in each lane: a row of `paths`, a last step and a length.

    The last step ends its sequence, unless the run `mends`. Then it leads to the state that `paths`
    has after it, and the run stops where it meets the states that are there.
    """
    states = filtered.shape[1]
    for run in range(len(runs)):
        draws, lasts, lengths = load(runs[run, 0]), load(runs[run, 1]), load(runs[run, 2])
        state = take(paths, draws, lasts + 1) if mends else spread(0, weights[0])
        for back in range(lane_max(lengths)):
            t, ends = maximum(lasts - back, 0), not (back or mends)
            total, following = zero(weights[0]), state
            count = arrivals.source_count(following, ends, states)
            for n in range(count):
                move, k = arrivals.move(t, following, n), arrivals.source(following, ends, n)
                weights[n] = take(filtered, t, k) * (one(move) if ends else move)
                total += weights[n]
            scale, remaining = reciprocal(total), take(uniforms, draws, t)
            for n in range(count):
                share, k = probability(weights[n] * scale), arrivals.source(following, ends, n)
                state = where((remaining >= 0) & (share > 0), k, state)
                remaining = remaining - share
            if mends and any_lane(state == take(paths, draws, t)):
                break
            put(paths, where(lengths > back, draws, -1), t, state)
