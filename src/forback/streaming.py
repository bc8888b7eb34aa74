"""Filtering and fixed-lag smoothing of observations as they arrive."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from forback import snapshots
from forback.chunks import as_rows, has_names
from forback.covariates import read_covariates
from forback.display import counted
from forback.emissions.base import Emissions
from forback.encoding import encoded_after
from forback.engine import inference
from forback.engine.arithmetic import Floats
from forback.engine.online import Online
from forback.engine.problem import Problem
from forback.forecasts import Forecast, state_forecasts
from forback.parameters import plain, require_count
from forback.queries import Query, scorer
from forback.reader import Reader
from forback.sequences import Sequences, read
from forback.values import is_missing

_NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64, np.int32, np.uint8])
_SYMBOLS = _NUMBERS | {str, bytes, np.str_}


class Stream:
    """One sequence, taken in as it arrives. Memory is constant, and so is the time a step.

    It is not safe to share between threads. `model.stream` makes one.
    """

    def __init__(self, model: Any, reader: Reader, lag: int, snapshot: Any) -> None:
        family, lag = reader.family, require_count(lag, "lag", 0)
        if snapshot is not None:
            asked, lag = lag, snapshots.lag_of(snapshot)
            if asked not in (0, lag):
                raise ValueError(f"the snapshot has a lag of {lag:,}, so leave lag out")
        self.model, self._reader = model, reader
        self._online = online = Online(reader.chain, scorer(family), family.encoded_columns, lag)
        self._tail = np.empty((0, family.columns), object)  # raw rows, for the family's lags
        self._returned = 0
        self._ending: float | None = None
        self._codes = (online.can_step and family.codes) or {}
        as_given = online.can_step and type(family).encode is Emissions.encode
        self._numbers = _NUMBERS if as_given and family.columns == 1 else frozenset()
        self._shapes = ((family.columns,), (1, family.columns)) if as_given else ()
        if snapshot is not None:
            self._restore(snapshot)

    @property
    def lag(self) -> int:
        """How many later steps each row waits for."""
        return self._online.lag

    @property
    def steps(self) -> int:
        """How many observations it has taken."""
        return self._online.steps

    @property
    def log_likelihood(self) -> float:
        """log p(the steps so far). It counts the model's end probabilities only after `flush`."""
        return self._online.total + (self._ending or 0.0)

    def update(self, chunk: Any, *, covariates: Any = None) -> Floats:
        """Take one observation or several, and return the (n, K) rows that became final.

        Row t is P(state t | steps up to t + lag). After an error the stream is as it was.
        """
        online, kind = self._online, type(chunk)
        if kind is list and len(chunk) == 1 and type(chunk[0]) in self._numbers:
            kind = type(chunk := chunk[0])
        final = None
        if covariates is not None or self._ending is not None:
            pass
        elif kind in self._numbers:
            online.x[0] = chunk
            final = online.step()
        elif kind is np.ndarray and chunk.shape in self._shapes and chunk.dtype.kind in "fi":
            online.x[:] = chunk
            final = online.step()
        elif (code := self._code_of(chunk, kind)) is not None:
            final = online.step(code)
        if final is None:  # this way also explains whatever is wrong
            final = self._take(chunk, covariates)
        if self._returned:  # by `flush`, and those rows do not come again
            return final[max(self._returned + online.lag + len(final) - online.steps, 0) :]
        return final

    def _code_of(self, chunk: Any, kind: type) -> int | None:
        if kind is np.ndarray and chunk.shape == (1,):
            kind = type(chunk := chunk.item())
        elif kind is list and len(chunk) == 1:
            kind = type(chunk := chunk[0])
        return self._codes.get(chunk) if kind in _SYMBOLS else None

    def _take(self, chunk: Any, covariates: Any) -> Floats:
        reader, online = self._reader.naming(covariates), self._online
        if self._ending is not None:
            raise ValueError("flush has ended this sequence, as the model has end probabilities")
        expected = reader.expected._replace(argument="chunk")
        rows = as_rows(chunk, expected)
        if hasattr(rows, "__len__") and not len(rows):
            return np.empty((0, len(reader.states)))
        values, sequences = read(rows, None, None, expected)
        if len(sequences.lengths) > 1:
            raise ValueError("chunk holds several sequences, but a stream follows just one")
        sequences.earlier_steps = self.steps
        data = encoded_after(self._tail, reader.family, values, sequences, expected)
        given = chunk if covariates is None or reader is not self._reader else covariates
        moves = self._moves(reader, sequences, given, covariates)
        final = None
        if len(data) == 1 and online.can_step and reader.family.lookup is None:
            online.x[:] = data
            final = online.step()
        if final is None:
            problem = online.problem(data, moves)
            (filtered, exit), totals = self._ask(problem, sequences, online.filter)
            final = online.accept(data, moves, filtered, exit, totals.item())
        if lags := reader.family.lags:
            self._tail = np.concatenate([self._tail, values[-lags:]])[-lags:]
        return final

    def _moves(self, reader: Reader, sequences: Sequences, given: Any, covariates: Any) -> Any:
        """If the transitions vary, the matrix into each row."""
        if reader.logit is None:
            reader.require_no_covariates(covariates)
            varies = reader.chain.transitions.varies
            return reader.moves_into(self.steps, sequences.lengths.item()) if varies else None
        expected = reader.logit.format
        if covariates is None and not (expected.names and has_names(given)):
            given = None
        else:
            given = as_rows(given, expected)
        return reader.logit.over(read_covariates(given, sequences, expected)).matrices

    def _ask(self, problem: Problem, sequences: Sequences, *question: Any) -> Any:
        expected = self._reader.expected._replace(argument="chunk")
        query = Query(problem.chain, self._reader.family, problem.data, sequences, expected)
        query.problem = problem
        return query.ask(*question)

    def pending(self) -> Floats:
        """(n, K): the rows that are not final yet, given the steps so far."""
        return self._smooth_window(ends=False)[0]

    def flush(self) -> Floats:
        """Return the rows that are not final yet, as `smooth` would give them now.

        With end probabilities, the sequence ends here. Otherwise the stream can go on.
        """
        ends = self.model.end is not None and self._ending is None and self.steps > 0
        probs, total = self._smooth_window(ends)
        if ends:
            self._ending = total - self._smooth_window(ends=False)[1]
        self._returned = self.steps if self.lag else 0
        return probs

    def _smooth_window(self, ends: bool) -> tuple[Floats, float]:
        wanted = max(self.steps - self.lag, self._returned, 0)
        if wanted == self.steps and (self.model.end is None or not self.steps):
            return np.empty((0, len(self.model.states))), 0.0
        first = min(wanted, self.steps - 1)
        problem = replace(self._online.window(first), open_ended=not ends)
        sequences = Sequences(problem.firsts, problem.lengths, earlier_steps=first)
        probs, totals = self._ask(problem, sequences, inference.beliefs, True)
        return probs[wanted - first :], totals.item()

    def forecast(self, steps: int, *, future: Any = None) -> Forecast:
        """The next `steps` states and observations, as for `model.forecast` on the data so far."""
        reader, steps = self._reader, require_count(steps, "steps")
        ahead = reader.moves_ahead(self.steps, steps, future)
        chain = reader.chain if ahead is None else reader.chain.with_moves(ahead[1:])
        sequences = Sequences(np.zeros(1, np.int64), np.array([self.steps]), several=False)
        probs = state_forecasts(chain, self._online.predicted(ahead), steps, sequences)
        return Forecast(probs, reader.states, self.model.emissions, sequences)

    def snapshot(self) -> dict[str, Any]:
        """The state, for `json.dump` and then `model.stream(resume=...)`. Pickling works too."""
        own = {"returned": self._returned, "ending": self._ending}
        tail = [[None if is_missing(v) else plain(v) for v in row] for row in self._tail]
        return snapshots.take(self._online, self._reader.states) | own | {"tail": tail}

    def _restore(self, snapshot: Mapping[str, Any]) -> None:
        try:
            snapshots.restore(self._online, self._reader.states, snapshot)
            self._returned = min(require_count(snapshot["returned"], "returned", 0), self.steps)
            self._ending = None if snapshot["ending"] is None else float(snapshot["ending"])
            self._tail = np.array(snapshot["tail"], object).reshape(-1, self._reader.family.columns)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"resume is no snapshot of a stream on this model: {cause}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self.model).stream, resume=self.snapshot()), (self.model,)

    def __repr__(self) -> str:
        return (
            f"Stream: {counted(self.steps, 'step')} at lag {self.lag:,}, "
            f"log-likelihood {self.log_likelihood:.10g}"
        )
