"""Find the best optimum: many short runs on a sample, and the best of them on all the data."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from forback.emissions.family import Parameters
from forback.engine.rows import MOST_AT_ONCE
from forback.learning.ascent import Ascent
from forback.learning.baum_welch import Trainer
from forback.learning.collapse import Collapse
from forback.learning.data import Data
from forback.learning.progress import Progress
from forback.learning.starts import Starts, pooled_fit
from forback.links import Distribution, Positive, Probability

_AGREEMENT = 0.05
"""Runs whose objectives are this close have found the same optimum."""

_FIRST_STEPS, _SECOND_STEPS, _LAST_STEPS = 5, 14, 80
_ROUGH_TOLERANCE = 0.005
_GROWTH = 6  # of the sample, from one round of finalists to the next
_MOST_ROUNDS = 3
_PATIENCE = 2
_SAMPLING_LEAD = 0.02
_OUT_OF_REACH = 6.0  # a lead that dropping the search's pseudo-counts cannot make up
_FEWEST_PASSES, _RIVALS = 5, 6
_LEAST_SHARE = 0.85  # of what its rivals gain over a single state, for a flat start to stand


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


class Search:
    def __init__(
        self, trainer: Trainer, data: Data, template: Parameters, max_iter: int, progress: Progress
    ) -> None:
        self.trainer = trainer
        """Afterwards it has any bounds that the search found it needed."""
        self._data, self._template, self._max_iter, self._progress = (
            data,
            template,
            max_iter,
            progress,
        )
        entries = sum(values.size for values in template.values())
        self._size = min(max(4000, 400 * trainer.family.n_states, 10 * entries), 100_000)
        self._first_sample = self._sample(self._size)
        self._pooled = pooled_fit(trainer, self._first_sample, template, steps=3)
        self._collapse = Collapse(trainer.links, self._pooled)

    def run(
        self, count: int | None, rng: np.random.Generator, given: list[Parameters]
    ) -> tuple[Parameters, Tally]:
        """The best place to finish from. `given` starts compete with `count` drawn ones."""
        sample = self._first_sample
        count = count or _default_count(self.trainer.family.n_states, len(sample.rows))
        for rounds_left in range(_MOST_ROUNDS - 1, -1, -1):
            best = self._choose(self._explore(count, rng, given))
            point = best.ascent.point
            # If a collapse wins even on fair terms, the search is run again with that ruled out.
            if not (rounds_left and (links := self._collapse.prevented(self.trainer.links, point))):
                break
            self.trainer = replace(self.trainer, links=links)
            given = [{n: links[n].settle(x, x) for n, x in point.parameters.items()}]
        tally = Tally(
            self._tried,
            self._finished,
            best.votes,
            None if self._is_all(sample) else len(sample.rows),
        )
        return self._ready_for(self._data, best), tally

    def from_flat_start(self, rng: np.random.Generator) -> Parameters | None:
        """For several passes through a left-to-right chain, an optimum whose states are stages.

        The likeliest one takes far longer to find, and need not classify better. None if the chain
        or the data is not of that kind, or if other starts explain far more of a sample.
        """
        chain, sample = self.trainer.form.reported(self._template), self._first_sample
        in_order = chain["start"][0] == 1 and not np.tril(chain["transitions"], -1).any()
        states = len(chain["start"])
        if not (in_order and states > 1 and len(self._data.lengths) >= _FEWEST_PASSES):
            return None
        trainer = _with_pseudocounts(self.trainer)
        starts = Starts(trainer, sample, self._pooled, rng)
        flat, base = starts.flat(), trainer.objective(self._pooled, sample)
        own = self._race(trainer, sample, [flat], 1)[0]
        rival = self._race(trainer, sample, list(map(starts.draw, range(_RIVALS))), 1)[0]
        if not own.fair - base >= _LEAST_SHARE * (rival.fair - base):
            return None
        run = _Run(Ascent(trainer, sample, flat))
        point = self._carried(trainer, self._data, [run])[0].ascent.point
        return None if self._collapse.prevented(self.trainer.links, point) else point.parameters

    def _explore(self, count: int, rng: np.random.Generator, given: list[Parameters]) -> list[_Run]:
        """The optima that the starts lead to, the best first."""
        trainer, sample = _with_pseudocounts(self.trainer), self._first_sample
        self._progress.begin("trying starts", count * (_FIRST_STEPS + _SECOND_STEPS))
        guesses = [*given, *map(Starts(trainer, sample, self._pooled, rng).draw, range(count))]
        self._tried = len(guesses)
        # Two states cannot be merged and split, so more of their starts are run to the end.
        share = _effort(len(sample.rows)) / 4 if trainer.family.n_states == 2 else 1 / 4
        finished = self._race(trainer, sample, guesses, max(int(share * count), min(count, 3)))
        self._finished = len(finished)
        if count == 1:
            return _distinct(finished)
        runs = self._reshuffled(finished, rng)
        if not self._is_all(sample) and trainer.family.n_states > 2:  # it may lack a rare state
            larger = self._sample(_GROWTH * self._size)
            runs = self._reshuffled(self._carried(trainer, larger, _in_reach(runs, True)[:4]), rng)
        return runs

    def _reshuffled(self, runs: list[_Run], rng: np.random.Generator) -> list[_Run]:
        """Add runs from the best one with two states merged and another split, while that helps."""
        runs = _distinct(runs)
        trainer, data, states = (
            runs[0].ascent.trainer,
            runs[0].ascent.data,
            len(runs[0].ascent.point.visits),
        )
        if states < 3:
            return runs
        self._progress.begin("merging and splitting states", None)
        starts, idle = Starts(trainer, data, pooled_fit(trainer, data, self._template, 3), rng), 0
        patience = _PATIENCE * _effort(len(data.rows))
        for _ in range(states + patience):
            best = runs[0]
            posteriors = trainer.posteriors(best.ascent.point.parameters, data)
            splits = np.resize(rng.permutation(states), min(max(states, 8), 16)).tolist()
            found = self._race(trainer, data, [starts.reshuffle(posteriors, k) for k in splits], 1)
            self._tried, self._finished = self._tried + len(splits), self._finished + len(found)
            runs = _distinct(runs + found)
            idle = 0 if runs[0].fair > best.fair + _AGREEMENT else idle + 1
            if idle == patience:
                break
        return runs

    def _choose(self, runs: list[_Run]) -> _Run:
        """Compare the best on more and more of the data, and last without the pseudo-counts."""
        self._progress.begin("comparing the best starts", None)
        while len(runs := _in_reach(runs, not self._is_all(data := runs[0].ascent.data))) > 1:
            if self._is_all(data):
                return self._carried(self.trainer, data, runs[:6])[0]
            size = _GROWTH * len(data.rows)
            data = self._sample(size) if size * data.rows.shape[1] < MOST_AT_ONCE else self._data
            runs = self._carried(runs[0].ascent.trainer, data, runs[: 4 if size < 200_000 else 2])
        return runs[0]

    def _is_all(self, data: Data) -> bool:
        return len(data.rows) == len(self._data.rows)

    def _sample(self, size: int) -> Data:
        start = self.trainer.form.reported(self._template)["start"]
        return self._data.sample(size, whole_sequences=not start.all())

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
                run.ascent.climb(min(steps, self._max_iter), _ROUGH_TOLERANCE)
                run.fair = self._collapse.fair_objective(
                    run.ascent.trainer, run.ascent.point, run.ascent.data
                )
        return sorted(runs, key=lambda run: -run.fair)

    def _carried(self, trainer: Trainer, data: Data, runs: list[_Run]) -> list[_Run]:
        moved = [_Run(Ascent(trainer, data, self._ready_for(data, r)), votes=r.votes) for r in runs]
        return _distinct(self._advanced(moved, _LAST_STEPS))

    def _ready_for(self, data: Data, run: _Run) -> Parameters:
        """A sample may lack some symbol or count, which its fit would then rule out for ever."""
        parameters = dict(run.ascent.point.parameters)
        grows = len(data.rows) > len(run.ascent.data.rows)
        for name in self.trainer.family.parameter_names if grows else ():
            link, values = self.trainer.links[name], parameters[name]
            if isinstance(link, Distribution | Probability | Positive) and not link.spread:
                parameters[name] = link.settle(
                    values, 0.999 * values + 0.001 * self._template[name]
                )
        return parameters


def _default_count(states: int, rows: int) -> int:
    """More states have more optima."""
    return 1 if states == 1 else min(8 * states - 4, 32) * _effort(rows)


def _effort(rows: int) -> int:
    """Fewer rows make for more optima, and for cheaper tries."""
    return 2 if rows < 1500 else 1


def _with_pseudocounts(trainer: Trainer) -> Trainer:
    """A start or a move that sinks to nothing early in a run would take long to come back."""
    least = {"start": 0.5, "transitions": 0.05, "transitions.intercepts": 0.05, "end": 0.05}
    links = {
        name: replace(link, pseudocount=np.maximum(link.pseudocount, least.get(name, 0)))
        for name, link in trainer.links.items()
    }
    return replace(trainer, links=links)


def _in_reach(runs: list[_Run], sampled: bool) -> list[_Run]:
    """Another sample can overturn a lead that is in proportion to this one's size."""
    reach = _OUT_OF_REACH + sampled * _SAMPLING_LEAD * len(runs[0].ascent.data.rows)
    return [run for run in runs if run.fair >= runs[0].fair - reach]


def _distinct(runs: list[_Run]) -> list[_Run]:
    """The best first, each with the votes of those that agree with it."""
    kept: list[_Run] = []
    for run in sorted(runs, key=lambda run: -run.fair):
        if kept and run.fair >= kept[-1].fair - _AGREEMENT:
            kept[-1].votes += run.votes
        else:
            kept.append(run)
    return kept
