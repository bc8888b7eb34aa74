"""What the engine is asked about: a chain, and sequences of evidence."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from forback.engine.arithmetic import (
    Floats,
    Integers,
    MaxPlus,
    Number,
    Numbers,
    RaisedMaxPlus,
    RaisedScaled,
    Scaled,
    Wide,
    any_faint,
)
from forback.engine.lanes import Lanes
from forback.engine.rows import in_lanes
from forback.engine.transitions import Transitions
from forback.engine.varying import Stepwise

Arithmetic = tuple[type[Number], ...]
"""The kinds of number to try in turn. The last cannot fail, and carries messages across seams.

Raised numbers cannot fail either, so there the last does nothing but carry.
"""

SUM_PRODUCT: Arithmetic = (Scaled, Wide)
WIDE_ONLY: Arithmetic = (Wide,)
MAX_PRODUCT: Arithmetic = (MaxPlus,)
RAISED_SUM_PRODUCT: Arithmetic = (RaisedScaled, Wide)
RAISED_MAX_PRODUCT: Arithmetic = (RaisedMaxPlus, MaxPlus)
ROOM = 1 << 22


class Weights:
    """A weight for each state, and its form in each arithmetic."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._rows: dict[type[Number], Numbers] = {}

    @cached_property
    def has_faint_weight(self) -> bool:
        return any_faint(self.values)

    def row(self, number: type[Number]) -> Numbers:
        """(1, K) numbers, shared between calls and so never to be written."""
        if number not in self._rows:
            self._rows[number] = number.array(self.values[None])
        return self._rows[number]


class Chain:
    """The weights of starting, moving and stopping. They need not be normalised."""

    def __init__(
        self, start: Floats, moves: Floats | Transitions, end: Floats | None = None
    ) -> None:
        self.states = len(start)
        self.start = Weights(start)
        self.transitions = _as_transitions(moves)
        self.end = None if end is None else Weights(end)
        self.flat = _flat(self.states)

    def with_moves(self, moves: Floats | Transitions) -> "Chain":
        other = copy(self)
        other.transitions = _as_transitions(moves)
        return other

    def part(self, first: int, stop: int) -> "Chain":
        """The chain for some of the rows."""
        return self.with_moves(self.transitions.part(first, stop))


def _as_transitions(moves: Floats | Transitions) -> Transitions:
    if isinstance(moves, Transitions):
        return moves
    return Stepwise(moves) if moves.ndim == 3 else Transitions(moves)


@lru_cache(16)
def _flat(states: int) -> Weights:
    return Weights(np.ones(states))


@dataclass
class Pilot:
    """What trials found of how soon a chain forgets, kept for the next few problems like it."""

    warm_up: int | None = None
    uses_left: int = 0
    margin: float = 1.0

    def fell_short(self) -> None:
        self.uses_left, self.margin = 0, min(1.25 * self.margin, 2)


@dataclass(slots=True)
class Problem:
    chain: Chain
    data: Any
    """(T, D) observations, or (T, K) log-likelihoods if there is no `score`.

    Only a problem that is solved in legs may have `Rows` here.
    """
    score: Callable[[Numbers, Numbers], None] | None
    """Writes the (n, K) log-likelihoods of (n, D) observations, in lanes, into the second."""
    firsts: Integers
    """The first row of each sequence."""
    lengths: Integers
    arithmetic: Arithmetic = SUM_PRODUCT
    open_ended: bool = False
    """Leave out the chain's end weights, as for sequences that may go on."""
    resume: Numbers | None = None
    """(n, K): the forward messages that enter the first n sequences, which began earlier."""
    future: Numbers | None = None
    """(1, K): if the last sequence goes on, `data` has one more row, with this backward message."""
    room: int = ROOM
    """The most state-steps in a group of pieces. It bounds the scratch memory of a thread."""
    threads: int | None = None
    pilot: Pilot | None = None
    block_type: Any = None
    """A subclass of `Block`, for data that weighs the moves and not the states."""

    @property
    def exact(self) -> Any:
        return self.arithmetic[-1]

    @property
    def is_linear(self) -> bool:
        return self.arithmetic not in (RAISED_SUM_PRODUCT, RAISED_MAX_PRODUCT)

    @property
    def end(self) -> Weights | None:
        return None if self.open_ended else self.chain.end

    @property
    def breadth(self) -> int:
        """The scratch memory of a step, in states. Each takes about four times a column's."""
        observed = 0 if self.score is None else self.data.shape[1]
        return self.chain.states + (observed + self.chain.transitions.columns) // 4

    @property
    def rows(self) -> int:
        return self.firsts.item(-1) + self.lengths.item(-1)

    def sequence_at(self, row: int) -> int:
        return int(self.firsts.searchsorted(row, "right")) - 1

    def bounds_at(self, row: int) -> tuple[int, int]:
        """Where the sequence that holds a row begins and stops."""
        sequence = self.sequence_at(row)
        return (first := self.firsts.item(sequence)), first + self.lengths.item(sequence)

    def logs_in_lanes(self, rows: slice | Integers) -> Floats:
        """(n / WIDTH, K, WIDTH): the log-likelihoods of some rows, unchecked and padded."""
        x = in_lanes(self.data[rows])
        logs = x if self.score is None else np.empty((len(x), self.chain.states), x.dtype)
        if self.score is not None:
            self.score(x, logs)
        return logs[Lanes.parts[0]]

    def logs(self, rows: slice | Integers) -> Floats:
        """The same as (n, K)."""
        count = len(range(len(self.data))[rows] if isinstance(rows, slice) else rows)
        return self.logs_in_lanes(rows).mT.reshape(-1, self.chain.states)[:count].copy()

    @staticmethod
    def unobserved(chain: Chain, lengths: Integers, **options: Any) -> "Problem":
        """Sequences whose every step is missing."""
        nothing = np.broadcast_to(0.0, (lengths.sum(), chain.states))
        return Problem(chain, nothing, None, lengths.cumsum() - lengths, lengths, **options)

    def part(
        self, first: int, stop: int, past: Numbers | None = None, future: Numbers | None = None
    ) -> "Problem":
        """Some rows, and the messages where they cut a sequence. Those not given are flat."""
        chosen = slice(self.sequence_at(first), self.sequence_at(stop - 1) + 1)
        firsts, flat = self.firsts[chosen], self.chain.flat.row(self.exact)
        stops = firsts + self.lengths[chosen]
        if firsts[0] < first:
            past = flat if past is None else past
        else:
            past = self.resume if first == 0 else None
        if stops[-1] > stop:
            future = flat if future is None else future
        else:
            future = self.future if stop == self.rows else None
        firsts = np.maximum(firsts, first)
        return replace(
            self,
            chain=self.chain.part(first, stop),
            data=self.data[first : stop + (future is not None)],
            firsts=firsts - first,
            lengths=np.minimum(stops, stop) - firsts,
            resume=past,
            future=future,
        )
