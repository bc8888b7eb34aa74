"""Which moves a chain allows, and the layouts that kernels need of them."""

import functools
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers


class Pattern:
    """Moves listed by source and then by target, as in a CSR matrix. An *entry* is a place in that
    list, and -1 stands for a move that is not in it."""

    def __init__(self, states: int, sources: Integers, targets: Integers) -> None:
        self.states = states
        self.sources, self.targets = sources.astype(np.int64), targets.astype(np.int64)
        self._runs: dict[tuple[bool, int], tuple[Integers, Integers, Integers]] = {}

    @staticmethod
    def of(allowed: NDArray[np.bool_]) -> "Pattern":
        return _pattern_of(np.packbits(allowed).tobytes(), len(allowed))

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def bounds(self) -> Integers:
        """(K + 1,): where each source's entries begin."""
        return np.searchsorted(self.sources, np.arange(self.states + 1))

    def dense(self, values: Floats) -> Floats:
        """The (K, K) matrix that has a value for each entry."""
        matrix = np.zeros((self.states, self.states))
        matrix[self.sources, self.targets] = values
        return matrix

    def sparse(self, values: Floats) -> Any:
        from scipy.sparse import csr_array  # slow to import, and seldom needed

        return csr_array((values, self.targets, self.bounds), (self.states,) * 2, copy=True)

    @cached_property
    def is_one_way(self) -> bool:
        """Whether some state cannot be reached from some other, as in a left-to-right chain."""
        return not all(_reaches_all(*self.runs(backward, 1)[:2]) for backward in (False, True))

    def runs(self, backward: bool, length: int) -> tuple[Integers, Integers, Integers]:
        """The moves into each run of so many states, in stretches along the matrix's diagonals.

        Returns where each run's stretches begin, each stretch's first source, which may lie off the
        matrix, and its (n, length) entries. Every run has at least one stretch.
        """
        if (backward, length) not in self._runs:
            sources, targets = (self.sources, self.targets)[:: -1 if backward else 1]
            count, room = -(-self.states // length), self.states + length
            runs, lanes = np.divmod(targets, length)
            unreached = np.flatnonzero(np.bincount(runs, minlength=count) == 0)
            keys = np.r_[runs * room + sources - lanes, unreached * room] + length
            keys, stretches = np.unique(keys, return_inverse=True)
            entries = np.full((len(keys), length), -1)
            entries[stretches[: len(self)], lanes] = np.arange(len(self))
            bounds = np.searchsorted(keys // room, np.arange(count + 1))
            self._runs[backward, length] = bounds, keys % room - length, entries
        return self._runs[backward, length]

    @cached_property
    def tiles(self) -> Integers:
        """For each 2 x 2 tile that holds a move: its top, its left, and its four entries."""
        (rows, down), (columns, across) = np.divmod(self.sources, 2), np.divmod(self.targets, 2)
        keys, places = np.unique(rows * self.states + columns, return_inverse=True)
        tiles = np.full((len(keys), 6), -1)
        tiles[:, 0], tiles[:, 1] = 2 * (keys // self.states), 2 * (keys % self.states)
        tiles[places, 2 + 2 * down + across] = np.arange(len(self))
        return tiles


@functools.lru_cache(8)  # training asks again at every step
def _pattern_of(packed: bytes, states: int) -> Pattern:
    allowed = np.unpackbits(np.frombuffer(packed, np.uint8), count=states * states)
    return Pattern(states, *np.divmod(np.flatnonzero(allowed), states))


def _reaches_all(bounds: Integers, neighbours: Integers) -> bool:
    edges, lists, reached, waiting = bounds.tolist(), neighbours.tolist(), {0}, [0]
    for state in waiting:
        waiting += (new := set(lists[edges[state] : edges[state + 1]]) - reached)
        reached |= new
    return len(reached) == len(bounds) - 1
