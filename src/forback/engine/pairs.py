"""Pairwise posteriors: P(state t = i, state t + 1 = j | all steps) = before[i] A[i, j] after[j]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers, Numbers, probability, reciprocal, zero
from forback.engine.compiling import inlined, kernel
from forback.engine.pieces import Groups
from forback.engine.tracing import clip, lane_sum, minimum, put, take, where

STRIP = 65
"""Steps whose factors are summed at a time. Odd, so that states' rows do not collide in cache."""


@inlined
def _write_factors(
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    t: int,
    live: Any,
    factors: Numbers,
    n: int,
) -> None:
    """Fill factors[0, :, n] and factors[1, :, n] with `before` and `after` for the move into t."""
    nothing = total = overlap = zero(evidence[t, 0])
    for k in range(evidence.shape[1]):
        factors[0, k, n] = forward[t - 1, k] * evidence[t - 1, k]
        factors[1, k, n] = backward[t, k] * evidence[t, k]
        total += factors[0, k, n]
        overlap += factors[1, k, n] * forward[t, k]
    scale_before, scale_after = reciprocal(total), reciprocal(overlap)
    for k in range(evidence.shape[1]):
        factors[0, k, n] = where(live, factors[0, k, n] * scale_before, nothing)
        factors[1, k, n] = where(live, factors[1, k, n] * scale_after, nothing)


@kernel
def write_pairs(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    arrivals: Numbers,
    factors: Numbers,
    counts: Floats,
    out: Floats,
) -> None:
    """Write each step's flattened pairs to `out`, or if that is empty add them to `counts`."""
    states = evidence.shape[1]
    for group in groups:
        for step in range(1, group.steps):
            live, rows = group.span > step, group.first + (step - 1)
            _write_factors(evidence, forward, backward, group.at + step, live, factors, 0)
            matrices, rows = clip(rows, len(arrivals)), where(live, rows, -1)
            for i in range(states):
                for j in range(states):
                    move = take(arrivals, matrices, j * states + i)
                    pair = probability(factors[0, i, 0] * move * factors[1, j, 0])
                    if len(out):
                        put(out, rows, i * states + j, pair)
                    else:
                        counts[i, j] += lane_sum(pair)


def tiles_of(allowed: NDArray[np.bool_]) -> Integers:
    """The corners of the 2 x 2 tiles that hold an allowed move."""
    return 2 * np.ascontiguousarray(np.argwhere(_either(_either(allowed).T).T))


def _either(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.logical_or.reduceat(mask, np.arange(0, len(mask), 2))


@kernel
def count_pairs(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    arrivals: Numbers,
    factors: Numbers,
    counts: Floats,
    tiles: Integers,
) -> None:
    """Add to `counts` for a fixed matrix, which then multiplies a whole strip's sum at once."""
    filled = 0
    for group in groups:
        for step in range(1, group.steps):
            if filled == factors.shape[2]:
                _add_strip(factors, filled, arrivals, tiles, counts)
                filled = 0
            live = group.span > step
            _write_factors(evidence, forward, backward, group.at + step, live, factors, filled)
            filled += 1
    _add_strip(factors, filled, arrivals, tiles, counts)


@inlined
def _add_strip(
    factors: Numbers, steps: int, arrivals: Numbers, tiles: Integers, counts: Floats
) -> None:
    states = len(counts)
    for tile in range(len(tiles)):
        top, left = tiles[tile, 0], tiles[tile, 1]
        bottom, right = minimum(top + 1, states - 1), minimum(left + 1, states - 1)
        top_left = top_right = bottom_left = bottom_right = zero(factors[0, 0, 0])
        for n in range(steps):
            top_left += factors[0, top, n] * factors[1, left, n]
            top_right += factors[0, top, n] * factors[1, right, n]
            bottom_left += factors[0, bottom, n] * factors[1, left, n]
            bottom_right += factors[0, bottom, n] * factors[1, right, n]
        for corner, total in enumerate((top_left, top_right, bottom_left, bottom_right)):
            i, j = top + corner // 2, left + corner % 2
            if i < states and j < states:
                counts[i, j] += lane_sum(probability(total * arrivals[0, j * states + i]))
