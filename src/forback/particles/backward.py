"""The backward pass: draw whole paths through the filter's particles."""

import numpy as np
from numpy.random import Generator

from forback.engine.arithmetic import Floats, Integers
from forback.engine.walks import draw
from forback.particles.filtering import systematic
from forback.particles.functions import Functions, Particles
from forback.particles.results import Filtered

_TRIES = 8
_BYTES_AT_ONCE = 1 << 20


def choose(
    functions: Functions, run: Filtered, paths: int, exact: bool, rng: Generator
) -> Integers:
    """(T, paths): the particle that each path takes at each step.

    Given its state at t + 1, a path takes particle i at t in proportion to the weight of i times
    the density of the move from it.
    """
    chosen = np.empty((len(run.ess), paths), np.int64)
    chosen[-1] = _by_weight(np.exp(run.log_weights[-1]), paths, rng)
    for t in range(len(chosen) - 1, 0, -1):
        chosen[t - 1] = (_exactly if exact else _by_metropolis)(functions, run, t, chosen[t], rng)
    return chosen


def _exactly(
    functions: Functions, run: Filtered, t: int, chosen: Integers, rng: Generator
) -> Integers:
    """Weigh every particle for each distinct successor, a block of those at a time."""
    before, (taken, rows) = run.particles[t - 1], np.unique(chosen, return_inverse=True)
    block = max(_BYTES_AT_ONCE // max(before.nbytes, 8 * len(before)), 1)
    earlier = np.empty_like(chosen)
    for first in range(0, len(taken), block):
        after = run.particles[t][taken[first : first + block]]
        pairs = _tiled(before, len(after)), after.repeat(len(before), axis=0)
        logs = functions.linked(*pairs, t).reshape(len(after), -1) + run.log_weights[t - 1]
        peaks = logs.max(axis=1, keepdims=True)
        _require_possible(peaks, t)
        paths = (rows >= first) & (rows < first + block)
        earlier[paths] = draw(np.exp(logs - peaks), rows[paths] - first, rng)
    return earlier


def _by_metropolis(
    functions: Functions, run: Filtered, t: int, chosen: Integers, rng: Generator
) -> Integers:
    """Start from the true ancestor, itself a draw, and offer others in proportion to their weight.

    The weights then cancel from the acceptance ratio, and any number of tries is valid.
    """
    before, after = run.particles[t - 1], run.particles[t].take(chosen, axis=0)
    earlier, weights = run.ancestors[t][chosen], np.exp(run.log_weights[t - 1])
    logs = functions.linked(before.take(earlier, axis=0), after, t)
    _require_possible(logs, t)
    for offered in _by_weight(weights, _TRIES * len(chosen), rng).reshape(_TRIES, -1):
        offered_logs = functions.linked(before.take(offered, axis=0), after, t)
        accepted = offered_logs - logs > -rng.standard_exponential(len(chosen))
        earlier, logs = np.where(accepted, offered, earlier), np.where(accepted, offered_logs, logs)
    return earlier


def _by_weight(weights: Floats, count: int, rng: Generator) -> Integers:
    return rng.permutation(systematic(weights, count, rng))


def _tiled(particles: Particles, times: int) -> Particles:
    return np.tile(particles, (times, *[1] * (particles.ndim - 1)))


def _require_possible(logs: Floats, t: int) -> None:
    if logs.min() == -np.inf:
        raise ValueError(
            f"log_transition rules out a move that move made into step {t}; they must describe "
            "the same model. Its arguments are (before, after, t)"
        )
