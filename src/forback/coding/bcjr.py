"""BCJR: the engine's two sweeps over a register's chain, and the LLRs that follow from them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.coding.branches import (
    Branches,
    Indices,
    Labels,
    Variants,
    known,
    weigh_bit,
    weigh_labels,
)
from forback.coding.results import ImpossibleFrameError
from forback.coding.trellis import register_chain, tapped
from forback.engine.arithmetic import Floats, Numbers, Wide, one, zero
from forback.engine.blocks import Block
from forback.engine.compiling import kernel
from forback.engine.evidence import weigh_ends
from forback.engine.inference import first_impossible_step
from forback.engine.memory import require_memory
from forback.engine.pieces import Groups
from forback.engine.problem import MAX_PRODUCT, SUM_PRODUCT, Pilot, Problem
from forback.engine.solving import Solver
from forback.engine.tracing import load_down, put, run_length, run_offsets, spread, traced, where

_STEPS_TO_REPAY_CUTS = 300  # for each bit of register, which takes about 60 steps to forget


class Question(NamedTuple):
    """Asks for one bit's LLR at every step."""

    branches: Indices
    """(branches / 2, 2): those on which the bit is 0, beside those on which it is 1."""
    own: NDArray[np.bool_]
    """(columns,): the given LLRs that its extrinsic LLR leaves out."""


class Decoder:
    """For steps whose LLRs are those of the bits that `columns`, as polynomials, tap.

    It is asked about the bit that `data` taps, and then about that of each column.
    """

    def __init__(self, columns: Sequence[int], data: int, memory: int, terminated: bool) -> None:
        self._chain = register_chain(memory, terminated)
        self._branches = Branches(tapped(columns, memory))
        self._write_llrs = Variants(_write_llrs)
        self._too_short_to_cut = _STEPS_TO_REPAY_CUTS * memory
        owns = np.vstack([np.equal(columns, data), np.eye(len(columns), dtype=bool)])
        self._questions = [
            Question(bit.argsort(kind="stable").reshape(2, -1).T.astype(np.uintp, "C"), own)
            for bit, own in zip(tapped([data, *columns], memory).T, owns, strict=True)
        ]

    def decode(self, llrs: Floats, asked: int, max_log: bool) -> Floats:
        """From (frames, steps, columns) LLRs, the posterior and the extrinsic LLRs of the first
        so many questions, as (2, asked, frames, steps)."""
        frames, steps, columns = llrs.shape
        self._require_memory(frames * steps, asked)
        out = np.empty((2, asked, frames * steps, 1))
        if frames:
            firsts, lengths = steps * np.arange(frames), np.full(frames, steps)
            rows, arithmetic = llrs.reshape(-1, columns), MAX_PRODUCT if max_log else SUM_PRODUCT
            problem = Problem(self._chain, rows, self._branches, firsts, lengths, arithmetic)
            if steps < self._too_short_to_cut:
                problem.pilot = Pilot(warm_up=None, uses_left=1)  # which spares the trial
            solver = Solver(problem, both_ways=True)
            solver.run(lambda block: self._answer(solver, block, out))
            _require_possible(problem, solver.log_likelihoods())
        return out.reshape(2, asked, frames, steps)

    def _answer(self, solver: Solver, block: Block, out: Floats) -> None:
        forward, backward = block.messages(solver.forward), block.messages(solver.backward)
        # The sweeps had the end as evidence. It falls in the tail, where only code bits lie.
        if (end := self._chain.end) is not None and out.shape[1] > 1:
            weigh_ends(block.groups, end.row(block.number), backward[:, : block.states])
        inputs = block.groups, block.observed, self._branches.labels, forward, backward
        work = self._branches.work(block.number, block.scratch)
        for i in range(out.shape[1]):
            self._write_llrs(block.dtype, *inputs, self._questions[i], out[0, i], out[1, i], work)

    def _require_memory(self, rows: int, asked: int) -> None:
        """Besides the results, a large trellis is cut often, and keeps messages at each cut."""
        states = self._chain.states
        size = rows * (16 * asked + states * states // 8192)
        require_memory(size, "decoding these frames", "decode fewer at a time")


def _require_possible(problem: Problem, log_likelihoods: Floats) -> None:
    if log_likelihoods.min() == -np.inf:
        frame = int(log_likelihoods.argmin())
        step = first_impossible_step(replace(problem, arithmetic=SUM_PRODUCT), frame)
        raise ImpossibleFrameError(frame, problem.lengths.item(frame) - 1 if step is None else step)


@kernel
def _write_llrs(
    groups: Groups,
    llrs: Numbers,
    labels: Labels,
    forward: Numbers,
    backward: Numbers,
    question: Question,
    posterior: Floats,
    extrinsic: Floats,
    work: Numbers,
) -> None:
    """Sum forward * branch * backward over the branches for a 0, and over those for a 1.

    A bit's own LLRs are left out of the sums rather than subtracted, as they may be infinite.
    """
    by_bit, by_label = work[0], work[1]
    for group in groups:
        stride, offsets = run_length(work[0, 0], group.first), run_offsets(work[0, 0], group.first)
        for step in range(0, group.steps, stride):
            t, own = group.at + step, spread(0.0, offsets)
            for column in range(llrs.shape[1]):
                llr = known(llrs[t // stride, column])
                if question.own[column]:
                    own += llr
                    by_bit[2 * column] = by_bit[2 * column + 1] = one(by_bit[0])
                else:
                    weigh_bit(llr, column, by_bit)
            weigh_labels(labels, by_bit, by_label)

            if_0 = if_1 = zero(by_bit[0])
            for pair in range(len(question.branches)):
                i, j = question.branches[pair, 0], question.branches[pair, 1]
                around_i = load_down(forward, t, i, if_0) * load_down(backward, t, i, if_0)
                around_j = load_down(forward, t, j, if_1) * load_down(backward, t, j, if_1)
                if_0 += around_i * by_label[labels.of_branch[i]]
                if_1 += around_j * by_label[labels.of_branch[j]]
            llr = _log_ratio(if_0, if_1)

            rows = where(offsets + step < group.own, group.first + offsets + step, -1)
            put(extrinsic, rows, 0, llr)
            put(posterior, rows, 0, llr + own)


@traced
def _log_ratio(top: Any, bottom: Any) -> Any:
    """log(top / bottom) with one logarithm. It is +inf if only `bottom` is zero."""
    top, bottom = top.exact(), bottom.exact()
    if isinstance(top, Wide):
        return Wide(top.mantissa / bottom.mantissa, top.exponent - bottom.exponent).log()
    return top.log() - bottom.log()
