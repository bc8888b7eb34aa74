"""The hidden Markov model and the questions that it answers."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback import simulation, smoothing
from forback.covariates import LogitTransitions, column_names
from forback.display import Block, Displayed, Table, counted, odds_table
from forback.emissions.base import Emissions, GivenLogs
from forback.emissions.family import Family
from forback.emissions.independent import Independent
from forback.engine import inference
from forback.engine.arithmetic import Floats, Integers
from forback.engine.drawing import random_paths
from forback.engine.memory import require_memory
from forback.engine.problem import Chain
from forback.forecasts import Forecast
from forback.parameters import (
    Immutable,
    Names,
    Seed,
    distinct,
    generator,
    labelled,
    listing,
    require_count,
)
from forback.reader import Reader
from forback.residuals import pseudo_residuals
from forback.results import Beliefs, Messages, Path, total_of
from forback.sparse import is_sparse, listed
from forback.states import dwell_times, infer_names, read_start, read_transitions
from forback.streaming import Stream

_MOST_PRINTED = 8


class HMM(Immutable, Displayed):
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
    Each method costs time in proportion to T * K * K, or to T times the non-zero transitions.
    """

    start: Floats
    transitions: Any
    emissions: Emissions | None
    end: Floats | None
    states: Names
    columns: Names | None
    _reader: Reader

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
            transitions = np.eye(len(logit.intercepts))[None]  # it only says that they vary
        transitions = transitions.tocoo() if is_sparse(transitions) else transitions  # no dict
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
        chain = Chain(start, listed(transitions) if is_sparse(transitions) else transitions, end)
        self._set(states=names, columns=expected.names)
        self._set(_reader=Reader(chain, logit, family, expected, names))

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
        totals = self._reader.query(x, lengths, by, covariates).log_likelihoods()
        return totals if per_sequence else total_of(totals)

    def filter(
        self, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
    ) -> Beliefs:
        """P(state t | steps up to t), by the forward algorithm."""
        query = self._reader.query(x, lengths, by, covariates, len(self.states))
        probs, totals = query.ask_without_end(inference.beliefs, False)
        return Beliefs(query.sequences.restored(probs), totals, self.states, query.sequences)

    def smooth(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        out: NDArray[Any] | None = None,
        memory: int | None = None,
        method: Literal["checkpoints", "inversion"] = "checkpoints",
        beam: float | None = None,
    ) -> Beliefs:
        """P(state t | all steps), by the forward-backward algorithm.

        Args:
            out: A (T, K) array of floats to fill, such as a `numpy.memmap`.
            memory: The most bytes to use beyond `x` and the result.
            method: "inversion" stores no checkpoints, and undoes forward steps instead.
            beam: Approximate, by dropping states whose log-weight is this far below the best.
        """
        if out is None and memory is None and method == "checkpoints":
            query = self._reader.query(x, lengths, by, covariates, len(self.states))
            if beam is not None:
                (probs, pruning), totals = query.ask_within_beam(beam, best_path=False)
                return Beliefs(probs, totals, self.states, query.sequences, pruning)
            probs, totals = query.ask(inference.beliefs, True)
            return Beliefs(query.sequences.restored(probs), totals, self.states, query.sequences)
        if beam is not None:
            raise ValueError("beam cannot be combined with out, memory or method")
        query = replace(self._reader, frugal=True).query(x, lengths, by, covariates)
        return Beliefs(*smoothing.into(query, out, memory, method), self.states, query.sequences)

    def smooth_blocks(
        self,
        x: Any,
        memory: int | None = None,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
    ) -> Iterator[tuple[int, Floats]]:
        """`smooth` as (first row, probabilities) for block after block, within `memory` bytes."""
        query = replace(self._reader, frugal=True).query(x, lengths, by, covariates)
        return smoothing.blocks(query, memory)

    def stream(self, lag: int = 0, *, resume: Mapping[str, Any] | None = None) -> Stream:
        """Filter observations as they arrive, or smooth each with the `lag` steps after it.

        `resume` takes an earlier stream's `snapshot()`, whose lag then holds.
        """
        return Stream(self, self._reader, lag, resume)

    def viterbi(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        beam: float | None = None,
    ) -> Path:
        """The path of states that is most probable as a whole. `beam` is as for `smooth`."""
        query = self._reader.query(x, lengths, by, covariates)
        require_memory(8 * len(query.problem.data), "the result", "pass fewer steps at a time")
        if beam is not None:
            (states, pruning), totals = query.ask_within_beam(beam, best_path=True)
            return Path(states, totals, self.states, query.sequences, pruning)
        states, totals = query.ask(inference.best_path)
        return Path(query.sequences.restored(states), totals, self.states, query.sequences)

    def messages(
        self, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
    ) -> Messages:
        """The forward and backward variables, and each step's probability given the past."""
        query = self._reader.query(x, lengths, by, covariates, 2 * len(self.states) + 2)
        found, totals = query.ask(inference.log_messages)
        forward, backward, scales = map(query.sequences.restored, found)
        return Messages(forward, backward, scales, total_of(totals))

    def expected_transitions(
        self,
        x: Any,
        *,
        lengths: Any = None,
        by: Any = None,
        covariates: Any = None,
        per_step: bool = False,
    ) -> Any:
        """(K, K): the expected number of moves from each state to each, given all steps.

        That is a sparse matrix if the transitions are one. With `per_step`, (T - 1, K, K):
        P(state t = i, the next state = j | all steps), which is zero where row t ends a sequence.
        """
        query = self._reader.query(
            x, lengths, by, covariates, len(self.states) ** 2 if per_step else 0
        )
        pairs, _ = query.ask(inference.pair_probs, per_step)
        if per_step:
            return query.sequences.restored(pairs)[:-1]
        pattern = query.problem.chain.transitions.pattern
        return pattern.sparse(pairs) if is_sparse(self.transitions) else pattern.dense(pairs)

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
        probs, sequences = simulation.forecast(
            self._reader, x, lengths, by, covariates, steps, future
        )
        return Forecast(probs, self.states, self.emissions, sequences)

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
        return simulation.sample(self._reader, n, lengths, covariates, generator(seed))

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
        query = self._reader.query(x, lengths, by, covariates, 2 * (n + len(self.states)))
        paths, _ = query.ask(random_paths, n, generator(seed))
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
        query = self._reader.query(x, lengths, by, covariates, 3 * len(self.states))
        return pseudo_residuals(query, self.emissions, given)

    def dwell_times(self) -> Floats:
        """(K,): the expected number of steps in one visit to each state."""
        if self._reader.chain.transitions.varies:
            raise ValueError("dwell times need a fixed matrix; build a model with one of these")
        return dwell_times(self.transitions, self.end)

    def __reduce__(self) -> tuple[Any, ...]:
        names: Any = {"end": self.end, "states": self.states, "columns": self.columns}
        return partial(HMM, **names), (self.start, self.transitions, self.emissions)

    def _blocks(self) -> list[Block]:
        family, columns = self.emissions, {"start": self.start}
        kind = "given log-likelihoods" if family is None else f"{type(family).__name__} emissions"
        heading = f"HMM: {counted(len(self.states), 'state')}, {kind}"
        if self._reader.logit is not None:
            names, count = self.transitions.covariates, self.transitions.slopes.shape[-1]
            heading += (
                f", transitions on {listing(names) if names else counted(count, 'covariate')}"
            )
        elif self.transitions.ndim == 3:
            heading += f", transitions for {counted(len(self.transitions) + 1, 'step')}"
        elif is_sparse(self.transitions) and len(self.states) > _MOST_PRINTED:
            heading += f", {counted(self.transitions.nnz, 'possible move')}"
        else:
            moves = self._reader.chain.transitions.matrices[0]
            columns |= {f"to {name}": moves[:, k] for k, name in enumerate(self.states)}
        if self.end is not None:
            columns["end"] = self.end
        chain = Table(self.states, list(columns), np.array(list(columns.values())).T)
        blocks: list[Block] = [heading, chain]
        if self._reader.logit is not None:
            blocks += ["", odds_table(self.transitions, self.states)]
        if isinstance(family, Family) and family.parameter_names:
            blocks += ["", Table(self.states, *family.parameter_table(self.columns))]
        return blocks
