"""Run a job over every piece of every sequence, with the right messages at the pieces' ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Numbers
from forback.engine.blocks import NO_FLOATS, Block, Flow, run_block
from forback.engine.pieces import Task, make_tasks, pieces_in
from forback.engine.planning import make_plan
from forback.engine.problem import Problem
from forback.engine.seams import Seams
from forback.engine.threads import run_all

Job = Callable[[Block], Any]

_MOST_RESULT_VALUES = 1 << 22
_FEWEST_SHARES = 16


class Solver:
    """A plan for a problem, with its `forward` flow and, if asked for, its `backward` one.

    A job that `traces` sets the backward exits to the states it chose, and not by a sweep.
    """

    def __init__(
        self, problem: Problem, both_ways: bool = False, traces: bool = False, exits: bool = False
    ) -> None:
        self._swept, self._traces = 1 + both_ways, traces
        self.problem, self.plan = problem, make_plan(problem, self._swept)
        heads, count = self.plan.heads, len(self.plan.pieces.firsts)
        flat = problem.chain.flat.row(problem.exact)
        start = problem.chain.start.row(problem.exact) if problem.resume is None else problem.resume
        if heads is not None:
            flat = flat.repeat(count, axis=0)
            start, known = flat.copy(), start
            start[heads] = known
        shape = count if exits or heads is not None else 0, problem.chain.states + 1
        self.forward = Flow(False, start, np.empty(shape, flat.dtype), np.empty((count, 1)))
        self.backward = Flow(True, flat, np.empty(shape, flat.dtype), NO_FLOATS)
        self._flows = [self.forward, self.backward][: self._swept + traces]
        self.results: list[Any] = []
        """What the job returned for each share of the tasks, in a fixed order."""

    def run(self, job: Job | None = None, summed: int = 0) -> Floats:
        """Run `job`, which sweeps the flows, and return each sequence's log-likelihood.

        With no job, only the forward flow is swept. If the job returns so many numbers to be
        `summed`, some results are added up early to bound their memory.
        """
        problem, plan = self.problem, self.plan
        work = job or (lambda block: block.carry(self.forward))
        tasks = make_tasks(plan.pieces, problem.chain.transitions)
        if len(tasks) == 1 and plan.heads is None:
            self.results = [run_block(problem, work, tasks[0])]
            return self.forward.log_likelihoods[:, 0]
        count = len(tasks)
        if summed:
            count = min(count, max(_MOST_RESULT_VALUES // summed, _FEWEST_SHARES))
        shares = [tasks[i::count] for i in range(count)]

        def run_share(share: list[Task]) -> Any:
            result = run_block(problem, work, share[0])
            for task in share[1:]:
                result += run_block(problem, work, task)
            return result

        if plan.heads is None:
            self.results = run_all(run_share, shares)
            return self.forward.log_likelihoods[:, 0]

        guessed = [Seams(problem, plan, flow) for flow in self._flows]
        if plan.warm_up is not None:
            for seams in guessed:
                seams.warm_up(plan.warm_up)
        else:
            run_all(Seams.transfer if plan.transfers else Seams.relay, guessed[: self._swept])
            guessed = guessed[self._swept :]
            if job is None and not plan.transfers:
                return self._log_likelihoods()

        self.results = run_all(run_share, shares)
        for seams in guessed:
            if self._traces and seams.flow.backward:
                seams.mend(lambda block: self.results.append(work(block)))
            elif (changed := seams.mend()).any():
                stale = sorted(
                    {i % count for i, task in enumerate(tasks) if changed[pieces_in(task)].any()}
                )
                redone = run_all(run_share, [shares[i] for i in stale])
                for i, result in zip(stale, redone, strict=True):
                    self.results[i] = result
        return self._log_likelihoods()

    def last_exits(self) -> Numbers:
        """(sequences, K): the forward message after each sequence's last step."""
        return self.forward.exits[~self.plan.pieces.continued, :-1].copy()

    def _log_likelihoods(self) -> Floats:
        assert self.plan.heads is not None
        return np.add.reduceat(self.forward.log_likelihoods[:, 0], self.plan.heads)
