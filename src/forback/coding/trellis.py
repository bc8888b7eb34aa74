"""A shift register as a chain whose moves are weighed anew at each step.

A *state* is the register, as a number whose bit i entered i steps before the latest. A *branch* is
a state with one more bit shifted in and the oldest not yet dropped, so branch b leads from state
b // 2 to state b % states. Every bit that a step reads or sends is the parity of some of its taps.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers, Numbers
from forback.engine.patterns import Pattern
from forback.engine.tracing import load
from forback.engine.transitions import Transitions

Indices = NDArray[np.uintp]
"""Unsigned, so that kernels need not look for an index from the end."""


class Trellis(Transitions):
    """The branches of a register, for steps with an LLR for the bit that each column taps.

    Branches that carry the same bits share a *label*, which is weighed once a step.
    """

    def __init__(self, columns: Sequence[int], memory: int) -> None:
        branches, states = np.arange(2 << memory), 1 << memory
        super().__init__(np.ones(2 * states), Pattern(states, branches // 2, branches % states))
        distinct, labels = np.unique(tapped(columns, memory), axis=0, return_inverse=True)
        self.labels = indices(labels.ravel())
        """(branches,)"""
        self.factors = indices(2 * np.arange(len(columns)) + distinct)
        """(labels, columns): 2 * column + the label's bit in that column."""

        # Two states that differ in the oldest bit both lead to two that differ in the newest.
        wings = branches.reshape(2, -1, 2).swapaxes(0, 1)  # (butterfly, oldest bit, newest bit)
        before, after, crossed = wings[:, :, 0] // 2, wings[:, 0], self.labels[wings]
        self.butterflies = (
            indices(np.c_[before, after, crossed.mT.reshape(-1, 4)]),
            indices(np.c_[after, before, crossed.reshape(-1, 4)]),
        )
        """Forward and backward. See `Butterflies`."""
        self.lone_cost, self.lane_cost = 20 + 2 * states, 6 + 0.7 * states  # as measured


class Butterflies(NamedTuple):
    """The engine's operator for a trellis. Either way, a push crosses the branches of step t."""

    weights: Numbers
    """(steps, labels)"""
    table: Indices
    """(states / 2, 8): two sources, two targets, and the labels that lead to each target."""

    def push(self, t: int, vector: Numbers, out: Numbers) -> None:
        weights, table = self.weights[t], self.table
        for n in range(len(table)):
            first, second = load(vector[table[n, 0]]), load(vector[table[n, 1]])
            out[table[n, 2]] = first * weights[table[n, 4]] + second * weights[table[n, 5]]
            out[table[n, 3]] = first * weights[table[n, 6]] + second * weights[table[n, 7]]


def tapped(polynomials: Sequence[int], memory: int) -> Integers:
    """(branches, polynomials): the bit that each polynomial takes from each branch."""
    taps = np.bitwise_and.outer(np.arange(2 << memory), polynomials)
    return np.bitwise_count(taps).astype(np.int64) % 2


def indices(array: NDArray[Any]) -> Indices:
    return array.astype(np.uintp, "C")
