"""Tell from a table's first rows what each column is for, and which family suits it."""

import math
import re
from contextlib import suppress

import numpy as np
import polars as pl

from forback.engine.arithmetic import Floats
from forback.io.cells import folded
from forback.io.tables import Table

_ROWS = 5000
_IDENTIFIER = re.compile(
    r"(.* )?(id|index|key|uuid)|unnamed: 0|subject|participant|patient|animal|individual|series|"
    r"sequence|seq|session|track|record|name|chrom|chromosome"
)
_TIME = re.compile(
    r"(.* )?(year|date|time|timestamp|datetime)( .*)?|t|yr|month|day|week|quarter|hour|period|"
    r"step|frame|trial|row|no|pos|position|jahr|datum|fecha"
)
_CALENDAR = re.compile(r"month|day|week|quarter|hour|minute")
_COUNT = re.compile(r"n|(n|num|number) .*|(.* )?(counts?|cases|events)( .*)?")
_ANGLE = re.compile(r"(.* )?(angle|heading|turn|bearing|direction)s?( .*)?")
_DISTANCE = re.compile(r"(.* )?(step|length|speed|distance)s?( .*)?")
_DATE_FORMATS = None, "%m/%d/%Y", "%d %b %Y", "%b %d, %Y"

MARKERS = "a date", "a time", "an identifier", "a sequence's name"
"""What a column is if it says where a row belongs, and not what was observed."""


def purposes(table: Table) -> dict[str, str]:
    """For each column one of `MARKERS`, or "numbers", "text" or "empty"."""
    found = {key: _purpose(table, key) for key in table.keys}
    if not {"numbers", "text"} & set(found.values()):  # something must have been observed
        last = next((k for k in reversed(found) if found[k] not in ("empty", "a date")), None)
        if last is not None:
            found[last] = "numbers" if table.kind(last) == "number" else "text"
    return found


def _purpose(table: Table, key: str) -> str:
    kind, name = table.kind(key), folded(re.sub(r"(?<=[a-z])I[Dd]$", " id", table.names[key]))
    if kind in ("date", "blank"):
        return "a date" if kind == "date" else "empty"
    cells = table.head[key].head(_ROWS).drop_nulls()
    runs, distinct = cells.rle().len(), cells.n_unique()
    grouped = runs == distinct and 1 < distinct <= len(cells) / 5
    if kind == "text":
        unique = distinct == len(cells) > 10
        if _IDENTIFIER.fullmatch(name) or (unique and len(table.keys) > 1):
            return "a sequence's name" if 1 < distinct <= len(cells) / 2 else "an identifier"
        return "a sequence's name" if grouped and len(table.keys) > 1 else "text"
    values = _sample(table, key)
    steps = np.diff(values)
    if _TIME.fullmatch(name) and (_CALENDAR.fullmatch(name) or abs(_trend(steps)) > 0.6):
        return "a time"
    if _IDENTIFIER.fullmatch(name):
        return "a sequence's name" if 1 < distinct <= len(cells) / 2 else "an identifier"
    whole, even = (values == values.round()).all(), len(steps) > 3 and np.allclose(steps, steps[0])
    if (even and steps[0]) or (whole and len(steps) > 10 and (steps > 0).all()):
        return "a time"
    return "a sequence's name" if grouped and whole and distinct > 2 else "numbers"


def _sample(table: Table, key: str) -> Floats:
    """The numbers among the first rows. What else is there is refused once the column is read."""
    cells = table.head[key].head(_ROWS)
    if cells.dtype == pl.String:
        cells = table.cells.lenient(cells)
    values = cells.cast(pl.Float64).to_numpy()
    return values[np.isfinite(values)]


def _trend(steps: Floats) -> float:
    """1 if all changes are rises, and -1 if all are falls. With no change there is no doubt."""
    return float(np.sign(steps[steps != 0]).mean()) if steps.any() else 1.0


def times_of(cells: pl.Series) -> pl.Series | None:
    """The cells as numbers or dates, if they all are."""
    if cells.dtype != pl.String:
        return cells
    cells = cells.str.strip_chars()
    if not (numbers := cells.cast(pl.Float64, strict=False)).has_nulls():
        return numbers
    for form in _DATE_FORMATS:
        with suppress(pl.exceptions.PolarsError):
            return cells.str.to_datetime(form)
    return None


def runs_backwards(table: Table, key: str) -> bool:
    cells = table.head[key].head(_ROWS).drop_nulls()
    times = times_of(cells.head(-1))  # the last may be a total's
    if times is None and cells.str.contains(r"^\d{4}").all():
        times = cells.rank("dense")  # such as 1954Q3
    return times is not None and _trend(np.diff(times.to_physical().cast(float).to_numpy())) < -0.8


def families(table: Table, keys: list[str]) -> dict[str, tuple[str, str]]:
    """For each column a family, and the reason."""
    found = {key: _family(table, key) for key in keys}
    if any(family == "vonmises" for family, _ in found.values()):
        for key in keys:
            named = _DISTANCE.fullmatch(folded(table.names[key]))
            if named and found[key][0] == "gaussian" and (_sample(table, key) >= 0).all():
                found[key] = "gamma", "distances"
    return found


def _family(table: Table, key: str) -> tuple[str, str]:
    if table.kind(key) in ("text", "date"):
        return "categorical", "text"
    values, name = _sample(table, key), folded(table.names[key])
    if not len(values):
        return "gaussian", "numbers"
    if np.isin(values, (0, 1)).all():
        return "bernoulli", "0 or 1"
    # A measurement that was rounded, such as a pulse, stays far from zero.
    near_zero = _COUNT.fullmatch(name) or values.min() <= min(2 * values.std(), 20)
    if near_zero and (values == values.round()).all() and values.min() >= 0:
        # Between neighbours of one Poisson state, half of these are under 0.45.
        jumps = np.diff(values, prepend=values[0]) ** 2 / (values + np.roll(values, 1) + 1)
        spread = np.median(jumps) > 2
        return ("negativebinomial", "widely spread counts") if spread else ("poisson", "counts")
    if _ANGLE.fullmatch(name) and np.abs(values).max() <= math.tau + 0.01:
        return "vonmises", "angles in radians"
    return "gaussian", "numbers"
