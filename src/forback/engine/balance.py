"""The stationary distribution, by Grassmann, Taksar and Heyman's method.

It never subtracts, so rare moves keep their digits, and in wide numbers nothing underflows.
"""

import math

import numpy as np

from forback.engine.arithmetic import (
    Floats,
    Integers,
    Numbers,
    Wide,
    one,
    probability,
    reciprocal,
    rough_log,
    tidy,
    zero,
)
from forback.engine.compiling import kernel
from forback.engine.tracing import maximum


def balance(states: int, sources: Integers, targets: Integers, weights: Floats) -> Floats:
    """For a chain whose states all reach each other. Moves of at most b states cost K * b * b."""
    reach = int(np.abs(targets - sources).max(initial=0))
    band = Wide.array(np.zeros((1, 1))).repeat(states * (2 * reach + 1)).reshape(states, -1)
    band[sources, targets - sources + reach] = Wide.array(weights)
    _reduce(band, np.empty(states, band.dtype), shares := np.empty(states))
    return shares


@kernel
def _reduce(band: Numbers, weights: Numbers, shares: Floats) -> None:
    """The move from i to j is band[i, j - i + reach]."""
    states, reach, nothing = len(band), band.shape[1] // 2, zero(band[0, 0])
    for k in range(states - 1, 0, -1):  # watch the chain only in the states before k
        first, leaving = maximum(k - reach, 0), nothing
        for j in range(first, k):
            leaving += band[k, j - k + reach]
        for i in range(first, k):
            share = tidy(band[i, k - i + reach] * reciprocal(leaving))
            band[i, k - i + reach] = share
            for j in range(first, k if rough_log(share) > -math.inf else first):
                detour = share * band[k, j - k + reach]
                band[i, j - i + reach] = tidy(band[i, j - i + reach] + detour)
    weights[0] = total = one(nothing)
    for k in range(1, states):
        weight = nothing
        for i in range(maximum(k - reach, 0), k):
            weight += weights[i] * band[i, k - i + reach]
        weights[k] = tidy(weight)
        total += weights[k]
    for k in range(states):
        shares[k] = probability(weights[k] * reciprocal(total))
