"""A padded batch of scores as a problem for the engine."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from forback.emissions.base import GivenLogs
from forback.engine import inference
from forback.engine.arithmetic import Floats, Integers, from_logs
from forback.engine.problem import Chain
from forback.queries import Query
from forback.sequences import Sequences


class Batch:
    """(B, T, K) emissions and a (B, T) mask. The steps that count become *rows*, end to end.

    `scores` is (K + 2, K): the transitions, then the start, then the end.
    """

    def __init__(self, emissions: Tensor, scores: Floats, mask: Tensor | None) -> None:
        self.shape, self.scores, self.states = emissions.shape, scores, scores.shape[1]
        self.kept = np.ones(self.shape[:2], bool) if mask is None else _truths(on_host(mask))
        self.lengths = lengths = self.kept.sum(axis=1)
        if not lengths.all():
            raise ValueError(f"mask hides all of sequence {lengths.argmin()}; leave it out")
        self.lasts = lengths.cumsum() - 1
        self.firsts = self.lasts + 1 - lengths
        self.rows = on_host(emissions)[self.kept]

    @cached_property
    def owners(self) -> Integers:
        """The sequence of each row."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def set_aside_unusable(self) -> NDArray[np.bool_] | None:
        """Put zeros for NaN and +inf. Return which sequences met any, if some did."""
        if self.rows.max() < math.inf and self.scores.max() < math.inf:
            return None
        usable, sound = self.rows < math.inf, self.scores < math.inf
        self.rows, self.scores = np.where(usable, self.rows, 0), np.where(sound, self.scores, 0)
        return ~(np.logical_and.reduceat(usable.all(axis=1), self.firsts) & sound.all())

    @cached_property
    def _chain(self) -> "_Weights":
        return _weights(self.scores.tobytes(), self.states)

    def _with_factors(self, totals: Floats) -> Floats:
        return totals + ((self.lengths - 1) * self._chain.each_move + self._chain.edges)

    def query(self, rows: Any) -> Query:
        family, sequences = _given_logs(self.states), Sequences(self.firsts, self.lengths)
        return Query(self._chain.chain, family, rows, sequences, family.format)

    def log_partitions(self, rows: Any) -> Floats:
        return self._with_factors(self.query(rows).log_likelihoods())

    def with_gradients(self, rows: Any) -> tuple[Floats, Floats, Floats]:
        """`log_partitions`, and their derivatives by the rows and by each one's flat scores."""
        problem, states = self.query(rows).problem, self.states
        (probs, counts, owners), totals = inference.gradients(problem)
        if len(owners) > len(totals):
            counts = np.add.reduceat(counts, owners.searchsorted(np.arange(len(totals))))
        if len(pattern := problem.chain.transitions.pattern) < states**2:
            listed, counts = counts, np.zeros((len(totals), states**2))
            counts[:, pattern.sources * states + pattern.targets] = listed
        by_score = np.concatenate([counts, probs[self.firsts], probs[self.lasts]], axis=1)
        if totals.min() == -math.inf:  # the engine's other answers then mean nothing
            impossible = totals == -math.inf
            by_score[impossible] = probs[impossible[self.owners]] = 0
        return self._with_factors(totals), probs, by_score

    def padded(self, rows: Floats, like: Tensor) -> Tensor:
        """(B, T, K), with zeros where the mask is off."""
        full = np.zeros(self.shape, np.float64 if like.dtype == torch.float64 else np.float32)
        full[self.kept] = rows
        return torch.from_numpy(full).to(like)

    def place(self, row: int) -> str:
        sequence, step = np.argwhere(self.kept)[row]
        return f"step {step} of sequence {sequence}"


class _Weights(NamedTuple):
    chain: Chain
    each_move: float
    """The logarithm of the factor that was taken out of the transitions."""
    edges: float
    """The same for the start and the end together."""


@lru_cache(2)  # a trained model decodes batch after batch with the same scores
def _weights(scores: bytes, states: int) -> _Weights:
    logs = np.frombuffer(scores).reshape(-1, states)
    (moves, each), (start, first), (end, last) = map(from_logs, (logs[:-2], logs[-2], logs[-1]))
    return _Weights(Chain(start, moves, end), each, first + last)


@lru_cache(16)
def _given_logs(states: int) -> GivenLogs:
    return GivenLogs(tuple(range(states)))


def _truths(mask: NDArray[Any]) -> NDArray[np.bool_]:
    """An attention mask of 0 and -inf, or a soft one, would mean something else."""
    if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
        raise ValueError("mask must hold truth values, or 1 for a step that counts and else 0")
    return mask.astype(bool, copy=False)


def on_host(tensor: Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16, and kernels read no float16."""
    narrow = tensor.is_floating_point() and tensor.itemsize < 4
    return (tensor.float() if narrow else tensor).numpy(force=True)


def scores_of(transitions: Tensor, start: Tensor, end: Tensor) -> Floats:
    return np.concatenate(
        [on_host(transitions), on_host(start)[None], on_host(end)[None]], dtype=float
    )
