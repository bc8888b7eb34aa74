"""The algebra of normal variables, in square-root form.

A variable is its mean plus a row of loadings on independent standard normal shocks, so a covariance
is the dot product of two rows and cannot turn indefinite. Conditioning is a step of Gram-Schmidt.

At rest, N variables are an (N, 1 + N) array: the means, and then lower triangular loadings.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Numbers
from forback.engine.compiling import inlined
from forback.engine.lanes import WIDTH, Lanes
from forback.engine.memory import aligned_empty
from forback.engine.tracing import lane_sum

MEAN_ROUNDING = 1e-14
"""A difference below this share of a mean may be nothing but rounding."""

SMALLEST_NORMAL = sys.float_info.min


class Joint(NamedTuple):
    """Room for jointly normal variables, one to a row."""

    means: Floats
    loadings: Floats
    packets: Numbers
    """The memory of `loadings`, as vectors."""
    rounding: Floats
    """The standard deviation, in each variable's own units, that rounding could explain."""
    tolerance: float
    """The share of a standard deviation that may be rounding. Zero if none can vanish."""

    @classmethod
    def of(cls, variables: int, shocks: int, tolerance: float) -> "Joint":
        packets = aligned_empty((variables, -(-shocks // WIDTH)), Lanes.dtype(WIDTH))
        loadings = packets.view(np.float64)
        loadings[:] = 0
        return cls(np.zeros(variables), loadings, packets, np.zeros(variables), tolerance)


@inlined
def in_packets(shocks: int) -> int:
    return (shocks + WIDTH - 1) // WIDTH


@inlined
def covariance(joint: Joint, first: int, second: int, packets: int) -> float:
    left, right = joint.packets[first], joint.packets[second]
    total = left[0] * right[0]
    for p in range(1, packets):
        total += left[p] * right[p]
    return lane_sum(total)


@inlined
def add(joint: Joint, row: int, weight: float, source: int, packets: int) -> None:
    loadings, added = joint.packets[row], joint.packets[source]
    for p in range(packets):
        loadings[p] = loadings[p] + weight * added[p]


@inlined
def clear(joint: Joint, row: int, packets: int) -> None:
    for shock in range(packets * WIDTH):
        joint.loadings[row, shock] = 0.0


@inlined
def mix(joint: Joint, first: int, parts: Floats, weights: Floats, spare: int) -> tuple[int, int]:
    """From row `first` on, put variables with the moments of a mixture of `parts`.

    Return the shocks that they use, and the packets that hold those and so many `spare` ones.
    """
    size, heaviest, count = parts.shape[1], 0, 0
    for i in range(len(parts)):
        count += weights[i] > 0
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    shocks = count * (size + 1)
    packets = in_packets(shocks + spare)
    for v in range(size):
        # As a shift from one part, equal means come through without rounding.
        anchor, shift = parts[heaviest, v, 0], 0.0
        for i in range(len(parts)):
            if weights[i] > 0:
                shift += weights[i] * (parts[i, v, 0] - anchor)
        joint.means[first + v] = anchor + shift
        joint.rounding[first + v] = 0.0
        clear(joint, first + v, packets)
    shock = 0
    for i in range(len(parts)):
        if weights[i] > 0:
            scale = math.sqrt(weights[i])
            for v in range(size):
                joint.loadings[first + v, shock] = scale * (parts[i, v, 0] - joint.means[first + v])
                for s in range(1, v + 2):
                    joint.loadings[first + v, shock + s] = scale * parts[i, v, s]
            shock += size + 1
    _allow_for_rounding(joint, first, size, packets)
    return shocks, packets


@inlined
def transform(
    joint: Joint, first: int, matrix: Floats, noise: Floats, shocks: int, packets: int
) -> int:
    """From row `first` on, put `matrix` times the variables that follow them, plus `noise`.

    The noise takes the next free shocks. Return how many are then in use.
    """
    size, sources = matrix.shape
    for v in range(size):
        row, mean, rounding = first + v, noise[v, 0], 0.0
        clear(joint, row, packets)
        for s in range(sources):
            weight, source = matrix[v, s], first + size + s
            if weight != 0:
                mean += weight * joint.means[source]
                rounding = max(rounding, abs(weight) * joint.rounding[source])
                add(joint, row, weight, source, packets)
        for s in range(v + 1):
            joint.loadings[row, shocks + s] = noise[v, 1 + s]
        joint.means[row], joint.rounding[row] = mean, rounding
    _allow_for_rounding(joint, first, size, packets)
    return shocks + size


@inlined
def _allow_for_rounding(joint: Joint, first: int, size: int, packets: int) -> None:
    for row in range(first, first + size if joint.tolerance else first):
        deviation = math.sqrt(covariance(joint, row, row, packets))
        own = joint.tolerance * deviation + MEAN_ROUNDING * abs(joint.means[row])
        joint.rounding[row] = max(joint.rounding[row], own)


@inlined
def is_certain(joint: Joint, row: int, variance: float, own_noise: float) -> bool:
    """Whether a variable is a constant. With any noise of its own it never is."""
    within_rounding = own_noise == 0 and math.sqrt(variance) <= joint.rounding[row] < math.inf
    return within_rounding or variance < SMALLEST_NORMAL


@inlined
def condition(joint: Joint, row: int, stop: int, variance: float, known: int, packets: int) -> None:
    """Take from each later row before `stop` its regression on `row`: condition on that being 0.

    Only the first `known` of the packets enter the regression.
    """
    for later in range(row + 1, stop):
        subtract(joint, later, covariance(joint, row, later, known) / variance, row, packets)


@inlined
def subtract(joint: Joint, row: int, slope: float, source: int, packets: int) -> None:
    add(joint, row, -slope, source, packets)
    joint.means[row] -= slope * joint.means[source]
    joint.rounding[row] = max(joint.rounding[row], abs(slope) * joint.rounding[source])


@inlined
def put_away(joint: Joint, first: int, packets: int, out: Floats) -> None:
    """Write the variables from row `first` on to `out`, on as few shocks. It spoils their rows."""
    for v in range(len(out)):
        row = first + v
        variance = covariance(joint, row, row, packets)
        vanishes = variance < SMALLEST_NORMAL
        deviation = 0.0 if vanishes else math.sqrt(variance)
        out[v, 0], out[v, 1 + v] = joint.means[row], deviation
        for later in range(v + 1, len(out)):
            slope = 0.0
            if not vanishes:
                slope = covariance(joint, row, first + later, packets) / variance
                add(joint, first + later, -slope, row, packets)
            out[later, 1 + v], out[v, 1 + later] = slope * deviation, 0.0


@inlined
def merge(joint: Joint, parts: Floats, weights: Floats, out: Floats) -> None:
    """The normal variables with the moments of a mixture."""
    put_away(joint, 0, mix(joint, 0, parts, weights, 0)[1], out)
