"""Find the best optimum: many short runs on a sample, and the best of them on all the data."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from forback.emissions.family import Parameters
from forback.learning.ascent import Ascent
from forback.learning.baum_welch import Trainer
from forback.learning.collapse import Collapse
from forback.learning.data import Data
from forback.learning.progress import Progress
from forback.learning.starts import Starts
from forback.links import Distribution, Positive, Probability

_AGREEMENT = 0.05
"""Runs whose objectives are this close have found the same optimum."""

_FIRST_STEPS, _SECOND_STEPS, _LAST_STEPS = 5, 14, 80
_ROUGH_TOLERANCE = 0.005
_GROWTH = 6  # of the sample, from one round of finalists to the next
_OUT_OF_REACH = 6.0  # a lead that dropping the search's pseudo-counts cannot make up


class Tally(NamedTuple):
    tried: int
    finished: int
    """Those that were carried to an optimum."""
    agreed: int
    sampled: int | None
    """The rows that they were compared on, if not all."""


@dataclass
class _Run:
    ascent: Ascent
    fair: float = -math.inf
    votes: int = 1


@dataclass
class Search:
    trainer: Trainer
    data: Data
    template: Parameters
    max_iter: int
    progress: Progress
    collapse: Collapse = field(init=False)

    def run(
        self, count: int | None, rng: np.random.Generator, given: list[Parameters]
    ) -> tuple[Parameters, Tally]:
        """The best place to finish from. `given` starts compete with `count` drawn ones."""
        trainer, states = self.trainer, self.trainer.family.n_states
        free = sum(self.template[name].size for name in trainer.links)
        size = min(max(4000, 400 * states, 10 * free), 100_000)
        sample = self._sample(size)
        count = count or _default_count(states, len(sample.rows))
        gentle = _with_pseudocounts(trainer)
        starts = Starts(gentle, sample, self.template, rng)
        self.collapse = Collapse(trainer.links, starts.pooled)

        self.progress.begin("trying starts", count * (_FIRST_STEPS + _SECOND_STEPS))
        guesses = [*given, *map(starts.draw, range(count))]
        finished = self._race(gentle, sample, guesses, max(count // 4, min(count, 3)))
        tried, idle = len(guesses), 0
        while states > 2 and count > 1 and idle < 1 + states // 4 and tried < 4 * count:
            self.progress.begin("merging and splitting states", None)
            best = max(finished, key=lambda run: run.fair)
            posteriors = gentle.posteriors(best.ascent.point.parameters, sample)
            guesses = [starts.reshuffle(posteriors) for _ in range(4)]
            found = self._race(gentle, sample, guesses, 1)
            better = [run for run in found if run.fair > best.fair + _AGREEMENT]
            finished += better
            tried, idle = tried + len(guesses) * bool(better), 0 if better else idle + 1

        self.progress.begin("comparing the best starts", None)
        runs, data = _distinct(finished), sample
        while data is not self.data and len(runs) > 1:
            data = self._sample(size := _GROWTH * size)
            runs = self._carried(gentle, data, runs[: 4 if size < 200_000 else 2])
            runs = [
                run
                for run in runs
                if run.fair
                > runs[0].fair - _OUT_OF_REACH - 1e-3 * len(data.rows) * (data is not self.data)
            ]
        runs = [run for run in runs if run.fair > runs[0].fair - _OUT_OF_REACH]
        if len(runs) > 1:
            runs = self._carried(trainer, data, runs[:6])
        best = runs[0].ascent.point.parameters
        sampled = None if sample is self.data else len(sample.rows)
        tally = Tally(tried, len(finished), runs[0].votes, sampled)
        return (best if data is self.data else self._softened(best)), tally

    def _sample(self, size: int) -> Data:
        start = self.trainer.form.reported(self.template)["start"]
        return self.data.sample(size, whole_sequences=not start.all())

    def _race(
        self, trainer: Trainer, data: Data, guesses: list[Parameters], wanted: int
    ) -> list[_Run]:
        """Carry the most promising runs on, until so many have ended without a collapse."""
        runs = [_Run(Ascent(trainer, data, guess)) for guess in guesses]
        runs = self._advanced(runs, _FIRST_STEPS)
        keep = 2 * wanted
        runs = self._advanced(runs[:keep], _SECOND_STEPS) + runs[keep:]
        finished: list[_Run] = []
        for run in runs[: 3 * wanted]:
            finished += self._advanced([run], _LAST_STEPS)
            if sum(run.fair == run.ascent.point.objective for run in finished) == wanted:
                break
        return finished

    def _advanced(self, runs: list[_Run], steps: int) -> list[_Run]:
        for run in runs:
            if not run.ascent.converged:
                run.ascent.climb(min(steps, self.max_iter), _ROUGH_TOLERANCE)
                run.fair = self.collapse.fair_objective(
                    run.ascent.trainer, run.ascent.point, run.ascent.data
                )
        return sorted(runs, key=lambda run: -run.fair)

    def _carried(self, trainer: Trainer, data: Data, runs: list[_Run]) -> list[_Run]:
        guesses = [run.ascent.point.parameters for run in runs]
        guesses = guesses if data is runs[0].ascent.data else list(map(self._softened, guesses))
        moved = [
            _Run(Ascent(trainer, data, g), votes=r.votes)
            for g, r in zip(guesses, runs, strict=True)
        ]
        return _distinct(self._advanced(moved, _LAST_STEPS))

    def _softened(self, parameters: Parameters) -> Parameters:
        """A sample may lack some symbol or count, which its fit would then rule out for ever."""
        soft = dict(parameters)
        for name in self.trainer.family.parameter_names:
            link = self.trainer.links[name]
            if isinstance(link, Distribution | Probability | Positive) and not link.spread:
                blend = 0.999 * parameters[name] + 0.001 * self.template[name]
                soft[name] = link.settle(parameters[name], blend)
        return soft


def _default_count(states: int, rows: int) -> int:
    """More states have more optima, and fewer rows make both those and tries cheaper."""
    return 1 if states == 1 else min(8 * states - 4, 32) * (2 if rows < 1500 else 1)


def _with_pseudocounts(trainer: Trainer) -> Trainer:
    """A start or a move that sinks to nothing early in a run would take long to come back."""
    least = {"start": 0.5, "transitions": 0.05, "transitions.intercepts": 0.05, "end": 0.05}
    links = {
        name: replace(link, pseudocount=max(link.pseudocount, least.get(name, 0)))
        for name, link in trainer.links.items()
    }
    return replace(trainer, links=links)


def _distinct(runs: list[_Run]) -> list[_Run]:
    """The best first, each with the votes of those that agree with it."""
    kept: list[_Run] = []
    for run in sorted(runs, key=lambda run: -run.fair):
        if kept and run.fair > kept[-1].fair - _AGREEMENT:
            kept[-1].votes += run.votes
        else:
            kept.append(run)
    return kept
