"""Climb from one starting point. The objective never falls."""

import math

import numpy as np

from forback.emissions.family import Parameters
from forback.learning.baum_welch import Point, Trainer
from forback.learning.data import Data
from forback.links import Covariance, Link

_MOST_HALVINGS = 10
_ROUNDING = 1e-13  # of the objective, for each row
_LONGEST_LOG_JUMP = 8.0  # further, a probability could sink too low to come back in time


class Ascent:
    def __init__(self, trainer: Trainer, data: Data, parameters: Parameters) -> None:
        self.trainer, self.data = trainer, data
        self.point = trainer.step(parameters, data)
        self.history = [self.point.objective]
        self.converged = False
        self._reach = 4.0

    def plod(self, steps: int) -> None:
        """Exactly so many plain steps."""
        for left in range(steps, 0, -1):
            self._move(self._stepped(last=left == 1))

    def climb(self, most_steps: int, tol: float) -> None:
        """Until less than `tol` is left to gain, or the history holds `most_steps`.

        Baum-Welch nears its limit along a geometric series, so after every two steps the rest of
        the series is tried in one jump. This is Varadhan and Roland's SQUAREM, with the ratio taken
        from the objective, which has no units.
        """
        self.converged = self.point.objective == -math.inf
        while not self.converged and len(self.history) <= most_steps:
            begun, points = self.point.objective, [self.point]
            while len(points) < 3 and len(self.history) <= most_steps:
                following = self._stepped()
                if following.objective <= self.point.objective:
                    self.converged = True
                    return
                self._move(following)
                points.append(following)
            if len(self.history) > most_steps:
                return
            earlier, later = points[1].objective - begun, points[2].objective - points[1].objective
            ratio = later / earlier
            self._jump(points[1], 1 / (1 - math.sqrt(ratio)) if ratio < 1 else math.inf)
            remaining = later * min(1 / (1 - ratio) if ratio < 1 else math.inf, 1000)
            self.converged = max(self.point.objective - begun, remaining) < tol + self._noise()

    def _move(self, point: Point) -> None:
        self.point = point
        self.history.append(point.objective)

    def _noise(self) -> float:
        return _ROUNDING * (abs(self.point.objective) + len(self.data.rows))

    def _stepped(self, last: bool = False) -> Point:
        """A step is shortened if it loses ground, which one with no closed form can."""
        here, target = self.point, self.point.following
        for halvings in range(1, _MOST_HALVINGS):
            if last:  # no step follows, so half the work will do
                there = Point(
                    target, self.trainer.objective(target, self.data), target, here.visits
                )
            else:
                there = self.trainer.step(target, self.data)
            if there.objective >= here.objective - self._noise():
                return there
            target = self._along(here.parameters, here.following, here.following, 0.5**halvings, 0)
        return here

    def _jump(self, previous: Point, length: float) -> None:
        here, length = self.point, min(length, self._reach)
        if length < 1.5:
            return
        target = self._along(
            previous.parameters, here.parameters, here.following, 2 * length, length**2
        )
        there = self.trainer.step(target, self.data)
        if -math.inf < there.objective < here.objective:  # a step may mend what the jump overshot
            there = self.trainer.step(there.following, self.data)
        if there.objective >= here.objective:
            self._move(there)
            self._reach = max(self._reach, 3 * length)
        else:
            self._reach = max(length / 3, 2)

    def _along(
        self, first: Parameters, second: Parameters, third: Parameters, pace: float, bend: float
    ) -> Parameters:
        """first + pace * (its difference) + bend * (its second difference), on linked scales."""
        target = {}
        for name, link in self.trainer.links.items():
            a, b, c = (link.to_reals(values[name]) for values in (first, second, third))
            move = a - c + pace * (b - a) + bend * (c - 2 * b + a)
            move = np.where(np.isfinite(move), move, 0.0)
            if type(link) not in (Link, Covariance):
                move = np.minimum(np.maximum(move, -_LONGEST_LOG_JUMP), _LONGEST_LOG_JUMP)
            target[name] = link.settle(third[name], link.from_reals(c + move))
        return target
