"""Checks of the pseudo-residuals: over time, against the normal law, and for memory."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtr, ndtri

from forback.engine.arithmetic import Floats
from forback.learning import Fit
from forback.model import HMM
from forback.parameters import require_count
from forback.plot.canvas import blank, finished
from forback.plot.colours import FAINT, INK, MUTED
from forback.plot.observed import NotApplicableError, Observed
from forback.plot.pixels import Pixels, ratio
from forback.plot.timeline import Timeline
from forback.plot.traces import scatter, title
from forback.queries import Query
from forback.residuals import pseudo_residuals
from forback.sequences import read_lengths

_LIMIT = 100_000
_LAGS = 20
_Z = 1.96


def residuals(
    model: HMM | Fit,
    x: Any,
    *,
    lengths: Any = None,
    by: Any = None,
    covariates: Any = None,
    time: Any = None,
    columns: Any = None,
    limit: int = _LIMIT,
) -> Figure:
    """Each column's pseudo-residuals over time, against normal quantiles, and by autocorrelation.

    Only the first `limit` steps are checked. `time` and `columns` are as for `states`.
    """
    return draw(Observed(model, x, lengths, by, covariates, time), columns, limit)


def draw(observed: Observed, columns: Any = None, limit: int = _LIMIT) -> Figure:
    steps, shown = min(observed.steps, require_count(limit, "limit")), observed.chosen(columns)
    if not shown:
        raise NotApplicableError("the model has no emissions, so it has no residuals")
    observed.query.require_possible()
    query = _first_steps(observed, steps)
    found = _randomised(observed, query)
    if not np.isfinite(found).any():
        raise NotApplicableError("every observation is missing, so there are no residuals")
    timeline = Timeline(observed, Pixels(0, steps, query.sequences.firsts))
    owners = np.repeat(np.arange(len(query.sequences.lengths)), query.sequences.lengths)
    figure = blank(0.75 + 1.6 * len(shown))
    grid = figure.subplots(len(shown), 3, squeeze=False, sharex="col", width_ratios=[1.7, 1, 1])
    for (left, middle, right), column in zip(grid, shown, strict=True):
        values = found[:, observed.columns.index(column)]
        left.axhspan(-_Z, _Z, color=FAINT, lw=0)
        scatter(left, values, timeline)
        _quantiles(middle, np.sort(values[np.isfinite(values)]))
        _correlations(right, values, owners)
        left.set_ylabel(f"{title(column, lines=1)}\nresidual")
        middle.sharey(left)
    timeline.mark(list(grid[:, 0]), share=0.38)
    for ax, heading in zip(grid[0], ["Over time", "Quantiles", "Autocorrelation"], strict=True):
        ax.set_title(heading, fontsize="medium")
    grid[-1, 1].set_xlabel("normal quantile")
    grid[-1, 2].set_xlabel("lag")
    part = f"the first {steps:,} of {observed.steps:,} steps" * (steps < observed.steps)
    return finished(*grid.flat, notes=[observed.caveat(shown), part])


def _first_steps(observed: Observed, steps: int) -> Query:
    problem, reader = observed.query.problem, observed.model._reader
    sequences = read_lengths(np.diff(problem.firsts[problem.firsts < steps], append=steps))
    chain = problem.chain.part(0, steps - 1)
    query = Query(chain, reader.family, problem.data[:steps], sequences, reader.expected)
    query.problem.open_ended = True  # the cut is no end
    return query


class _JustBelow:
    """A family's cdf without the probability of the value itself."""

    continuous = True  # so that no jump is halved

    def __init__(self, family: Any) -> None:
        self.family = family

    def cdf_of_encoded(self, data: Floats) -> Floats:
        return self.family.cdf_of_encoded(np.nextafter(data, -np.inf))


def _randomised(observed: Observed, query: Query) -> Floats:
    """Discrete values are spread over the jumps of the cdf, which makes them exactly normal."""

    def of(family: Any) -> Floats:
        return pseudo_residuals(query, family, "past").reshape(query.problem.rows, -1)

    try:
        found = of(observed.model.emissions)
    except NotImplementedError as error:
        raise NotApplicableError(f"{error}, so it has no residuals") from None
    if any(atoms := [column.has_atoms for column in observed.columns]):
        middle, foot = (
            ndtr(found[:, atoms]),
            ndtr(of(_JustBelow(observed.model.emissions))[:, atoms]),
        )
        levels = foot + (middle - foot) * np.random.default_rng(0).uniform(0, 2, foot.shape)
        found[:, atoms] = ndtri(np.clip(levels, 2.0**-53, 1 - 2.0**-53))
    return found


def _quantiles(ax: Axes, ordered: Floats) -> None:
    if not (count := len(ordered)):
        return
    ranks = np.arange(count)
    if count > 1000:  # evenly along the axis, which keeps the tails whole
        ranks = np.unique((ndtr(np.linspace(-6, 6, 1000)) * count).astype(int))
    normal = ndtri((ranks + 0.5) / count)
    lower, upper = (ndtri(betaincinv(ranks + 1, count - ranks, level)) for level in (0.025, 0.975))
    ax.fill_between(normal, lower, upper, color=FAINT, lw=0)
    ax.plot(normal, ordered[ranks], ".", color=INK, ms=3.5, mew=0, zorder=3)
    ax.axline((0, 0), slope=1, color=MUTED, lw=0.7)


def _correlations(ax: Axes, values: Floats, owners: Any) -> None:
    """Of pairs that are both present, and in one sequence."""
    present, lags = np.isfinite(values), np.arange(1, min(_LAGS, len(values) // 2) + 1)
    centred = np.where(present, values - np.nansum(values) / max(present.sum(), 1), 0)
    pairs = [present[lag:] & present[:-lag] & (owners[lag:] == owners[:-lag]) for lag in lags]
    sums = [(centred[lag:] * centred[:-lag])[own].sum() for lag, own in enumerate(pairs, 1)]
    bound = _Z / max(present.sum(), 1) ** 0.5
    ax.axhspan(-bound, bound, color=FAINT, lw=0)
    ax.axhline(0, color=MUTED, lw=0.7)
    ax.vlines(lags, 0, ratio(np.array(sums), np.asarray(centred @ centred)), INK, lw=1.4)
    ax.set_xlim(0, len(lags) + 1)
    ax.margins(y=0.15)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
