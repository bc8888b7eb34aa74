"""A chain whose parameters are only the moves that can happen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forback.emissions.family import Links, Parameters
from forback.engine.arithmetic import Floats
from forback.engine.expectations import Expectations
from forback.engine.patterns import Pattern
from forback.engine.problem import Chain
from forback.engine.transitions import Transitions
from forback.learning.chains import Fixed
from forback.links import Distribution
from forback.states import dwell_times

_MOST_AS_MATRIX = 1000


class Listed(Fixed):
    """Its "transitions" have a value for each entry of a pattern."""

    def __init__(self, pattern: Pattern) -> None:
        super().__init__(stationary=False)
        self._pattern = pattern

    def links(self, parameters: Parameters) -> Links:
        return {**super().links(parameters), "transitions": _Rows(pattern=self._pattern)}

    def shares(self, weights: Floats) -> Floats:
        return weights / self._by_source(self._leaving(weights))

    def _by_source(self, values: Floats) -> Floats:
        return values[self._pattern.sources]

    def _leaving(self, moves: Floats) -> Floats:
        return np.bincount(self._pattern.sources, moves, self._pattern.states).astype(float)

    def chain(self, parameters: Parameters, covariates: Any) -> Chain:
        start, moves, end = self._probabilities(parameters)
        return Chain(start, Transitions(moves, self._pattern), end)

    def totals(self, found: Expectations, chain: Chain) -> list[Floats]:
        return [found.starts, found.moves, found.stops]

    def arguments(self, parameters: Parameters) -> dict[str, Any]:
        arguments = super().arguments(parameters)
        return arguments | {"transitions": self._pattern.sparse(arguments["transitions"])}

    def reported(self, parameters: Parameters) -> Parameters:
        start, moves, end = self._probabilities(parameters)
        shown = self._pattern.dense(moves) if len(start) <= _MOST_AS_MATRIX else moves
        dwell = dwell_times(self._pattern.sparse(moves), end)
        reported = {"start": start, "transitions": shown, "dwell_times": dwell}
        return reported if end is None else reported | {"end": end}


@dataclass(frozen=True)
class _Rows(Distribution):
    """Probabilities that sum to 1 over each source's entries."""

    pattern: Any = None

    def _over_rows(self, reduction: np.ufunc, values: Floats) -> Floats:
        counts = np.diff(self.pattern.bounds)
        return reduction.reduceat(values, self.pattern.bounds[:-1][counts > 0]).repeat(
            counts[counts > 0]
        )
