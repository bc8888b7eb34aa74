"""The time axis, with the boundaries between sequences."""

import datetime
import re
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import dates as _dates
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats
from forback.plot.colours import INK
from forback.plot.labels import label
from forback.plot.observed import Observed
from forback.plot.pixels import Pixels

dates: Any = _dates  # it has no annotations

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?")
_LETTERS = 84  # of small print, that fit along a full-width axis


class Timeline:
    """Where some pixels lie: at their times if those always rise, or else at their row numbers."""

    def __init__(self, observed: Observed, pixels: Pixels, ahead: int = 0) -> None:
        self.observed, self.pixels = observed, pixels
        rows = np.c_[pixels.edges[:-1], pixels.edges[1:] - 1]
        self._times = rows if observed.time is None else _parsed(observed.time[rows])
        self._dated = self._times.dtype.kind == "M"
        spans = _numbers(self._times)
        self._true = bool(np.isfinite(spans).all() and (spans[1:, 0] > spans[:-1, 1]).all())
        spans = spans if self._true else rows
        gaps = spans[1:, 0] - spans[:-1, 1]
        step = _usual(gaps)
        self.centres: Floats = spans.mean(axis=1)
        self.edges: Floats = np.r_[
            spans[0, 0] - step / 2, spans[1:, 0] - gaps / 2, spans[-1, 1] + step / 2
        ]
        self.future_edges: Floats = self.edges[-1] + step * np.arange(ahead + 1)

    def mark(self, axes: list[Axes], share: float = 1.0) -> None:
        """Label the lowest of some panels, which have this `share` of the figure's width."""
        lowest, letters = axes[-1], _LETTERS * share
        lowest.set_xlim(self.edges[0], self.future_edges[-1])
        lowest.set_xlabel(label(self.observed.time_name, int(letters * 0.8)))
        if self._true and self._dated:
            locator = dates.AutoDateLocator(minticks=3, maxticks=max(int(11 * share), 6))
            lowest.xaxis_date()
            lowest.xaxis.set_major_locator(locator)
            lowest.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self._true:
            widest = len(_number(float(f"{self.edges[-1]:.4g}")))
            lowest.xaxis.set_major_locator(_locator(self._times, min(letters / (widest + 3), 9)))
            lowest.xaxis.set_major_formatter(ticker.FuncFormatter(_number))
        else:
            lowest.set_xticks(*self._ticks(letters))
        boundaries = self.edges[self.pixels.breaks]
        for ax in axes * bool(len(boundaries)):
            width = 0.8 if len(boundaries) < 15 else 0.4
            ax.vlines(boundaries, 0, 1, INK, lw=width, transform=ax.get_xaxis_transform())

    def name_sequences(self, ax: Axes) -> None:
        """Above each sequence that is wide enough for its name."""
        names, bounds = self.observed.names, self.edges[np.r_[0, self.pixels.breaks, -1]]
        if names is None or len(names) != len(bounds) - 1:
            return
        rooms = (np.diff(bounds) / np.ptp(bounds) * _LETTERS).astype(int)
        style: Any = {"ha": "center", "va": "bottom", "fontsize": "small"}
        for name, room, middle in zip(names, rooms, midpoints(bounds), strict=True):
            if room >= min(len(str(name)), 6):
                place: Any = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points"}
                ax.annotate(label(name, max(room, 1)), (middle, 1), (0, 2), **place, **style)

    def _ticks(self, letters: float) -> tuple[list[float], list[str]]:
        """For text, and for times that start again."""
        times, rows = self._times[:, 0], self.pixels.edges[:-1]
        if self._dated:
            times = np.datetime_as_string(times, "auto")
        numeric = times.dtype.kind in "iuf"
        texts = [_number(time) if numeric else label(time, 20) for time in times]
        extent = self.future_edges[-1] - self.edges[0]
        gap = extent * (max(map(len, texts)) + 4) / letters
        ticks: list[tuple[float, str]] = []
        for part in np.split(np.arange(len(rows)), self.pixels.breaks):
            at, own = rows[part], times[part]
            if numeric and len(at) > 1 and (np.diff(own) > 0).all():
                nice = _locator(own, np.ptp(at) / gap).tick_values(own[0], own[-1])
                nice = nice[(nice >= own[0]) & (nice <= own[-1])]
                ticks += zip(np.interp(nice, own, at), map(_number, nice), strict=True)
            else:
                ticks += ((rows[i], texts[i]) for i in part)
        ticks += ((at, f"+{h}") for h, at in enumerate(midpoints(self.future_edges), 1))
        kept = ticks[:1]
        for tick in ticks:
            if tick[0] - kept[-1][0] >= gap * (0.7 if numeric else 1):
                kept.append(tick)
        return [at for at, _ in kept], [text for _, text in kept]


def midpoints(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2


def _usual(gaps: Floats) -> float:
    """The mean of the gaps, less long pauses. The median would miss weekends and short months."""
    return float(gaps[gaps <= 4 * np.median(gaps)].mean()) if len(gaps) else 1.0


def _parsed(times: NDArray[Any]) -> NDArray[Any]:
    """As dates or numbers, if they are objects or text that stand for those."""
    if times.dtype.kind == "m":
        return times
    first = times.flat[0]
    with suppress(ValueError, TypeError, AttributeError):
        if hasattr(first, "to_timestamp") and first.freqstr[0] not in "QY":
            return np.vectorize(lambda period: period.to_timestamp().to_datetime64())(times)
        if isinstance(first, datetime.datetime):  # as on the local clock
            times = np.vectorize(lambda time: time.replace(tzinfo=None), [object])(times)
        if isinstance(first, datetime.date) or all(map(_is_date, times.flat)):
            return times.astype("datetime64[us]")
        if times.dtype == object and not isinstance(first, str):
            return times.astype(float)
    return times.astype(str) if times.dtype.kind == "S" else times


def _is_date(text: Any) -> bool:
    return isinstance(text, str) and bool(_ISO_DATE.fullmatch(text))


def _numbers(times: NDArray[Any]) -> Floats:
    if times.dtype.kind == "M":
        return np.asarray(dates.date2num(times))
    return times.astype(float) if times.dtype.kind in "iuf" else np.full(times.shape, np.nan)


def _locator(times: NDArray[Any], count: float) -> ticker.MaxNLocator:
    whole = not (times % 1).any()
    return ticker.MaxNLocator(max(int(count), 1), steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)


def _number(value: float, _: Any = None) -> str:
    """Years have no comma."""
    return f"{value:,.14g}" if abs(value) >= 10_000 else f"{value:.10g}"
