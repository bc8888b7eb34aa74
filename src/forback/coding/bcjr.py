"""BCJR: the engine's two sweeps over a trellis, and the LLRs that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from forback.coding.branches import TrellisBlock, known, product
from forback.coding.results import ImpossibleFrameError
from forback.coding.trellis import Indices, Trellis, indices, tapped
from forback.engine.arithmetic import FAINT, Floats, Numbers, Scaled, Wide, zero
from forback.engine.blocks import OutOfRangeError
from forback.engine.compiling import Variants, inlined, kernel
from forback.engine.inference import first_impossible_step
from forback.engine.memory import require_memory
from forback.engine.pieces import Groups, Task, pieces_in
from forback.engine.problem import MAX_PRODUCT, SUM_PRODUCT, Chain, Pilot, Problem, Weights
from forback.engine.solving import Solver
from forback.engine.tracing import (
    any_lane,
    is_nan,
    load_down,
    put,
    run_length,
    run_offsets,
    spread,
    traced,
    where,
)

_STEPS_TO_REPAY_CUTS = 300  # for each bit of register, which takes about 60 steps to forget


class Question(NamedTuple):
    """Asks for one bit's LLR at every step."""

    own: Indices
    """The columns of LLRs that its extrinsic LLR leaves out."""
    factors: Indices
    """(labels, other columns), as for a `Trellis`."""
    branches: Indices
    """(states, 2, 3): for each value of the bit, a branch's source, label and target."""


class Decoder:
    """For steps whose LLRs are those of the bits that `columns`, as polynomials, tap.

    It is asked about the bit that `data` taps, and then about that of each column.
    """

    def __init__(self, columns: Sequence[int], data: int, memory: int, terminated: bool) -> None:
        memory, terminated = max(memory, 1), terminated and memory > 0  # a butterfly has 2 states
        trellis, empty = Trellis(columns, memory), (np.arange(1 << memory) == 0).astype(float)
        self._chain = Chain(empty, trellis)
        self._end = Weights(empty) if terminated else self._chain.flat
        self._too_short_to_cut = _STEPS_TO_REPAY_CUTS * memory
        owns = np.vstack([np.equal(columns, data), np.eye(len(columns), dtype=bool)])
        self._questions = [
            _question(trellis, bit, own)
            for bit, own in zip(tapped([data, *columns], memory).T, owns, strict=True)
        ]

    def decode(self, llrs: Floats, asked: int, max_log: bool) -> Floats:
        """From (frames, steps, columns) LLRs, the posterior and the extrinsic LLRs of the first
        so many questions, as (2, asked, frames, steps)."""
        frames, steps, columns = llrs.shape
        self._require_memory(frames * steps, asked)
        out = np.empty((2, asked, frames * steps, 1))
        if frames:
            firsts = np.arange(0, frames * steps, steps)
            lengths = np.array([steps]).repeat(frames)
            rows, arithmetic = llrs.reshape(-1, columns), MAX_PRODUCT if max_log else SUM_PRODUCT
            problem = Problem(
                self._chain, rows, None, firsts, lengths, arithmetic, block_type=TrellisBlock
            )
            if steps < self._too_short_to_cut:
                problem.pilot = Pilot(warm_up=None, uses_left=1)  # which spares the trial
            solver = self._solver(problem)
            solver.run(lambda block: self._answer(solver, block, out))
            if not all(solver.results):
                raise _first_impossible(problem, out[0, 0])
        return out.reshape(2, asked, frames, steps)

    def _solver(self, problem: Problem) -> Solver:
        """The end comes after the last step's branches, so the backward sweep begins from it."""
        solver, end = Solver(problem, both_ways=True), self._end.row(problem.exact)
        if solver.plan.heads is None:
            solver.backward.entries = end
        else:
            solver.backward.entries[~solver.plan.pieces.continued] = end
        return solver

    def _answer(self, solver: Solver, block: Any, out: Floats) -> bool:
        """Return whether some codeword agrees with the LLRs."""
        if block.number is Scaled and solver.plan.heads is not None:
            _require_no_faint_entry(solver, block)
        forward, backward = block.messages(solver.forward), block.messages(solver.backward)
        inputs = block.groups, block.llrs, block.by_bit, forward, backward
        work = block.scratch.array((len(self._questions[0].factors),), block.by_bit.dtype)
        possible = True
        for i in range(out.shape[1]):
            question = self._questions[i]
            possible &= _write_llrs(block.dtype, *inputs, *question, out[0, i], out[1, i], work)
        return possible

    def _require_memory(self, rows: int, asked: int) -> None:
        """Besides the results, a large trellis is cut often, and keeps messages at each cut."""
        states = self._chain.states
        size = rows * (16 * asked + states * states // 8192)
        require_memory(size, "decoding these frames", "decode fewer at a time")


def _question(trellis: Trellis, bit: Any, own: Any) -> Question:
    branches = bit.argsort(kind="stable").reshape(2, -1).T
    ways = np.dstack([branches // 2, trellis.labels[branches], branches % trellis.states])
    return Question(indices(np.flatnonzero(own)), indices(trellis.factors[:, ~own]), indices(ways))


def _require_no_faint_entry(solver: Solver, block: TrellisBlock) -> None:
    """A sweep vouches for the messages that it makes, but an LLR needs the one it was given too."""
    pieces = pieces_in([Task(block.groups, block.steps, block.width)])
    exponents = solver.forward.entries["exponent"][pieces]
    if ((exponents < math.log2(FAINT)) & (exponents > -math.inf)).any():
        raise OutOfRangeError


def _first_impossible(problem: Problem, posterior: Floats) -> ImpossibleFrameError:
    frame = problem.sequence_at(int(np.isnan(posterior).argmax()))
    # The engine finds a step's branches impossible only at the state that they lead to.
    after = first_impossible_step(replace(problem, arithmetic=SUM_PRODUCT), frame)
    return ImpossibleFrameError(frame, (after or problem.lengths.item(frame)) - 1)


@Variants
@kernel
def _write_llrs(
    groups: Groups,
    llrs: Numbers,
    by_bit: Numbers,
    forward: Numbers,
    backward: Numbers,
    own: Indices,
    factors: Indices,
    branches: Indices,
    posterior: Floats,
    extrinsic: Floats,
    by_label: Numbers,
) -> bool:
    """Sum forward * branch * backward over the branches for a 0, and over those for a 1.

    A bit's own LLRs are left out of the sums rather than subtracted, as they may be infinite.
    Returns False if some bit can be neither, for which it writes NaN.
    """
    blank, impossible = zero(by_label[0]), spread(False, by_label[0])
    for group in groups:
        stride, offsets = run_length(blank, group.first), run_offsets(blank, group.first)
        for step in range(0, group.steps, stride):
            t, if_0, if_1 = group.at + step, blank, blank
            for label in range(len(factors)):
                by_label[label] = product(by_bit[t // stride], factors[label])
            for n in range(len(branches)):
                if_0 += _through(branches[n, 0], t, forward, by_label, backward)
                if_1 += _through(branches[n, 1], t, forward, by_label, backward)
            llr, inside = _log_ratio(if_0, if_1), offsets + step < group.own

            rows = where(inside, group.first + offsets + step, -1)
            put(extrinsic, rows, 0, llr)
            for i in range(len(own)):
                llr += known(llrs[t // stride, own[i]])
            put(posterior, rows, 0, llr)
            impossible |= is_nan(llr) & inside
    return not any_lane(impossible)


@inlined
def _through(
    branch: Indices, t: int, forward: Numbers, by_label: Numbers, backward: Numbers
) -> Any:
    weight = by_label[branch[1]]
    return (
        load_down(forward, t, branch[0], weight)
        * weight
        * load_down(backward, t, branch[2], weight)
    )


@traced
def _log_ratio(top: Any, bottom: Any) -> Any:
    """log(top / bottom) with one logarithm. It is +inf if only `bottom` is zero."""
    top, bottom = top.exact(), bottom.exact()
    if isinstance(top, Wide):
        return Wide(top.mantissa / bottom.mantissa, top.exponent - bottom.exponent).log()
    return top.log() - bottom.log()
