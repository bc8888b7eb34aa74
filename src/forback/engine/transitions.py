"""A chain's transition weights, and the quickest operators that apply them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Number, Numbers, Wide, any_faint
from forback.engine.lanes import REGISTER, WIDTH
from forback.engine.memory import Scratch, aligned_empty
from forback.engine.operators import (
    MOST_PADDING,
    AllArrivals,
    Arrivals,
    Dense,
    ListedArrivals,
    Operator,
    Small,
    Sparse,
)
from forback.engine.patterns import Pattern

_MOST_SMALL = 8  # each size is compiled on its own
_FEWEST_LISTED = 32  # states; with fewer, a whole matrix costs next to nothing


class Transitions:
    """Non-negative weights: (K, K), or one for each entry of a pattern. See also `varying.py`."""

    varies = False
    columns = 0
    """The values that a block keeps of them for each step."""

    def __init__(self, given: Floats, pattern: Pattern | None = None) -> None:
        self.states: int = len(given) if pattern is None else pattern.states
        self._given, self._pattern = given, pattern
        self._prepared: dict[Any, Any] = {}

    def part(self, first: int, stop: int) -> "Transitions":
        """Those for the moves that leave some rows."""
        return self

    def weigh(self, task: Any, number: type[Number], scratch: Scratch) -> tuple[Any, bool]:
        """What a block keeps of them, and whether any weight is faint."""
        return None, self.has_faint_weight

    @cached_property
    def matrices(self) -> Floats:
        """(n, K, K), where n is 1 unless they vary."""
        return (self._given if self._pattern is None else self._pattern.dense(self._given))[None]

    @cached_property
    def pattern(self) -> Pattern:
        """The moves that ever have weight."""
        return Pattern.of(self._given != 0) if self._pattern is None else self._pattern

    @cached_property
    def weights(self) -> Floats:
        """(n, entries): `matrices` at the pattern's entries."""
        if self._given.ndim == 1:
            return self._given[None]
        flat, pattern = self.matrices.reshape(-1, self.states**2), self.pattern
        if len(pattern) == self.states**2:
            return flat
        return flat.take(pattern.sources * self.states + pattern.targets, axis=1)

    @cached_property
    def _count(self) -> int:
        """The products that one step needs."""
        return int(np.count_nonzero(self._given))

    @cached_property
    def is_sparse(self) -> bool:
        return self.states > _FEWEST_LISTED and 4 * self._count < self.states**2

    @cached_property
    def has_faint_weight(self) -> bool:
        return any_faint(self._given)

    @cached_property
    def is_one_way(self) -> bool:
        """As for a pattern. It affects only the speed."""
        return self._count < self.states**2 and self.pattern.is_one_way

    @cached_property
    def lone_cost(self) -> float:
        """Roughly the nanoseconds that a step of a lone piece takes, with its evidence."""
        dense = self.states**2 * min(max(self.states / 3000, 1 / 40), 1 / 8)  # it outgrows caches
        return 10 + 1.3 * self.states + min(dense, self._count / (8 if self._is_banded else 2))

    @cached_property
    def lane_cost(self) -> float:
        """The same for each piece in a full group."""
        return 1 + 1.2 * self.states + min(self.states**2, 3 * self._count) / 50

    @cached_property
    def _is_banded(self) -> bool:
        """Whether enough moves lie along diagonals for a lone piece to fill its lanes with them."""
        few = 2 * self._count < self.states**2
        return few and 2 * len(self.pattern.runs(False, WIDTH)[1]) < self._count

    def pushed(self, probs: Floats, rows: slice) -> Floats:
        """The plain probabilities at some rows, each moved on by the step that leaves its row."""
        moves = self.pattern.sparse(self.weights[0]) if self.is_sparse else self.matrices[0]
        return np.asarray(probs @ moves)

    def listed(self, number: type[Number]) -> Numbers:
        """`weights` as numbers."""
        return self._once(("listed", number), lambda: number.array(self.weights))

    def arrivals(self, number: type[Number]) -> Arrivals:
        return self._once(("arrivals", number), lambda: self._arrivals(number))

    def operator(self, number: type[Number], width: int, backward: bool) -> Operator:
        """The quickest operator for this arithmetic and number of lanes."""
        key = number, width, backward
        return self._prepared.get(key) or self._once(key, lambda: self._operator(*key))

    def _once(self, key: Any, build: Callable[[], Any]) -> Any:
        if key not in self._prepared:
            self._prepared[key] = build()
        return self._prepared[key]

    def _arrivals(self, number: type[Number]) -> Any:
        if not self.is_sparse:
            return AllArrivals(number.array(self.matrices[0].T.reshape(1, -1)), 1, self.states)
        bounds, sources, entries = self.pattern.runs(False, 1)
        weights = number.array(np.append(self.weights, 0)[np.append(entries, -1)])
        return ListedArrivals(bounds[None], np.append(sources, 0)[None], weights[None])

    def _operator(self, number: type[Number], width: int, backward: bool) -> Operator:
        states = self.states
        # Eight registers of sums hide the latency of a multiply-add; a wide sum takes two.
        columns = min(8 * REGISTER // width, MOST_PADDING) // len(number.parts)
        if width == 1 and states <= columns // 2:
            columns = max(columns // 2, min(columns, 2 * _MOST_SMALL))
        if states <= min(columns, _MOST_SMALL) and (number is not Wide or width == 1):
            size = states if width > 1 else 1 << (states - 1).bit_length()  # a whole register
            return Small(self._panels(number, backward, size, size))
        run = WIDTH if width == 1 and self._is_banded else 1
        # Cost of a listed weight, in units of one in a panel.
        listed_cost = (1.2 if number is Wide else 3) * (REGISTER if width * run == 1 else 1)
        if listed_cost * self._count < states * -(-states // columns) * columns:
            bounds, sources, entries = self.pattern.runs(backward, run)
            weights = in_runs(np.append(self.weights, 0)[entries], number)
            return Sparse(weights, bounds.astype(np.uintp), sources)
        return Dense(self._panels(number, backward, WIDTH // width, columns))

    def _panels(self, number: type[Number], backward: bool, rows: int, columns: int) -> Numbers:
        states = self.states
        padded = np.zeros((states + -states % rows, states + -states % columns))
        padded[:states, :states] = self.matrices[0].T if backward else self.matrices[0]
        return in_runs(padded.reshape(len(padded), -1, columns).transpose(1, 0, 2), number)


def in_runs(weights: Floats, number: type[Number]) -> Numbers:
    """Numbers that have the last axis of `weights` in their lanes."""
    runs = aligned_empty(weights.shape[:-1], number.dtype(weights.shape[-1]))
    for name, part in zip(number.parts, number.parts_of(weights), strict=True):
        runs[name] = part
    return runs
