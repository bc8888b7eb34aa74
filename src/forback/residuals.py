"""Pseudo-residuals: where each observation falls in its predictive law, on the normal scale."""

import numpy as np

from forback.emissions import Emissions
from forback.engine import inference
from forback.engine.arithmetic import Floats
from forback.engine.threads import in_parts
from forback.queries import Query

_VALUES_AT_ONCE = 1 << 16
_FURTHEST = 2.0**-53  # no cdf can come closer to 1


def pseudo_residuals(query: Query, family: Emissions | None, given: str) -> Floats:
    if given not in ("past", "all"):
        raise ValueError(f'given must be "past" or "all"; got {given!r}')
    if family is None:
        raise ValueError("the model has no emissions, so it has no residuals")
    from scipy.special import ndtri  # slow to import, and seldom needed

    problem, chain = query.problem, query.problem.chain
    filtered, _ = query.ask_without_end(inference.beliefs, False)
    backward = query.ask(inference.log_messages)[0][1] if given == "all" else None

    def residuals_at(rows: slice) -> Floats:
        before = slice(max(rows.start - 1, 0), rows.stop - 1)
        weights = np.empty((rows.stop - rows.start, chain.states))
        weights[rows.start == 0 :] = chain.transitions.pushed(filtered[before], before)
        low, high = problem.firsts.searchsorted((rows.start, rows.stop))
        weights[problem.firsts[low:high] - rows.start] = chain.start.values
        if backward is not None:
            with np.errstate(divide="ignore"):
                logs = np.log(weights) + backward[rows]
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        sums = np.einsum("tdk,tk->td", _shares(family, problem.data[rows].astype(float)), weights)
        levels = sums / np.einsum("tk->t", weights)[:, None]
        return np.asarray(ndtri(np.minimum(np.maximum(levels, _FURTHEST), 1 - _FURTHEST)))

    size = _VALUES_AT_ONCE // (chain.states * problem.data.shape[1]) + 1
    residuals = np.concatenate(in_parts(residuals_at, problem.rows, size))
    return query.sequences.restored(residuals[:, 0] if residuals.shape[1] == 1 else residuals)


def _shares(family: Emissions, data: Floats) -> Floats:
    """The cdf or, where a value has a probability of its own, the middle of the cdf's jump."""
    if family.continuous:
        return family.cdf_of_encoded(data)
    below = family.cdf_of_encoded(np.nextafter(data, -np.inf))
    return (family.cdf_of_encoded(data) + below) / 2
