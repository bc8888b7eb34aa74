"""Hand observations to the engine, and explain in the caller's terms what it refuses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn, TypeVar

import numpy as np

from forback.emissions.base import Emissions, GivenLogs
from forback.encoding import require_usable
from forback.engine import inference
from forback.engine.arithmetic import Floats
from forback.engine.beam import Pruning, pruned
from forback.engine.evidence import InvalidEvidenceError
from forback.engine.legs import Budget
from forback.engine.problem import Chain, Problem
from forback.errors import ImpossibleSequenceError
from forback.sequences import Format, Sequences

Result = TypeVar("Result")


def scorer(family: Emissions) -> Any:
    """For `Problem.score`."""
    return None if type(family) is GivenLogs else family.lookup or family.score


class Query:
    """A chain and some observations, ready for any of the engine's questions."""

    def __init__(
        self, chain: Chain, family: Emissions, data: Any, sequences: Sequences, expected: Format
    ) -> None:
        self.sequences, self._family, self._expected = sequences, family, expected
        self.problem = Problem(chain, data, scorer(family), sequences.firsts, sequences.lengths)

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
        totals = self.require_possible()
        return self.ask(question, *options, open_ended=True)[0], totals

    def ask_within_beam(self, beam: Any, best_path: bool) -> tuple[tuple[Any, Pruning], Floats]:
        if isinstance(beam, bool) or not (isinstance(beam, Real) and float(beam) >= 0):
            raise ValueError(f"beam must be a difference of logarithms, from 0 up; got {beam!r}")
        try:
            (answer, pruning), totals = pruned(self.problem, float(beam), best_path)
        except InvalidEvidenceError:
            self._explain_invalid()
        if totals[lost := totals.argmin()] == -np.inf:
            self.require_possible()
            raise ValueError(
                f"beam={beam!r} dropped every path that can explain sequence "
                f"{self.sequences.key(int(lost))!r}; widen it"
            )
        restored = self.sequences.restored
        return (restored(answer), Pruning(*map(restored, pruning))), totals

    def smoothed_blocks(self, budget: Budget) -> Iterator[tuple[int, Floats]]:
        try:
            for first, probs in inference.smoothed_blocks(self.problem, budget):
                if probs is None:
                    self.require_possible()
                    raise AssertionError("the likelihood and the messages disagree")
                yield first, probs
        except InvalidEvidenceError:
            self._explain_invalid()

    def require_possible(self) -> Floats:
        """Return each sequence's log-likelihood."""
        return self.ask(lambda problem: (None, inference.log_likelihoods(problem)))[1]

    def _explain_invalid(self) -> NoReturn:
        # The engine screens each block as it reads it, which spares a pass over valid data.
        states = self.problem.chain.states
        require_usable(self._family, self.problem.data, states, self.sequences, self._expected)
        raise ValueError("the emissions gave a log-likelihood of NaN or +inf") from None

    def _explain_impossible(self, sequence: int) -> NoReturn:
        step = inference.first_impossible_step(self.problem, sequence)
        key = None if self.sequences.keys is None else self.sequences.keys[sequence]
        last = int(self.sequences.lengths[sequence]) - 1
        place = self.sequences.step(sequence, last if step is None else step)
        number = self.sequences.earlier_sequences + sequence
        raise ImpossibleSequenceError(number, place, key, step is None)
