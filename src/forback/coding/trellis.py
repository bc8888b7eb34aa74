"""A shift register as a hidden Markov chain.

The hidden state is a *branch* of the trellis: the register with its newest bit in, as a number
whose bit i entered i steps ago. Every bit that a step reads or sends is the parity of some taps.
"""

from collections.abc import Sequence

import numpy as np

from forback.engine.arithmetic import Integers, Number
from forback.engine.operators import Operator
from forback.engine.patterns import Pattern
from forback.engine.problem import Chain
from forback.engine.transitions import Transitions


class _Shifts(Transitions):
    """Two moves lead to each branch, so one compiled sparse sweep serves every code."""

    def _operator(self, number: type[Number], width: int, backward: bool) -> Operator:
        return self._sparse(number, backward, 1)


def register_chain(memory: int, terminated: bool) -> Chain:
    """It starts from a register of zeros and, if `terminated`, leaves one behind."""
    branches = np.arange(2 << memory)
    kept = branches % (1 << memory)
    moves = Pattern(len(branches), branches.repeat(2), np.add.outer(2 * kept, [0, 1]).ravel())
    start, end = (branches < 2).astype(float), (kept == 0).astype(float)
    return Chain(start, _Shifts(np.ones(len(moves)), moves), end if terminated else None)


def tapped(polynomials: Sequence[int], memory: int) -> Integers:
    """(branches, polynomials): the bit that each polynomial takes from each branch."""
    taps = np.bitwise_and.outer(np.arange(2 << memory), polynomials)
    return np.bitwise_count(taps).astype(np.int64) % 2
