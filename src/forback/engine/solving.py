"""Run a job over every piece of every sequence, with the right messages at the pieces' ends."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Numbers
from forback.engine.blocks import NO_FLOATS, Block, Flow, run_block
from forback.engine.pieces import Task, make_tasks, pieces_in
from forback.engine.planning import make_plan
from forback.engine.problem import SUM_PRODUCT, WIDE_ONLY, Problem
from forback.engine.seams import Seams
from forback.engine.threads import run_all
from forback.engine.transfers import Transfers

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
        chain, exact = problem.chain, problem.arithmetic[-1]
        self.plan = plan = make_plan(problem)
        remembers = plan.heads is not None and plan.warm_up is None
        if remembers and problem.arithmetic is SUM_PRODUCT and chain.transitions.is_one_way:
            problem = replace(problem, arithmetic=WIDE_ONLY)  # the states left behind underflow
        self.problem = problem
        count, start, stop = len(plan.pieces.firsts), chain.start.row(exact), chain.flat.row(exact)
        ahead = behind = stop[:0]
        if exits or plan.heads is not None:
            ahead, behind = np.empty((2, count, chain.states + 1), stop.dtype)
        if plan.heads is not None or problem.resume is not None or problem.future is not None:
            start, stop = self._entries(count)
        self.forward = Flow(False, start, ahead, np.empty((count, 1)))
        self.backward = Flow(True, stop, behind, NO_FLOATS)
        self._swept = (self.forward, self.backward) if both_ways else (self.forward,)
        self._traces = traces
        self.results: list[Any] = []
        """What the job returned for each share of the tasks, and then for any traces redone."""

    def _entries(self, count: int) -> tuple[Numbers, Numbers]:
        """Forward and backward entries for so many pieces. Those at seams are flat."""
        problem, heads = self.problem, self.plan.heads
        heads = np.arange(count) if heads is None else heads
        start = problem.chain.flat.row(problem.exact).repeat(count, axis=0)
        stop = start.copy()
        start[heads] = problem.chain.start.row(problem.exact)
        if problem.resume is not None:
            start[heads[: len(problem.resume)]] = problem.resume
        if problem.future is not None:
            stop[-1:] = problem.future
        return start, stop

    def run(self, job: Job | None = None) -> None:
        """Run `job`, which sweeps the flows. With no job, only carry the messages."""
        problem, plan = self.problem, self.plan
        work = job or (lambda block: block.carry(*self._swept))
        if plan.heads is not None and plan.warm_up is None and not job:
            self._prepare_seams()  # that finds the exits and likelihoods too
        elif len(tasks := make_tasks(plan.pieces, problem)) == 1 and plan.heads is None:
            self.results = [run_block(problem, work, tasks[0])]
        else:
            shares = [[task] for task in tasks]
            self._run_and_mend(lambda share: run_block(problem, work, *share), shares, work)

    def carry(self, backward: bool) -> Numbers:
        """Sweep in one direction alone, for its `exit`."""
        self._swept = (self.backward if backward else self.forward,)
        self.run()
        return self.exit(backward)

    def add_up(self, job: Callable[[Block, Floats], None], size: int) -> Floats:
        """Like `run`, for a job that adds to so many sums. Return those."""

        def run_share(share: Share) -> Floats:
            sums = np.zeros(size)
            for task in share:
                run_block(self.problem, lambda block: job(block, sums), task)
            return sums

        # The shares do not depend on the threads, so neither does the order of the additions.
        tasks = make_tasks(self.plan.pieces, self.problem)
        count = min(max(_MOST_SUMS // max(size, 1), _FEWEST_SHARES), _MOST_SHARES, len(tasks))
        self._run_and_mend(run_share, [tasks[i::count] for i in range(count)])
        return reduce(add, self.results)

    def log_likelihoods(self) -> Floats:
        """Each sequence's, once the forward flow has been swept."""
        totals, heads = self.forward.log_likelihoods.ravel(), self.plan.heads
        return totals if heads is None else np.add.reduceat(totals, heads)

    def _prepare_seams(self) -> list[Seams]:
        """Find or guess the entries. Return the seams whose entries are only guesses."""
        if (plan := self.plan).heads is None:
            return []
        swept = [Seams(self.problem, plan, flow) for flow in self._swept]
        traced = [Seams(self.problem, plan, self.backward)] if self._traces else []
        if plan.warm_up is not None:
            for seams in swept + traced:
                seams.warm_up(plan.warm_up)
            return swept + traced
        if plan.transfers:
            transfers = Transfers(self.problem, plan.pieces)
            for seams in swept + traced:
                transfers.apply(seams.flow)
        else:
            run_all(Seams.relay, swept + traced, self.problem.threads)
        return traced  # paths that tie may still fail to meet

    def _run_and_mend(
        self, run_share: Callable[[Share], Any], shares: list[Share], job: Any = None
    ) -> None:
        guessed = self._prepare_seams()
        self.results = run_all(run_share, shares, self.problem.threads)
        for seams in guessed:
            if self._traces and seams.flow.backward:
                seams.mend(lambda block: self.results.append(job(block)))
            elif (changed := seams.mend()).any():
                if self.problem.pilot is not None:
                    self.problem.pilot.fell_short()
                stale = [i for i, share in enumerate(shares) if changed[pieces_in(share)].any()]
                redone = run_all(run_share, [shares[i] for i in stale], self.problem.threads)
                for i, result in zip(stale, redone, strict=True):
                    self.results[i] = result

    def last_exits(self) -> Numbers:
        """(sequences, K): the forward message after each sequence's last step."""
        lasts = slice(None) if self.plan.heads is None else np.append(self.plan.heads[1:], 0) - 1
        return self.forward.exits[lasts, :-1].copy()

    def exit(self, backward: bool) -> Numbers:
        """(1, K): the `future` for the rows before these, or the `resume` for those after."""
        if not backward:
            return self.forward.exits[-1:, :-1].copy()
        problem, pieces = self.problem, self.plan.pieces
        ends_at_once = pieces.lengths[0] == 1 and not pieces.continued[0]
        if ends_at_once and problem.end is not None and not self._traces:
            return problem.end.row(problem.exact)  # the evidence at a seam leaves the end out
        return self.backward.exits[:1, :-1].copy()
