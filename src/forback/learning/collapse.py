"""States that sit on a point, whose likelihood is as high as a bound lets it be."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions.family import Links, Parameters
from forback.learning.baum_welch import Point, Trainer
from forback.learning.data import Data

_FEW_VISITS = 8  # so few rows can lie close together by chance
_MOST_DONORS = 4


class Collapse:
    def __init__(self, links: Links, pooled: Parameters) -> None:
        """`pooled` is a state fitted to all the data. A bound that holds it too is no collapse."""
        self._pooled = pooled
        self._links = {n: k for n, k in links.items() if k.spread and not k.frozen}
        self._expected = {n: k.pinned(pooled[n]) for n, k in self._links.items()}

    def within(self, links: Links) -> "Collapse":
        """The same for tighter bounds, which do not change what is expected of all the data."""
        other = copy.copy(self)
        other._links = {name: links[name] for name in self._links}
        return other

    def as_pooled(self, point: Point) -> Parameters:
        """With each spread that a bound holds as wide as that of all the data."""
        return _widened(point, self._pinned(point), self._pooled, 0)

    def states(self, point: Point) -> NDArray[np.bool_]:
        """Those that a bound holds."""
        none = np.zeros(len(point.visits), bool)
        return np.any([none, *map(_by_state, self._pinned(point).values())], axis=0)

    def fair_objective(self, trainer: Trainer, point: Point, data: Data) -> float:
        """The objective once each suspect state is as wide as another state."""
        suspects = self._suspects(point)
        if not any(entries.any() for entries in suspects.values()):
            return point.objective
        sound = np.flatnonzero(~np.any(list(map(_by_state, suspects.values())), axis=0))
        donors = [(point.parameters, k) for k in sound[:_MOST_DONORS]] + [(self._pooled, 0)]

        fair = max(trainer.objective(_widened(point, suspects, *donor), data) for donor in donors)
        return min(fair, point.objective)

    def prevented(self, links: Links, point: Point) -> Links | None:
        """Links that keep every state about as wide as the narrowest sound one, if that is new."""
        suspects = self._suspects(point).items()
        tight = {name: links[name].tightened(point.parameters[name], s) for name, s in suspects}
        return None if all(tight[name] is links[name] for name in tight) else {**links, **tight}

    def _pinned(self, point: Point) -> dict[str, NDArray[np.bool_]]:
        links = self._links.items()
        return {n: link.pinned(point.parameters[n]) > self._expected[n] for n, link in links}

    def _suspects(self, point: Point) -> dict[str, NDArray[np.bool_]]:
        suspects = self._pinned(point)
        for name, entries in suspects.items():
            if 0 not in self._links[name].shared:
                entries[point.visits < _FEW_VISITS] = True
        return suspects


def _widened(point: Point, entries: dict[str, Any], donor: Parameters, k: int) -> Parameters:
    spreads = {n: np.where(s, donor[n][k], point.parameters[n]) for n, s in entries.items()}
    return point.parameters | spreads


def _by_state(entries: NDArray[np.bool_]) -> Any:
    return entries.reshape(len(entries), -1).any(axis=1)
