"""Simulate the chain, and draw from rows of probabilities."""

import numpy as np

from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import inlined, kernel
from forback.engine.problem import Chain


def random_walks(chain: Chain, lengths: Integers, rng: np.random.Generator) -> Integers:
    """The states of one walk for each length, end to end."""
    uniforms = rng.random(lengths.sum())
    states: Integers = uniforms.view(np.int64)
    start, moves = _cumulative(chain.start.values), _cumulative(chain.transitions.matrices)
    _walk(start, moves, lengths, uniforms, states)
    return states


def draw(probs: Floats, rows: Integers, rng: np.random.Generator) -> Integers:
    """A column from each of the chosen `rows` of `probs`."""
    columns = np.empty(len(rows), np.int64)
    _draw(_cumulative(probs), np.arange(len(probs))[rows], rng.random(len(rows)), columns)
    return columns


def _cumulative(probs: Floats) -> Floats:
    """Ends in exactly 1, so that no uniform draw falls past the last possible outcome."""
    sums = probs.cumsum(axis=-1)
    return np.asarray(sums / sums[..., -1:])


@inlined
def _outcome(cumulative: Floats, uniform: float) -> int:
    first, count = 0, len(cumulative)
    while count > 1:
        half = count // 2
        first += half * (cumulative[first + half - 1] <= uniform)
        count -= half
    return first


@kernel
def _walk(start: Floats, moves: Floats, lengths: Integers, uniforms: Floats, out: Integers) -> None:
    first = 0
    for length in lengths:
        out[first] = state = _outcome(start, uniforms[first])
        for t in range(first + 1, first + length):
            out[t] = state = _outcome(moves[min(t, len(moves)) - 1, state], uniforms[t])
        first += length


@kernel
def _draw(cumulative: Floats, rows: Integers, uniforms: Floats, out: Integers) -> None:
    for i in range(len(rows)):
        out[i] = _outcome(cumulative[rows[i]], uniforms[i])
