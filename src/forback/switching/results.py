"""What filtering and smoothing return. Rows are in the order of the input."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.display import Block, Displayed, Table, counted
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.results import Beliefs, make_frame
from forback.sequences import Sequences
from forback.switching.recursions import Linear, Track


@dataclass(repr=False, eq=False)
class Estimates(Displayed):
    """The mode and the state at each step, given the steps up to it or, if smoothed, all steps."""

    means: Floats
    """(T, N): the expected state."""
    covariances: Floats
    """(T, N, N): its covariance, which counts the doubt about the mode."""
    log_scales: Floats
    """(T,): log p(step t | earlier steps)."""
    beliefs: Beliefs
    """About the modes alone."""
    pooled: NDArray[np.bool_]
    """For each sequence, whether it was smoothed with the pooled gain."""
    _title: str
    _track: Track
    _sensors: Linear
    _sequences: Sequences

    @property
    def probs(self) -> Floats:
        """(T, K): the probability of each mode."""
        return self.beliefs.probs

    @property
    def modes(self) -> Integers:
        """(T,): the most probable mode at each step."""
        return self.beliefs.states

    @property
    def labels(self) -> NDArray[Any]:
        """`modes` by name."""
        return self.beliefs.labels

    @property
    def log_likelihood(self) -> float:
        return self.beliefs.log_likelihood

    @property
    def log_likelihoods(self) -> Floats:
        """One for each sequence, in order of first appearance."""
        return self.beliefs.log_likelihoods

    @property
    def deviations(self) -> Floats:
        """(T, N): the standard deviation of each part of the state."""
        return np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))

    @cached_property
    def mode_means(self) -> Floats:
        """(T, K, N): the expected state given each mode, and NaN where that is impossible."""
        return self._given_mode(self._track.states[..., 0])

    @cached_property
    def mode_covariances(self) -> Floats:
        """(T, K, N, N): its covariance, likewise."""
        require_memory(3 * self._track.states.nbytes, "mode_covariances", "pass fewer steps")
        loadings = self._given_mode(self._track.states[..., 1:])
        return loadings @ loadings.mT

    @cached_property
    def signal(self) -> Floats:
        """(T, D): the expected observation without its noise, at missing steps too."""
        shares = np.where(self.probs[..., None] > 0, self.mode_means, 0) * self.probs[..., None]
        seen = np.tensordot(shares, self._sensors.matrices, ((1, 2), (0, 2)))
        return seen + self.probs @ self._sensors.noises[..., 0]

    def to_frame(self) -> Any:
        """The modes' probabilities and the state's means and deviations, with the input's index."""
        return make_frame(self._columns(), self._sequences.library, self._sequences.index)

    def _given_mode(self, values: Floats) -> Floats:
        values = values.copy()
        values[self._track.log_probs == -np.inf] = np.nan
        return self._sequences.restored(values)

    def _columns(self) -> dict[Hashable, Floats]:
        names = [f"P({name})" for name in self.beliefs.state_names]
        names += [f"{kind} {v}" for kind in ("mean", "sd") for v in range(self.means.shape[1])]
        return dict(zip(names, [*self.probs.T, *self.means.T, *self.deviations.T], strict=True))

    def _blocks(self) -> list[Block]:
        steps, columns, index = len(self.means), self._columns(), self._sequences.index
        extent = counted(steps, "step")
        if len(self.log_likelihoods) > 1:
            extent += f" in {len(self.log_likelihoods):,} sequences"
        rows = range(steps) if index is None else index
        return [
            f"{self._title}: {extent}, log-likelihood {self.log_likelihood:.10g}",
            Table(rows, list(columns), np.column_stack(list(columns.values()))),
        ]
