"""The hidden Markov model and the questions that it answers."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.covariates import LogitTransitions, are_names, column_names, read_covariates
from forback.display import counted, table
from forback.emissions.base import Emissions, GivenLogs
from forback.emissions.family import Family
from forback.emissions.independent import Independent
from forback.engine import inference
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.engine.problem import Chain, Problem
from forback.engine.walks import random_walks
from forback.forecasts import Forecast
from forback.parameters import (
    Immutable,
    Names,
    Seed,
    distinct,
    floats,
    generator,
    labelled,
    listing,
    require_count,
)
from forback.queries import Query, encoded, require_matrices
from forback.residuals import pseudo_residuals
from forback.results import Beliefs, Messages, Path, total_of
from forback.sequences import Format, Sequences, read, read_lengths
from forback.states import dwell_times, infer_names, read_start, read_transitions


class HMM(Immutable):
    """A hidden Markov model with K states. It is immutable, and safe to share between threads.

    Args:
        start: P(first state), as an array, a dict by state, or "stationary".
        transitions: P(next state | state), with a row for each state: a (K, K) array, a dict of
            dicts or a sparse matrix. Or (T - 1, K, K), where matrix t leads from row t to t + 1.
            Or `LogitTransitions`, which depend on covariates.
        emissions: A family such as `Gaussian`, or a dict with one for each column. Without any,
            observations are themselves (T, K) log-likelihoods.
        end: P(stopping | state). Each row of `transitions` and its `end` then sum to 1.
        states: The states' names, in the order of the arrays.
        columns: The columns to take from a data frame.

    Methods take observations `x` as an array, list, string, series or data frame. Pass several
    sequences as a list, or end to end with `lengths`, or with `by` naming a column of their keys.
    Any `covariates` have a row for each step, and by default are columns of a frame.
    Each method costs time in proportion to T * K * K.
    """

    start: Floats
    transitions: Any
    emissions: Emissions | None
    end: Floats | None
    states: Names
    columns: Names | None
    _chain: Chain | None
    _family: Emissions
    _format: Format

    def __init__(
        self,
        start: Any,
        transitions: Any,
        emissions: Emissions | Mapping[Any, Emissions] | None = None,
        *,
        end: Any = None,
        states: Iterable[Hashable] | None = None,
        columns: Iterable[Hashable] | None = None,
    ) -> None:
        if isinstance(emissions, Mapping):
            emissions = Independent(emissions)
        if emissions is not None and not isinstance(emissions, Emissions):
            raise TypeError(
                f"emissions has type {type(emissions).__name__}, but must be a family such as "
                "Categorical(probs) or Gaussian(means, variances), or another Emissions object"
            )
        logit = transitions if isinstance(transitions, LogitTransitions) else None
        if logit is not None:
            if end is not None:
                raise ValueError(
                    "end cannot be combined with transitions that depend on covariates"
                )
            transitions = logit.at(np.zeros((1, logit.slopes.shape[-1])))
        start, transitions, end = labelled(start), labelled(transitions), labelled(end)
        if states is None:
            names = infer_names(start, transitions, emissions, end)
        else:
            names = distinct(states, "states")
        transitions, end, names = read_transitions(transitions, end, names)
        start = read_start(start, transitions, end, names)
        emissions = None if emissions is None else emissions.for_states(names)
        family = GivenLogs(names) if emissions is None else emissions
        expected = family.format._replace(others=(logit and logit.covariates) or ())
        if columns is not None:
            expected = expected._replace(names=column_names(columns, "columns"))
            if (count := len(expected.names or ())) != family.columns:
                raise ValueError(
                    f"columns has {counted(count, 'name')}, but emissions takes {family.columns}"
                )
        self._set(start=start, transitions=logit or transitions, emissions=emissions, end=end)
        self._set(states=names, columns=expected.names, _family=family, _format=expected)
        self._set(_chain=None if logit else Chain(start, transitions, end))

    @overload
    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        per_sequence: Literal[False] = False,
    ) -> float: ...

    @overload
    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        per_sequence: Literal[True],
    ) -> Floats: ...

    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        per_sequence: bool = False,
    ) -> float | Floats:
        """log p(x), or one for each sequence in order of first appearance. -inf if impossible."""
        totals = self._query(x, lengths, by, covariates).log_likelihoods()
        return totals if per_sequence else total_of(totals)

    def filter(
        self, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
    ) -> Beliefs:
        """P(state t | steps up to t), by the forward algorithm."""
        query = self._query(x, lengths, by, covariates, len(self.states))
        probs, totals = query.ask_without_end(inference.beliefs, False)
        return Beliefs(query.sequences.restored(probs), totals, self.states, query.sequences)

    def smooth(
        self, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
    ) -> Beliefs:
        """P(state t | all steps), by the forward-backward algorithm."""
        query = self._query(x, lengths, by, covariates, len(self.states))
        probs, totals = query.ask(inference.beliefs, True)
        return Beliefs(query.sequences.restored(probs), totals, self.states, query.sequences)

    def viterbi(
        self, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
    ) -> Path:
        """The path of states that is most probable as a whole."""
        query = self._query(x, lengths, by, covariates, 1)
        states, totals = query.ask(inference.best_path)
        return Path(query.sequences.restored(states), totals, self.states, query.sequences)

    def messages(
        self, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
    ) -> Messages:
        """The forward and backward variables, and each step's probability given the past."""
        query = self._query(x, lengths, by, covariates, 2 * len(self.states) + 2)
        (backward, _), totals = query.ask(inference.log_messages, True)
        (forward, scales), _ = query.ask(inference.log_messages, False, open_ended=True)
        forward, backward, scales = map(query.sequences.restored, (forward, backward, scales))
        return Messages(forward, backward, scales, total_of(totals))

    def expected_transitions(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        per_step: bool = False,
    ) -> Floats:
        """(K, K): the expected number of moves from each state to each, given all steps.

        With `per_step`, (T - 1, K, K): P(state t = i, the next state = j | all steps). That is
        zero where row t ends a sequence.
        """
        query = self._query(x, lengths, by, covariates, len(self.states) ** 2 if per_step else 0)
        pairs, _ = query.ask(inference.pair_probs, per_step)
        return query.sequences.restored(pairs)[:-1] if per_step else pairs

    def forecast(
        self,
        x: Any,
        steps: int,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        future: Any = None,
    ) -> Forecast:
        """The next `steps` states and observations, given that each sequence goes on that far.

        Per-step transitions must reach that far too, with T - 1 + `steps` matrices. Those that
        depend on covariates need their `future` values, a row for each of the steps.
        """
        steps = require_count(steps, "steps")
        query = self._query(x, lengths, by, covariates, ahead=steps)
        count, chain = len(query.sequences.lengths), query.problem.chain
        if self._chain is None:
            ahead = self.transitions.at(self._future(future, steps, count))
            chain = Chain(
                self.start,
                np.concatenate([chain.transitions.matrices[: len(query.problem.data) - 1], ahead]),
            )
            query.problem.chain = chain
        elif future is not None:
            raise ValueError("future is for covariates, but this model has none")
        require_memory(8 * count * steps * len(self.states), "the forecast", "ask for fewer steps")
        following, _ = query.ask(inference.predict, open_ended=True)
        if chain.transitions.varies:
            chain = Chain(self.start, chain.transitions.matrices[len(query.problem.data) :])
        unseen = _without_evidence(chain, np.full(count, steps))
        probs, totals = inference.beliefs(replace(unseen, open_ended=True, resume=following), False)
        if totals.min() == -np.inf:
            key = query.sequences.key(int(totals.argmin()))
            raise ValueError(
                f"sequence {key!r} is certain to end before {counted(steps, 'more step')}"
            )
        shape = (count, steps, -1) if query.sequences.several else (steps, -1)
        return Forecast(probs.reshape(shape), self.states, self.emissions, query.sequences)

    def sample(
        self,
        n: int | None = None,
        seed: Seed = None,
        *,
        lengths: ArrayLike | None = None,
        covariates: Any = None,
    ) -> tuple[NDArray[Any] | None, Integers]:
        """Simulate `n` steps, or sequences of the given `lengths`: (observations, states).

        With end probabilities, each sequence is drawn given that it has exactly its length.
        Without emissions, the observations are None.
        """
        if lengths is None:
            require_memory(8 * require_count(n, "n"), "the sample", "ask for fewer steps")
        sequences = read_lengths([n] if lengths is None else lengths)
        total, rng = int(sequences.lengths.sum()), generator(seed)
        if n is not None and n != total:
            raise ValueError(f"lengths add up to {total:,}, but n is {n!r}; leave n out")
        numbers = 2 + self._family.columns + (0 if self.end is None else 2 * len(self.states))
        require_memory(8 * total * numbers, "the sample", "ask for fewer steps")
        chain = self._chain_for(sequences, covariates)
        if self.end is None:
            states = random_walks(chain, sequences.lengths, rng)
        else:
            unobserved = _without_evidence(chain, sequences.lengths)
            (states,), totals = inference.random_paths(unobserved, 1, rng)
            if totals.min() == -np.inf:
                length = counted(sequences.lengths[totals.argmin()], "step")
                raise ValueError(f"this model cannot end after exactly {length}")
        if self.emissions is None:
            return None, states
        return self.emissions.sample_sequences(states, sequences.firsts, rng), states

    def sample_paths(
        self,
        x: Any,
        n: int,
        seed: Seed = None,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
    ) -> Integers:
        """(n, T) paths drawn from P(states | x), by forward filtering and backward sampling."""
        n = require_count(n, "n")
        query = self._query(x, lengths, by, covariates, n + 2 * len(self.states))
        paths, _ = query.ask(inference.random_paths, n, generator(seed))
        return query.sequences.restored(paths, axis=1)

    def pseudo_residuals(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        given: Literal["past", "all"] = "past",
    ) -> Floats:
        """(T,) or (T, D) values that are standard normal if the model is right.

        Each is the normal quantile of an observation's cdf, `given` the steps before it or all the
        other steps. The first kind is also independent from step to step.
        """
        query = self._query(x, lengths, by, covariates, 3 * len(self.states))
        return pseudo_residuals(query, self.emissions, given)

    def dwell_times(self) -> Floats:
        """(K,): the expected number of steps in one visit to each state."""
        if self._chain is None or self._chain.transitions.varies:
            raise ValueError("dwell times need a fixed matrix; build a model with one of these")
        return dwell_times(self.transitions, self.end)

    def _query(
        self, x: Any, lengths: Any, by: Any, covariates: Any, numbers: int = 0, ahead: int = 0
    ) -> Query:
        """Read the observations, if there is room for a result of so many `numbers` a step."""
        expected, family = self._format, self._family
        if self._chain is None and are_names(covariates):
            logit = LogitTransitions(
                self.transitions.intercepts, self.transitions.slopes, covariates
            )
            named = HMM(self.start, logit, self.emissions, states=self.states, columns=self.columns)
            return named._query(x, lengths, by, None, numbers, ahead)
        values, sequences = read(x, lengths, by, expected)
        require_memory(8 * numbers * len(values), "the result", "pass fewer steps at a time")
        if expected.others and covariates is None and sequences.library is not None:
            covariates = x
        chain = self._chain_for(sequences, covariates, ahead)
        return Query(
            chain, family, encoded(family, values, sequences, expected), sequences, expected
        )

    def _chain_for(self, sequences: Sequences, covariates: Any, ahead: int = 0) -> Chain:
        if self._chain is None:
            z = read_covariates(covariates, sequences, self.transitions.format)
            return Chain(self.start, self.transitions.at(z[1:]))
        if covariates is not None:
            raise ValueError("covariates were given, but this model's transitions depend on none")
        if self.transitions.ndim == 3:
            require_matrices(self.transitions, sequences, ahead)
        return self._chain

    def _future(self, future: Any, steps: int, sequences: int) -> Floats:
        if future is None or sequences > 1:
            raise ValueError(
                "with covariates, forecast one sequence at a time, and pass their values for the "
                "steps ahead as future=..."
            )
        values, _ = read(future, None, None, self.transitions.format._replace(argument="future"))
        if len(values) != steps:
            raise ValueError(f"future has {counted(len(values), 'row')}, but steps is {steps}")
        return floats(values, "future")

    def __reduce__(self) -> tuple[Any, ...]:
        names: Any = {"end": self.end, "states": self.states, "columns": self.columns}
        return partial(HMM, **names), (self.start, self.transitions, self.emissions)

    def __repr__(self) -> str:
        family, columns = self.emissions, {"start": self.start}
        kind = "given log-likelihoods" if family is None else f"{type(family).__name__} emissions"
        heading = f"HMM: {counted(len(self.states), 'state')}, {kind}"
        if self._chain is None:
            names, count = self.transitions.covariates, self.transitions.slopes.shape[-1]
            heading += (
                f", transitions on {listing(names) if names else counted(count, 'covariate')}"
            )
        elif self.transitions.ndim == 3:
            heading += f", transitions for {counted(len(self.transitions) + 1, 'step')}"
        else:
            columns |= {f"to {name}": self.transitions[:, k] for k, name in enumerate(self.states)}
        if self.end is not None:
            columns["end"] = self.end
        parts = [heading, table(self.states, list(columns), np.array(list(columns.values())).T)]
        if isinstance(family, Family) and family.parameter_names:
            parts += ["", table(self.states, *family.parameter_table(self.columns))]
        return "\n".join(parts)


def _without_evidence(chain: Chain, lengths: Integers) -> Problem:
    nothing = np.broadcast_to(0.0, (lengths.sum(), chain.states))
    return Problem(chain, nothing, None, lengths.cumsum() - lengths, lengths)
