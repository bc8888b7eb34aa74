"""Run the recursions on sequences, and explain why one stopped."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Integers
from forback.engine.threads import get_threads, run_all
from forback.errors import ImpossibleSequenceError
from forback.sequences import Sequences
from forback.switching.gaussians import SMALLEST_NORMAL
from forback.switching.recursions import Linear, Move, Track, Work, forward, moments
from forback.switching.smoothers import Flags, Room, backward

_ROWS_A_TASK = 2048
_FILTER_TOLERANCE = 1e-12
_SMOOTHER_TOLERANCE = 1e-9  # going back, rounding is divided by the least deviation that is kept
_DIVERGED = 10
_MOST_EXCESS = 1.25  # over the law of total variance, which a sample meets only on average

Gains = Literal["auto", "kim", "pooled"]


class SmoothingWarning(UserWarning):
    """The smoothed states cannot be trusted. The modes' probabilities do not depend on them."""


class Moments(NamedTuple):
    """The modes' probabilities, and the state's means and covariances over all the modes."""

    probs: Floats
    means: Floats
    covariances: Floats

    @property
    def variances(self) -> Floats:
        return self.covariances.diagonal(axis1=1, axis2=2)


@dataclass
class Problem:
    origin: Track
    opening: Move
    move: Move
    sensors: Linear
    groups: int
    x: Floats
    sequences: Sequences

    def log_likelihoods(self) -> Floats:
        return np.add.reduceat(self._forward(lambda: self._track(2)), self.sequences.firsts)

    def filtered(self) -> tuple[Track, Floats]:
        """The track, and each step's log density given the earlier ones."""
        track = self._track(len(self.x))
        log_scales = self._forward(lambda: track)
        if log_scales[row := log_scales.argmin()] == -np.inf:
            sequence, step = self._place(int(row))
            keys = self.sequences.keys
            raise ImpossibleSequenceError(sequence, step, keys and keys[sequence])
        return track, log_scales

    def smooth(self, track: Track, gains: Gains) -> tuple[Moments, Flags]:
        """Smooth a filtered track in place. Say which sequences took the pooled gain."""
        ceiling, lengths = self._variance_ceiling(track), self.sequences.lengths
        pooled, every_row = np.full(len(lengths), gains == "pooled"), np.ones(len(self.x), bool)
        ways_in = (self.move.log_transitions > -np.inf).sum(axis=0)
        if gains == "auto" and ways_in.max() > 1:  # or both gains are alike
            filtered, kept = self.moments(track), [part.copy() for part in track[:2]]
            found = self._backward(track, every_row, pooled=False)
            pooled = ~self._is_sound(found, filtered, ceiling)
            if (rows := pooled.repeat(lengths)).any():
                track.log_probs[rows], track.states[rows] = (part[rows] for part in kept)
                found = self._backward(track, rows, pooled=True)
        else:
            found = self._backward(track, every_row, gains == "pooled")
        if not (bounded := (found.variances <= ceiling).all(axis=1)).all():
            place = self._described(np.flatnonzero(~bounded)[-1])
            cure = 'gains="auto"' if gains == "kim" else "filter, or add some process noise"
            message = (
                f"the smoother diverges back from {place}, where its variance far exceeds the "
                f"filter's. Use {cure}"
            )
            if not np.isfinite(found.covariances).all():
                raise OverflowError(message)
            warnings.warn(message, SmoothingWarning, stacklevel=4)
        return found, pooled

    def moments(self, track: Track) -> Moments:
        return self._in_range(self._moments(np.exp(track.log_probs), track))

    def _backward(self, track: Track, rows: Flags, pooled: bool) -> Moments:
        tolerance = _SMOOTHER_TOLERANCE * self.move.dynamics.is_singular
        modes, _, size = self.sensors.matrices.shape
        room = partial(Room.of, modes, size, tolerance)
        self._share(lambda bounds: backward(self.move, bounds, rows, track, pooled, room()))
        return self._moments(np.exp(track.log_probs), track)

    def _is_sound(self, smoothed: Moments, filtered: Moments, ceiling: Floats) -> Flags:
        """Whether each sequence obeys the law of total variance, in every part of the state.

        On average, a filtered variance is the smoothed one plus the squared shift of the mean.
        """

        def at_most(values: Floats, limits: Any) -> Flags:
            excess = np.add.reduceat(values - limits, self.sequences.firsts)
            return np.asarray((excess <= 0).all(axis=1))

        with np.errstate(over="ignore", invalid="ignore"):  # a smoother that overflowed fails
            rounding = (_FILTER_TOLERANCE * filtered.means) ** 2 + SMALLEST_NORMAL
            before, after = (
                (1 + _SMOOTHER_TOLERANCE) * filtered.variances + rounding,
                smoothed.variances,
            )
            total = after + (smoothed.means - filtered.means) ** 2
            return (
                at_most(after / before, 1)
                & at_most(total, _MOST_EXCESS * before)
                & np.logical_and.reduceat((after <= ceiling).all(axis=1), self.sequences.firsts)
            )

    def _variance_ceiling(self, track: Track) -> Floats:
        """Later steps can pick any mode, but should not leave more doubt than all of them hold."""
        possible = track.log_probs > -np.inf
        counts = possible.sum(axis=1, keepdims=True)
        even = self._in_range(self._moments(possible / counts, track))
        with np.errstate(over="ignore"):
            rounding = (_FILTER_TOLERANCE * even.means) ** 2
            return _DIVERGED * counts * even.variances + rounding

    def _moments(self, probs: Floats, track: Track) -> Moments:
        rows, size = len(self.x), track.states.shape[2]
        found = Moments(probs, np.empty((rows, size)), np.empty((rows, size, size)))
        moments(track.states, *found, self._work(0.0))
        return found

    def _in_range(self, found: Moments) -> Moments:
        self._require_in_range(np.isfinite(found.covariances))
        return found

    def _work(self, tolerance: float) -> Work:
        modes, columns, size = self.sensors.matrices.shape
        return Work.of(modes, size, columns, tolerance)

    def _require_in_range(self, holds: Any) -> None:
        if not holds.all():
            row = holds.argmin() // holds[0].size
            raise OverflowError(
                f"the state overflows at {self._described(row)}; "
                "check the data there, and for dynamics that grow while nothing observes them"
            )

    def _forward(self, track: Callable[[], Track]) -> Floats:
        log_scales = np.zeros(len(self.x))
        tolerance = _FILTER_TOLERANCE * self.sensors.is_singular
        given = self.origin, self.opening, self.move, self.sensors, self.groups, self.x
        self._share(lambda rows: forward(*given, rows, track(), log_scales, self._work(tolerance)))
        self._require_in_range(~np.isnan(log_scales))
        return log_scales

    def _track(self, rows: int) -> Track:
        return Track(*(np.empty((rows, *part.shape[1:])) for part in self.origin))

    def _share(self, job: Callable[[Integers], None]) -> None:
        """Give each thread some whole sequences, as the rows that bound them."""
        rows, firsts = len(self.x), self.sequences.firsts
        bounds = np.append(firsts, rows)
        stride = max(_ROWS_A_TASK, rows // (4 * get_threads()))
        cuts = sorted({*firsts.searchsorted(range(0, rows, stride)).tolist(), len(firsts)})
        run_all(job, [bounds[first : stop + 1] for first, stop in pairwise(cuts)])

    def _place(self, row: int) -> tuple[int, int]:
        sequence = int(self.sequences.firsts.searchsorted(row, "right")) - 1
        return sequence, row - int(self.sequences.firsts[sequence])

    def _described(self, row: int) -> str:
        sequence, step = self._place(row)
        return f"step {step} of sequence {self.sequences.key(sequence)!r}"
