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
from forback.plot.colours import colours
from forback.plot.columns import Column
from forback.plot.observed import Observed
from forback.plot.timeline import Timeline
from forback.plot.traces import trace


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
        shade(ax, timeline.edges, observed.probs)
        trace(ax, column, timeline)
        if column.kind in ("count", "number") and not observed.pixels.reduced:
            _levels(ax, column, timeline.edges, observed.probs)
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
    image[:, 3] = 0.3 * probs.max(axis=1) ** 2
    across = ax.get_xaxis_transform()
    limits = ax.dataLim.frozen()
    ax.pcolormesh(edges, [0, 1], image[None], transform=across, rasterized=True, zorder=0)
    ax.dataLim.set(limits)  # the mesh would count as data from 0 to 1
    ax.use_sticky_edges = False


def _levels(ax: Axes, column: Column, edges: Floats, probs: Floats) -> None:
    """The mean of the most probable state, which tells states apart without their colours."""
    best = probs.argmax(axis=1)
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    if len(starts) > 80:
        return
    with suppress(ValueError, NotImplementedError):  # not every family has means
        levels, tints = column.means()[best[starts]], colours(probs.shape[1])[best[starts]]
        ax.hlines(levels, edges[starts], edges[np.r_[starts[1:], -1]], tints, lw=2, zorder=1.5)
