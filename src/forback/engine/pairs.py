"""Pairwise posteriors: P(state t = i, state t + 1 = j | all steps) = before[i] A[i, j] after[j]."""

from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Integers, Numbers, probability, reciprocal, zero
from forback.engine.blocks import Block
from forback.engine.compiling import inlined, kernel
from forback.engine.lanes import Lanes, Table
from forback.engine.pieces import Groups
from forback.engine.problem import Problem
from forback.engine.tracing import clip, lane_sum, minimum, put, spread, store, traced, where

_STRIP = 65  # steps whose factors are summed at a time; odd, so rows do not collide in cache
_MOST_IN_STRIP = 1 << 15


class PairCounter:
    """Adds up blocks' pairwise posteriors by the entries of the transitions' pattern.

    If asked, it keeps them `by_step` instead.
    """

    def __init__(self, problem: Problem, per_step: bool = False) -> None:
        states, self._transitions = problem.chain.states, problem.chain.transitions
        pattern = self._transitions.pattern
        self.size, self._sources = len(pattern), pattern.sources
        self.by_step = np.zeros((len(problem.data) if per_step else 0, states, states))
        if per_step or self._transitions.varies:
            self._add, self._strip = _write_pairs, 1
            self._more: Any = pattern.sources, pattern.targets, self.by_step.reshape(-1, states**2)
        else:
            self._add, self._more = _count_pairs, (pattern.tiles,)
            self._strip = _strip_for(states)

    def add(self, block: Block, forward: Numbers, backward: Numbers, counts: Floats) -> None:
        factors = block.scratch.array((2, block.states, self._strip), block.dtype)
        weights = self._transitions.listed(block.number) if block.moves is None else block.moves
        self._add(
            block.groups, block.evidence, forward, backward, weights, factors, counts, *self._more
        )

    def leaving(self, counts: Floats) -> Floats:
        """(K,): the expected moves from each state."""
        return np.asarray(np.bincount(self._sources, counts, self._transitions.states), float)


def _strip_for(states: int) -> int:
    return min(max(_MOST_IN_STRIP // states, 8) | 1, _STRIP)


@inlined
def write_factors(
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
def _write_pairs(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    weights: Numbers,
    factors: Numbers,
    counts: Floats,
    sources: Integers,
    targets: Integers,
    out: Floats,
) -> None:
    """Write each step's flattened pairs to `out`, or if that is empty add them to `counts`.

    `weights` has one row by the pattern's entries, or a flattened matrix for each step.
    """
    states = evidence.shape[1]
    for group in groups:
        for step in range(1, group.steps):
            live, rows = group.span > step, group.first + (step - 1)
            write_factors(evidence, forward, backward, group.at + step, live, factors, 0)
            moves, rows = weights[clip(group.at + step - 1, len(weights))], where(live, rows, -1)
            for entry in range(len(sources)):
                i, j = sources[entry], targets[entry]
                move = moves[entry if len(moves) == len(sources) else i * states + j]
                pair = probability(factors[0, i, 0] * move * factors[1, j, 0])
                if len(out):
                    put(out, rows, i * states + j, pair)
                else:
                    counts[entry] += lane_sum(pair)


@kernel
def _count_pairs(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    weights: Numbers,
    factors: Numbers,
    counts: Floats,
    tiles: Integers,
) -> None:
    """Add to `counts` for a fixed matrix, which then multiplies a whole strip's sum at once."""
    filled = 0
    for group in groups:
        for step in range(1, group.steps):
            if filled == factors.shape[2]:
                _add_strip(factors, filled, weights, tiles, counts)
                filled = 0
            live = group.span > step
            write_factors(evidence, forward, backward, group.at + step, live, factors, filled)
            filled += 1
    _add_strip(factors, filled, weights, tiles, counts)


def count_by_piece(block: Block, forward: Numbers, backward: Numbers, out: Floats) -> None:
    """Write each piece's row of `out`, with a count for each entry of a fixed matrix's pattern."""
    moves, messages = block.problem.chain.transitions, (block.evidence, forward, backward)
    factors = block.scratch.array((2, block.states, _strip_for(block.states)), block.dtype)
    counts = block.scratch.array((out.shape[1],), Lanes.dtype(block.width))
    weights, tiles = moves.listed(block.number), moves.pattern.tiles
    _count_by_piece(block.groups, *messages, weights, factors, counts, tiles, out)


@kernel
def _count_by_piece(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    weights: Numbers,
    factors: Numbers,
    counts: Numbers,
    tiles: Integers,
    out: Floats,
) -> None:
    for group in groups:
        for entry in range(len(counts)):
            store(counts[entry], spread(0.0, counts[entry]))
        for first in range(1, group.steps, factors.shape[2]):
            steps = minimum(factors.shape[2], group.steps - first)
            for n in range(steps):
                t, live = group.at + first + n, group.span > first + n
                write_factors(evidence, forward, backward, t, live, factors, n)
            _add_strip(factors, steps, weights, tiles, counts)
        for entry in range(len(counts)):
            put(out, group.piece, entry, counts[entry])


@traced
def _add_to(counts: Table, entry: Lanes, value: Lanes) -> None:
    """Lane by lane, or all lanes together if `counts` has only one."""
    cell = counts.corner.moved(entry * counts.strides[0])
    cell.store(cell.load() + value.fold(cell.width))


@inlined
def _add_strip(
    factors: Numbers, steps: int, weights: Numbers, tiles: Integers, counts: Floats
) -> None:
    for tile in range(len(tiles)):
        top, left = tiles[tile, 0], tiles[tile, 1]
        for corner, total in enumerate(tile_product(factors[0], factors[1], top, left, steps)):
            entry = tiles[tile, 2 + corner]
            if entry >= 0:
                _add_to(counts, entry, probability(total * weights[0, entry]))


@inlined
def tile_product(rows: Numbers, columns: Numbers, top: int, left: int, steps: int) -> Any:
    """A 2 x 2 tile of rows @ columns.T, in which each value that is loaded serves two products."""
    bottom, right = minimum(top + 1, len(rows) - 1), minimum(left + 1, len(columns) - 1)
    top_left = top_right = bottom_left = bottom_right = zero(rows[0, 0])
    for n in range(steps):
        top_left += rows[top, n] * columns[left, n]
        top_right += rows[top, n] * columns[right, n]
        bottom_left += rows[bottom, n] * columns[left, n]
        bottom_right += rows[bottom, n] * columns[right, n]
    return top_left, top_right, bottom_left, bottom_right
