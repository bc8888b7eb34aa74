"""What a model needs from an emission family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.lookup import Lookup
from forback.engine.rows import from_rows, to_rows
from forback.parameters import Names
from forback.sequences import Format, Sequences
from forback.values import ObservationError, as_numbers, require_observations


class Emissions(ABC):
    """The base of every family. To add your own, write `log_likelihoods`.

    `sample`, `mean` and `cdf` are needed only to simulate and to forecast observations.
    """

    columns: int = 1
    """D, the numbers in one observation."""
    n_regressors: int = 0
    """How many of those, at the end, the family takes as given and does not describe."""
    lags: int = 0
    """How many rows before each one `encode` reads."""
    continuous: bool = False
    """Whether no single value has a probability of its own, which halves the work of residuals."""
    lookup: Lookup | None = None
    """A quicker way to score encoded observations that are codes."""

    @abstractmethod
    def log_likelihoods(self, x: Any) -> ArrayLike:
        """(n, K): log p(x[i] | state k), for `x` of shape (n,) or, with several columns, (n, D).

        A model passes blocks of floats, in any order and from several threads. It leaves out rows
        that are wholly missing; a row that is partly missing holds NaN.
        """

    def sample(self, states: Integers, rng: np.random.Generator) -> NDArray[Any]:
        """An observation from each of `states`."""
        raise NotImplementedError(f"{type(self).__name__} has no sample(states, rng) method")

    def sample_sequences(
        self, states: Integers, firsts: Integers, rng: np.random.Generator
    ) -> NDArray[Any]:
        """`sample` for sequences that begin at the rows `firsts`, which matter only with lags."""
        return self.sample(states, rng)

    def mean(self) -> Floats:
        """(K,) or (K, D): each state's expected observation."""
        raise NotImplementedError(f"{type(self).__name__} has no mean() method")

    def cdf(self, x: Floats) -> Floats:
        """(n, D, K): the probability that column d is at most x[i, d] in state k."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf(x) method")

    def encode(self, values: NDArray[Any], sequences: Sequences) -> NDArray[Any]:
        """(T, D) observations as numbers, with NaN for what is missing."""
        return as_numbers(values)

    @property
    def codes(self) -> Mapping[Any, int] | None:
        """For a family with a `lookup`, the codes of some single observations."""
        return None

    @property
    def encoded_columns(self) -> int:
        return self.columns

    def cdf_of_encoded(self, data: Floats) -> Floats:
        """`cdf` for the columns of encoded rows that are random. NaN where one is missing."""
        gaps = np.isnan(data)
        shares = np.reshape(self.cdf(np.where(gaps, 0.0, data)), (*data.shape, -1))
        return np.where(gaps[..., None], np.nan, shares) if gaps.any() else shares

    @property
    def format(self) -> Format:
        return Format(self.columns)

    def for_states(self, names: Names) -> "Emissions":
        """This family, checked against a model's states and in their order."""
        return self

    def score(self, x: Numbers, out: Numbers) -> None:
        """`log_likelihoods` in lanes, for the engine. +inf marks an unusable observation."""
        logs = self._score_rows(to_rows(x), out.shape[1])
        logs[np.isnan(logs)] = np.inf
        from_rows(logs, out)

    def check(self, data: NDArray[Any], states: int) -> None:
        """Raise `ObservationError` for the first of some encoded rows that `score` refuses."""
        logs = self._score_rows(data.astype(float), states)
        for row, state in np.argwhere(~(logs < np.inf))[:1]:
            method = f"{type(self).__name__}.log_likelihoods"
            rule = f"{method} gives it {logs[row, state]} in state {state}; return a number or -inf"
            raise ObservationError(row, None, data[row].squeeze().tolist(), rule)

    def _score_rows(self, rows: Floats, states: int) -> Floats:
        logs, present = np.zeros((len(rows), states)), ~np.isnan(rows).all(axis=1)
        if count := int(present.sum()):
            given = self.log_likelihoods(rows[present, 0] if self.columns == 1 else rows[present])
            if np.shape(given) != (count, states):
                raise ValueError(
                    f"{type(self).__name__}.log_likelihoods returned shape {np.shape(given)} for "
                    f"{count} observations, but must return ({count}, {states}), a column a state"
                )
            logs[present] = given
        return logs


class GivenLogs(Emissions):
    """Stands in for a family when the observations are themselves log-likelihoods."""

    def __init__(self, states: Names) -> None:
        self.columns, self._states = len(states), states

    @property
    def format(self) -> Format:
        return Format(self.columns, states=self._states)

    def log_likelihoods(self, x: Any) -> ArrayLike:
        return np.asarray(x)

    def check(self, data: NDArray[Any], states: int) -> None:
        require_observations(data != np.inf, data, "a log-likelihood must be finite or -inf")
        gaps = np.isnan(data)
        rule = "not in every column. Use -inf to rule a state out, and a row of NaN for a gap"
        require_observations(~gaps | gaps.all(axis=1, keepdims=True), data, rule)
