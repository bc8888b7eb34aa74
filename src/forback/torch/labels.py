"""The score of what is known about the tags, and its derivatives."""

import math

import numpy as np
from torch import Tensor

from forback.engine.arithmetic import Floats, Integers
from forback.errors import ImpossibleSequenceError
from forback.torch.batches import Batch, on_host

Gradients = tuple[Floats, Floats]
"""By the rows, and by the scores."""


def subtract_known(batch: Batch, tags: Tensor, gradients: Gradients | None) -> Floats:
    """Return the log of the total weight of the paths that `tags` allows.

    Its derivatives are subtracted from `gradients`.
    """
    known, states = on_host(tags)[batch.kept], batch.states
    if known.ndim == 1:
        if known.max() >= states:
            row = int(known.argmax())
            raise ValueError(
                f"tags holds {known[row]} at {batch.place(row)}, but there are only {states} tags"
            )
        if known.min() >= 0:
            return _subtract_path(batch, known.astype(np.int64), gradients)
        known = (known[:, None] < 0) | (known[:, None] == np.arange(states))
    if not (some := known.any(axis=1)).all():
        raise ValueError(f"tags allows no tag at {batch.place(int(some.argmin()))}")
    rows = np.where(known, batch.rows, -math.inf)
    if gradients is None:
        totals = batch.log_partitions(rows)
    else:
        totals, *own = batch.with_gradients(rows)
        for whole, part in zip(gradients, own, strict=True):
            whole -= part
    if totals.min() == -math.inf:
        _require_allowed(batch, np.where(known, 0.0, -math.inf))
    return totals


def _subtract_path(batch: Batch, path: Integers, gradients: Gradients | None) -> Floats:
    rows, sources = np.arange(len(path)), np.empty_like(path)
    sources[1:], sources[batch.firsts] = path[:-1], batch.states  # the start is a row of `scores`
    moves, lasts = batch.scores[sources, path], path[batch.lasts]
    totals = np.add.reduceat(moves + batch.rows[rows, path], batch.firsts) + batch.scores[-1, lasts]
    if totals.min() == -math.inf:
        _require_allowed(batch, np.where(path[:, None] == np.arange(batch.states), 0.0, -math.inf))
    if gradients is not None:
        by_row, by_score = gradients
        by_row[rows, path] -= 1
        by_score[np.arange(len(lasts)), lasts - batch.states] -= 1
        places = (batch.owners * (batch.states + 2) + sources) * batch.states + path
        np.subtract.at(by_score.reshape(-1), places, 1.0)
    return totals


def _require_allowed(batch: Batch, known: Floats) -> None:
    """Training on tags that the constraints forbid would fill the model with NaN."""
    try:
        batch.query(known).require_possible()
    except ImpossibleSequenceError as error:
        place = batch.place(batch.firsts[error.sequence] + error.step)
        raise ValueError(
            f"tags takes a forbidden transition, start or end at {place}; correct it, or mark it "
            "as unknown with -1"
        ) from None
