"""Draw modes, states and observations."""

import numpy as np

from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import inlined, kernel
from forback.engine.problem import Chain
from forback.engine.walks import random_walks
from forback.switching.recursions import Linear


def sample(
    chain: Chain, maps: tuple[Linear, Linear, Linear], lengths: Integers, rng: np.random.Generator
) -> tuple[Floats, Integers, Floats]:
    """`maps` give the first state, each later one, and the observations."""
    modes = random_walks(chain, lengths, rng)
    columns, size = maps[2].matrices.shape[1:]
    states, x = rng.standard_normal((len(modes), size)), rng.standard_normal((len(modes), columns))
    _run(*maps, lengths, modes, states, x)
    if not (np.isfinite(states).all() and np.isfinite(x).all()):
        row = np.argmin(np.isfinite(states).all(axis=1) & np.isfinite(x).all(axis=1))
        raise OverflowError(
            f"the state overflows at row {row}; ask for fewer steps, or damp the dynamics"
        )
    return x, modes, states


@inlined
def _apply(linear: Linear, mode: int, source: Floats, shocks: Floats) -> None:
    """Overwrite the shocks with the result. Loadings are triangular, so it goes from the last."""
    matrix, noise = linear.matrices[mode], linear.noises[mode]
    for v in range(len(shocks) - 1, -1, -1):
        value = noise[v, 0]
        for s in range(len(source)):
            value += matrix[v, s] * source[s]
        for s in range(v + 1):
            value += noise[v, 1 + s] * shocks[s]
        shocks[v] = value


@kernel
def _run(
    initial: Linear,
    dynamics: Linear,
    sensors: Linear,
    lengths: Integers,
    modes: Integers,
    states: Floats,
    x: Floats,
) -> None:
    first = 0
    for length in lengths:
        _apply(initial, modes[first], states[first, :0], states[first])
        for t in range(first + 1, first + length):
            _apply(dynamics, modes[t], states[t - 1], states[t])
        first += length
    for t in range(len(x)):
        _apply(sensors, modes[t], states[t], x[t])
