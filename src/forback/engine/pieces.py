"""Deal pieces of sequences out to lanes, and groups of lanes out to tasks."""

import functools
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers
from forback.engine.compiling import kernel
from forback.engine.lanes import WIDTH, Lanes

if TYPE_CHECKING:
    from forback.engine.problem import Problem

CACHED_VALUES = 1 << 16
"""State-steps in a task that its few scratch arrays can keep in cache."""

_SMALLEST_TASK = 100_000  # nanoseconds; below this, waking a thread costs more than it saves

Groups = NDArray[Any]
"""Pieces that advance together, one in each lane. See `group_dtype`."""


class Pieces(NamedTuple):
    """Runs of rows that can be swept independently, given the messages at their two ends."""

    firsts: Integers
    lengths: Integers
    continued: NDArray[np.bool_]
    """Whether the sequence goes on. The row after such a piece is a seam: the piece reads that
    row too, and both messages that cross the seam refer to it."""


class Task(NamedTuple):
    groups: Groups
    steps: int
    width: int


@functools.cache
def index_dtype(width: int) -> np.dtype[Any]:
    """The array element that holds an integer in each lane."""
    return np.dtype([(Lanes.parts[0], np.int64, (width,))])


@functools.cache
def group_dtype(width: int) -> np.dtype[Any]:
    per_lane = index_dtype(width)
    return np.dtype(
        [
            ("at", np.int64),  # the group's first step in its task's arrays
            ("steps", np.int64),  # the longest span
            ("piece", per_lane),  # -1 in an empty lane
            ("first", per_lane),  # the piece's first row
            ("own", per_lane),  # its length
            ("span", per_lane),  # its length with the seam
        ]
    )


def pieces_in(tasks: list[Task]) -> Integers:
    pieces = np.concatenate([task.groups["piece"][Lanes.parts[0]].ravel() for task in tasks])
    return pieces[pieces >= 0]


def make_tasks(pieces: Pieces, problem: "Problem", only: Integers | None = None) -> list[Task]:
    """Tasks for all the pieces or `only` some, longest first and the same for any thread count."""
    if len(pieces.lengths if only is None else only) == 1:
        piece = 0 if only is None else only.item()
        firsts, lengths, continued = pieces
        return [lone_task(piece, firsts.item(piece), lengths.item(piece), continued.item(piece))]
    order = np.arange(len(pieces.lengths)) if only is None else only
    lengths, transitions = pieces.lengths[order], problem.chain.transitions
    longest, total = int(lengths.max()), int(lengths.sum())
    # NumPy sorts 16-bit keys by radix, several times faster.
    keys = (longest - lengths).astype(np.uint16 if longest < 1 << 16 else np.int64)
    order = order[np.argsort(keys, kind="stable")]

    # A piece far longer than the next few would leave most lanes idle, so it runs alone.
    alone = 0
    while alone < len(order):
        group = pieces.lengths[order[alone : alone + WIDTH]].tolist()
        if sum(group) * transitions.lone_cost > WIDTH * group[0] * transitions.lane_cost:
            break
        alone += 1

    tasks = []
    for part, width in (order[:alone], 1), (order[alone:], WIDTH):
        if len(part):
            cost = transitions.lone_cost if width == 1 else transitions.lane_cost
            cached = CACHED_VALUES / len(problem.arithmetic[0].parts)
            most = min(cached, problem.room / 4) / problem.breadth
            rows = min(most, max(total / 8, _SMALLEST_TASK / cost))
            tasks += _deal(pieces, part, width, int(rows / width))
    return tasks


@functools.lru_cache(1024)  # short sequences come in loops, and this would be a tenth of a call
def lone_task(piece: int, first: int, length: int, continued: bool) -> Task:
    pieces = Pieces(np.array([first]), np.array([length]), np.array([continued]))
    (task,) = _deal(pieces, np.zeros(1, np.int64), 1, 0)
    task.groups["piece"] = piece
    return task


def in_turn(firsts: Integers, lengths: Integers) -> Task:
    """Whole sequences, one after the other in a single lane."""
    if (count := len(lengths)) == 1:
        return lone_task(0, firsts.item(), lengths.item(), False)
    whole = Pieces(firsts, lengths, np.zeros(count, bool))
    return _deal(whole, np.arange(count), 1, sys.maxsize)[0]


def _deal(pieces: Pieces, order: Integers, width: int, steps: int) -> list[Task]:
    count = -(-len(order) // width)
    table = np.empty((count, 2 + 4 * width), np.int64)
    ends = np.empty((count, 2), np.int64)
    made = _fill_groups(*pieces, order, steps, table, ends)
    groups = np.ndarray((count,), group_dtype(width), table)
    tasks, first = [], 0
    for stop, task_steps in ends[:made].tolist():
        tasks.append(Task(groups[first:stop], task_steps, width))
        first = stop
    return tasks


@kernel
def _fill_groups(
    firsts: Integers,
    lengths: Integers,
    continued: NDArray[np.bool_],
    order: Integers,
    task_steps: int,
    table: Integers,
    ends: Integers,
) -> int:
    """Write the groups, and for each task where its groups end and its steps. Count the tasks."""
    width = (table.shape[1] - 2) // 4
    tasks = at = 0
    for group in range(len(table)):
        steps = 0
        for lane in range(width):
            piece, first, own, span = -1, 0, 0, 0
            if group * width + lane < len(order):
                piece = order[group * width + lane]
                first, own, span = firsts[piece], lengths[piece], lengths[piece] + continued[piece]
            for field, value in enumerate((piece, first, own, span)):
                table[group, 2 + field * width + lane] = value
            steps = span if span > steps else steps
        table[group, 0], table[group, 1] = at, steps
        at += steps + (-steps % WIDTH if width == 1 else 0)  # whole runs for `gather`
        if at >= task_steps or group == len(table) - 1:
            ends[tasks, 0], ends[tasks, 1] = group + 1, at
            tasks, at = tasks + 1, 0
    return tasks
