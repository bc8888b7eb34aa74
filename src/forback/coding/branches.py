"""The weight of each branch, from the LLRs of the bits that it carries.

A bit's likelier value weighs 1 and its other value exp(-|LLR|), so an infinite LLR gives a true
zero.
"""

import functools
import math
from typing import Any, cast

import numpy as np

from forback.coding.trellis import Butterflies, Indices, Trellis
from forback.engine.arithmetic import Number, Numbers, Scaled, exp, is_faint, one
from forback.engine.blocks import Block, OutOfRangeError
from forback.engine.compiling import Variants, inlined, kernel
from forback.engine.evidence import gather
from forback.engine.lanes import FLOATS, WIDTH, Lanes
from forback.engine.operators import Operator
from forback.engine.tracing import any_lane, is_nan, run_length, spread, store_down, where
from forback.engine.transitions import in_runs

_ENDLESS = 1 << 32  # rows


class TrellisBlock(Block):
    """Steps whose LLRs weigh the branches, and say nothing of the states.

    As ever, both messages of a step leave that step out. So the forward one is about the state
    before it, and the backward one about the state after it.
    """

    def _weigh(self, packets: int) -> tuple[bool, bool]:
        self._trellis = cast(Trellis, self._transitions)
        factors, array = self._trellis.factors, self.scratch.array
        labels, columns = factors.shape
        self.evidence, self.peaks = _no_evidence(self.number, self.width, self.states)
        self.llrs = array((packets, columns), FLOATS)
        self.by_bit = array((packets, 2 * columns), self.number.dtype(WIDTH))
        self._by_label = array((self.steps, labels), self.dtype)
        gather(self.problem.data, self.groups, self.llrs)
        faint = _weigh_steps(self.dtype, self.llrs, factors, self.by_bit, self._by_label)
        if faint and self.number is Scaled:  # a sweep may drop such a branch, but an LLR needs it
            raise OutOfRangeError
        return False, faint

    def _operator(self, backward: bool) -> Operator:
        return Butterflies(self._by_label, self._trellis.butterflies[backward])


@functools.lru_cache(64)
def _no_evidence(number: type[Number], width: int, states: int) -> tuple[Numbers, Numbers]:
    """Weights of 1 and peaks of 0. Every step has the same row, which stays in the cache."""
    row = in_runs(np.ones((states + WIDTH, width)), number)  # a last run reads past the states
    peak = np.zeros(1, Lanes.dtype(width))
    return np.broadcast_to(row[:states], (_ENDLESS, states)), np.broadcast_to(peak, _ENDLESS)


@Variants
@kernel
def _weigh_steps(llrs: Numbers, factors: Indices, by_bit: Numbers, by_label: Numbers) -> bool:
    """Weigh both values of each bit, and each label. Return whether any label may be faint."""
    stride, faint = run_length(llrs[0, 0], by_label[0, 0]), spread(False, llrs[0, 0])
    for t in range(len(llrs)):
        least, weights = spread(0.0, faint), by_bit[t]
        for column in range(llrs.shape[1]):
            llr = known(llrs[t, column])
            likely, unlikely = one(weights[0]), exp(-abs(llr), weights[0])
            weights[2 * column] = where(llr < 0.0, unlikely, likely)
            weights[2 * column + 1] = where(llr < 0.0, likely, unlikely)
            least = least - where(abs(llr) < math.inf, abs(llr), 0.0)
        faint |= is_faint(least) | (least == -math.inf)
        for label in range(len(factors)):
            store_down(by_label, t * stride, label, product(weights, factors[label]))
    return bool(any_lane(faint))


@inlined
def known(llr: Any) -> Any:
    """NaN carries no evidence."""
    return where(is_nan(llr), 0.0, llr)


@inlined
def product(weights: Numbers, chosen: Indices) -> Any:
    total = one(weights[0])
    for i in range(len(chosen)):
        total *= weights[chosen[i]]
    return total
