"""The transitions as a graph."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from forback.learning import Fit
from forback.model import HMM
from forback.plot.canvas import WIDTH, finished, panel
from forback.plot.colours import INK, MUTED, colours
from forback.plot.labels import label, note
from forback.plot.matrix import chance, matrix
from forback.plot.moves import Moves, moves_of
from forback.plot.observed import model_of

Points = NDArray[np.complex128]
"""Places in the plane, in inches at full size."""

_MOST_NODES = 10
_MOST_ARROWS = 20
_NEGLIGIBLE = 1e-3  # of the chance to leave a state
_LOOP = 0.17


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
        ax = panel(ax, 4.8, 5.8)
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
    count, pairs = len(names), {(i, j) for i, j, _ in arrows if i != j}
    in_line = count < 3 or all(abs(j - i) == 1 for i, j in pairs)
    in_line |= count > 3 and all(0 < j - i < 3 for i, j in pairs)
    texts = [label(name, 11, 3) for name in names]
    longest = max(
        max(len(line), 2.5 * text.count("\n") + 2) for text in texts for line in text.split("\n")
    )
    radius = max(0.22, 0.1 + 0.036 * longest)
    if in_line:
        centres = np.arange(count) * (2 * radius + (1.1 if count < 4 else 0.55)) + 0j
        outward = np.full(count, 1j)
    else:
        outward = np.exp(
            1j
            * (
                np.pi / 2
                + np.pi / count * 2 * (count == 3)
                + np.pi / count * (count > 3)
                - 2 * np.pi * np.arange(count) / count
            )
        )
        side = 2 * radius + (1.25 if count < 4 else 1.7 if count < 6 else 1.1)
        centres = outward * side / (2 * np.sin(np.pi / count))

    curves, spots = [], []
    for i, j, _ in arrows:
        if i == j:
            curves.append(_loop(centres[i], outward[i], radius))
            reach = radius + 1.6 * _LOOP + 0.11 + 0.12 * abs(outward[i].real)
            spots.append(centres[i] + outward[i] * reach)
        else:
            bend = -0.4 if in_line and abs(i - j) > 1 else 0.16 * ((j, i) in pairs)
            curves.append(
                _arc(centres[i], centres[j], radius, bend / (1 + 0.5 * (count > 3 and not in_line)))
            )
            spots.append(np.nan)
    spots = _clear_spots(curves, spots)

    rims = centres[:, None] + radius * np.array([1, 1j, -1, -1j])
    everything = np.concatenate([rims.ravel(), *curves, spots])
    low, high = (complex(f(everything.real), f(everything.imag)) for f in (np.min, np.max))
    low, high = low - (0.3 + 0.15j), high + (0.3 + 0.15j)
    shrink = min(1, WIDTH / (high - low).real)
    ax = panel(ax, shrink * (high - low).imag + 0.3, max(shrink * (high - low).real, 3.4))
    ax.set(xlim=(low.real, high.real), ylim=(low.imag, high.imag), aspect="equal")
    ax.set_axis_off()

    style: Any = {
        "ha": "center",
        "va": "center",
        "fontsize": "small" if shrink > 0.8 else "x-small",
    }
    palette = [*colours(states), to_rgba(MUTED)]
    for k, (centre, text) in enumerate(zip(centres, texts, strict=True)):
        fill = to_rgba(palette[k], 0.3 * (k < states))
        ax.add_patch(Circle((centre.real, centre.imag), radius, fc=fill, ec=palette[k], lw=1.8))
        ax.text(
            centre.real,
            centre.imag,
            text,
            **style | ({"fontsize": "medium"} if longest < 4 else {}),
        )
    backing = {"boxstyle": "round,pad=0.15", "fc": ax.get_facecolor(), "lw": 0}
    for (i, j, p), curve, spot in zip(arrows, curves, spots, strict=True):
        _arrow(ax, curve, 0.6 + 1.9 * p**0.5, palette[i])
        ax.text(
            spot.real, spot.imag, chance(p), color=INK, bbox=backing if i != j else None, **style
        )
    return ax


def _arc(start: complex, stop: complex, radius: float, bend: float) -> Points:
    """From rim to rim, bulging to the left."""
    t = np.linspace(0, 1, 200)
    points = start + (stop - start) * (t + 2j * bend * t * (1 - t))
    return points[np.minimum(abs(points - start), abs(points - stop)) > radius + 0.03]


def _loop(centre: complex, outward: complex, radius: float) -> Points:
    turn = -np.exp(-2j * np.pi * np.linspace(0, 1, 200))
    points = centre + outward * (radius + _LOOP * (0.6 + turn))
    return points[abs(points - centre) > radius + 0.03]


def _clear_spots(curves: list[Points], spots: list[Any]) -> Points:
    """For each NaN, a place near the middle of its curve that is clear of others and their labels."""
    found = np.array(spots, complex)
    for n in np.flatnonzero(np.isnan(found)):
        along = np.linspace(0.2, 0.7, 21)
        options = curves[n][(along * len(curves[n])).astype(int)]
        others = np.concatenate([[np.inf], *curves[:n], *curves[n + 1 :]])
        from_curves = abs(options[:, None] - others).min(axis=1)
        from_labels = np.nanmin(abs(options[:, None] - np.r_[np.inf, found]), axis=1)
        room = np.minimum(np.minimum(from_curves, from_labels / 2.5), 0.16)
        found[n] = options[np.argmax(room - 0.05 * abs(along - 0.475))]
    return found


def _arrow(ax: Axes, curve: Points, width: float, colour: Any) -> None:
    tip, length = curve[-1], 0.075 + 0.015 * width
    shaft = curve[: np.flatnonzero(abs(curve - tip) > length)[-1] + 1]
    neck = shaft[-1]
    head = np.array([tip, neck + 0.38j * (tip - neck), neck - 0.38j * (tip - neck)])
    ax.plot(shaft.real, shaft.imag, color=colour, lw=width)
    ax.add_patch(Polygon(np.c_[head.real, head.imag], color=colour, lw=0, zorder=2))
