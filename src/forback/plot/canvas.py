"""Figures that need neither pyplot nor a display."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forback.plot.labels import find_fonts

WIDTH = 7.0  # inches, about that of a journal's page
_SHARP = 192  # dots an inch: two for each pixel of a web page


class Plot(Figure):
    """A figure that shows itself in a notebook, and in a window when asked."""

    def show(self, warn: bool = True) -> None:
        """Open a window, and wait until it is closed."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            pyplot.figure(FigureClass=lambda *_, **__: self)  # type: ignore[arg-type]
        pyplot.show()

    def draw(self, renderer: Any) -> None:
        with _quietly():
            super().draw(renderer)

    def get_tightbbox(self, *arguments: Any, **options: Any) -> Any:
        with _quietly():
            return super().get_tightbbox(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return png(self), {"width": css_width(self)}


@contextmanager
def _quietly() -> Iterator[None]:
    """A letter that no font has shows as a box, which says as much as a warning for each."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def png(figure: Figure) -> bytes:
    figure.savefig(image := BytesIO(), format="png", dpi=_SHARP, metadata={"Software": None})
    return image.getvalue()


def css_width(figure: Figure) -> int:
    return round(figure.get_figwidth() * _SHARP / 2)


def blank(height: float, width: float = WIDTH) -> Plot:
    return Plot((width, height), dpi=150, layout="constrained")


def panel(ax: Axes | None, height: float, width: float) -> Axes:
    """The caller's axes, or else those of a new figure."""
    return blank(height, width).subplots() if ax is None else ax


def stack(heights: Sequence[float]) -> list[Axes]:
    """Panels of so many inches, one above another, on one time axis."""
    figure = blank(sum(heights) + 0.7)
    grid = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    return list(grid[:, 0])


def finished(*axes: Axes, notes: Sequence[str] = ()) -> Figure:
    """Give some panels the common look, with any notes on the whole, and return their figure."""
    figure: Any = axes[0].figure.figure  # the first may be a subfigure
    if any(notes) and isinstance(figure, Plot):
        text = "; ".join(filter(None, notes))
        figure.supxlabel(text, x=0.99, ha="right", fontsize="small", alpha=0.75)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize="small")
        for axis in ax.xaxis, ax.yaxis:
            axis.get_offset_text().set_fontsize("small")
    if isinstance(figure, Plot):
        figure.align_ylabels(axes)
    for owner in [figure] if isinstance(figure, Plot) else axes:
        find_fonts(owner)
    return figure
