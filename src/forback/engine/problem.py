"""What the engine is asked about: a chain, and sequences of evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import (
    FAINT,
    Floats,
    Integers,
    MaxPlus,
    Number,
    Numbers,
    RaisedMaxPlus,
    RaisedScaled,
    Scaled,
    Wide,
)
from forback.engine.lookup import Lookup
from forback.engine.operators import Transitions

Arithmetic = tuple[type[Number], ...]
"""The kinds of number to try in turn. The last cannot fail, and carries messages across seams.

Raised numbers cannot fail either, so there the last does nothing but carry.
"""

SUM_PRODUCT: Arithmetic = (Scaled, Wide)
WIDE_ONLY: Arithmetic = (Wide,)
MAX_PRODUCT: Arithmetic = (MaxPlus,)
RAISED_SUM_PRODUCT: Arithmetic = (RaisedScaled, Wide)
RAISED_MAX_PRODUCT: Arithmetic = (RaisedMaxPlus, MaxPlus)


class Weights:
    """A weight for each state, and its form in each arithmetic."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._rows: dict[type[Number], Numbers] = {}

    @cached_property
    def has_faint_weight(self) -> bool:
        return bool(((self.values > 0) & (self.values < FAINT)).any())

    def row(self, number: type[Number]) -> Numbers:
        """(1, K) numbers, shared between calls and so never to be written."""
        if number not in self._rows:
            self._rows[number] = number.array(self.values[None])
        return self._rows[number]


class Chain:
    """The weights of starting, moving and stopping. They need not be normalised."""

    def __init__(self, start: Floats, transitions: Floats, end: Floats | None = None) -> None:
        self.states = len(start)
        self.start = Weights(start)
        self.transitions = Transitions(transitions)
        self.end = None if end is None else Weights(end)
        self.flat = Weights(np.ones(self.states))


@dataclass(slots=True)
class Problem:
    chain: Chain
    data: NDArray[Any]
    """(T, D) observations, or (T, K) log-likelihoods if there is no `score`."""
    score: Callable[[Numbers, Numbers], None] | Lookup | None
    """Writes the (n, K) log-likelihoods of (n, D) observations, in lanes, into the second."""
    firsts: Integers
    """The first row of each sequence."""
    lengths: Integers
    arithmetic: Arithmetic = SUM_PRODUCT
    open_ended: bool = False
    """Leave out the chain's end weights, as for sequences that may go on."""
    resume: Numbers | None = None
    """(sequences, K): a start for each sequence, in place of the chain's."""

    @property
    def exact(self) -> Any:
        return self.arithmetic[-1]

    @property
    def end(self) -> Weights | None:
        return None if self.open_ended else self.chain.end
