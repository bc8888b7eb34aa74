"""The last observations, and the forecast that follows them."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from forback.engine.arithmetic import Floats
from forback.forecasts import Forecast
from forback.learning import Fit
from forback.model import HMM
from forback.parameters import require_count
from forback.plot import lanes
from forback.plot.canvas import finished
from forback.plot.colours import INK, MUTED
from forback.plot.columns import Column, commonest
from forback.plot.labels import label, legend
from forback.plot.observed import Observed
from forback.plot.pixels import PIXELS, Pixels
from forback.plot.shading import panels, shade
from forback.plot.timeline import Timeline, midpoints
from forback.plot.traces import dots, title, trace

_BANDS = {0.95: "#e0e0e0", 0.8: "#c2c2c2", 0.5: "#9e9e9e"}  # grey, as colours mean states


def forecast(
    model: HMM | Fit,
    x: Any,
    steps: int,
    *,
    lengths: Any = None,
    by: Any = None,
    covariates: Any = None,
    future: Any = None,
    time: Any = None,
    columns: Any = None,
    past: int | None = None,
) -> Figure:
    """The last `past` steps of the last sequence, and the median and intervals of the next `steps`.

    `future` is as for `HMM.forecast`, and `time` and `columns` are as for `states`.
    """
    steps = require_count(steps, "steps")
    observed = Observed(model, x, lengths, by, covariates, time, ahead=steps)
    return draw(observed, steps, future, columns, past)


def draw(
    observed: Observed, steps: int, future: Any = None, columns: Any = None, past: int | None = None
) -> Figure:
    model, sequences = observed.model, observed.sequences
    ahead = model.forecast(observed.x, steps, future=future, **observed.options)
    probs = ahead.probs.reshape(-1, steps, len(model.states))[-1]
    past = max(3 * steps, 40) if past is None else require_count(past, "past")
    pixels = Pixels(
        max(observed.steps - past, sequences.firsts[-1]), observed.steps, sequences.firsts
    )
    timeline = Timeline(observed, pixels, steps)
    before = pixels.means(observed.smoothed_blocks(), len(model.states))
    kept = np.unique(np.linspace(0, steps - 1, PIXELS // 4).round().astype(int))
    ahead, edges = replace(ahead, probs=probs[kept]), timeline.future_edges[np.r_[kept, steps]]

    shown = observed.chosen(columns)
    axes = panels(observed, shown)
    fanned, unforeseen = False, []
    for ax, column in zip(axes, shown, strict=False):
        shade(ax, timeline.edges, before)
        if column.kind == "symbol":
            _symbols(ax, column, timeline, edges, ahead.probs)
            continue
        trace(ax, column, timeline)
        if (quantiles := _quantiles(column, ahead)) is None:
            unforeseen.append(title(column, lines=1))
        else:
            _fan(ax, edges, quantiles)
            fanned = True
    lanes.lanes(
        axes[-1], np.r_[timeline.edges, edges[1:]], np.r_[before, ahead.probs], model.states
    )
    for ax in axes:
        ax.axvline(edges[0], color=INK, lw=0.8, ls="--")
    timeline.mark(axes)
    if fanned:
        handles = [Line2D([], [], color=INK), *(Patch(color=c) for c in reversed(_BANDS.values()))]
        names = ["median", *(f"{level:.0%}" for level in reversed(_BANDS))]
        legend(axes[0].figure, handles, names, loc="outside upper right", ncols=4)
    count = len(sequences.lengths)
    last = "" if observed.names is None else f" ({label(observed.names[-1])})"
    without = f"no fan for {', '.join(unforeseen)}" * bool(unforeseen)
    return finished(
        *axes,
        notes=[
            f"the last of {count:,} sequences{last}" * (count > 1),
            observed.caveat(shown),
            without,
        ],
    )


def _quantiles(column: Column, ahead: Forecast) -> Floats | None:
    """(levels, steps), from the outermost band's lower edge to its upper one."""
    if column.kind == "angle":  # a circle has no lowest value to count from
        return None
    tails = (1 - np.array(list(_BANDS))) / 2
    try:
        found = replace(ahead, _emissions=column.family).quantile([*tails, 0.5, *1 - tails[::-1]])
    except (ValueError, NotImplementedError):  # a regression, or a family with no cdf
        return None
    return found.reshape(*found.shape[:2], -1)[..., column.index]


def _fan(ax: Axes, edges: Floats, quantiles: Floats) -> None:
    at = np.r_[edges[0], midpoints(edges), edges[-1]]
    quantiles = np.pad(quantiles, [(0, 0), (1, 1)], "edge")
    for band, colour in enumerate(_BANDS.values()):
        ax.fill_between(at, quantiles[band], quantiles[-1 - band], color=colour, lw=0)
    ax.plot(at, quantiles[len(_BANDS)], color=INK, lw=1.4)


def _symbols(ax: Axes, column: Column, timeline: Timeline, edges: Floats, probs: Floats) -> None:
    chances = probs @ column.symbol_probs
    shown = commonest(chances.sum(axis=0), 8)
    for row, symbol in enumerate(shown):
        lanes.filled(ax, edges, chances[:, symbol], -row - 0.44, 0.88, MUTED)
    dots(ax, column, timeline, shown)
    ax.set_ylabel(title(column))
