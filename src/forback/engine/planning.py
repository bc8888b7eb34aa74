"""Decide where to cut long sequences, so that their pieces can fill the lanes and the cores."""

import math
from typing import NamedTuple

import numpy as np

from forback.engine.arithmetic import Floats, Numbers
from forback.engine.blocks import NO_FLOATS, Flow, run_blocks
from forback.engine.lanes import WIDTH
from forback.engine.pieces import CACHED_VALUES, Pieces, make_tasks
from forback.engine.problem import Integers, Problem

SEAM_TOLERANCE = 1e-13
"""Messages this close in every state count as equal. No later step can widen the gap."""

_MOST_VALUES = 1 << 22  # state-steps in one group; it bounds the scratch memory of a thread
_FEWEST_PIECES = 2 * WIDTH  # a constant, as results must not depend on the number of threads
_SHORTEST_PIECE = 8
_PIECE_IN_WARM_UPS = 16
_WORTH_CUTTING = 200_000  # nanoseconds of sweeping that repay the planning
_MOST_TRANSFER_WORK = 8


class Plan(NamedTuple):
    pieces: Pieces
    heads: Integers | None = None
    """The first piece of each sequence, if any sequence is cut."""
    warm_up: int | None = None
    """Steps after which the chain has probably forgotten its past; None if it does not."""
    transfers: bool = False
    """Whether K sweeps over all pieces at once beat one sweep over them in turn."""


def make_plan(problem: Problem) -> Plan:
    lengths, chain = problem.lengths, problem.chain
    single = len(lengths) == 1
    longest = int(lengths[0] if single else lengths.max())
    total = longest if single else int(lengths.sum())
    cached = CACHED_VALUES // (WIDTH * chain.states)
    roomy = max(_MOST_VALUES // (WIDTH * chain.states), _SHORTEST_PIECE)
    fills_lanes = longest <= min(1.25 * total / _FEWEST_PIECES, max(4 * cached, 2048))
    quick = longest * chain.transitions.step_cost < _WORTH_CUTTING or longest < 8 * _SHORTEST_PIECE
    if longest <= roomy and (fills_lanes or quick):
        return Plan(Pieces(problem.firsts, lengths, np.zeros(len(lengths), bool)))

    first_try = max(min(cached, longest // _FEWEST_PIECES) // 32, 6)
    warm_up = _time_to_forget(problem, first_try, patience=min(longest // 16, roomy // 8))
    transfers = chain.states * total / longest <= _MOST_TRANSFER_WORK
    if warm_up is None and not transfers:
        return Plan(*cut(problem, roomy))
    length = min(max(cached, _PIECE_IN_WARM_UPS * (warm_up or 0), _SHORTEST_PIECE), roomy)
    count = _FEWEST_PIECES * math.ceil(total / (_FEWEST_PIECES * length))
    # Each further sequence may round its share of the pieces up.
    length = math.ceil(total / max(count - len(lengths) + 1, count // 2))
    return Plan(*cut(problem, min(max(length, _SHORTEST_PIECE), roomy)), warm_up, transfers)


def cut(problem: Problem, most: int) -> tuple[Pieces, Integers | None]:
    """Cut each sequence into equal pieces of at most `most` rows."""
    # A seam must not be a sequence's last row, whose evidence includes the end.
    counts = np.clip(problem.lengths // 2, 1, -(-problem.lengths // most))
    heads = np.cumsum(counts) - counts
    sequence = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(sequence)) - heads[sequence]
    size, extra = (part[sequence] for part in np.divmod(problem.lengths, counts))
    firsts = problem.firsts[sequence] + place * size + np.minimum(place, extra)
    pieces = Pieces(firsts, size + (place < extra), place + 1 < counts[sequence])
    return pieces, heads if len(sequence) > len(counts) else None


def _time_to_forget(problem: Problem, steps: int, patience: int) -> int | None:
    """Race two very different guesses from a few places, and extrapolate when they will agree.

    This only sets the speed: every seam is checked afterwards.
    """
    states, sites = problem.chain.states, WIDTH // 2
    longest = problem.lengths.argmax()
    places = problem.firsts[longest] + np.arange(sites) * (problem.lengths[longest] // sites)
    guesses = np.ones((WIDTH, states))
    guesses[sites:] = 1e-20
    guesses[np.arange(sites, WIDTH), np.arange(sites) * states // sites] = 1
    exits = np.empty((WIDTH, states + 1), problem.exact.dtype())
    flow = Flow(False, problem.exact.array(guesses), exits, NO_FLOATS)
    done = 0
    while done < patience:
        pieces = Pieces(np.tile(places + done, 2), np.full(WIDTH, steps), np.ones(WIDTH, bool))
        tasks = make_tasks(pieces, problem.chain.transitions)
        run_blocks(problem, tasks, lambda block: block.carry(flow))
        flow.entries[:] = exits[:, :states]
        done += steps
        gap = distances(problem, flow.entries[:sites], flow.entries[sites:]).max()
        if gap < 1e-3:
            needed = done * math.log(SEAM_TOLERANCE) / math.log(max(gap, SEAM_TOLERANCE))
            return math.ceil(1.2 * needed)
        steps = max(steps, done // 2)
    return None


def distances(problem: Problem, first: Numbers, second: Numbers) -> Floats:
    """The largest relative difference between two messages' weights, row by row."""
    with np.errstate(invalid="ignore"):
        ratios = problem.exact.log_ratios(first, second)
    # NaN marks the states that both rule out.
    gaps: Floats = np.fmax.reduce(np.abs(ratios), axis=1, initial=0)
    return gaps
