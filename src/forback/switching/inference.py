"""Run the recursions on sequences, and explain why one stopped."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Integers
from forback.engine.threads import get_threads, run_all
from forback.errors import ImpossibleSequenceError
from forback.sequences import Sequences
from forback.switching.recursions import Linear, Move, Track, Work, backward, forward, moments

_ROWS_A_TASK = 2048
_FILTER_TOLERANCE = 1e-12
_SMOOTHER_TOLERANCE = 1e-9  # going back, rounding is divided by the least deviation that is kept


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

    def smooth(self, track: Track) -> None:
        tolerance = _SMOOTHER_TOLERANCE * self.move.dynamics.is_singular
        self._share(lambda bounds: backward(self.move, bounds, track, self._work(tolerance)))

    def moments(self, track: Track) -> tuple[Floats, Floats, Floats]:
        """The modes' probabilities, and the state's means and covariances over all the modes."""
        rows, size = len(self.x), track.states.shape[2]
        with np.errstate(under="ignore"):
            probs = np.exp(track.log_probs)
        means, covariances = np.empty((rows, size)), np.empty((rows, size, size))
        moments(probs, track.states, means, covariances, self._work(0.0))
        if not np.isfinite(covariances).all():
            self._require_in_range(np.isfinite(covariances).all(axis=(1, 2)))
        return probs, means, covariances

    def _work(self, tolerance: float) -> Work:
        modes, columns, size = self.sensors.matrices.shape
        return Work.of(modes, size, columns, tolerance)

    def _require_in_range(self, holds: Any) -> None:
        if not holds.all():
            sequence, step = self._place(int(holds.argmin()))
            raise OverflowError(
                f"the state overflows at step {step} of sequence {self.sequences.key(sequence)!r}; "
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
