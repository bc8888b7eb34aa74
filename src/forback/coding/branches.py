"""The weight of each branch, from the LLRs of the bits that it carries.

A bit's likelier value weighs 1 and its other value exp(-|LLR|), so an infinite LLR gives a true
zero. Branches that carry the same bits share a *label*, which is weighed once.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers, MaxPlus, Number, Numbers, Scaled, exp, is_faint, one
from forback.engine.blocks import FLOATS, OutOfRangeError
from forback.engine.compiling import compiled_for, inlined, kernel
from forback.engine.evidence import Weigher
from forback.engine.lanes import WIDTH
from forback.engine.memory import Scratch
from forback.engine.tracing import (
    any_lane,
    is_nan,
    load,
    run_length,
    spread,
    store_down,
    store_run,
    where,
)

Indices = NDArray[np.uintp]
"""Unsigned, so that kernels need not look for an index from the end."""


class Labels(NamedTuple):
    of_branch: Indices
    """(branches,)"""
    factors: Indices
    """(labels, columns): 2 * column + the label's bit in that column of LLRs."""


class Variants:
    """Calls a kernel as compiled for a `key` that settles its types, which are slow to inspect."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, key: Hashable, *arguments: Any) -> Any:
        if (variant := self._compiled.get(key)) is None:
            variant = self._compiled[key] = compiled_for(self._function, arguments)
        return variant(*arguments)


class Branches(Weigher):
    def __init__(self, bits: Integers) -> None:
        """`bits` is (branches, columns): what each branch says of each LLR of a step."""
        distinct, of_branch = np.unique(bits, axis=0, return_inverse=True)
        factors = (2 * np.arange(bits.shape[1]) + distinct).astype(np.uintp, "C")
        self.labels = Labels(of_branch.ravel().astype(np.uintp), factors)
        self._weigh = Variants(_weigh)

    def __call__(self, x: Numbers, out: Numbers) -> None:
        self.weigh(x, MaxPlus, out.view(MaxPlus.dtype(WIDTH)), np.empty(len(x), FLOATS))

    def weigh(
        self, x: Numbers, number: type[Number], evidence: Numbers, peaks: Numbers
    ) -> tuple[bool, bool]:
        scratch = Scratch.borrow()
        work = self.work(number, scratch)
        faint = self._weigh(evidence.dtype, x, self.labels, evidence, peaks, work)
        scratch.give_back()
        if faint and number is Scaled:  # a sweep may drop such a branch, but an LLR needs it
            raise OutOfRangeError
        return False, faint

    def work(self, number: type[Number], scratch: Scratch) -> Numbers:
        """A row for the weights of a step's bits, and one for those of its labels."""
        labels, columns = self.labels.factors.shape
        return scratch.array((2, max(labels, 2 * columns)), number.dtype(WIDTH))


@kernel
def _weigh(llrs: Numbers, labels: Labels, evidence: Numbers, peaks: Numbers, work: Numbers) -> bool:
    """Return whether any branch may be faint."""
    stride, faint = run_length(llrs[0, 0], peaks[0]), spread(False, llrs[0, 0])
    by_bit, by_label = work[0], work[1]
    for t in range(len(llrs)):
        least = spread(0.0, faint)
        for column in range(llrs.shape[1]):
            llr = known(llrs[t, column])
            weigh_bit(llr, column, by_bit)
            least = least - where(abs(llr) < math.inf, abs(llr), 0.0)
        faint |= is_faint(least)
        weigh_labels(labels, by_bit, by_label)
        for branch in range(len(labels.of_branch)):
            store_down(evidence, t * stride, branch, by_label[labels.of_branch[branch]])
        store_run(peaks[t * stride], spread(0.0, faint))
    return bool(any_lane(faint))


@inlined
def known(llr: Any) -> Any:
    """NaN carries no evidence."""
    return where(is_nan(llr), 0.0, llr)


@inlined
def weigh_bit(llr: Any, column: int, by_bit: Numbers) -> None:
    likely, unlikely = one(by_bit[0]), exp(-abs(llr), by_bit[0])
    by_bit[2 * column] = where(llr < 0.0, unlikely, likely)
    by_bit[2 * column + 1] = where(llr < 0.0, likely, unlikely)


@inlined
def weigh_labels(labels: Labels, by_bit: Numbers, by_label: Numbers) -> None:
    for label in range(len(labels.factors)):
        weight = load(by_bit[labels.factors[label, 0]])
        for column in range(1, labels.factors.shape[1]):
            weight *= by_bit[labels.factors[label, column]]
        by_label[label] = weight
