"""What a model needs from an emission family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.display import one_line
from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.evidence import from_rows, to_rows
from forback.engine.lanes import Lanes
from forback.engine.lookup import Lookup
from forback.parameters import Immutable, Names, by_state
from forback.sequences import Format, read
from forback.values import ObservationError, as_numbers, require_observations


class Emissions(ABC):
    """The base of every family. To add your own, write `log_likelihoods`.

    `sample`, `mean` and `cdf` are needed only to simulate and to forecast observations.
    """

    columns: int = 1
    """D, the numbers in one observation."""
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

    def mean(self) -> Floats:
        """(K,) or (K, D): each state's expected observation."""
        raise NotImplementedError(f"{type(self).__name__} has no mean() method")

    def cdf(self, x: Floats) -> Floats:
        """(n, D, K): the probability that column d is at most x[i, d] in state k."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf(x) method")

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        """(T, D) observations as numbers, with NaN for what is missing."""
        return as_numbers(values)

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


class Family(Emissions, Immutable):
    """A built-in family: immutable, with a kernel for `score`."""

    n_states: int
    state_names: Names | None = None
    """The states, if the parameters came by name."""

    def __init_subclass__(cls) -> None:
        if "log_likelihoods" in vars(cls) and "score" not in vars(cls):
            raise TypeError(
                f"models would ignore {cls.__name__}.log_likelihoods, as a built-in family has its "
                "own kernel. Subclass Emissions, and call the built-in family from there"
            )

    @abstractmethod
    def score(self, x: Numbers, out: Numbers) -> None: ...

    @abstractmethod
    def check(self, data: NDArray[Any], states: int) -> None: ...

    @abstractmethod
    def parameter_table(self) -> tuple[list[str], Floats]:
        """Headings, and a row of parameters for each state, to print."""

    @abstractmethod
    def rebuilt(self, rows: Callable[[Floats], Any]) -> "Family":
        """The same family with `rows(parameter)` in place of each parameter."""

    def log_likelihoods(self, x: Any) -> Floats:
        values, sequences = read(x, None, None, self.format)
        try:
            data = self.encode(values)
            self.check(data, self.n_states)
        except ObservationError as error:
            raise sequences.explained(error, self.columns) from None
        logs = np.empty((len(data), self.n_states))
        self.score(np.array(data, float, order="C").view(Lanes.dtype()), logs.view(Lanes.dtype()))
        return logs

    def for_states(self, names: Names) -> Emissions:
        if self.state_names not in (None, names):
            places = {name: k for k, name in enumerate(self.state_names or ())}
            order = by_state(places, "emissions", names)[0].astype(int)
            return self.rebuilt(lambda rows: dict(zip(names, rows[order], strict=True)))
        if self.n_states != len(names):
            raise ValueError(
                f"emissions has parameters for {self.n_states} states, but transitions has "
                f"{len(names)}; the first axis of each parameter is the state"
            )
        return self

    def _repr(self, *names: str) -> str:
        parts = (f"{name}={one_line(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({', '.join(parts)})"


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
