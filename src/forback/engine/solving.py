"""Run a job over every piece of every sequence, with the right messages at the pieces' ends."""

from collections.abc import Callable
from functools import reduce
from operator import add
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
Share = list[Task]

_MOST_SUMS = 1 << 19
_FEWEST_SHARES, _MOST_SHARES = 16, 1024


class Solver:
    """A plan for a problem, with its `forward` flow and, if asked for, its `backward` one.

    A job that `traces` sets the backward exits to the states it chose, and not by a sweep.
    """

    def __init__(
        self, problem: Problem, both_ways: bool = False, traces: bool = False, exits: bool = False
    ) -> None:
        self._both_ways, self._traces = both_ways, traces
        self.problem, chain, exact = problem, problem.chain, problem.arithmetic[-1]
        self.plan = plan = make_plan(problem, directions=1 + both_ways)
        count, flat = len(plan.pieces.firsts), chain.flat.row(exact)
        start = chain.start.row(exact) if problem.resume is None else problem.resume
        if plan.heads is not None:
            flat = flat.repeat(count, axis=0)
            start, known = flat.copy(), start
            start[plan.heads] = known
        ahead = behind = flat[:0]
        if exits or plan.heads is not None:
            ahead, behind = np.empty((2, count, chain.states + 1), flat.dtype)
        self.forward = Flow(False, start, ahead, np.empty((count, 1)))
        self.backward = Flow(True, flat, behind, NO_FLOATS)
        self.results: list[Any] = []
        """What the job returned for each share of the tasks, and then for any traces redone."""

    def run(self, job: Job | None = None) -> Floats:
        """Run `job`, which sweeps the flows, and return each sequence's log-likelihood.

        With no job, only the forward flow is swept.
        """
        problem, plan = self.problem, self.plan
        self._job = work = job or (lambda block: block.carry(self.forward))
        tasks = make_tasks(plan.pieces, problem.chain.transitions)
        if plan.heads is None and len(tasks) == 1:
            self.results = [run_block(problem, work, tasks[0])]
        elif plan.heads is not None and plan.warm_up is None and not (job or plan.transfers):
            self._prepare_seams()  # the relay is the whole forward sweep
        else:
            self._run_and_mend(lambda share: run_block(problem, work, *share), [[t] for t in tasks])
        return self._log_likelihoods()

    def add_up(self, job: Callable[[Block, Floats], None], size: int) -> tuple[Floats, Floats]:
        """Like `run`, for a job that adds to so many sums. Return those first."""

        def run_share(share: Share) -> Floats:
            sums = np.zeros(size)
            for task in share:
                run_block(self.problem, lambda block: job(block, sums), task)
            return sums

        # The shares do not depend on the threads, so neither does the order of the additions.
        tasks = make_tasks(self.plan.pieces, self.problem.chain.transitions)
        count = min(max(_MOST_SUMS // size, _FEWEST_SHARES), _MOST_SHARES, len(tasks))
        self._run_and_mend(run_share, [tasks[i::count] for i in range(count)])
        return reduce(add, self.results), self._log_likelihoods()

    def _log_likelihoods(self) -> Floats:
        totals, heads = self.forward.log_likelihoods.ravel(), self.plan.heads
        return totals if heads is None else np.add.reduceat(totals, heads)

    def _prepare_seams(self) -> list[Seams]:
        """Find or guess the entries. Return the seams whose entries are only guesses."""
        if (plan := self.plan).heads is None:
            return []
        forward, backward = (
            Seams(self.problem, plan, flow) for flow in (self.forward, self.backward)
        )
        swept, traced = (
            [forward, backward] if self._both_ways else [forward],
            [backward] * self._traces,
        )
        if plan.warm_up is None:
            run_all(Seams.transfer if plan.transfers else Seams.relay, swept)
            return traced
        for seams in swept + traced:
            seams.warm_up(plan.warm_up)
        return swept + traced

    def _run_and_mend(self, run_share: Callable[[Share], Any], shares: list[Share]) -> None:
        guessed = self._prepare_seams()
        self.results = run_all(run_share, shares)
        for seams in guessed:
            if self._traces and seams.flow.backward:
                seams.mend(lambda block: self.results.append(self._job(block)))
            elif (changed := seams.mend()).any():
                stale = [i for i, share in enumerate(shares) if changed[pieces_in(share)].any()]
                redone = run_all(run_share, [shares[i] for i in stale])
                for i, result in zip(stale, redone, strict=True):
                    self.results[i] = result

    def last_exits(self) -> Numbers:
        """(sequences, K): the forward message after each sequence's last step."""
        return self.forward.exits[~self.plan.pieces.continued, :-1].copy()
