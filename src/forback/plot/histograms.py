"""The fitted densities over a histogram of the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from forback.display import counted, state_title
from forback.engine.arithmetic import Floats
from forback.learning import Fit
from forback.model import HMM
from forback.plot.bins import bin_edges
from forback.plot.canvas import WIDTH, blank, finished
from forback.plot.colours import FAINT, INK, MOST_DISTINCT, colours, dashes
from forback.plot.columns import Column, commonest
from forback.plot.labels import label, legend, note
from forback.plot.marginals import masses, state_shares
from forback.plot.observed import NotApplicableError, Observed
from forback.plot.timeline import midpoints
from forback.plot.traces import scale, title

_MOST_PANELS = 6
_MOST_SYMBOLS = 16


def densities(
    model: HMM | Fit,
    x: Any,
    *,
    lengths: Any = None,
    by: Any = None,
    covariates: Any = None,
    columns: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """A histogram of each column, under each state's density times its share of the steps.

    `columns` picks some by name or number, in place of the first six. `ax` takes just one.
    """
    return draw(Observed(model, x, lengths, by, covariates), columns, ax)


def draw(observed: Observed, columns: Any = None, ax: Axes | None = None) -> Figure:
    if observed.model.emissions is None:
        raise NotApplicableError("the model has no emissions, so it has no densities")
    shown = [column for column in observed.chosen(columns, _MOST_PANELS) if len(column.sample)]
    if not shown:
        raise NotApplicableError("every observation is missing, so there is no histogram")
    if ax is not None and len(shown) > 1:
        raise ValueError(f"ax holds one column of these {len(shown)}; pick it with columns=...")
    axes = _grid(len(shown)) if ax is None else [ax]
    for own, column in zip(axes, shown, strict=True):
        (_bars if column.kind == "symbol" else _curves)(own, observed, column)
        own.set_xlabel(title(column, 36))
    key = _key(observed, curves=any(column.kind != "symbol" for column in shown))
    if ax is None:
        legend(axes[0].figure, *key, loc="outside right upper", handlelength=2.4)
    else:
        legend(ax, *key, handlelength=2.4)
    return finished(*axes, notes=[observed.caveat(shown) * (ax is None)])


def _grid(count: int) -> list[Axes]:
    across = min(count, 2)
    down = -(-count // across)
    figure = blank(3.0 if count == 1 else 0.5 + 2.1 * down, WIDTH - 0.8 * (count == 1))
    return [figure.add_subplot(down, across, place + 1) for place in range(count)]


def _key(observed: Observed, curves: bool) -> tuple[list[Any], list[str]]:
    states = observed.model.states
    palette = colours(len(states))
    named = np.unique(np.linspace(0, len(states) - 1, MOST_DISTINCT).round().astype(int))
    handles: list[Any] = [Patch(color=FAINT), *[Line2D([], [], color=INK, lw=1.1)] * curves]
    handles += (
        Line2D([], [], **_pen(k, palette)) if curves else Patch(color=tuple(palette[k]))
        for k in named
    )
    names = (label(state_title(states[k]), 16, 2) for k in named)
    return handles, ["data", *["all states"] * curves, *names]


def _pen(state: int, palette: Floats) -> dict[str, Any]:
    if len(palette) > MOST_DISTINCT:
        return {"color": palette[state], "lw": 0.9}
    return {"color": palette[state], "lw": 1.7, "ls": dashes(state)}


def _bars(ax: Axes, observed: Observed, column: Column) -> None:
    """Each symbol's frequency, beside a stack of the states' parts in its probability."""
    counts = column.tally(column.values)
    shown = commonest(counts, _MOST_SYMBOLS)
    parts = state_shares(observed, column)[:, None] * column.symbol_probs[:, shown]
    at, palette = np.arange(len(shown)), colours(len(parts))
    ax.bar(at - 0.19, counts[shown] / counts.sum(), 0.36, color=FAINT)
    seams = 0.6 * (len(parts) <= MOST_DISTINCT)
    for place, stacked in zip(at, parts.T, strict=True):
        spans = np.c_[stacked.cumsum() - stacked, stacked][visible := stacked > 1e-4 * parts.max()]
        style: Any = {"color": palette[visible], "edgecolor": "white", "lw": seams}
        ax.bar(place + 0.19, spans[:, 1], 0.36, spans[:, 0], **style)
    names = [label(column.symbols[m], 14) for m in shown]
    crowded = len(names) * max(map(len, names)) > (50 if len(observed.columns) == 1 else 24)
    ax.set_xticks(at, names, rotation=90 * crowded)
    ax.set(ylabel="probability", ylim=(0, None))
    if len(shown) < len(counts):
        note(ax, f"the commonest {len(shown)} of {len(counts):,} symbols")


def _curves(ax: Axes, observed: Observed, column: Column) -> None:
    values, logarithmic = column.values, column.skewed
    edges = bin_edges(column)
    width: Any = np.log10 if logarithmic else np.asarray
    counts, total = np.histogram(values, edges)[0], np.count_nonzero(values == values)
    bars = counts / total / np.diff(width(edges))
    ax.stairs(bars, edges, fill=True, color=FAINT)

    grid = edges
    if column.kind != "count":
        grid = (np.geomspace if logarithmic else np.linspace)(edges[0], edges[-1], 400)
    at = midpoints(grid)
    heights = masses(observed, column, grid) / np.diff(width(grid))[:, None]
    palette, overall = colours(heights.shape[1]), heights.sum(axis=1)
    for k in np.flatnonzero(heights.max(axis=0) > 1e-4 * heights.max()).tolist():
        ax.plot(at, heights[:, k], **_pen(k, palette))
    ax.plot(
        at, overall, ".-" if column.kind == "count" else "-", color=INK, lw=1.1, ms=4, zorder=1.9
    )

    scale(ax.xaxis, column, logarithmic)
    ax.set_xlim(edges[0], edges[-1])
    tallest = bars.max() or overall.max() or 1
    ax.set_ylim(0, 1.06 * np.clip(overall.max(), tallest, 2 * tallest))  # a spike would flatten all
    unit = "probability" if column.kind == "count" else "density" + " per decade" * logarithmic
    ax.set_ylabel(unit)
    zeros, remarks = 0, []
    if column.has_zero_mass:
        zeros = int((values == 0).sum())
        fitted = masses(observed, column, np.array([-1.0, 0.0])).sum()
        remarks.append(f"zeros: {zeros / total:.1%} (fitted {fitted:.1%})")
    if beyond := int(total - counts.sum() - zeros):
        remarks.append(f"{counted(beyond, 'outlier')} not shown")
    note(ax, "\n".join(remarks))
