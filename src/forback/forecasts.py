"""The states and the observations that follow a sequence."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forback.display import counted, table
from forback.emissions import Categorical, Emissions
from forback.engine import inference
from forback.engine.arithmetic import Floats, Numbers
from forback.engine.memory import require_memory
from forback.engine.problem import Chain, Problem
from forback.parameters import ByState, Names, floats, require
from forback.results import expectation, make_frame
from forback.sequences import Sequences

_SIGN = np.int64(-(2**63))


@dataclass(repr=False, eq=False)
class Forecast:
    """With several sequences, every array here gains a first axis for the sequence."""

    probs: Floats
    """(steps, K): P(state h + 1 steps after the last | the data, and that it goes on that far)."""
    state_names: Names
    _emissions: Emissions | None
    _sequences: Sequences

    def mean(self, values: ByState | None = None) -> Floats:
        """(steps,) or (steps, D): the expected observation, or the expected values[state]."""
        values = self._family().mean() if values is None else values
        return expectation(self.probs, values, self.state_names)

    def quantile(self, q: ArrayLike) -> Floats:
        """The least value that each column stays at or under with probability `q`.

        It is shaped like `mean()`, after a first axis for `q` if that is a list.
        """
        levels, family = floats(q, "q"), self._family()
        require((levels > 0) & (levels < 1), levels, "q", "it must lie strictly between 0 and 1")
        weights = self.probs.reshape(-1, len(self.state_names))
        found = np.array([_bisect(family, weights, level) for level in levels.flat])
        columns: tuple[int, ...] = (family.columns,) if family.columns > 1 else ()
        with suppress(NotImplementedError):  # one column may come as (K,) or as (K, 1)
            columns = np.shape(family.mean())[1:]
        return found.reshape(*levels.shape, *self.probs.shape[:-1], *columns)

    @property
    def symbol_probs(self) -> Floats:
        """(steps, M): the probability of each of a `Categorical`'s symbols."""
        if not isinstance(family := self._family(), Categorical):
            raise AttributeError("only Categorical emissions have symbols; use mean or quantile")
        return self.probs @ family.probs

    def to_frame(self) -> Any:
        """A column for each state. With several sequences, `sequence` and `step` come first."""
        columns: dict[Hashable, Any] = {}
        if self.probs.ndim == 3:
            count, steps, _ = self.probs.shape
            columns["sequence"] = [self._sequences.key(i // steps) for i in range(count * steps)]
            columns["step"] = np.tile(np.arange(1, steps + 1), count)
        rows = self.probs.reshape(-1, len(self.state_names))
        columns.update(zip(self.state_names, rows.T, strict=True))
        return make_frame(columns, self._sequences.library)

    def _family(self) -> Emissions:
        if self._emissions is None:
            raise ValueError("the model has no emissions, so it can forecast only its states")
        return self._emissions

    def __repr__(self) -> str:
        steps = self.probs.shape[-2]
        heading = f"Forecast: {counted(steps, 'step')} ahead"
        if self.probs.ndim == 3:
            return f"{heading} for {counted(len(self.probs), 'sequence')}"
        return f"{heading}\n{table(range(1, steps + 1), self.state_names, self.probs)}"


def state_forecasts(chain: Chain, following: Numbers, steps: int, sequences: Sequences) -> Floats:
    """`Forecast.probs`, from each sequence's message at the first step ahead."""
    count = len(following)
    require_memory(8 * count * steps * chain.states, "the forecast", "ask for fewer steps")
    unseen = Problem.unobserved(chain, np.full(count, steps), open_ended=True, resume=following)
    probs, totals = inference.beliefs(unseen, False)
    if totals.min() == -np.inf:
        key = sequences.key(int(totals.argmin()))
        raise ValueError(f"sequence {key!r} is certain to end before {counted(steps, 'more step')}")
    return probs.reshape((count, steps, -1) if sequences.several else (steps, -1))


def _bisect(family: Emissions, weights: Floats, level: float) -> Floats:
    """Settle a double one bit at a time, which lands exactly on the steps of a discrete law."""
    below = np.zeros((len(weights), family.columns), np.uint64)
    for bit in range(63, -1, -1):
        trial = below | np.uint64(1 << bit)
        with np.errstate(all="ignore"):
            shares = np.reshape(family.cdf(_double(trial)), (*trial.shape, weights.shape[1]))
        reached = (shares * weights[:, None]).sum(axis=-1)
        # A sum of probabilities may fall short of the level by rounding alone.
        below = np.where(reached < level * (1 - 1e-14), trial, below)
    return _double(below + np.uint64(1)) + 0.0


def _double(rank: Any) -> Floats:
    """The doubles in rising order, by an unsigned rank. The ends stand for the infinities."""
    signed = rank.view(np.int64)
    values = np.where(signed < 0, signed ^ _SIGN, ~signed).view(float)
    return np.where(np.isnan(values), np.where(signed < 0, np.inf, -np.inf), values)
