"""Starting points: sort the rows into states in some rough way, and fit each state to its rows."""

import math
from typing import Any

import numpy as np

from forback.emissions.family import Parameters
from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.problem import Chain
from forback.engine.rows import in_lanes
from forback.learning.baum_welch import Trainer
from forback.learning.data import Data


class Starts:
    def __init__(
        self, trainer: Trainer, data: Data, pooled: Parameters, rng: np.random.Generator
    ) -> None:
        """`pooled` has every state fitted to all the rows, and the chain's pattern of zeros."""
        self._trainer, self._data, self._rng = trainer, data, rng
        self._states, self._pooled = trainer.family.n_states, pooled
        self._lanes = in_lanes(data.rows)
        steps = np.arange(len(data.rows)) - data.firsts.repeat(data.lengths)
        self._places = (steps + 0.5) / data.lengths.repeat(data.lengths)
        """How far through its sequence each row is."""
        chain = trainer.form.reported(pooled)
        self._chain = Chain(chain["start"], chain["transitions"])
        features = trainer.family.features(data.rows.astype(float)).T
        self._features, self._sizes = _with_sizes(np.where(np.isfinite(features), features, np.nan))

    def draw(self, number: int) -> Parameters:
        """The first few are the plainest guesses, and later ones vary more."""
        rng, count = self._rng, len(self._data.rows)
        if self._chain.transitions.is_one_way and number % 4 < 3:
            states, window = self._stages(evenly=number == 0), count
        else:
            longest = max(count / (3 * self._states), 3)
            window = 1 if number % 2 == 0 else round(math.exp(rng.uniform(0.7, math.log(longest))))
            points = self._points(None, window, plain=number < 2)
            sort = _slices if number % 6 in (2, 5) else _clusters
            states = rng.permutation(self._states)[sort(points, self._states, rng)]
        weights = np.eye(self._states)[states]
        if (labels := self._data.labels) is not None:
            known = ~np.isnan(labels[:, 0])
            named = labels[known, 0].astype(int)
            if number % 4 < 2:  # states that have labels are fitted to those alone
                weights[:, named] *= 1e-3 * len(named) / count
            weights[known] = np.eye(self._states)[named]
        return self._from_weights(weights, sticky=window > 1 or number % 4 == 0)

    def flat(self) -> Parameters:
        """Every state alike, and lasting for an equal share of a typical sequence."""
        links, family = self._trainer.links, self._trainer.family.replaced(self._pooled)
        scattered = family.varied(self._rng) if hasattr(family, "varied") else {}
        alike = {
            name: links[name].settle(values, values[:1].repeat(self._states, axis=0))
            for name, values in scattered.items()
        }
        allowed, stays = self._chain.transitions.matrices[0] > 0, np.eye(self._states, dtype=bool)
        dwell = max(self._data.lengths.mean() / self._states, 2)
        exits = np.maximum((allowed & ~stays).sum(axis=1, keepdims=True), 1)
        moves = allowed * np.where(stays, dwell - 1, 1 / exits)
        moves /= moves.sum(axis=1, keepdims=True)
        chain = self._trainer.form.parameters(self._chain.start.values, moves, None)
        return self._pooled | _unfrozen(alike | chain, links)

    def reshuffle(self, posteriors: Floats, split: int) -> Parameters:
        """Merge two similar states, and use the one that is freed to `split` another."""
        rng, weights = self._rng, posteriors.copy()
        visits = weights.sum(axis=0) + 1e-9
        centres = np.vstack([self._features, self._sizes]) @ weights / visits
        gaps = ((centres[:, :, None] - centres[:, None]) ** 2).sum(axis=0)
        costs = gaps * rng.lognormal(size=gaps.shape) / np.add.outer(1 / visits, 1 / visits)
        costs[split] = np.inf
        np.fill_diagonal(costs, np.inf)
        freed, kept = np.unravel_index(costs.argmin(), costs.shape)
        weights[:, kept] += weights[:, freed]
        weights[:, freed] = 0

        inside = weights[:, split] >= weights[:, split].max() / 3
        rows, dwell = np.flatnonzero(inside), inside.sum() / (1 + (inside[1:] > inside[:-1]).sum())
        window = max(round(min(dwell, 200) ** rng.uniform(-0.2, 0.9)), 1)
        staged = self._chain.transitions.is_one_way
        if staged and rng.random() < 0.7:  # the last or the first few steps of each visit
            shift = round(dwell ** rng.random()) * rng.choice([1, -1])
            same = np.roll(inside, shift) & (
                (self._places > np.roll(self._places, shift)) == (shift > 0)
            )
            moved = np.flatnonzero(inside & ~same)
        elif rng.random() < 0.25:  # an era: the earliest or the latest rows of the state
            by_time = rows[self._places[rows].argsort()][:: rng.choice([1, -1])]
            moved = by_time[: math.ceil(len(rows) * rng.uniform(0.1, 0.7))]
        else:
            sort = _clusters if rng.random() < 0.7 else _slices
            moved = rows[sort(self._points(rows, window, plain=False), 2, rng) == 1]
        weights[moved, freed], weights[moved, split] = weights[moved, split], 0
        if staged:
            weights = weights[:, np.argsort(self._places @ weights / (weights.sum(axis=0) + 1e-9))]
        return self._from_weights(weights, sticky=False, blur=1e-4)

    def _points(self, rows: Any, window: int, plain: bool) -> Floats:
        """(F, n): the features and how large they are, each with some weight, over a window."""
        rng, points, sizes = self._rng, self._features, self._sizes
        if rows is not None:
            points, sizes = _with_sizes(points[:, rows])
        if not plain and len(points) > 1 and rng.random() < 0.5:
            points = points * rng.exponential(size=(len(points), 1))
        if (window > 1 and (plain or rng.random() < 0.7)) or (not plain and rng.random() < 0.25):
            points = np.vstack([points, sizes * (1 if plain else rng.lognormal(0.5))])
        if window == 1:
            return points
        sums = np.pad(points, [(0, 0), (window // 2 + 1, window)]).cumsum(axis=1)
        return (sums[:, window:] - sums[:, :-window])[:, : points.shape[1]]

    def _stages(self, evenly: bool) -> Integers:
        """Each sequence passes through the states in turn."""
        shares = np.ones(self._states) if evenly else self._rng.exponential(size=self._states)
        return np.searchsorted(shares.cumsum()[:-1] / shares.sum(), self._places)

    def _from_weights(self, weights: Floats, sticky: bool, blur: float = 0) -> Parameters:
        rng, chain, links = self._rng, self._chain, self._trainer.links
        blur = blur or 10 ** rng.uniform(-3, -1)  # so that no state rules a row out
        parameters = _fitted(
            self._trainer, self._lanes, weights + blur / self._states, self._pooled
        )
        family: Any = self._trainer.family
        if hasattr(family, "varied"):
            parameters = parameters | _unfrozen(family.replaced(parameters).varied(rng), links)

        moves = weights[:-1].T @ weights[1:] + 1 / self._states
        if sticky:
            moves += np.diag(moves.sum(axis=1) * 10 ** rng.uniform(-0.5, 1))
        allowed = chain.transitions.matrices[0] > 0
        moves *= allowed | np.diag(~allowed.any(axis=1))
        start = (chain.start.values > 0) / np.count_nonzero(chain.start.values)
        moves /= moves.sum(axis=1, keepdims=True)
        guess = self._trainer.form.parameters(start, moves, self._pooled.get("end"))
        return parameters | _unfrozen(guess, links)


def pooled_fit(trainer: Trainer, data: Data, parameters: Parameters, steps: int = 1) -> Parameters:
    """Every state fitted to all the rows."""
    rows, weights = in_lanes(data.rows), np.ones((len(data.rows), trainer.family.n_states))
    for _ in range(steps):
        parameters = _fitted(trainer, rows, weights, parameters)
    return parameters


def _fitted(trainer: Trainer, rows: Numbers, weights: Floats, parameters: Parameters) -> Parameters:
    family = trainer.family.replaced(parameters)
    totals = np.zeros(family.totals_size)
    family.add_statistics(rows, in_lanes(weights, 0.0), totals)
    return parameters | family.estimates(totals, trainer.links)


def _unfrozen(parameters: Parameters, links: Any) -> Parameters:
    return {name: values for name, values in parameters.items() if not links[name].frozen}


def _with_sizes(features: Floats) -> tuple[Floats, Floats]:
    """Standardised features, and how far each value lies from the middle, which shows spread."""
    features = _standardised(features)
    distances = np.abs(features - np.median(features, axis=1, keepdims=True))
    return features, _standardised(np.sqrt(distances))


def _standardised(rows: Floats) -> Floats:
    """Each row with mean 0 and variance 1, and 0 where it is missing or constant."""
    present = ~np.isnan(rows)
    counts = present.sum(axis=1, keepdims=True)
    rows = rows - np.fmin.reduce(rows, axis=1, keepdims=True)
    centred = np.where(present, rows - np.nansum(rows, axis=1, keepdims=True) / counts, 0.0)
    return np.nan_to_num(centred / np.sqrt((centred**2).sum(axis=1, keepdims=True) / counts))


def _clusters(points: Floats, count: int, rng: np.random.Generator) -> Integers:
    """A few rounds of k-means, from seeds that each take the best of some far points."""
    squares = (points**2).sum(axis=0)
    centres, nearest = np.empty((count, len(points))), np.full(len(squares), np.inf)
    for k in range(count):
        odds = (nearest if k else np.ones(len(squares))).cumsum()
        tried = points[:, np.searchsorted(odds, rng.random(min(k + 1, 3)) * odds[-1])].T
        distances = squares - 2 * tried @ points + (tried**2).sum(axis=1, keepdims=True)
        distances = np.minimum(np.maximum(distances, 0), nearest)
        best = distances.sum(axis=1).argmin()
        centres[k], nearest = tried[best], distances[best]
    for rounds_left in range(rng.integers(4), -1, -1):
        states = (points.T @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        if rounds_left:
            members = np.eye(count)[states]
            centres = (centres * 1e-6 + (points @ members).T) / (
                1e-6 + members.sum(axis=0)[:, None]
            )
    return states


def _slices(points: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Cut a random direction at random quantiles. Unlike k-means, this ignores outliers."""
    heights = rng.standard_normal(len(points)) @ points
    shares = rng.gamma(3, size=count).cumsum()
    cuts = np.sort(heights)[(shares[:-1] / shares[-1] * len(heights)).astype(int)]
    return np.searchsorted(cuts, heights)
