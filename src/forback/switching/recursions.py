"""The IMM and GPB2 filters, and Kim's smoother.

Modes' probabilities are kept as logarithms, so that one that has grown unlikely can come back.
"""

import math
from typing import NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import inlined, kernel
from forback.engine.lanes import WIDTH
from forback.switching.gaussians import (
    MEAN_ROUNDING,
    Joint,
    clear,
    condition,
    covariance,
    in_packets,
    is_certain,
    merge,
    mix,
    put_away,
    transform,
)

_LOG_2_PI = math.log(2 * math.pi)
_MATCH = 1e3  # an exact prediction may miss by so many times its rounding, which builds up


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


class Work(NamedTuple):
    """A thread's scratch space. The `joint` holds an observation, a state and the state before."""

    joint: Joint
    pairs: Floats
    """(K, N, 1 + N): the state given one mode, and each mode at the neighbouring step."""
    logs: Floats
    weights: Floats
    predicted: Floats
    hits: Integers
    """(2, K): how many columns each pair, and each mode, predicted exactly."""

    @classmethod
    def of(cls, modes: int, size: int, columns: int, tolerance: float) -> "Work":
        shocks = (modes + 2) * (size + 1) + columns + WIDTH
        joint = Joint.of(columns + 2 * size, shocks, tolerance)
        pairs, hits = np.empty((modes, size, 1 + size)), np.empty((2, modes), np.int64)
        return cls(joint, pairs, np.empty(modes), np.empty(modes), np.empty(modes), hits)


@inlined
def _normalise(logs: Floats, weights: Floats) -> float:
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
    joint: Joint,
    parts: Floats,
    weights: Floats,
    dynamics: Linear,
    sensors: Linear,
    mode: int,
    seen: Floats,
    out: Floats,
) -> tuple[float, int]:
    """Predict from a mixture, and take in the columns that were `seen`, one at a time.

    Return their log density, and the number that were predicted exactly and so have none.
    """
    columns, size = len(seen), len(out)
    shocks, packets = mix(joint, columns + size, parts, weights, size + columns)
    matrix, noise = dynamics.matrices[mode], dynamics.noises[mode]
    shocks = transform(joint, columns, matrix, noise, shocks, packets)
    transform(joint, 0, sensors.matrices[mode], sensors.noises[mode], shocks, packets)
    log_density, hits = 0.0, 0
    for d in range(columns):
        if math.isnan(seen[d]):
            continue
        joint.means[d] -= seen[d]
        miss, variance = joint.means[d], covariance(joint, d, d, packets)
        if not abs(miss) + variance < math.inf:
            return math.nan, 0
        if not is_certain(joint, d, variance, sensors.noises[mode, d, 1 + d]):
            log_density -= (_LOG_2_PI + math.log(variance) + miss * (miss / variance)) / 2
            condition(joint, d, columns + size, variance, packets, packets)
        elif abs(miss) <= _MATCH * joint.rounding[d]:
            hits += 1
        else:
            return -math.inf, 0
    # What is left of a state that was seen exactly would pass for a real variance at the next step.
    for row in range(columns, columns + size if joint.tolerance else columns):
        if is_certain(joint, row, covariance(joint, row, row, packets), 0.0):
            clear(joint, row, packets)
            if abs(joint.means[row]) <= joint.rounding[row] * (MEAN_ROUNDING / joint.tolerance):
                joint.means[row] = 0.0
    put_away(joint, columns, packets, out)
    return log_density, hits


@inlined
def _filter_step(
    move: Move,
    sensors: Linear,
    seen: Floats,
    before: tuple[Floats, Floats],
    now: tuple[Floats, Floats],
    groups: int,
    work: Work,
) -> float:
    """Fill in `now`, and return log p(`seen` | earlier steps).

    The earlier modes are merged into `groups` before the Kalman steps, and the groups after them.
    IMM has one group, and GPB2 one for each mode.
    """
    (earlier_logs, earlier_states), (logs, states) = before, now
    members = len(logs) // groups
    for mode in range(len(logs)):
        for i in range(len(logs)):
            work.predicted[i] = earlier_logs[i] + move.log_transitions[i, mode]
        for group in range(groups):
            among = slice(group * members, (group + 1) * members)
            log_weight, hits = _normalise(work.predicted[among], work.weights), 0
            if log_weight > -math.inf:
                out = work.pairs[group] if groups > 1 else states[mode]
                parts = earlier_states[among]
                log_density, hits = _kalman_step(
                    work.joint, parts, work.weights, move.dynamics, sensors, mode, seen, out
                )
                log_weight += log_density
            work.logs[group], work.hits[0, group] = log_weight, hits
        work.hits[1, mode] = _keep_most_exact(work.logs[:groups], work.hits[0])
        logs[mode] = _normalise(work.logs, work.weights) if groups > 1 else work.logs[0]
        if groups > 1 and logs[mode] > -math.inf:
            merge(work.joint, work.pairs, work.weights, states[mode])
    _keep_most_exact(logs, work.hits[1])
    return _normalise(logs, work.weights)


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
        before = origin.log_probs[0], origin.states[0]
        for t in range(bounds[sequence], bounds[sequence + 1]):
            now = track.log_probs[t % rows], track.states[t % rows]
            into = opening if t == bounds[sequence] else move
            log_scales[t] = _filter_step(into, sensors, x[t], before, now, groups, work)
            if not log_scales[t] > -math.inf:
                break
            before = now


@inlined
def _rauch_tung_striebel(
    work: Work, filtered: Floats, dynamics: Linear, mode: int, following: Floats, out: Floats
) -> None:
    """Regress the (1, N, 1 + N) `filtered` state on its successor, which is as `following`."""
    joint, size = work.joint, len(out)
    work.weights[0] = 1.0
    shocks, packets = mix(joint, size, filtered, work.weights, 2 * size + WIDTH)
    matrix, noise = dynamics.matrices[mode], dynamics.noises[mode]
    known = in_packets(transform(joint, 0, matrix, noise, shocks, packets))
    packets = known + in_packets(size)
    for v in range(size):
        joint.means[v] -= following[v, 0]
        for s in range(v + 1):
            joint.loadings[v, known * WIDTH + s] = -following[v, 1 + s]
    for v in range(size):
        variance = covariance(joint, v, v, known)
        if not is_certain(joint, v, variance, noise[v, 1 + v]):
            condition(joint, v, 2 * size, variance, known, packets)
    put_away(joint, size, packets, out)


@kernel
def backward(move: Move, bounds: Integers, track: Track, work: Work) -> None:
    """Turn a filtered `track` into a smoothed one, for the sequences between `bounds`."""
    logs, states = track
    modes = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        for t in range(bounds[sequence + 1] - 2, bounds[sequence] - 1, -1):
            for k in range(modes):
                for j in range(modes):
                    work.logs[j] = logs[t, j] + move.log_transitions[j, k]
                work.predicted[k] = _normalise(work.logs, work.weights)
            for j in range(modes):
                for k in range(modes):
                    work.logs[k] = logs[t, j] + move.log_transitions[j, k]
                    if work.logs[k] > -math.inf:
                        work.logs[k] = (work.logs[k] - work.predicted[k]) + logs[t + 1, k]
                    if work.logs[k] > -math.inf:
                        filtered, following = states[t, j : j + 1], states[t + 1, k]
                        _rauch_tung_striebel(
                            work, filtered, move.dynamics, k, following, work.pairs[k]
                        )
                logs[t, j] = _normalise(work.logs, work.weights)
                if logs[t, j] > -math.inf:
                    merge(work.joint, work.pairs, work.weights, states[t, j])
            _normalise(logs[t], work.weights)


@kernel
def moments(states: Floats, probs: Floats, means: Floats, covariances: Floats, work: Work) -> None:
    """The mean and covariance of each step's mixture."""
    for t in range(len(probs)):
        _, packets = mix(work.joint, 0, states[t], probs[t], 0)
        for v in range(means.shape[1]):
            means[t, v] = work.joint.means[v]
            for w in range(v + 1):
                covariances[t, v, w] = covariances[t, w, v] = covariance(work.joint, v, w, packets)
