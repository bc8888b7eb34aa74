"""One column of observations along a time axis."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from forback.engine.arithmetic import Floats, Integers
from forback.plot.colours import INK, MUTED
from forback.plot.columns import Column, commonest
from forback.plot.labels import label
from forback.plot.pixels import ratio, thinned
from forback.plot.timeline import Timeline

_MOST_DOTTED = 150  # steps
_MOST_SPELLED = 50
_MOST_SYMBOLS = 8


def title(column: Column, width: int = 16, lines: int = 2) -> str:
    name = f"column {column.name}" if isinstance(column.name, int) else column.name
    return label(name, width, lines)


def scale(axis: Axis, column: Column, logarithmic: bool) -> None:
    """Ticks that suit the kind of the column."""
    if logarithmic:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(ticker.NullFormatter())
    elif column.kind == "angle":
        names = "\N{MINUS SIGN}π", "\N{MINUS SIGN}π/2", "0", "π/2", "π"
        axis.set_ticks(np.linspace(-np.pi, np.pi, 5), names)
    elif column.kind == "count":
        axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def frame(ax: Axes, column: Column) -> None:
    ax.set_ylabel(title(column))
    scale(ax.yaxis, column, column.skewed and column.sample.min() > 0)


def trace(ax: Axes, column: Column, timeline: Timeline) -> None:
    frame(ax, column)
    if column.kind == "symbol":
        _symbols(ax, column, timeline)
    elif column.kind == "angle":  # a line would cross the panel at each turn past pi
        scatter(ax, column.values, timeline)
    else:
        _line(ax, column.values, timeline)


def scatter(ax: Axes, values: Floats, timeline: Timeline) -> None:
    """The values as dots, or a sample of them if they would make a blot."""
    pixels = timeline.pixels
    rows = pixels.rows.start + thinned(np.flatnonzero(np.isfinite(values[pixels.rows])), 3000)
    at = timeline.centres[pixels.edges.searchsorted(rows, "right") - 1]
    size = 4.5 if len(rows) < 300 else 3.2 if len(rows) < 1000 else 2
    ax.plot(at, values[rows], ".", color=INK, ms=size, mew=0)


def _line(ax: Axes, values: Floats, timeline: Timeline) -> None:
    """The values or, if they outnumber the pixels, their range and their mean in each."""
    pixels = timeline.pixels
    at = pixels.broken(timeline.centres)
    least, mean, most = map(pixels.broken, pixels.envelope(values))
    if pixels.reduced:
        if pixels.sizes.max() <= 50:  # this is how a line through them all would look
            ax.fill_between(at, least, most, color=INK, lw=0.3)
            return
        ax.fill_between(at, least, most, color=MUTED, alpha=0.4, lw=0)
    present = np.r_[False, np.isfinite(mean), False]
    few = len(pixels) <= _MOST_DOTTED
    dotted = present[1:-1] & (few | ~(present[2:] | present[:-2]))  # a lone value makes no line
    width = 0.9 if few else 0.5 if pixels.reduced else 0.7
    ax.plot(at, mean, ".-", color=INK, lw=width, ms=3.5, markevery=dotted.tolist())


def dots(ax: Axes, column: Column, timeline: Timeline, shown: Integers) -> None:
    """A row for each of the `shown` symbols, from the top down, with a dot where it occurs."""
    pixels = timeline.pixels
    at, rows = np.nonzero([column.tally(part)[shown] for part in pixels.split(column.values)])
    ax.plot(timeline.centres[at], -rows, ".", color=INK, ms=5 if len(pixels) < 80 else 3)
    _name_rows(ax, column, shown)


def _name_rows(ax: Axes, column: Column, shown: Integers) -> None:
    ax.set_yticks(-np.arange(len(shown)), [label(column.symbols[m], 16) for m in shown])
    ax.set_ylim(0.5 - len(shown), 0.5)
    ax.tick_params(axis="y", length=0)


def _symbols(ax: Axes, column: Column, timeline: Timeline) -> None:
    pixels, counts = timeline.pixels, column.tally(column.values)
    if len(pixels) <= _MOST_SPELLED and np.count_nonzero(counts) > _MOST_SYMBOLS:
        for at, code in zip(timeline.centres, column.values, strict=True):
            word = label(column.symbols[int(code)], 18) if code == code else ""
            ax.text(at, 0.5, word, rotation=90, ha="center", va="center", fontsize="small")
        ax.set(yticks=[], ylim=(0, 1))
    elif len(pixels) <= _MOST_DOTTED:
        dots(ax, column, timeline, commonest(counts, _MOST_SYMBOLS))
    else:
        _composition(ax, column, timeline, commonest(counts, _MOST_SYMBOLS - 2))


def _composition(ax: Axes, column: Column, timeline: Timeline, shown: Integers) -> None:
    """Each symbol's share of a rolling window, in a row of its own on a common scale."""
    pixels = timeline.pixels
    size = pixels.sizes.mean()
    reach = round(np.clip(pixels.sizes.sum() / 120, 10, 10_000) / size)  # pixels to either side
    counts = np.array([column.tally(part)[shown] for part in pixels.split(column.values)])
    wholes = pixels.rolling(pixels.present(column.values), reach)
    shares = pixels.broken(ratio(pixels.rolling(counts, reach), wholes[:, None]))
    at, window = pixels.broken(timeline.centres), (2 * reach + 1) * size
    over = f"in {float(f'{window:.2g}'):,.0f} steps"
    if len(column.symbols) == 2:
        ax.plot(at, shares[:, 1], color=INK, lw=0.9)
        ax.set_ylabel(f"{title(column, lines=1)}\nshare of {label(column.symbols[1], 10)}\n{over}")
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        return
    known = np.nan_to_num(shares, nan=0) if np.isnan(shares).all() else shares
    least, most = np.nanmin(known), np.nanmax(known)
    heights = 0.9 * ((shares - least) / (most - least or 1) - 0.5)
    ax.plot(at, heights - np.arange(len(shown)), color=INK, lw=0.8)
    for row in range(1, len(shown)):
        ax.axhline(0.5 - row, color="white", lw=1)
    _name_rows(ax, column, shown)
    ax.set_ylabel(f"{title(column, lines=1)}\nshare {over}")
    side = ax.secondary_yaxis("right")
    side.set_ticks([-0.45, 0.45], [f"{share:.1%}" for share in (least, most)])
    side.spines["right"].set_bounds(-0.45, 0.45)
    side.tick_params(labelsize="small")
