"""The transitions as a shaded matrix, for models with too many for a graph."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from scipy.sparse import coo_array

from forback.plot.colours import INK, colours
from forback.plot.lanes import name_states

_MOST_CELLS = 250  # along a side; each must keep a pixel or two
_MOST_WRITTEN = 10
_TICKS = 0, 0.001, 0.01, 0.1, 0.5, 1


def chance(p: float) -> str:
    """Two digits of p or, near 1, of what it lacks."""
    if 0.99 < p < 1 - 1e-7:
        return f"{p:.{int(np.ceil(-np.log10(1 - p) - 1e-9)) + 1}f}".rstrip("0")
    return f"{p:.2g}" if p >= 1e-4 or not p else f"{p:.0e}".replace("e-0", "e-")


def matrix(ax: Axes, moves: coo_array, names: list[str]) -> None:
    """`names` has one for each column. A cell that stands for many moves shows the likeliest."""
    rows, columns = moves.shape
    size = -(-columns // _MOST_CELLS)
    cells = np.zeros((-(-rows // size), -(-columns // size)))
    np.maximum.at(cells, (moves.row // size, moves.col // size), moves.data)
    greys = LinearSegmentedColormap.from_list("", ["#efefef", "#111111"])
    norm, (down, across) = PowerNorm(1 / 3, 0, 1), size * np.array(cells.shape) - 0.5
    show = partial(ax.imshow, aspect="auto", interpolation="none")
    image = show(np.ma.masked_equal(cells, 0), greys, norm, extent=(-0.5, across, down, -0.5))
    if columns <= _MOST_WRITTEN:
        style: Any = {"ha": "center", "va": "center", "fontsize": "x-small"}
        for i, j, p in zip(moves.row, moves.col, moves.data, strict=True):
            ax.text(int(j), int(i), chance(p), color="white" if p > 0.15 else INK, **style)
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.7, label="probability")
    bar.set_ticks(_TICKS, labels=list(map(chance, _TICKS)), fontsize="small")

    # Strips of the states' colours tie the matrix to the other figures.
    palette, thick = colours(rows)[::size], columns / 40
    show(palette[:, None], extent=(-0.5 - 1.3 * thick, -0.5 - 0.3 * thick, down, -0.5))
    show(palette[None], extent=(-0.5, down, down + 1.3 * thick, down + 0.3 * thick))
    ax.set(xlim=(-0.5 - 1.3 * thick, across), ylim=(down + 1.3 * thick, -0.5))
    ax.set(xlabel="to", ylabel="from")
    name_states(ax.yaxis, names[:rows], 16)
    name_states(ax.xaxis, names, 16)
    if sum(len(text.get_text()) + 1 for text in ax.get_xticklabels()) > 45:
        ax.tick_params(axis="x", labelrotation=90)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
