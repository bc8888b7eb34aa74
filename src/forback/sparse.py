"""Transitions that come as a SciPy sparse matrix, and stay one."""

import sys
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats
from forback.engine.memory import require_memory
from forback.engine.patterns import Pattern
from forback.engine.transitions import Transitions
from forback.parameters import Names, row_totals


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # whoever has such a matrix has imported it
    return sparse is not None and bool(sparse.issparse(value))


def read_sparse(given: Any) -> Any:
    """A private CSR copy, with sorted entries that are all positive."""
    from scipy.sparse import coo_array

    if given.dtype.kind not in "biuf":
        raise ValueError(f"transitions must be real numbers; got {given.dtype}")
    require_memory(200 * max(given.shape), "a chain of so many states", "use fewer")
    moves = coo_array(given, dtype=float, copy=True).tocsr()  # this checks the indices
    moves.sum_duplicates()
    moves.eliminate_zeros()
    for entry in np.flatnonzero(~((moves.data > 0) & (moves.data < np.inf)))[:1]:
        place = f"{moves.indptr.searchsorted(entry, 'right') - 1}, {moves.indices[entry]}"
        raise ValueError(
            f"transitions[{place}] is {moves.data[entry]}, but a probability must be finite, and "
            "cannot be negative (nor a logarithm)"
        )
    return moves


def normalised(moves: Any, end: Floats | None, names: Names) -> tuple[Any, Floats | None]:
    """As for a dense matrix. The result is read-only."""
    counts, totals = np.diff(moves.indptr), np.empty(len(names))
    note = "" if end is None else " plus its end probability"
    for count in np.unique(counts):
        states = np.flatnonzero(counts == count)
        rows = moves.data[moves.indptr[states, None] + np.arange(count)]
        rows = np.column_stack([rows, np.zeros(len(rows)) if end is None else end[states]])
        totals[states] = row_totals(rows, "transitions", tuple(names[k] for k in states), note)[
            :, 0
        ]
    moves.data /= totals.repeat(counts)
    for part in moves.data, moves.indices, moves.indptr:
        part.flags.writeable = False
    return moves, None if end is None else end / totals


def listed(moves: Any) -> Transitions:
    """A matrix from `read_sparse`, for the engine."""
    sources = np.arange(moves.shape[0]).repeat(np.diff(moves.indptr))
    return Transitions(moves.data.copy(), Pattern(moves.shape[0], sources, moves.indices))
