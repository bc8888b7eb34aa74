"""Simulate the chain, and draw from rows of probabilities."""

import numpy as np

from forback.engine.arithmetic import Floats, Integers, rounded
from forback.engine.compiling import inlined, kernel
from forback.engine.problem import Chain


def random_walks(chain: Chain, lengths: Integers, rng: np.random.Generator) -> Integers:
    """The states of one walk for each length, end to end."""
    uniforms = rng.random(lengths.sum())
    states: Integers = uniforms.view(np.int64)
    pattern, moves = chain.transitions.pattern, rounded(chain.transitions.weights)
    _accumulate(moves, pattern.bounds)
    start = _cumulative(chain.start.values)
    _walk(start, moves, pattern.bounds, pattern.targets, lengths, uniforms, states)
    return states


def draw(probs: Floats, rows: Integers, rng: np.random.Generator) -> Integers:
    """A column from each of the chosen `rows` of `probs`."""
    columns = np.empty(len(rows), np.int64)
    _draw(_cumulative(probs), np.arange(len(probs))[rows], rng.random(len(rows)), columns)
    return columns


def _cumulative(probs: Floats) -> Floats:
    sums = probs.reshape(-1, probs.shape[-1]).copy()
    _accumulate(sums, np.array([0, sums.shape[1]]))
    return sums.reshape(probs.shape)


@kernel
def _accumulate(rows: Floats, bounds: Integers) -> None:
    """Each span of each row ends in exactly 1, so that no draw falls past its last outcome."""
    for row in rows:
        for span in range(len(bounds) - 1):
            for i in range(bounds[span] + 1, bounds[span + 1]):
                row[i] += row[i - 1]
            for i in range(bounds[span], bounds[span + 1]):
                row[i] /= row[bounds[span + 1] - 1]


@inlined
def _outcome(cumulative: Floats, uniform: float) -> int:
    first, count = 0, len(cumulative)
    while count > 1:
        half = count // 2
        first += half * (cumulative[first + half - 1] <= uniform)
        count -= half
    return first


@kernel
def _walk(
    start: Floats,
    moves: Floats,
    bounds: Integers,
    targets: Integers,
    lengths: Integers,
    uniforms: Floats,
    out: Integers,
) -> None:
    first = 0
    for length in lengths:
        out[first] = state = _outcome(start, uniforms[first])
        for t in range(first + 1, first + length):
            leaving = moves[min(t, len(moves)) - 1, bounds[state] : bounds[state + 1]]
            out[t] = state = targets[bounds[state] + _outcome(leaving, uniforms[t])]
        first += length


@kernel
def _draw(cumulative: Floats, rows: Integers, uniforms: Floats, out: Integers) -> None:
    for i in range(len(rows)):
        out[i] = _outcome(cumulative[rows[i]], uniforms[i])
