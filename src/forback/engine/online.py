"""The numbers that a stream keeps: its message, and a window of its latest steps."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine import inference, short
from forback.engine.arithmetic import Floats, Numbers, Scaled, Wide
from forback.engine.lanes import Lanes
from forback.engine.lookup import Lookup
from forback.engine.memory import require_memory
from forback.engine.problem import SUM_PRODUCT, Chain, Problem
from forback.engine.solving import Solver
from forback.engine.stepping import Step, make_step
from forback.engine.varying import Stepwise
from forback.engine.windows import WindowProducts, as_floats, products_pay, swept_windows

_NO_WEIGHT = Wide.array(np.zeros(1))


class Online:
    """Step t lies in slot t % n of the rings `rows`, `filtered` and `moves`.

    Where `moves` is an argument, it is None or has the matrix into each row.
    """

    def __init__(self, chain: Chain, score: Any, columns: int, lag: int) -> None:
        self.chain, self.lag, self._score = chain, lag, score
        states, self._varies = chain.states, chain.transitions.varies
        # The window, the step before it, and a slot to write before a step is known to be possible.
        slots = max(lag, 1) + 2 if lag or self._varies or chain.end is not None else 0
        size = 8 * slots * (columns + 2 * states + self._varies * states**2)
        require_memory(size, f"a window of {lag:,} steps", "choose a shorter lag")
        self.rows = np.zeros((slots, columns))
        self.filtered = np.empty((slots, states), Wide.dtype())
        self.filtered[:] = _NO_WEIGHT
        self.moves = np.zeros((slots, states, states)) if self._varies else None
        self.message = chain.start.row(Wide).copy()
        """P(the next state | the steps so far). Transitions that vary have yet to be applied."""
        self.steps, self.total, self.lost = 0, 0.0, 0.0
        pay = products_pay(chain.transitions, lag)
        self._products = WindowProducts(chain.transitions, lag) if pay else None

        self.x = np.zeros(columns)
        """The encoded observation for `step`."""
        self._tabled = isinstance(score, Lookup)
        self._logs = self.x[None] if score is None else np.empty((1, states))
        self._lanes = self.x[None].view(Lanes.dtype()), self._logs.view(Lanes.dtype())
        self._logs = score.logs if self._tabled else self._logs
        self._steps: list[Step] = []
        self._shape, self._none = (1, states), np.empty((0, states))
        self.can_step = not self._varies and (pay or not lag)

    def step(self, code: int = 0) -> Floats | None:
        """Take in `x`, or a code if there is a lookup. None, with no change, if it fails."""
        if self._score is not None and not self._tabled:
            self._score(*self._lanes)
        steps, out = self.steps, np.empty(self._shape)
        slot = steps % slots if (slots := len(self.rows)) else 0
        total = (self._steps or self._compiled(Scaled))[0](code, slot, out)
        if total != total:
            total = self._compiled(Wide)[1](code, slot, out)
        if not -math.inf < total < math.inf:
            return None
        self._count(1, total)
        if slots:
            self.rows[slot] = code if self._tabled else self.x
            if self._products is not None:
                self._products.advance(self.filtered, 0, steps, 1, None, out)
        return out if steps >= self.lag else self._none

    def _compiled(self, number: type[Scaled | Wide]) -> list[Step]:
        if len(self._steps) <= (number is Wide):
            arrays = self.message, self._logs, self.filtered
            self._steps.append(make_step(self.chain.transitions, number, *arrays))
        return self._steps

    def _count(self, steps: int, log_likelihood: float) -> None:
        term = log_likelihood - self.lost  # Kahan's sum, or an endless stream would drift
        total = self.total + term
        self.lost = (total - self.total) - term if total > -math.inf else 0.0
        self.steps, self.total = self.steps + steps, total

    def problem(self, data: NDArray[Any], moves: Floats | None) -> Problem:
        """For the next rows. If they are possible, pass what `filter` makes of it to `accept`."""
        # With no move after the last row, its message is the filtered one.
        onward = None if moves is None else Stepwise(moves[1:], rest=len(data) - 1)
        return self._problem(data, onward, self.predicted(moves))

    def predicted(self, moves: Floats | None) -> Numbers:
        """The message at the next step."""
        return self.message if moves is None or not self.steps else self._moved(self.message, moves)

    def filter(self, problem: Problem) -> tuple[tuple[NDArray[Any], Numbers], Floats]:
        dtype = self.filtered.dtype if len(self.filtered) else float
        if found := short.resumed(problem, dtype):
            return found
        solver = Solver(problem, exits=True)
        out = np.empty((problem.rows, self.chain.states), dtype)
        inference.write_beliefs(solver, False, out)
        return (out, solver.exit(backward=False)), solver.log_likelihoods()

    def accept(
        self, data: NDArray[Any], moves: Any, filtered: NDArray[Any], exit: Numbers, total: float
    ) -> Floats:
        """Return the rows that become final."""
        final = self._smoothed(data, moves, filtered) if len(self.rows) else filtered
        if slots := len(self.rows):
            places = np.arange(self.steps, self.steps + len(data))[-slots:] % slots
            self.rows[places], self.filtered[places] = data[-slots:], filtered[-slots:]
            if self.moves is not None:
                self.moves[places] = moves[-slots:]
        self.message[:] = exit
        self._count(len(data), total)
        return final

    def _smoothed(self, data: NDArray[Any], moves: Any, filtered: Numbers) -> Floats:
        if not self.lag:
            return as_floats(filtered)
        first = max(self.steps - self.lag, 0)
        if not (count := max(self.steps + len(data) - self.lag - first, 0)) and not self._products:
            return self._none
        if self._products is not None:
            out = np.empty((count, self.chain.states))
            filtered = self._from(self.steps - 1, filtered)
            self._products.advance(filtered, self.steps - 1, self.steps, len(data), moves, out)
            return out
        data = np.concatenate([self.since(first, self.rows), data])
        filtered = self._from(first, filtered)
        if moves is not None:
            moves = np.concatenate([self.since(first, self.moves), moves])[1:]
        return swept_windows(self._problem(data, moves, None), filtered[:count], self.lag)

    def _from(self, first: int, filtered: Numbers) -> Numbers:
        """These rows after those of the window. Plain floats copy far faster than records."""
        parts = self.since(first, self.filtered).view(float), filtered.view(float)
        return np.concatenate(parts).view(filtered.dtype)

    def window(self, first: int) -> Problem:
        """The steps from `first` on, given those before."""
        moves = None if self.moves is None else self.since(first, self.moves)
        before = self.filtered[None, (first - 1) % len(self.filtered)]
        entry = self._moved(before, moves) if first else None
        return self._problem(
            self.since(first, self.rows), None if moves is None else moves[1:], entry
        )

    def since(self, first: int, ring: Any) -> NDArray[Any]:
        return np.asarray(ring[np.arange(first, self.steps) % len(ring)])

    def rebuild(self) -> None:
        """Bring the products up to date with rings that were filled from outside."""
        if self._products is not None:
            first = max(self.steps - self.lag, 0)
            moves = None if self.moves is None else self.since(first, self.moves)
            unused = np.empty((self.steps - first, self.chain.states))
            self._products.advance(self.filtered, 0, first, len(unused), moves, unused)

    def _problem(self, data: NDArray[Any], onward: Any, entry: Numbers | None) -> Problem:
        chain = self.chain if onward is None else self.chain.with_moves(onward)
        bounds = np.zeros(1, np.int64), np.array([len(data)])
        return Problem(chain, data, self._score, *bounds, SUM_PRODUCT, True, entry)

    def _moved(self, filtered: Numbers, moves: Floats | None) -> Numbers:
        chain = self.chain if moves is None else self.chain.with_moves(moves[:1])
        unseen = Problem.unobserved(chain, np.ones(1, np.int64), open_ended=True, resume=filtered)
        return Solver(unseen, exits=True).carry(backward=False)
