"""Smoothing within a budget of memory: into the caller's array, or block by block."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine import inference
from forback.engine.arithmetic import Floats
from forback.engine.legs import Budget
from forback.engine.memory import require_memory
from forback.queries import Query

_USUAL_MEMORY = 128 << 20


def blocks(query: Query, memory: Any) -> Iterator[tuple[int, Floats]]:
    if query.sequences.order is not None:
        raise ValueError("smooth_blocks needs each sequence's rows together; sort x by sequence")
    return query.smoothed_blocks(_budget(query, memory))


def into(query: Query, out: Any, memory: Any, method: Any) -> tuple[NDArray[Any], Floats]:
    """`out` or a new array, filled, and each sequence's log-likelihood."""
    problem, order = query.problem, query.sequences.order
    shape = problem.rows, problem.chain.states
    if method not in ("checkpoints", "inversion"):
        raise ValueError(f'method must be "checkpoints" or "inversion"; got {method!r}')
    budget = Budget.inverting(problem) if method == "inversion" else _budget(query, memory)
    if out is None:
        require_memory(8 * shape[0] * shape[1], "the result", "pass a numpy.memmap as out")
        out = np.empty(shape)
    elif not (isinstance(out, np.ndarray) and out.dtype.kind == "f" and out.shape == shape):
        kind = (
            f"{out.dtype} of shape {out.shape}" if isinstance(out, np.ndarray) else repr(type(out))
        )
        raise ValueError(f"out must be a NumPy array of floats with shape {shape}; got {kind}")
    elif not out.flags.writeable:
        raise ValueError('out is read-only; open a memory map with mode "r+" or "w+"')
    elif isinstance(problem.data, np.ndarray) and np.may_share_memory(out, problem.data):
        raise ValueError("out overlaps x, which is read more than once; give it its own memory")
    return out, query.ask(inference.smooth_into, out, order, budget)[1]


def _budget(query: Query, memory: Any) -> Budget:
    memory, least = _USUAL_MEMORY if memory is None else memory, 32 * query.problem.chain.states
    if not (isinstance(memory, Real) and float(memory) >= least):
        raise ValueError(
            f"memory must be in bytes, and at least {least:,} for this model; got {memory!r}"
        )
    return Budget.within(query.problem, int(min(float(memory), 2.0**60)))
