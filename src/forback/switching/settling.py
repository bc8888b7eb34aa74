"""The moments at which a stable system's state settles."""

from contextlib import suppress

import numpy as np

from forback.engine.arithmetic import Floats
from forback.engine.memory import require_memory

_CURE = "give initial_means and initial_covariances"
_MOST_DOUBLINGS = 48  # beyond 2**48 steps, rounding could make a unit root seem to die away


def settled(
    start: Floats, transitions: Floats, dynamics: Floats, offsets: Floats, noises: Floats
) -> tuple[Floats, Floats]:
    """The state's (K, N) means and (K, N, N) covariances given the mode, in the long run.

    It costs (K N^2)^3, and takes `start` to be stationary.
    """
    modes, size = offsets.shape
    require_memory(32 * (modes * size**2) ** 2, "finding the stationary state", _CURE)
    arrivals = (start[:, None] * transitions).T
    totals = arrivals.sum(axis=1, keepdims=True)
    earlier = np.divide(arrivals, totals, np.zeros_like(arrivals), where=totals > 0)
    means = _fixed_point(np.einsum("ji,jab->jaib", earlier, dynamics), offsets)
    misses = np.einsum("jab,ib->jia", dynamics, means) + (offsets - means)[:, None]
    added = noises + np.einsum("ji,jia,jib->jab", earlier, misses, misses)
    carry = np.einsum("ji,jac,jbd->jabicd", earlier, dynamics, dynamics)
    covariances = _fixed_point(carry, added)
    return means, (covariances + covariances.mT) / 2


def _fixed_point(carry: Floats, added: Floats) -> Floats:
    """The sum of carry^n added over all n, by doubling. Zeros stay zeros, in any units."""
    power, total = carry.reshape(added.size, -1), added.ravel()
    with suppress(FloatingPointError), np.errstate(over="raise", invalid="raise", under="ignore"):
        for _ in range(_MOST_DOUBLINGS):
            total, power = total + power @ total, power @ power
            if not power.any():
                return total.reshape(added.shape)
    raise ValueError(f"dynamics do not die away, so the state is never stationary; {_CURE}")
