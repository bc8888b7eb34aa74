"""The messages that cross from one partition into the next. They are exact."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from forback.cluster.partitions import computed
from forback.emissions import Emissions
from forback.engine.arithmetic import Floats, Numbers
from forback.engine.checkpoints import carry, forgotten
from forback.engine.legs import Budget
from forback.engine.problem import Problem
from forback.errors import ImpossibleSequenceError
from forback.learning.data import Data
from forback.learning.source import Source

Pose = Callable[[Data], Problem]
Job = Callable[[Problem, Source], Any]


class Borders:
    """One round finds the exits that do not depend on what enters, which for a chain that forgets
    is all of them. The rest are handed from partition to partition."""

    def __init__(self, source: Any, pose: Pose, both_ways: bool) -> None:
        self._source, self._pose, parts = source, pose, source.parts
        self.pasts: list[Any] = [None] * len(parts)
        self.futures: list[Any] = [None] * len(parts)
        cuts = np.flatnonzero(source.resumes).tolist()
        # Each crossing: the partition that it leaves, whether backward, and where it arrives.
        crossings = [(i - 1, False, i) for i in cuts]
        crossings += [(i, True, i - 1) for i in reversed(cuts) if both_ways]
        exits = [parts.task(i, partial(_own_exit, pose, back)) for i, back, _ in crossings]
        relayed: dict[tuple[int, bool], Any] = {}
        for (i, back, to), found in zip(crossings, computed(exits), strict=True):
            entries = self.futures if back else self.pasts
            entries[to] = found
            if found is None and (i, back) in relayed:
                relayed[to, back] = parts.task(i, partial(_exit, pose, back), relayed[i, back])
            elif found is None:
                relayed[to, back] = parts.task(i, partial(_exit, pose, back, entry=entries[i]))
        for (to, back), found in zip(relayed, computed(list(relayed.values())), strict=True):
            (self.futures if back else self.pasts)[to] = found

    def task(self, i: int, job: Job) -> Any:
        return self._source.parts.task(
            i, partial(_run, self._pose, job, self.pasts[i], self.futures[i])
        )

    def gather(self, job: Job) -> list[Any]:
        return computed([self.task(i, job) for i in range(len(self.pasts))])

    def by_sequence(self, totals: list[Floats]) -> Floats:
        """Add up what each partition found for its parts of the sequences."""
        begins = [
            np.arange(len(t)) >= on for t, on in zip(totals, self._source.resumes, strict=True)
        ]
        return np.add.reduceat(np.concatenate(totals), np.flatnonzero(np.concatenate(begins)))

    def require_possible(self, family: Emissions) -> None:
        """The problems must be in sums."""
        for error in self.gather(partial(_impossibility, family)):
            if error is not None:
                raise error


def _bordered(pose: Pose, part: Source, past: Any = None, future: Any = None) -> Problem:
    """Messages that are not known are flat."""
    problem = pose(part.data)
    flat = problem.chain.flat.row(problem.exact)
    past = flat if past is None and part.data.resumed else past
    future = flat if future is None and len(problem.data) > problem.rows else future
    return replace(problem, resume=past, future=future)


def _run(pose: Pose, job: Job, past: Any, future: Any, part: Source) -> Any:
    return job(_bordered(pose, part, past, future), part)


def _own_exit(pose: Pose, backward: bool, part: Source) -> Numbers | None:
    problem = _bordered(pose, part)
    first, stop = problem.bounds_at(0 if backward else problem.rows - 1)
    row, stride = first if backward else stop, Budget.usual(problem).rows
    if proof := forgotten(problem, row, backward, (stop - first) / 4, stride):
        return proof[0]
    entry = problem.future if backward else problem.resume
    return _exit(pose, backward, part) if len(problem.lengths) > 1 or entry is None else None


def _exit(pose: Pose, backward: bool, part: Source, entry: Any = None) -> Numbers:
    problem = _bordered(pose, part, None, entry) if backward else _bordered(pose, part, entry)
    span = problem.bounds_at(0)[::-1] if backward else problem.bounds_at(problem.rows - 1)
    return carry(problem, *span, None, Budget.usual(problem).rows)


def _impossibility(family: Emissions, problem: Problem, part: Source) -> Any:
    query = part.query(problem.chain, family, problem.data)
    query.problem = problem
    try:
        query.require_possible()
    except ImpossibleSequenceError as error:
        return error
    return None
