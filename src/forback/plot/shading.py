"""The data shaded by state, over the probabilities of the states."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forback.display import counted
from forback.engine.arithmetic import Floats
from forback.learning import Fit
from forback.model import HMM
from forback.plot import lanes
from forback.plot.canvas import finished, stack
from forback.plot.colours import MARKERS, MOST_DISTINCT, colours
from forback.plot.columns import Column
from forback.plot.observed import Observed
from forback.plot.timeline import Timeline
from forback.plot.traces import frame, trace

_MOST_RUNS = 80


def states(
    model: HMM | Fit,
    x: Any,
    *,
    lengths: Any = None,
    by: Any = None,
    covariates: Any = None,
    time: Any = None,
    names: Any = None,
    columns: Any = None,
) -> Figure:
    """Each column shaded by its most probable state, over P(state t | all steps).

    Args:
        time: A number, date or text for each row, or the name of such a column.
        names: A label for each sequence. The default is the keys of `by`.
        columns: Which to show, by name or number. The default is the first four.
    """
    return draw(Observed(model, x, lengths, by, covariates, time, names), columns)


def draw(observed: Observed, columns: Any = None) -> Figure:
    shown, timeline = observed.chosen(columns), Timeline(observed, observed.pixels)
    axes = panels(observed, shown)
    for ax, column in zip(axes, shown, strict=False):
        _column(ax, column, timeline, observed.probs)
    lanes.lanes(axes[-1], timeline.edges, observed.probs, observed.model.states)
    timeline.mark(axes)
    timeline.name_sequences(axes[0])
    count = len(observed.sequences.lengths)
    unmarked = counted(count, "sequence") * (count > len(observed.pixels.breaks) + 1)
    return finished(*axes, notes=[observed.caveat(shown), unmarked])


def panels(observed: Observed, shown: list[Column]) -> list[Axes]:
    """One for each column, and then one for the states."""
    tall = {1: 2.2, 2: 1.5}.get(len(shown), 1.2)
    return stack([tall] * len(shown) + [lanes.height(len(observed.model.states))])


def shade(ax: Axes, edges: Floats, probs: Floats) -> None:
    """The colour of the most probable state, which pales as that grows less sure."""
    image = colours(probs.shape[1])[probs.argmax(axis=1)]
    many = probs.shape[1] > MOST_DISTINCT  # then none is ever sure, but neighbours look alike
    image[:, 3] = 0.26 * (1 if many else probs.max(axis=1) ** 2)
    across = ax.get_xaxis_transform()
    limits = ax.dataLim.frozen()
    ax.pcolormesh(edges, [0, 1], image[None], transform=across, rasterized=True, zorder=0)
    ax.dataLim.set(limits)  # the mesh would count as data from 0 to 1
    ax.use_sticky_edges = False


def _column(ax: Axes, column: Column, timeline: Timeline, probs: Floats) -> None:
    best, palette, edges = probs.argmax(axis=1), colours(probs.shape[1]), timeline.edges
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    stepwise = column.kind != "symbol" and not timeline.pixels.reduced
    if stepwise and len(starts) > max(len(best) / 3, _MOST_RUNS):
        # Shading that changes at almost every step is only stripes, so the values take the colours.
        frame(ax, column)
        for k in np.unique(best):
            marker, own = MARKERS[k % len(MARKERS)], best == k
            at, values = timeline.centres[own], column.values[own]
            ax.plot(at, values, marker, color=palette[k], ms=3.2, mew=0)
        return
    shade(ax, edges, probs)
    trace(ax, column, timeline)
    if stepwise and column.kind != "angle" and len(starts) <= _MOST_RUNS:
        with suppress(ValueError, NotImplementedError):  # not every family has means
            levels, stops = column.means()[best[starts]], np.r_[starts[1:], -1]
            ax.hlines(levels, edges[starts], edges[stops], palette[best[starts]], lw=2, zorder=1.5)
