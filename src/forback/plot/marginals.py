"""What a model expects of one column, over all the steps."""

import numpy as np

from forback.emissions import LinearRegression, Multinomial
from forback.engine.arithmetic import Floats
from forback.plot.columns import Column
from forback.plot.observed import NotApplicableError, Observed
from forback.plot.pixels import thinned
from forback.plot.timeline import midpoints

_MOST_ROWS = 2000


def state_shares(observed: Observed, column: Column) -> Floats:
    """(K,): each state's share of the steps at which the column is present."""
    steps = observed.pixels.present(column.values) @ observed.probs
    return steps / steps.sum()


def masses(observed: Observed, column: Column, edges: Floats) -> Floats:
    """(bins, K): the probability of being in each state with a value between each two edges."""
    family = column.family
    if isinstance(family, LinearRegression | Multinomial):
        return np.diff(_averaged_cdf(observed, column, edges), axis=0)
    try:
        cdf = family.cdf(np.repeat(edges[:, None], family.columns, axis=1))
        within = np.diff(np.reshape(cdf, (len(edges), family.columns, -1))[:, column.index], axis=0)
    except NotImplementedError as error:
        if family.columns > 1:
            raise NotApplicableError(f"{error}, so its columns have no densities") from None
        at = np.floor(midpoints(edges)) if column.kind == "count" else midpoints(edges)
        with np.errstate(all="ignore"):  # the bins may reach past what the family allows
            within = np.nan_to_num(np.exp(family.log_likelihoods(at)), posinf=0)
        within *= np.diff(edges)[:, None]
    return within * state_shares(observed, column)


def _averaged_cdf(observed: Observed, column: Column, edges: Floats) -> Floats:
    """For a law that depends on the rest of the row: its mean over a sample of the rows."""
    chosen = thinned(np.flatnonzero(np.isfinite(column.rows).all(axis=1)), _MOST_ROWS)
    if not len(chosen):
        raise NotApplicableError("no row is complete, so there are no densities")
    weights = np.concatenate(
        [
            probs[chosen[(chosen >= first) & (chosen < first + len(probs))] - first]
            for first, probs in observed.smoothed_blocks()
        ]
    )
    rows, own, cdf = column.rows[chosen].astype(float), column.index, []
    for edge in np.floor(edges) if column.kind == "count" else edges:
        if isinstance(column.family, Multinomial):  # keep each row's total
            rows[:, own - 1] += rows[:, own] - edge
        rows[:, own] = edge
        cdf.append((column.family.cdf_of_encoded(rows)[:, own] * weights).mean(axis=0))
    return np.array(cdf)
