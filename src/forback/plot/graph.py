"""The transitions as a graph."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon
from numpy.typing import ArrayLike
from scipy import sparse

from forback.learning import Fit
from forback.model import HMM
from forback.plot.canvas import WIDTH, finished, panel
from forback.plot.colours import INK, MUTED, colours
from forback.plot.labels import label, note
from forback.plot.layouts import Points, layout
from forback.plot.matrix import chance, matrix
from forback.plot.moves import Moves, moves_of
from forback.plot.observed import model_of

_MOST_NODES = 10
_MOST_ARROWS = 20
_NEGLIGIBLE = 1e-3  # of the chance to leave a state


def transitions(
    model: HMM | Fit,
    *,
    kind: Literal["auto", "graph", "matrix"] = "auto",
    at: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The probability of each move, as a graph or, if there are many, as a matrix.

    Per-step matrices are averaged. `at` gives values of the covariates, in place of their means
    for a `Fit` and of zeros for a model.
    """
    if kind not in ("auto", "graph", "matrix"):
        raise ValueError(f'kind must be "auto", "graph" or "matrix"; got {kind!r}')
    return draw(model_of(model), moves_of(model, at), kind, ax)


def draw(model: HMM, moves: Moves, kind: str = "auto", ax: Axes | None = None) -> Figure:
    names, probs = list(map(str, model.states)), sparse.coo_array(moves.matrix)
    if model.end is not None:
        names.append("end")
        probs = sparse.coo_array(sparse.hstack([probs, sparse.coo_array(model.end[:, None])]))
    moving = probs.row != probs.col
    leaving = np.bincount(probs.row, probs.data * moving)[probs.row]
    kept = probs.data > _NEGLIGIBLE * leaving
    caveats = [moves.caveat]
    if kind == "matrix" or (
        kind == "auto" and (len(names) > _MOST_NODES or (kept & moving).sum() > _MOST_ARROWS)
    ):
        ax = panel(ax, 4.6, 5.8)
        matrix(ax, probs, names)
    else:
        arrows = list(zip(probs.row[kept], probs.col[kept], probs.data[kept], strict=True))
        ax = _graph(ax, arrows, names, len(model.states))
        if (largest := probs.data[~kept].max(initial=0)) > 1e-8:
            caveats.append(f"moves of {chance(largest)} or less are not drawn")
    if any(caveats):
        note(ax, "\n".join(label(caveat, 50, 2) for caveat in caveats if caveat))
    return finished(ax)


def _graph(ax: Axes | None, arrows: list[Any], names: list[str], states: int) -> Axes:
    texts = [label(name, 11, 3) for name in names]
    longest = max(len(line) for text in texts for line in text.split("\n"))
    radius = 0.1 + 0.036 * np.hypot(max(longest, 3), 2.5 * max(text.count("\n") for text in texts))
    centres, curves, spots = layout(len(names), [(i, j) for i, j, _ in arrows], radius)

    rims = centres[:, None] + radius * np.array([1, 1j, -1, -1j])
    points = np.concatenate([rims.ravel(), *curves, spots])
    across = points.real.min() - 0.3, points.real.max() + 0.3
    up = points.imag.min() - 0.15, points.imag.max() + 0.15
    shrink = min(1, WIDTH / np.ptp(across))
    ax = panel(ax, shrink * np.ptp(up) + 0.4, max(shrink * np.ptp(across), 3.4))
    ax.set(xlim=across, ylim=up, aspect="equal")
    ax.set_axis_off()

    size = 8.5 * max(shrink, 0.6)
    style: Any = {"ha": "center", "va": "center", "color": INK, "fontsize": size}
    palette = [*colours(states), to_rgba(MUTED)]
    for k, (centre, text) in enumerate(zip(centres, texts, strict=True)):
        fill = to_rgba(palette[k], 0.26 * (k < states))
        ax.add_patch(Circle((centre.real, centre.imag), radius, fc=fill, ec=palette[k], lw=1.8))
        ax.text(centre.real, centre.imag, text, **style).set_fontsize(size + 2 * (longest < 4))
    backing = {"boxstyle": "round,pad=0.15", "fc": ax.get_facecolor(), "lw": 0}
    for (i, j, p), curve, spot in zip(arrows, curves, spots, strict=True):
        _arrow(ax, curve, 0.6 + 1.9 * p**0.5, palette[i])
        ax.text(spot.real, spot.imag, chance(p), bbox=backing if i != j else None, **style)
    return ax


def _arrow(ax: Axes, curve: Points, width: float, colour: Any) -> None:
    tip, length = curve[-1], 0.075 + 0.015 * width
    shaft = curve[: np.flatnonzero(abs(curve - tip) > length)[-1] + 1]
    neck = shaft[-1]
    head = np.array([tip, neck + 0.38j * (tip - neck), neck - 0.38j * (tip - neck)])
    ax.plot(shaft.real, shaft.imag, color=colour, lw=width)
    ax.add_patch(Polygon(np.c_[head.real, head.imag], color=colour, lw=0, zorder=2))
