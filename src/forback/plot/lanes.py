"""The probabilities of the states along a time axis, each state in a row of its own."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from forback.display import state_title
from forback.engine.arithmetic import Floats
from forback.parameters import Names
from forback.plot.colours import FAINT, colours
from forback.plot.labels import label

_MOST_FILLED = 12  # states; the rows of more are too thin, and show probability as depth of colour
_MOST_NAMED = 32
_MOST_ROWS = 200


def height(states: int) -> float:
    """In inches."""
    return 0.3 + min(0.3 * states, 1.0 + 0.11 * states, 4.2 if states <= _MOST_NAMED else 2.8)


def lanes(ax: Axes, edges: Floats, probs: Floats, states: Names) -> None:
    count, palette = len(states), colours(len(states))
    if count <= _MOST_FILLED:
        for k in range(count):
            filled(ax, edges, probs[:, k], k + 0.44, -0.88, palette[k])
    else:
        starts = np.unique(np.linspace(0, count, _MOST_ROWS, endpoint=False).astype(int))
        image = np.repeat(palette[starts, None], len(probs), axis=1)
        pooled = np.add.reduceat(probs, starts, axis=1).T
        image[..., 3] = np.clip(pooled / pooled.max(), 0, 1) ** 0.5
        ax.pcolormesh(edges, np.r_[starts, count] - 0.5, image, rasterized=True)
    ax.set(ylim=(count - 0.5, -0.5), ylabel="probability")
    name_states(ax.yaxis, [state_title(name) for name in states])
    ax.tick_params(axis="y", length=0)


def filled(ax: Axes, edges: Floats, probs: Floats, base: float, full: float, colour: Any) -> None:
    """A row that is filled from `base`, by `full` where the probability is 1."""
    tops = base + full * np.r_[probs, probs[-1]]
    ax.fill_between(edges[[0, -1]], base, base + full, color=FAINT, alpha=0.3, lw=0)
    ax.fill_between(edges, base, tops, color=colour, lw=0, step="post")


def name_states(axis: Axis, names: list[str], width: int = 22) -> None:
    """Every state if there is room, or else some at round numbers."""
    shown = np.arange(len(names))
    if len(names) > _MOST_NAMED:
        round_numbers = ticker.MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, len(names))
        shown = np.intersect1d(shown, round_numbers).astype(int)
    axis.set_ticks(shown, [label(names[k], width) for k in shown])
