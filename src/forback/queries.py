"""Hand observations to the engine, and explain in the caller's terms what it refuses."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

import numpy as np

from forback.display import counted
from forback.emissions.base import Emissions, GivenLogs
from forback.engine import inference
from forback.engine.arithmetic import Floats
from forback.engine.evidence import InvalidEvidenceError
from forback.engine.problem import Chain, Problem
from forback.errors import ImpossibleSequenceError
from forback.sequences import Format, Sequences
from forback.values import ObservationError

Result = TypeVar("Result")

_CHECKED_AT_ONCE = 1 << 14


class Query:
    """A chain and some observations, ready for any of the engine's questions."""

    def __init__(
        self, chain: Chain, family: Emissions, data: Any, sequences: Sequences, expected: Format
    ) -> None:
        self.sequences, self._family, self._expected = sequences, family, expected
        score = None if type(family) is GivenLogs else family.lookup or family.score
        self.problem = Problem(chain, data, score, sequences.firsts, sequences.lengths)

    def log_likelihoods(self) -> Floats:
        try:
            return inference.log_likelihoods(self.problem)
        except InvalidEvidenceError:
            self._explain_invalid()

    def ask(
        self,
        question: Callable[..., tuple[Result, Floats]],
        *options: Any,
        open_ended: bool = False,
    ) -> tuple[Result, Floats]:
        """The answer and each sequence's log-likelihood, provided that all are possible."""
        problem = replace(self.problem, open_ended=True) if open_ended else self.problem
        try:
            answer, totals = question(problem, *options)
        except InvalidEvidenceError:
            self._explain_invalid()
        if totals[worst := totals.argmin()] == -np.inf:
            self._explain_impossible(int(worst))
        return answer, totals

    def ask_without_end(
        self, question: Callable[..., tuple[Result, Floats]], *options: Any
    ) -> tuple[Result, Floats]:
        """An answer that leaves the end probabilities out, with likelihoods that count them."""
        if self.problem.end is None:
            return self.ask(question, *options)
        _, totals = self.ask(lambda problem: (None, inference.log_likelihoods(problem)))
        return self.ask(question, *options, open_ended=True)[0], totals

    def _explain_invalid(self) -> NoReturn:
        # The engine screens each block as it reads it, which spares a pass over valid data.
        states = self.problem.chain.states
        require_usable(self._family, self.problem.data, states, self.sequences, self._expected)
        raise ValueError("the emissions gave a log-likelihood of NaN or +inf") from None

    def _explain_impossible(self, sequence: int) -> NoReturn:
        step = inference.first_impossible_step(self.problem, sequence)
        key = None if self.sequences.keys is None else self.sequences.keys[sequence]
        last = int(self.sequences.lengths[sequence]) - 1
        raise ImpossibleSequenceError(sequence, last if step is None else step, key, step is None)


def encoded(family: Emissions, values: Any, sequences: Sequences, expected: Format) -> Any:
    try:
        return family.encode(values, sequences)
    except ObservationError as error:
        raise sequences.explained(error, expected) from None


def require_usable(
    family: Emissions, data: Any, states: int, sequences: Sequences, expected: Format
) -> None:
    for first in range(0, len(data), _CHECKED_AT_ONCE):
        try:
            family.check(data[first : first + _CHECKED_AT_ONCE], states)
        except ObservationError as error:
            error.args = (first + error.args[0], *error.args[1:])
            raise sequences.explained(error, expected) from None


def require_matrices(transitions: Floats, sequences: Sequences, ahead: int = 0) -> None:
    """Per-step transitions need a matrix from each row to the next, and for each step `ahead`."""
    if sequences.order is not None:
        raise ValueError(
            "per-step transitions lead from one row to the next, so each sequence's rows must be "
            "together; sort x, and the matrices with it, by sequence"
        )
    if ahead and len(sequences.lengths) > 1:
        raise ValueError("with per-step transitions, forecast one sequence at a time")
    rows = int(sequences.lengths.sum())
    if len(transitions) != rows - 1 + ahead:
        future = f" and {counted(ahead, 'step')} ahead" if ahead else ""
        raise ValueError(
            f"transitions has shape {transitions.shape}, but {counted(rows, 'step')}{future} take "
            f"{rows - 1 + ahead:,} matrices: matrix t leads from row t to row t + 1"
        )
