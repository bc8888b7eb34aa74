"""Tell from a table's first rows what each column is for, and which family suits it."""

import math
import re

import numpy as np
import polars as pl

from forback.engine.arithmetic import Floats
from forback.io.cells import folded
from forback.io.dates import times_of
from forback.io.tables import Table

_ROWS = 5000
_IDENTIFIER = re.compile(
    r"(.* )?(id|key|uuid)|(track|tag|user|subject|event)id|index|unnamed: 0|subject|participant|"
    r"patient|animal|individual|series|sequence|seq|session|track|record|name|chrom|chromosome"
)
_CALENDAR = re.compile(r"month|day|week|quarter|hour|minute")
_TIME = re.compile(
    rf"(.* )?(year|date|time|timestamp|datetime|elapsed|epoch)( .*)?|{_CALENDAR.pattern}|t|ts|yr|"
    r"secs?|seconds?|period|step|frame|trial|row|no|pos|position|jahr|datum|fecha"
)
_COUNT = re.compile(r"n|(n|num|number) .*|(.* )?(counts?|cases|events)( .*)?")
_ANGLE = re.compile(r"(.* )?(angle|heading|turn|bearing|direction)s?( .*)?")
_DISTANCE = re.compile(r"(.* )?(step|length|speed|distance)s?( .*)?")

MARKERS = "a date", "a time", "an identifier", "a sequence's name"
"""What a column is if it says where a row belongs, and not what was observed."""


def purposes(table: Table) -> dict[str, str]:
    """For each column one of `MARKERS`, or "numbers", "text" or "empty"."""
    return {key: _purpose(table, key) for key in table.keys}


def _words(table: Table, key: str) -> str:
    return folded(re.sub(r"(?<=[a-z])(?=I[Dd]$)|[-.]", " ", table.names[key]))


def _purpose(table: Table, key: str) -> str:
    kind, name = table.kind(key), _words(table, key)
    if kind in ("date", "blank"):
        return "a date" if kind == "date" else "empty"
    cells = table.head[key].head(_ROWS).drop_nulls()
    runs, distinct = cells.rle().len(), cells.n_unique()
    grouped = runs == distinct and 1 < distinct <= len(cells) / 5
    identifier = "a sequence's name" if 1 < distinct <= len(cells) / 2 else "an identifier"
    if kind == "text":
        if _IDENTIFIER.fullmatch(name) or (distinct == len(cells) > 10 and len(table.keys) > 1):
            return identifier
        return "a sequence's name" if grouped and len(table.keys) > 1 else "text"
    values = _sample(table, key)
    steps, whole = np.diff(values), (values == values.round()).all()
    # A clock that starts again for each sequence still makes the same step most of the time.
    regular = len(steps) and (usual := np.median(steps)) and np.isclose(steps, usual).mean() >= 0.5
    if _TIME.fullmatch(name) and (_CALENDAR.fullmatch(name) or regular or abs(_trend(steps)) > 0.6):
        return "a time"
    if _IDENTIFIER.fullmatch(name) and whole:
        return identifier
    even = len(steps) > 3 and regular and np.allclose(steps, steps[0])
    if even or (len(steps) > (10 if whole else 30) and (steps > 0).all()):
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


def clocks(table: Table, purposes: dict[str, str]) -> list[str]:
    """The columns that tell the order of time, the surest first. A bare counter does not."""
    named = [k for k, p in purposes.items() if p == "a time" and _TIME.fullmatch(_words(table, k))]
    return [key for key, purpose in purposes.items() if purpose == "a date"] + named


def runs_backwards(table: Table, keys: list[str], by: list[str]) -> bool | None:
    """By the first of these columns that changes from row to row. None if none can be read."""
    head = table.head.head(_ROWS).drop_nulls(keys[0])
    head = head.sort(by, maintain_order=True) if by else head
    signs, read = np.zeros(max(len(head) - 1, 0)), False
    for key in keys:
        if (times := times_of(head[key])) is None and head[key].str.contains(r"^\d{4}").all():
            times = head[key].rank("dense")  # such as 1954Q3
        if times is not None:
            steps = np.nan_to_num(np.diff(times.to_physical().cast(pl.Float64).to_numpy()))
            signs, read = np.where(signs == 0, np.sign(steps), signs), True
    for key in by:
        signs *= (head[key][1:] == head[key][:-1]).fill_null(False).to_numpy()
    return bool(_trend(signs) < -0.8 and (signs < 0).sum() > 1) if read else None


def families(table: Table, keys: list[str]) -> dict[str, tuple[str, str]]:
    """For each column a family, and the reason."""
    found = {key: _family(table, key) for key in keys}
    if any(family == "vonmises" for family, _ in found.values()):
        for key in keys:
            named = _DISTANCE.fullmatch(_words(table, key))
            if named and found[key][0] == "gaussian" and (_sample(table, key) >= 0).all():
                found[key] = "gamma", "distances"
    return found


def _family(table: Table, key: str) -> tuple[str, str]:
    if table.kind(key) in ("text", "date"):
        return "categorical", "text"
    values, name = _sample(table, key), _words(table, key)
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
