"""Decide where to cut long sequences, so that their pieces can fill the lanes and the cores."""

import math
from typing import NamedTuple

import numpy as np

from forback.engine.arithmetic import Integers, MaxPlus, Numbers, distance
from forback.engine.blocks import carry_each
from forback.engine.compiling import inlined, kernel
from forback.engine.lanes import WIDTH
from forback.engine.pieces import CACHED_VALUES, Pieces
from forback.engine.problem import Pilot, Problem
from forback.engine.tracing import maximum

SEAM_TOLERANCE = 1e-13
"""Messages this close in every state count as equal. No later step can widen the gap."""

_FEWEST_PIECES = 2 * WIDTH  # a constant, as results must not depend on the number of threads
_SHORTEST_PIECE = 8
_WORTH_CUTTING = 200_000  # nanoseconds of sweeping that repay the planning
_PILOT_SHARE = 1 / 12  # of the time that sweeping without a warm-up would take
_SHORTEST_RELAY = 600_000  # nanoseconds
_PILOT_USES = 8
_MOST_TRANSFER_WORK = 72
_ONE_UNCUT = np.zeros(1, bool)


class Plan(NamedTuple):
    pieces: Pieces
    heads: Integers | None = None
    """The first piece of each sequence, if any sequence is cut."""
    warm_up: int | None = None
    """Steps after which the chain has probably forgotten its past; None if it does not."""
    transfers: bool = False
    """Whether K sweeps over all pieces at once beat one sweep over them in turn."""


def needs_cutting(problem: Problem) -> bool:
    lengths, states = problem.lengths, problem.breadth
    longest = lengths.item() if len(lengths) == 1 else int(lengths.max())
    quick = longest * problem.chain.transitions.lone_cost < _WORTH_CUTTING
    if longest < 64 or (quick and WIDTH * longest * states <= problem.room):
        return False
    lanes_are_full = longest <= 1.25 * int(lengths.sum()) / _FEWEST_PIECES
    most = min(max(4 * _rows_of(CACHED_VALUES, states), 2048), _rows_of(problem.room, states))
    return not (lanes_are_full and longest <= most)


def _rows_of(values: int, states: int) -> int:
    """The length of the pieces in a group that holds so many values."""
    return max(values // (WIDTH * states), _SHORTEST_PIECE)


def make_plan(problem: Problem) -> Plan:
    lengths, chain = problem.lengths, problem.chain
    continued = _ONE_UNCUT
    if len(lengths) > 1 or problem.future is not None:
        continued = np.zeros(len(lengths), bool)
        continued[-1] = problem.future is not None
    whole = Plan(Pieces(problem.firsts, lengths, continued))
    if not needs_cutting(problem):
        return whole

    longest, total = int(lengths.max()), int(lengths.sum())
    cached, roomy = (_rows_of(n, problem.breadth) for n in (CACHED_VALUES, problem.room))
    lone_cost, lane_cost = chain.transitions.lone_cost, chain.transitions.lane_cost
    transfers = chain.states**2 * total / longest <= _MOST_TRANSFER_WORK
    transfers &= problem.block_type is None  # going backward, they divide a row's evidence out
    first_try = max(min(cached, longest // _FEWEST_PIECES) // 32, 6)
    patience = _PILOT_SHARE * longest * lone_cost / (WIDTH * lane_cost)
    if not (pilot := problem.pilot or Pilot()).uses_left:
        found = _time_to_forget(problem, first_try, min(patience, longest / 16, roomy / 8))
        pilot.warm_up, pilot.uses_left = found and math.ceil(pilot.margin * found), _PILOT_USES
    pilot.uses_left -= 1
    if (warm_up := pilot.warm_up) is not None:
        # Longer pieces spend less on warming up, but spill out of the caches.
        length = min(max(cached, min(16 * warm_up, 3 * cached), 6 * warm_up), roomy)
        # The trial saw few places. Where it costs little, allow for others that forget more slowly.
        warm_up = max(warm_up, min(2 * warm_up, length // 14))
    elif transfers:
        length = cached
    elif longest <= roomy and (total >= WIDTH * longest / 2 or longest <= 4 * WIDTH * cached):
        return whole  # a relay would only add a pass
    else:
        length = min(max(cached, math.ceil(_SHORTEST_RELAY / lone_cost)), roomy)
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
    pieces.continued[-1] = problem.future is not None
    return pieces, heads if len(sequence) > len(counts) else None


def _time_to_forget(problem: Problem, steps: int, patience: float) -> int | None:
    """Race two very different guesses from a few places, and extrapolate when they will agree.

    This only sets the speed: every seam is checked afterwards.
    """
    states, sites = problem.chain.states, WIDTH // 2
    longest = problem.lengths.argmax()
    places = problem.firsts[longest] + np.arange(sites) * (problem.lengths[longest] // sites)
    guesses = np.ones((WIDTH, states))
    # Multiples of the golden ratio set any two states far apart, in a different way at each site.
    guesses[sites:] = 1e-20 ** (0.618034 * np.add.outer(np.arange(sites), np.arange(states)) % 1)
    messages, done = problem.exact.array(guesses), 0
    while done < patience:
        messages = carry_each(problem, np.tile(places + done, 2), steps, False, messages)
        done += steps
        gap = widest_gap(messages[:sites], messages[sites:])
        if gap < 1e-3:
            needed = done * math.log(SEAM_TOLERANCE) / math.log(max(gap, SEAM_TOLERANCE))
            # Sums forget at a steady rate. Best paths merge at a moment that varies widely.
            return math.ceil(needed * (2.5 if problem.exact is MaxPlus else 1.2))
        steps = max(steps, done // 2)
    return None


@inlined
def gap_between(message: Numbers, other: Numbers) -> float:
    """The largest relative difference in any state."""
    gap = 0.0
    for k in range(len(message)):
        gap = maximum(distance(message[k], other[k]), gap)
    return gap


@kernel
def widest_gap(messages: Numbers, others: Numbers) -> float:
    gap = 0.0
    for row in range(len(messages)):
        gap = maximum(gap_between(messages[row], others[row]), gap)
    return gap
