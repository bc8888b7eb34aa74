"""The transitions as a shaded matrix, for models with too many for a graph."""

from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from scipy.sparse import coo_array

from forback.plot.colours import INK, colours
from forback.plot.lanes import name_states

_MOST_CELLS = 250  # along a side; each must keep a pixel or two
_MOST_WRITTEN = 10
_FAINTEST = 1e-4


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
    least = 10 ** np.floor(np.log10(np.clip(moves.data.min(initial=1), _FAINTEST, 0.01)))
    greys = colormaps["Greys"].from_list("", ["#ececec", "#111111"])  # type: ignore[attr-defined]
    norm, (down, across) = LogNorm(least, 1), size * np.array(cells.shape) - 0.5
    extent = -0.5, across, down, -0.5
    image = ax.imshow(
        np.ma.masked_equal(cells, 0), greys, norm, extent=extent, interpolation="none"
    )
    if columns <= _MOST_WRITTEN:
        style: Any = {"ha": "center", "va": "center", "fontsize": "x-small"}
        for i, j, p in zip(moves.row, moves.col, moves.data, strict=True):
            text = chance(p) if p >= 0.001 else "<.001"
            ax.text(j, i, text, color="white" if norm(max(p, least)) > 0.5 else INK, **style)
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.7, format=ticker.StrMethodFormatter("{x:g}"))
    bar.set_label("probability")
    bar.ax.tick_params(labelsize="small")

    # Strips of the states' colours tie the matrix to the other figures.
    palette, thick = colours(rows)[::size], columns / 40
    ax.imshow(palette[:, None], extent=(-0.5 - 1.3 * thick, -0.5 - 0.3 * thick, down, -0.5))
    ax.imshow(palette[None], extent=(-0.5, down, down + 1.3 * thick, down + 0.3 * thick))
    ax.set(xlim=(-0.5 - 1.3 * thick, across), ylim=(down + 1.3 * thick, -0.5))
    ax.set(xlabel="to", ylabel="from")
    name_states(ax.yaxis, names[:rows], 16)
    name_states(ax.xaxis, names, 16)
    if sum(len(text.get_text()) + 1 for text in ax.get_xticklabels()) > 45:
        ax.tick_params(axis="x", labelrotation=90)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
