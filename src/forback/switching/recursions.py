"""The IMM and GPB2 filters.

Modes' probabilities are kept as logarithms, so that one that has grown unlikely can come back.
"""

import math
from typing import NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import inlined, kernel
from forback.switching.gaussians import (
    MEAN_ROUNDING,
    SMALLEST_NORMAL,
    Joint,
    add,
    clear,
    condition,
    covariance,
    is_certain,
    merge,
    mix,
    put_away,
    subtract,
    transform,
)

_LOG_2_PI = math.log(2 * math.pi)
_MATCH = 1e3  # an exact prediction may miss by so many times its rounding
_TYPICAL = 0.01  # the rounding that a step adds, as a share of the most that it could


class Linear(NamedTuple):
    """In each mode, a matrix times some variables, plus normal noise that has a mean."""

    matrices: Floats
    """(K, M, N)."""
    noises: Floats
    """(K, M, 1 + M)."""

    @property
    def is_singular(self) -> bool:
        return not self.noises[..., 1:].diagonal(axis1=1, axis2=2).all()


class Move(NamedTuple):
    """How one step's mode and state follow from the last one's."""

    log_transitions: Floats
    dynamics: Linear


class Track(NamedTuple):
    """For each step and mode, its probability and the state given it."""

    log_probs: Floats
    """(T, K)."""
    states: Floats
    """(T, K, N, 1 + N), and unwritten where the mode is impossible."""
    errors: Floats
    """Likewise, the rounding in their means. It has no rows unless some column has no noise.

    Noise corrects old rounding along with all else. Without noise, rounding can grow at every step,
    so it is filtered as if it were a second, minute noise.
    """


class Work(NamedTuple):
    """A thread's scratch space. The `joint` holds an observation, a state and the state before."""

    joint: Joint
    errors: Joint
    """The rounding in each of those."""
    pairs: Floats
    """(K, N, 1 + N): the state given one mode, and each mode at the step before."""
    pair_errors: Floats
    logs: Floats
    weights: Floats
    predicted: Floats
    hits: Integers
    """(2, K): how many columns each pair, and each mode, predicted exactly."""

    @classmethod
    def of(cls, modes: int, size: int, columns: int, tolerance: float) -> "Work":
        room = columns + 2 * size, (modes + 1) * (size + 1) + columns
        joints = Joint.of(*room, tolerance), Joint.of(*room, 0.0)
        pairs, pair_errors = np.empty((2, modes, size, 1 + size))
        logs, weights, predicted = np.empty((3, modes))
        hits = np.empty((2, modes), np.int64)
        return cls(*joints, pairs, pair_errors, logs, weights, predicted, hits)


@inlined
def normalise(logs: Floats, weights: Floats) -> float:
    """Make `logs` those of probabilities, write these to `weights`, and return the log total."""
    peak, total = -math.inf, 0.0
    for log in logs:
        if math.isnan(log):
            return math.nan
        peak = max(peak, log)
    if peak == -math.inf:
        return peak
    for i in range(len(logs)):
        weights[i] = 1.0 if logs[i] == peak else math.exp(logs[i] - peak)
        total += weights[i]
    log_total = math.log(total)
    for i in range(len(logs)):
        weights[i] /= total
        logs[i] = (logs[i] - peak) - log_total
    return peak + log_total


@inlined
def _keep_most_exact(logs: Floats, hits: Integers) -> int:
    """A value that was certain to occur outweighs any that only had a density."""
    most = 0
    for i in range(len(logs)):
        most = max(most, hits[i]) if logs[i] > -math.inf else most
    for i in range(len(logs)):
        logs[i] = -math.inf if hits[i] < most else logs[i]
    return most


@inlined
def _kalman_step(
    work: Work,
    before: tuple[Floats, Floats],
    dynamics: Linear,
    sensors: Linear,
    mode: int,
    seen: Floats,
    out: tuple[Floats, Floats],
) -> tuple[float, int]:
    """Predict from a mixture, and take in the columns that were `seen`, one at a time.

    `before` and `out` hold states and their errors. Return the columns' log density, and the number
    that were predicted exactly and so have none.
    """
    joint, errors, singular = work.joint, work.errors, work.joint.tolerance > 0
    columns, size = len(seen), len(out[0])
    shocks, packets = mix(joint, columns + size, before[0], work.weights, size + columns)
    moving, seeing = dynamics.matrices[mode], sensors.matrices[mode]
    transform(joint, columns, moving, dynamics.noises[mode], shocks, packets)
    transform(joint, 0, seeing, sensors.noises[mode], shocks + size, packets)
    if singular:
        mix(errors, columns + size, before[1], work.weights, size + columns)
        _carry_errors(work, columns, moving, shocks, packets)
        _carry_errors(work, 0, seeing, shocks + size, packets)
    log_density, hits = 0.0, 0
    for d in range(columns):
        if math.isnan(seen[d]):
            continue
        joint.means[d] -= seen[d]
        miss, variance = joint.means[d], covariance(joint, d, d, packets)
        blur = covariance(errors, d, d, packets) if singular else 0.0
        total = variance + blur
        if not abs(miss) + total < math.inf:
            return math.nan, 0
        fixed = is_certain(joint, d, variance, sensors.noises[mode, d, 1 + d])
        if not fixed:
            log_density -= (_LOG_2_PI + math.log(total) + miss * (miss / total)) / 2
        elif abs(miss) <= _MATCH * max(joint.rounding[d], math.sqrt(blur)):
            hits += 1
            total = blur
        else:
            return -math.inf, 0
        if total >= SMALLEST_NORMAL and singular:
            _condition_with_errors(work, d, columns + size, total, fixed, packets)
        elif total >= SMALLEST_NORMAL:
            condition(joint, d, columns + size, total, packets, packets)
    if singular:
        _drop_remnants(joint, columns, size, packets)
        put_away(errors, columns, packets, out[1])
    put_away(joint, columns, packets, out[0])
    return log_density, hits


@inlined
def _carry_errors(work: Work, first: int, matrix: Floats, shocks: int, packets: int) -> None:
    """Follow a `transform` of the variables with one of their errors, and add its own rounding."""
    size, sources = matrix.shape
    for v in range(size):
        clear(work.errors, first + v, packets)
        for s in range(sources):
            add(work.errors, first + v, matrix[v, s], first + size + s, packets)
        work.errors.means[first + v] = 0.0
        work.errors.loadings[first + v, shocks + v] = _TYPICAL * work.joint.rounding[first + v]


@inlined
def _condition_with_errors(
    work: Work, row: int, stop: int, variance: float, fixed: bool, packets: int
) -> None:
    """As `condition`, for each variable plus its error. A `fixed` row tells only of the errors."""
    for later in range(row + 1, stop):
        shared = 0.0 if fixed else covariance(work.joint, row, later, packets)
        slope = (shared + covariance(work.errors, row, later, packets)) / variance
        subtract(work.joint, later, slope, row, packets)
        add(work.errors, later, -slope, row, packets)


@inlined
def _drop_remnants(joint: Joint, first: int, size: int, packets: int) -> None:
    """What is left of a state that was seen exactly would pass for a real variance later."""
    for row in range(first, first + size):
        if is_certain(joint, row, covariance(joint, row, row, packets), 0.0):
            clear(joint, row, packets)
            if abs(joint.means[row]) <= joint.rounding[row] * (MEAN_ROUNDING / joint.tolerance):
                joint.means[row] = 0.0


@inlined
def _filter_step(
    move: Move,
    sensors: Linear,
    seen: Floats,
    before: tuple[Floats, Floats, Floats],
    now: tuple[Floats, Floats, Floats],
    groups: int,
    work: Work,
) -> float:
    """Fill in `now`, and return log p(`seen` | earlier steps).

    The earlier modes are merged into `groups` before the Kalman steps, and the groups after them.
    IMM has one group, and GPB2 one for each mode.
    """
    (earlier_logs, earlier_states, earlier_errors), (logs, states, errors) = before, now
    members = len(logs) // groups
    for mode in range(len(logs)):
        for i in range(len(logs)):
            work.predicted[i] = earlier_logs[i] + move.log_transitions[i, mode]
        for group in range(groups):
            among = slice(group * members, (group + 1) * members)
            log_weight, hits = normalise(work.predicted[among], work.weights), 0
            if log_weight > -math.inf:
                parts, out = (
                    (earlier_states[among], earlier_errors[among]),
                    (states[mode], errors[mode]),
                )
                if groups > 1:
                    out = work.pairs[group], work.pair_errors[group]
                log_density, hits = _kalman_step(
                    work, parts, move.dynamics, sensors, mode, seen, out
                )
                log_weight += log_density
            work.logs[group], work.hits[0, group] = log_weight, hits
        work.hits[1, mode] = _keep_most_exact(work.logs[:groups], work.hits[0])
        logs[mode] = normalise(work.logs, work.weights) if groups > 1 else work.logs[0]
        if groups > 1 and logs[mode] > -math.inf:
            merge(work.joint, work.pairs, work.weights, states[mode])
            if work.joint.tolerance:
                merge(work.errors, work.pair_errors, work.weights, errors[mode])
    _keep_most_exact(logs, work.hits[1])
    return normalise(logs, work.weights)


@kernel
def forward(
    origin: Track,
    opening: Move,
    move: Move,
    sensors: Linear,
    groups: int,
    x: Floats,
    bounds: Integers,
    track: Track,
    log_scales: Floats,
    work: Work,
) -> None:
    """Filter the sequences between `bounds`. Each leaves the `origin` by the `opening` move.

    A `track` of two rows is written round and round. A sequence stops at a scale of -inf or NaN.
    """
    rows = len(track.log_probs)
    for sequence in range(len(bounds) - 1):
        before = origin.log_probs[0], origin.states[0], origin.errors[0]
        for t in range(bounds[sequence], bounds[sequence + 1]):
            now = track.log_probs[t % rows], track.states[t % rows], track.errors[t % rows]
            into = opening if t == bounds[sequence] else move
            log_scales[t] = _filter_step(into, sensors, x[t], before, now, groups, work)
            if not log_scales[t] > -math.inf:
                break
            before = now


@kernel
def moments(states: Floats, probs: Floats, means: Floats, covariances: Floats, work: Work) -> None:
    """The mean and covariance of each step's mixture."""
    for t in range(len(probs)):
        _, packets = mix(work.joint, 0, states[t], probs[t], 0)
        for v in range(means.shape[1]):
            means[t, v] = work.joint.means[v]
            for w in range(v + 1):
                covariances[t, v, w] = covariances[t, w, v] = covariance(work.joint, v, w, packets)
