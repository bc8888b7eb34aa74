"""States that sit on a point, whose likelihood is as high as a bound lets it be."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions.family import Links, Parameters
from forback.learning.baum_welch import Point, Trainer
from forback.learning.data import Data

_FEW_VISITS = 8  # so few rows can lie close together by chance


class Collapse:
    def __init__(self, links: Links, pooled: Parameters) -> None:
        """`pooled` is a state fitted to all the data. A bound that holds it too is no collapse."""
        self._pooled = pooled
        self._links = {n: k for n, k in links.items() if k.spread and not k.frozen}
        self._expected = {n: k.pinned(pooled[n]) for n, k in self._links.items()}

    def entries(self, parameters: Parameters) -> dict[str, NDArray[np.bool_]]:
        return {n: k.pinned(parameters[n]) > self._expected[n] for n, k in self._links.items()}

    def states(self, point: Point) -> NDArray[np.bool_]:
        none = np.zeros(len(point.visits), bool)
        return np.any([none, *map(_by_state, self.entries(point.parameters).values())], axis=0)

    def fair_objective(self, trainer: Trainer, point: Point, data: Data) -> float:
        """The objective once each such state is as wide as another state.

        That is a proper model. It loses to a proper optimum, unless the data does hold a state of
        one value, such as a machine that is off.
        """
        suspects = self.entries(point.parameters)
        for name, entries in suspects.items():
            if 0 not in self._links[name].shared:
                entries.T[..., point.visits < _FEW_VISITS] = True
        if not any(entries.any() for entries in suspects.values()):
            return point.objective
        suspect = np.any(list(map(_by_state, suspects.values())), axis=0)
        donors = [(point.parameters, k) for k in np.flatnonzero(~suspect)[:4]] + [(self._pooled, 0)]

        def widened(donor: Parameters, k: int) -> Parameters:
            spreads = {
                n: np.where(s, donor[n][k], point.parameters[n]) for n, s in suspects.items()
            }
            return point.parameters | spreads

        fair = max(trainer.objective(widened(*donor), data) for donor in donors)
        return min(fair, point.objective)


def _by_state(entries: NDArray[np.bool_]) -> Any:
    return entries.reshape(len(entries), -1).any(axis=1)
