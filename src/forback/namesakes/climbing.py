"""Maximise a function of a few numbers that is 0 wherever it must not go."""

from collections.abc import Callable

import numpy as np

from forback.engine.arithmetic import Floats

_MOST_STEPS, _MOST_HALVINGS = 100, 20


def climb(objective: Callable[[Floats], tuple[float, Floats]], at: Floats) -> tuple[float, Floats]:
    """A local maximum and its place, by BFGS. Halving a step backs it out of the unsafe nodes."""
    value, gradient = objective(at)
    if not value > 0:
        return value, at
    inverse = (identity := np.eye(len(at))) / value
    for _ in range(_MOST_STEPS):
        step = inverse @ gradient
        step /= max(np.abs(step).max(), 1)  # so no width can overflow
        if not step @ gradient > 1e-15 * value:
            break
        for _ in range(_MOST_HALVINGS):
            higher, onward = objective(at + step)
            if higher > value:
                break
            step /= 2
        else:
            break
        if (bend := step @ (change := gradient - onward)) > 0:
            turn = identity - np.outer(step, change) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
        else:
            inverse *= 2
        at, value, gradient = at + step, higher, onward
    return value, at
