"""Kim's smoother, with each pair of modes' own gain or with one that pools their predictions.

Each pair of modes at steps t and t + 1 corrects its filtered state by a gain times the gap between
its prediction and the later mode's smoothed state. That state merges all the earlier modes, so a
pair that predicts sharply can find it absurdly far off, and its own gain then widens the gap at
every step. Pooling measures the gap from the merged prediction, and allows for its covariance.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import inlined, kernel
from forback.engine.lanes import WIDTH
from forback.switching.gaussians import (
    Joint,
    condition,
    covariance,
    in_packets,
    is_certain,
    merge,
    mix,
    put_away,
    subtract,
    transform,
)
from forback.switching.recursions import Linear, Move, Track, normalise

Flags = NDArray[np.bool_]


class Room(NamedTuple):
    """A thread's scratch space. The `joint` holds the next state, and then the present one."""

    joint: Joint
    logs: Floats
    """(K, K): the log probability of each present mode and next mode, given all steps."""
    weights: Floats
    pairs: Floats
    """(K, N, 1 + N): the smoothed state given one present mode, and each next mode."""
    merged: Floats
    """(K, N, 1 + N): the predicted state given each next mode alone."""
    rounding: Floats
    """(K, N): that of `merged`."""
    standard: Floats
    """(N, 1 + N): standard normal variables."""
    gain: Floats
    """(N, N)."""

    @classmethod
    def of(cls, modes: int, size: int, tolerance: float) -> "Room":
        return cls(
            Joint.of(2 * size, modes * (size + 1) + _spare(size), tolerance),
            np.empty((modes, modes)),
            np.empty(modes),
            np.empty((modes, size, 1 + size)),
            np.empty((modes, size, 1 + size)),
            np.empty((modes, size)),
            np.eye(size, 1 + size, 1),
            np.empty((size, size)),
        )


@kernel
def backward(
    move: Move, bounds: Integers, wanted: Flags, track: Track, pooled: bool, room: Room
) -> None:
    """Smooth a filtered `track` in place, for the sequences between `bounds` in `wanted` rows."""
    logs, states, _ = track
    modes = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        if not wanted[bounds[sequence]]:
            continue
        for t in range(bounds[sequence + 1] - 2, bounds[sequence] - 1, -1):
            for k in range(modes):
                for j in range(modes):
                    room.logs[j, k] = logs[t, j] + move.log_transitions[j, k]
                if normalise(room.logs[:, k], room.weights) > -math.inf and pooled:
                    _merge_predictions(room, states[t], move.dynamics, k)
            for j in range(modes):
                for k in range(modes):
                    # Kim's approximation: given the next mode, later steps say nothing of this one.
                    room.logs[j, k] += logs[t + 1, k]
                    if room.logs[j, k] > -math.inf:
                        filtered, following = states[t, j : j + 1], states[t + 1, k]
                        _step_back(room, filtered, move.dynamics, k, following, pooled)
                logs[t, j] = normalise(room.logs[j], room.weights)
                if logs[t, j] > -math.inf:
                    merge(room.joint, room.pairs, room.weights, states[t, j])
            normalise(logs[t], room.weights)


@inlined
def _step_back(
    room: Room, filtered: Floats, dynamics: Linear, mode: int, following: Floats, pooled: bool
) -> None:
    """Smooth a (1, N, 1 + N) `filtered` state, whose successor in `mode` is as `following`."""
    joint, size = room.joint, len(following)
    if pooled:
        _pool_gain(room, filtered, dynamics, mode)
    known = _predict(joint, filtered, (1.0,), dynamics, mode)
    packets = _less(joint, following, known)
    if pooled:
        for s in range(size):
            joint.means[s] = room.merged[mode, s, 0] - following[s, 0]
            for v in range(size):
                subtract(joint, size + v, room.gain[v, s], s, packets)
    else:
        _regress(joint, dynamics.noises[mode], known, packets)
    put_away(joint, size, packets, room.pairs[mode])


@inlined
def _merge_predictions(room: Room, filtered: Floats, dynamics: Linear, mode: int) -> None:
    known = _predict(room.joint, filtered, room.weights, dynamics, mode)
    for v in range(len(room.gain)):
        room.rounding[mode, v] = room.joint.rounding[v]
    put_away(room.joint, 0, known, room.merged[mode])


@inlined
def _pool_gain(room: Room, filtered: Floats, dynamics: Linear, mode: int) -> None:
    """Kim's gain, with the pair's predicted covariance averaged with the merged one.

    The merged one alone would give a rare, vague pair a gain without bound.
    """
    joint, size = room.joint, len(room.gain)
    known = _less(joint, room.merged[mode], _predict(joint, filtered, (1.0,), dynamics, mode))
    for v in range(size):
        joint.rounding[v] = max(joint.rounding[v], room.rounding[mode, v])
    # The state's loadings on these are its slopes. The covariances were summed, which halves them.
    _regress(joint, dynamics.noises[mode], known, _less(joint, room.standard, known))
    for v in range(size):
        for s in range(size):
            room.gain[v, s] = 2 * joint.loadings[size + v, known * WIDTH + s]


@inlined
def _spare(size: int) -> int:
    """Shocks for the noise, and for two more states that each start a packet."""
    return 3 * size + 2 * WIDTH


@inlined
def _predict(joint: Joint, parts: Floats, weights: Floats, dynamics: Linear, mode: int) -> int:
    """Put a mixture of states and its successor in the joint. Return the packets that they use."""
    size = parts.shape[1]
    shocks, packets = mix(joint, size, parts, weights, _spare(size))
    matrix, noise = dynamics.matrices[mode], dynamics.noises[mode]
    return in_packets(transform(joint, 0, matrix, noise, shocks, packets))


@inlined
def _less(joint: Joint, following: Floats, known: int) -> int:
    """Take `following` from the successor, on shocks after the `known` packets. Count them all."""
    for v in range(len(following)):
        joint.means[v] -= following[v, 0]
        for s in range(v + 1):
            joint.loadings[v, known * WIDTH + s] = -following[v, 1 + s]
    return known + in_packets(len(following))


@inlined
def _regress(joint: Joint, noise: Floats, known: int, packets: int) -> None:
    """The step of Rauch, Tung and Striebel: regress the state on its successor."""
    size = len(noise)
    for v in range(size):
        variance = covariance(joint, v, v, known)
        if not is_certain(joint, v, variance, noise[v, 1 + v]):
            condition(joint, v, 2 * size, variance, known, packets)
