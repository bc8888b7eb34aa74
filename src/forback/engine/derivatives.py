"""The derivatives that training needs of transitions on covariates, summed block by block."""

from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Numbers, probability
from forback.engine.blocks import Block
from forback.engine.compiling import inlined, kernel
from forback.engine.lanes import Lanes
from forback.engine.pairs import tile_product, write_factors
from forback.engine.pieces import Groups
from forback.engine.tracing import clip, lane_sum, minimum, spread, store, take, where

_STRIP = 33  # steps that are multiplied at a time; odd, so rows do not collide in cache
_NEGLIGIBLE = 1e-100  # smaller factors would lead to subnormal products, which are slow


class Derivatives:
    """For the design d: a 1, and then the covariates less their `centres`, over their `scales`.

    Each state has terms for its moves' posteriors, and for its own times any two of its moves'
    probabilities. The sums are of each term times any two entries of d.
    """

    def __init__(self, states: int, centres: Floats, scales: Floats) -> None:
        self._states, self._standard = states, (centres, 1 / scales)
        self._twins, self._design = _pair_places(states), _pair_places(len(centres) + 1)
        self._shape = states, states + self._twins.max() + 1, self._design.max() + 1
        self.size = int(np.prod(self._shape))

    def add(self, block: Block, forward: Numbers, backward: Numbers, sums: Floats) -> None:
        odds: Any = block.problem.chain.transitions
        array, lanes = block.scratch.array, Lanes.dtype(block.width)
        work = [array((rows, _STRIP), lanes) for rows in self._shape[1:]]
        factors = array((2, block.states, _STRIP), block.dtype)
        messages = block.groups, block.evidence, forward, backward, block.moves
        _add(*messages, odds.z, *self._standard, factors, *work, sums.reshape(self._shape))

    def leaving(self, sums: Floats) -> Floats:
        return np.asarray(sums.reshape(self._shape)[:, : self._states, 0].sum(axis=1))

    def unpacked(self, sums: Floats) -> tuple[Floats, Floats]:
        """The (K, K, D) moves and the (K, K, K, D, D) pairs of probabilities, times the design."""
        sums = sums.reshape(self._shape)[..., self._design]
        return sums[:, : self._states, 0], sums[:, self._states + self._twins]


def _pair_places(count: int) -> Any:
    """Where each unordered pair lies, when they run (0, 0), (0, 1), ..., (1, 1), (1, 2), ..."""
    places, upper = np.empty((count, count), np.int64), np.triu_indices(count)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return places


@kernel
def _add(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    moves: Numbers,
    z: Floats,
    centres: Floats,
    whitening: Floats,
    factors: Numbers,
    terms: Numbers,
    design: Numbers,
    sums: Floats,
) -> None:
    for group in groups:
        for first in range(1, group.steps, _STRIP):
            steps = minimum(_STRIP, group.steps - first)
            for n in range(steps):
                t, live = group.at + first + n, group.span > first + n
                write_factors(evidence, forward, backward, t, live, factors, n)
                rows = clip(group.first + (first + n - 1), len(z))
                _write_design(z, rows, centres, whitening, design, n)
            for i in range(len(sums)):
                for n in range(steps):
                    _write_terms(factors, moves[group.at + first + n - 1], i, terms, n)
                _add_products(terms, design, steps, sums[i])


@inlined
def _write_design(
    z: Floats, rows: Any, centres: Floats, whitening: Floats, design: Numbers, n: int
) -> None:
    place = len(centres) + 1
    store(design[0, n], spread(1.0, design[0, n]))
    for c in range(len(centres)):
        store(design[c + 1, n], (take(z, rows, c) - centres[c]) * whitening[c])
    for a in range(1, len(centres) + 1):
        for b in range(a, len(centres) + 1):
            store(design[place, n], design[a, n] * design[b, n])
            place += 1


@inlined
def _write_terms(factors: Numbers, matrix: Numbers, i: int, terms: Numbers, n: int) -> None:
    place = states = factors.shape[1]
    moves, leaving = matrix[i * states :], spread(0.0, terms[0, n])
    for j in range(states):
        store(terms[j, n], _resolved(factors[0, i, n] * moves[j] * factors[1, j, n]))
        leaving += terms[j, n]
    for j in range(states):
        expected = leaving * _resolved(moves[j])
        for k in range(j, states):
            store(terms[place, n], expected * _resolved(moves[k]))
            place += 1


@inlined
def _resolved(number: Any) -> Any:
    return where(probability(number) > _NEGLIGIBLE, probability(number), 0.0)


@inlined
def _add_products(terms: Numbers, design: Numbers, steps: int, sums: Floats) -> None:
    for top in range(0, len(terms), 2):
        for left in range(0, len(design), 2):
            for corner, total in enumerate(tile_product(terms, design, top, left, steps)):
                row, column = top + corner // 2, left + corner % 2
                if row < len(terms) and column < len(design):
                    sums[row, column] += lane_sum(total)
