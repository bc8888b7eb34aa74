"""Find the messages that cross the seams between pieces, and prove them right.

A chain that forgets its past lets each seam be guessed from a short warm-up. Whatever the guess,
it is compared with the neighbour's exit and mended if it differs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers, Numbers, rough_log
from forback.engine.blocks import NO_FLOATS, Block, Flow, run_blocks
from forback.engine.compiling import kernel
from forback.engine.pieces import Pieces
from forback.engine.planning import SEAM_TOLERANCE, Plan, gap_between
from forback.engine.problem import Problem
from forback.engine.transfers import Transfers

Mask = NDArray[np.bool_]

_MOST_ROUNDS = 4


class Seams:
    """The seams of a plan, as one flow of messages crosses them."""

    def __init__(self, problem: Problem, plan: Plan, flow: Flow) -> None:
        self.problem, self.plan, self.flow = problem, plan, flow
        self.onward = -1 if flow.backward else 1
        continued = plan.pieces.continued
        self.fed: Mask = np.zeros_like(continued)
        """The pieces whose entry is another piece's exit."""
        self.fed[slice(-1) if flow.backward else slice(1, None)] = continued[:-1]

    def warm_up(self, steps: int) -> None:
        """Guess each entry by sweeping up to `steps` rows towards the seam from a flat message."""
        problem, (firsts, lengths, continued) = self.problem, self.plan.pieces
        fed = np.flatnonzero(self.fed)
        seams = firsts[fed] + lengths[fed] if self.flow.backward else firsts[fed]
        sequences = np.searchsorted(problem.firsts, seams, side="right") - 1
        entries = self.flow.entries[fed]
        if self.flow.backward:
            room = (problem.firsts + problem.lengths)[sequences] - seams
            outermost = np.flatnonzero(~self.fed)[sequences]
            runs = Pieces(seams, np.minimum(room, steps), (room > steps) | continued[outermost])
        else:
            room = seams - problem.firsts[sequences]
            outermost, spans = np.flatnonzero(~self.fed)[sequences], np.minimum(room, steps)
            runs = Pieces(seams - spans, spans, np.ones(len(fed), bool))
        entries[room <= steps] = self.flow.entries[outermost[room <= steps]]
        trial = Flow(self.flow.backward, entries, np.empty_like(self.flow.exits[fed]), NO_FLOATS)
        run_blocks(problem, runs, lambda block: block.carry(trial))
        self.flow.entries[fed] = trial.exits[:, :-1]

    def relay(self) -> None:
        """Hand the true message from each piece to the next, in all sequences at once."""
        front = np.flatnonzero(~self.fed)
        while len(front):
            self._run(front, self._carry)
            front = self._fed_by(front)
            self._hand_over(front)

    def mend(self, redo: Callable[[Block], Any] | None = None) -> Mask:
        """Make every entry agree with the exit that feeds it. Return the pieces that changed.

        `redo` finds a piece's exit from its entry, if a plain sweep does not.
        """
        changed = np.zeros_like(self.fed)

        def repair(pieces: Integers) -> Integers:
            """Return the pieces after these that now disagree."""
            self._hand_over(pieces)
            self._run(pieces, redo or self._carry)
            changed[pieces] = True
            return self._disagreeing(self._fed_by(pieces))

        # While the chain forgets, repairing all at once soon ends, and keeps the lanes full.
        broken = self._disagreeing(np.flatnonzero(self.fed))
        for _ in range(1 if self.plan.warm_up is None else _MOST_ROUNDS):
            broken = repair(broken) if len(broken) else broken
        if redo is None and self.plan.transfers and 4 * len(broken) > len(self.fed):
            Transfers(self.problem, self.plan.pieces).apply(self.flow)
            return self.fed
        # In order, no piece is swept more than once again.
        for first in broken[:: self.onward]:
            piece = self._disagreeing(np.array([first]))
            while len(piece):
                piece = repair(piece)
        return changed

    def _carry(self, block: Block) -> None:
        block.carry(self.flow)

    def _run(self, pieces: Integers, job: Callable[[Block], Any]) -> None:
        run_blocks(self.problem, self.plan.pieces, job, pieces)

    def _fed_by(self, pieces: Integers) -> Integers:
        following: Integers = (pieces + self.onward) % len(self.fed)
        return following[self.fed[following]]

    def _hand_over(self, pieces: Integers) -> None:
        self.flow.entries[pieces] = self.flow.exits[pieces - self.onward, :-1]

    def _disagreeing(self, pieces: Integers) -> Integers:
        differs = np.empty(len(pieces), bool)
        _compare(self.flow.entries, self.flow.exits, pieces, self.onward, differs)
        return pieces[differs]


@kernel
def _compare(entries: Numbers, exits: Numbers, pieces: Integers, onward: int, out: Mask) -> None:
    for i, piece in enumerate(pieces):
        # Past a message that rules out every state, there is nothing more to learn.
        possible = False
        for k in range(entries.shape[1]):
            possible |= rough_log(entries[piece - onward, k]) > -math.inf
        out[i] = possible and gap_between(entries[piece], exits[piece - onward]) > SEAM_TOLERANCE
