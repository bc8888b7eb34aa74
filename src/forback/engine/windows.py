"""Fixed-lag smoothing: P(state t | steps up to t + lag), from the filtered probabilities."""

from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Numbers, Wide, probability, reciprocal, zero
from forback.engine.blocks import carry_each
from forback.engine.compiling import Variants, inlined, kernel
from forback.engine.lanes import WIDTH, Lanes
from forback.engine.memory import aligned_empty
from forback.engine.operators import MOST_PADDING
from forback.engine.pieces import lone_task
from forback.engine.posteriors import write_probs
from forback.engine.problem import Problem
from forback.engine.threads import in_parts
from forback.engine.tracing import lane_sum, load_run, minimum, spread, store, store_run, where
from forback.engine.transitions import Transitions, in_runs

_NEGLIGIBLE = 1e-150  # smaller probabilities would lead to subnormal products, which are slow
_FEW_STATES = 32
_SHORTEST_PART = 4096
_MOST_KEPT = 1 << 27  # values


def swept_windows(problem: Problem, filtered: Numbers, lag: int) -> Floats:
    """For each row of `filtered`, by a backward sweep over the `lag` rows of data after it."""
    count, states = filtered.shape
    flat = problem.chain.flat.row(Wide).repeat(count, axis=0)
    backward, out = carry_each(problem, np.arange(count), lag, True, flat), np.empty(filtered.shape)
    work = np.empty((3, states + MOST_PADDING), filtered.dtype)
    write_probs(lone_task(0, 0, count, False).groups, backward, filtered, backward[:0], out, work)
    return out


def as_floats(filtered: Numbers) -> Floats:
    """What `swept_windows` gives for a lag of 0."""
    numbers, out = filtered.reshape(-1), np.empty(filtered.size)
    in_parts(lambda part: _write_floats(numbers[part], out[part]), len(out), 1 << 16)
    return out.reshape(filtered.shape)


@kernel
def _write_floats(numbers: Numbers, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = probability(numbers[i])


def products_pay(transitions: Transitions, lag: int) -> bool:
    """Whether `WindowProducts` are quicker than `swept_windows`, and fit in memory."""
    states = transitions.states
    quicker = states <= _FEW_STATES or states**3 / 10 < lag * transitions.lane_cost
    return quicker and 0 < lag * states**2 <= _MOST_KEPT


class WindowProducts:
    """Smooths at a cost of two K x K products a step, whatever the lag.

    The matrices P(state t | state t + 1, steps up to t) take the newest filtered row back through
    the window. They are stochastic, so their products need no scaling and no inverse. The window is
    split at a pivot: `back` is the product of those after it, and fronts[t] that of those from t up
    to it. Once the fronts are used up, the pivot moves to the newest step.
    """

    def __init__(self, transitions: Transitions, lag: int) -> None:
        self._states, self._lag = transitions.states, lag
        self._arrays = self._new_arrays()
        self._fixed = None if transitions.varies else _in_lanes(transitions.matrices)

    def _new_arrays(self) -> tuple[Numbers, Numbers, Numbers]:
        states, columns = self._states, self._states + -self._states % WIDTH
        arrays = aligned_empty(((self._lag + 1) * states + 3, columns), Lanes.dtype())
        arrays.view(float)[:] = 0
        fronts = arrays[states + 3 :].reshape(self._lag, states, columns)
        return fronts, arrays[3 : states + 3], arrays[:3]

    def advance(
        self, filtered: Numbers, offset: int, first: int, count: int, moves: Any, out: Floats
    ) -> None:
        """Take in `count` steps from `first` on, and write the rows that become final.

        Step u is row (u - offset) of `filtered`, which may wrap around. If the transitions vary,
        `moves` has the matrix into each new step.
        """
        if count == 1 and moves is None:
            _advance(None, *self._arrays, filtered, offset, first, count, self._fixed, out)
            return

        def take_part(part: slice) -> Any:
            """A later part sets out a window early, on arrays of its own."""
            arrays, early = self._arrays, max(part.start - self._lag, 0)
            matrices: Any = self._fixed if moves is None else _in_lanes(moves[early : part.stop])
            written = out[max(part.start - (count - len(out)), 0) :]
            if part.start:
                arrays, unused = self._new_arrays(), np.empty((self._lag, self._states))
                _advance(
                    None, *arrays, filtered, offset, first + early, self._lag, matrices, unused
                )
                matrices = matrices if moves is None else matrices[self._lag :]
            steps = first + part.start, part.stop - part.start
            _advance(None, *arrays, filtered, offset, *steps, matrices, written)
            return arrays if part.stop == count else None

        if count:
            self._arrays = in_parts(take_part, count, max(_SHORTEST_PART, 16 * self._lag))[-1]


def _in_lanes(matrices: Floats) -> Numbers:
    padded = np.zeros((*matrices.shape[:2], matrices.shape[2] + -matrices.shape[2] % WIDTH))
    padded[..., : matrices.shape[2]] = matrices
    return in_runs(padded.reshape(*matrices.shape[:2], -1, WIDTH), Wide)


@Variants
@kernel
def _advance(
    fronts: Numbers,
    back: Numbers,
    vectors: Numbers,
    filtered: Numbers,
    offset: int,
    first: int,
    count: int,
    moves: Numbers,
    out: Floats,
) -> None:
    (lag, states, _), blank, written = fronts.shape, spread(0.0, moves[0, 0, 0]), 0
    newest, at_pivot, spare = vectors[0], vectors[1], vectors[2]
    for step in range(first, first + count):
        slot, row = step % lag, (step - offset) % len(filtered)
        if step:
            matrix = moves[minimum(step - first, len(moves) - 1)]
            _reverse(filtered[row - 1], matrix, fronts[slot - 1])
        if slot:
            _multiply(back, fronts[slot - 1], spare, blank)
        else:
            for t in range(lag - 2, -1, -1):
                _multiply(fronts[t], fronts[t + 1], spare, blank)
            for i in range(states):
                for j in range(states):
                    store(back[i, j], 1.0 if i == j else 0.0)
        if step >= lag:
            for k in range(states):
                store(newest[k], _resolved(probability(filtered[row, k])))
            for k in range(states):
                store(at_pivot[k], _resolved(_dot(back[k], newest, blank)))
            for k in range(states):
                out[written, k] = _dot(fronts[slot, k], at_pivot, blank)
            written += 1


@inlined
def _reverse(filtered: Numbers, moves: Numbers, out: Numbers) -> None:
    """out[i, j] = P(state i | the next state is j), by Bayes' rule in wide numbers."""
    for run in range(moves.shape[1]):
        predicted = zero(moves[0, 0])
        for i in range(len(moves)):
            predicted += filtered[i] * moves[i, run]
        scale = reciprocal(predicted)
        for i in range(len(moves)):
            share = probability(filtered[i] * moves[i, run] * scale)
            store_run(out[i, run * WIDTH], _resolved(share))


@inlined
def _multiply(left: Numbers, right: Numbers, spare: Numbers, blank: Any) -> None:
    """left = left @ right."""
    for i in range(len(left)):
        for j in range(0, len(spare), WIDTH):
            total = blank
            for k in range(len(right)):
                total += left[i, k] * load_run(right[k, j], blank)
            store_run(spare[j], _resolved(total))
        for j in range(0, len(spare), WIDTH):
            store_run(left[i, j], load_run(spare[j], blank))


@inlined
def _dot(row: Numbers, vector: Numbers, blank: Any) -> Any:
    total = blank
    for j in range(0, len(row), WIDTH):
        total += load_run(row[j], blank) * load_run(vector[j], blank)
    return lane_sum(total)


@inlined
def _resolved(probs: Any) -> Any:
    return where(probs > _NEGLIGIBLE, probs, 0.0)
