"""The hidden Markov model and the questions that it answers."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.display import counted, table
from forback.emissions.base import Emissions, Family, GivenLogs
from forback.engine import inference
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.engine.problem import Chain, Problem
from forback.engine.walks import random_walks
from forback.forecasts import Forecast
from forback.parameters import Immutable, Names, distinct, labelled
from forback.queries import Query, require_matrices
from forback.results import Beliefs, Messages, Path, total_of
from forback.sequences import Format, read, read_lengths
from forback.states import infer_names, read_start, read_transitions

Seed = int | np.random.Generator | np.random.SeedSequence | None


class HMM(Immutable):
    """A hidden Markov model with K states. It is immutable, and safe to share between threads.

    Args:
        start: P(first state), as an array, a dict by state, or "stationary".
        transitions: P(next state | state), with a row for each state: a (K, K) array, a dict of
            dicts or a sparse matrix. Or (T - 1, K, K), where matrix t leads from row t to t + 1.
        emissions: A family such as `Gaussian`. Without one, observations are themselves (T, K)
            log-likelihoods.
        end: P(stopping | state). Each row of `transitions` and its `end` then sum to 1.
        states: The states' names, in the order of the arrays.

    Methods take observations `x` as an array, list, string, series or data frame. Pass several
    sequences as a list, or end to end with `lengths`, or with `by` naming a column of their keys.
    Each costs time in proportion to T * K * K.
    """

    start: Floats
    transitions: Floats
    emissions: Emissions | None
    end: Floats | None
    states: Names
    _chain: Chain
    _family: Emissions
    _format: Format

    def __init__(
        self,
        start: Any,
        transitions: Any,
        emissions: Emissions | None = None,
        *,
        end: Any = None,
        states: Iterable[Hashable] | None = None,
    ) -> None:
        if emissions is not None and not isinstance(emissions, Emissions):
            raise TypeError(
                f"emissions has type {type(emissions).__name__}, but must be a family such as "
                "Categorical(probs) or Gaussian(means, variances), or another Emissions object"
            )
        start, transitions, end = labelled(start), labelled(transitions), labelled(end)
        if states is None:
            names = infer_names(start, transitions, emissions, end)
        else:
            names = distinct(states, "states")
        transitions, end, names = read_transitions(transitions, end, names)
        start = read_start(start, transitions, end, names)
        emissions = None if emissions is None else emissions.for_states(names)
        family = GivenLogs(names) if emissions is None else emissions
        self._set(start=start, transitions=transitions, emissions=emissions, end=end, states=names)
        self._set(_chain=Chain(start, transitions, end), _family=family, _format=family.format)

    @overload
    def log_likelihood(
        self, x: Any, *, lengths: Any = None, by: Any = None, per_sequence: Literal[False] = False
    ) -> float: ...

    @overload
    def log_likelihood(
        self, x: Any, *, lengths: Any = None, by: Any = None, per_sequence: Literal[True]
    ) -> Floats: ...

    def log_likelihood(
        self, x: Any, *, lengths: Any = None, by: Any = None, per_sequence: bool = False
    ) -> float | Floats:
        """log p(x), or one for each sequence in order of first appearance. -inf if impossible."""
        totals = self._query(x, lengths, by).log_likelihoods()
        return totals if per_sequence else total_of(totals)

    def filter(self, x: Any, *, lengths: Any = None, by: Any = None) -> Beliefs:
        """P(state t | steps up to t), by the forward algorithm."""
        query = self._query(x, lengths, by, len(self.states))
        probs, totals = query.ask_without_end(inference.beliefs, False)
        return Beliefs(query.sequences.restored(probs), totals, self.states, query.sequences)

    def smooth(self, x: Any, *, lengths: Any = None, by: Any = None) -> Beliefs:
        """P(state t | all steps), by the forward-backward algorithm."""
        query = self._query(x, lengths, by, len(self.states))
        probs, totals = query.ask(inference.beliefs, True)
        return Beliefs(query.sequences.restored(probs), totals, self.states, query.sequences)

    def viterbi(self, x: Any, *, lengths: Any = None, by: Any = None) -> Path:
        """The path of states that is most probable as a whole."""
        query = self._query(x, lengths, by, 1)
        states, totals = query.ask(inference.best_path)
        return Path(query.sequences.restored(states), totals, self.states, query.sequences)

    def messages(self, x: Any, *, lengths: Any = None, by: Any = None) -> Messages:
        """The forward and backward variables, and each step's probability given the past."""
        query = self._query(x, lengths, by, 2 * len(self.states) + 2)
        (backward, _), totals = query.ask(inference.log_messages, True)
        (forward, scales), _ = query.ask(inference.log_messages, False, open_ended=True)
        forward, backward, scales = map(query.sequences.restored, (forward, backward, scales))
        return Messages(forward, backward, scales, total_of(totals))

    def expected_transitions(
        self, x: Any, *, lengths: Any = None, by: Any = None, per_step: bool = False
    ) -> Floats:
        """(K, K): the expected number of moves from each state to each, given all steps.

        With `per_step`, (T - 1, K, K): P(state t = i, the next state = j | all steps). That is
        zero where row t ends a sequence.
        """
        query = self._query(x, lengths, by, len(self.states) ** 2 if per_step else 0)
        pairs, _ = query.ask(inference.pair_probs, per_step)
        return query.sequences.restored(pairs)[:-1] if per_step else pairs

    def forecast(self, x: Any, steps: int, *, lengths: Any = None, by: Any = None) -> Forecast:
        """The next `steps` states and observations, given that each sequence goes on that far.

        Per-step transitions must reach that far too, with T - 1 + `steps` matrices.
        """
        steps = _count(steps, "steps")
        query = self._query(x, lengths, by, ahead=steps)
        count, chain = len(query.sequences.lengths), self._chain
        require_memory(8 * count * steps * len(self.states), "the forecast", "ask for fewer steps")
        following, _ = query.ask(inference.predict, open_ended=True)
        if self.transitions.ndim == 3:
            chain = Chain(self.start, self.transitions[len(query.problem.data) :])
        future = _without_evidence(chain, np.full(count, steps))
        probs, totals = inference.beliefs(replace(future, open_ended=True, resume=following), False)
        if totals.min() == -np.inf:
            key = query.sequences.key(int(totals.argmin()))
            raise ValueError(
                f"sequence {key!r} is certain to end before {counted(steps, 'more step')}"
            )
        shape = (count, steps, -1) if query.sequences.several else (steps, -1)
        return Forecast(probs.reshape(shape), self.states, self.emissions, query.sequences)

    def sample(
        self, n: int | None = None, seed: Seed = None, *, lengths: ArrayLike | None = None
    ) -> tuple[NDArray[Any] | None, Integers]:
        """Simulate `n` steps, or sequences of the given `lengths`: (observations, states).

        With end probabilities, each sequence is drawn given that it has exactly its length.
        Without emissions, the observations are None.
        """
        if lengths is None:
            require_memory(8 * _count(n, "n"), "the sample", "ask for fewer steps")
        sequences = read_lengths([n] if lengths is None else lengths)
        total, rng = int(sequences.lengths.sum()), _generator(seed)
        if n is not None and n != total:
            raise ValueError(f"lengths add up to {total:,}, but n is {n!r}; leave n out")
        numbers = 2 + self._family.columns + (0 if self.end is None else 2 * len(self.states))
        require_memory(8 * total * numbers, "the sample", "ask for fewer steps")
        if self.transitions.ndim == 3:
            require_matrices(self.transitions, sequences)
        if self.end is None:
            states = random_walks(self._chain, sequences.lengths, rng)
        else:
            unobserved = _without_evidence(self._chain, sequences.lengths)
            (states,), totals = inference.random_paths(unobserved, 1, rng)
            if totals.min() == -np.inf:
                length = counted(sequences.lengths[totals.argmin()], "step")
                raise ValueError(f"this model cannot end after exactly {length}")
        return None if self.emissions is None else self.emissions.sample(states, rng), states

    def sample_paths(
        self, x: Any, n: int, seed: Seed = None, *, lengths: Any = None, by: Any = None
    ) -> Integers:
        """(n, T) paths drawn from P(states | x), by forward filtering and backward sampling."""
        n = _count(n, "n")
        query = self._query(x, lengths, by, n + 2 * len(self.states))
        paths, _ = query.ask(inference.random_paths, n, _generator(seed))
        return query.sequences.restored(paths, axis=1)

    def _query(self, x: Any, lengths: Any, by: Any, numbers: int = 0, ahead: int = 0) -> Query:
        """Read the observations, if there is room for a result of so many `numbers` a step."""
        values, sequences = read(x, lengths, by, self._format)
        require_memory(8 * numbers * len(values), "the result", "pass fewer steps at a time")
        if self.transitions.ndim == 3:
            require_matrices(self.transitions, sequences, ahead)
        return Query(self._chain, self._family, values, sequences)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.start, self.transitions, self.emissions, self.end, self.states)

    def __repr__(self) -> str:
        family, varies = self.emissions, self.transitions.ndim == 3
        kind = "given log-likelihoods" if family is None else f"{type(family).__name__} emissions"
        heading = f"HMM: {counted(len(self.states), 'state')}, {kind}"
        columns = {"start": self.start}
        if varies:
            heading += f", transitions for {counted(len(self.transitions) + 1, 'step')}"
        else:
            columns |= {f"to {name}": self.transitions[:, k] for k, name in enumerate(self.states)}
        if self.end is not None:
            columns["end"] = self.end
        parts = [heading, table(self.states, list(columns), np.array(list(columns.values())).T)]
        if isinstance(family, Family):
            parts += ["", table(self.states, *family.parameter_table())]
        return "\n".join(parts)


def _rebuild(start: Floats, transitions: Floats, emissions: Any, end: Any, states: Names) -> HMM:
    return HMM(start, transitions, emissions, end=end, states=states)


def _without_evidence(chain: Chain, lengths: Integers) -> Problem:
    nothing = np.broadcast_to(0.0, (lengths.sum(), chain.states))
    return Problem(chain, nothing, None, lengths.cumsum() - lengths, lengths)


def _generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"seed must be a whole number from 0 up, a NumPy Generator or None; got {seed!r}"
        ) from None


def _count(value: Any, argument: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{argument} must be a whole number from 1 up; got {value!r}")
    return int(value)
