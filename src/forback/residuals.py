"""Pseudo-residuals: where each observation falls in its predictive law, on the normal scale."""

import numpy as np

from forback.emissions import Emissions
from forback.engine import inference
from forback.engine.arithmetic import Floats
from forback.queries import Query

_ROWS_AT_ONCE = 1 << 14
_FURTHEST = 2.0**-53  # no cdf can come closer to 1


def pseudo_residuals(query: Query, family: Emissions | None, given: str) -> Floats:
    if given not in ("past", "all"):
        raise ValueError(f'given must be "past" or "all"; got {given!r}')
    if family is None:
        raise ValueError("the model has no emissions, so it has no residuals")
    from scipy.special import ndtri  # slow to import, and seldom needed

    problem = query.problem
    filtered, _ = query.ask_without_end(inference.beliefs, False)
    weights = np.empty_like(filtered)
    weights[1:] = problem.chain.transitions.pushed(filtered[:-1])
    weights[problem.firsts] = problem.chain.start.values
    if given == "all":
        (backward, _), _ = query.ask(inference.log_messages, True)
        with np.errstate(divide="ignore"):
            logs = np.log(weights) + backward
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)

    levels = []
    for first in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        data = problem.data[rows].astype(float)
        # Where a value has a probability of its own, this is the middle of the cdf's jump.
        shares = family.cdf_of_encoded(data) + family.cdf_of_encoded(np.nextafter(data, -np.inf))
        levels.append((shares @ weights[rows, :, None])[..., 0] / 2)
    residuals = ndtri(np.clip(np.concatenate(levels), _FURTHEST, 1 - _FURTHEST))
    return query.sequences.restored(residuals[:, 0] if residuals.shape[1] == 1 else residuals)
