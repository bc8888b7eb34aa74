"""Tell dates and times of day from other text, and read them."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product

import polars as pl

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[-+][\d:]+)?"
_DAYS = [
    r"\d{4}[-/]\d\d?([-/]\d\d?)?|\d{4}\.\d\d\.\d\d|\d\d?/\d{4}",
    r"\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d\d(\d\d)?",
    rf"(\w+,? )?(\d\d?[-. ]+{_MONTH}|{_MONTH}[- ]\d\d?,?|{_MONTH})[- ]\d\d(\d\d)?",
    r"\d{4}[- :]?[qwm]\d\d?|q[1-4][- ]\d{4}",
]
DATE = re.compile(rf"({'|'.join(_DAYS)})([ t,]+{_CLOCK}( [a-z]+)?)?|{_CLOCK}")
"""Matches lower case. It is quick, and takes more spellings than `times_of` can read."""

_ORDERS = "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"
_MONTHS = "%Y %m", "%m %Y", "%b %Y", "%B %Y"
_DAY_FORMS = [
    order.replace(" ", mark).replace("%Y", year)
    for year, order, mark in product(("%Y", "%y"), _ORDERS + _MONTHS, "-/. ")
    if not (year == "%y" and order.startswith("%Y"))
] + ["%b %d, %Y", "%B %d, %Y"]
_CLOCK_FORMS = "%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"
_TRIED = 1000


def times_of(cells: pl.Series) -> pl.Series | None:
    """The cells as numbers, dates or times of day. None unless they all read in one way."""
    if cells.dtype != pl.String:
        return cells
    cells = cells.str.strip_chars()
    if (numbers := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count():
        return numbers
    some = cells.drop_nulls().head(_TRIED)
    readings = {f: times for f in _forms_of(some[0]) if (times := _read(some, f)) is not None}
    # Read the wrong way round, as with 01/02/2024, dates jump to and fro.
    form = min(readings, key=lambda f: readings[f].to_physical().diff().abs().sum(), default=None)
    return _read(cells, form) if form or re.match(r"\d{4}-\d\d-", some[0]) else None


def _forms_of(cell: str) -> list[str]:
    """Trying a form is slow, so only those with the cell's marks are tried."""
    day, clock = re.fullmatch(r"(.*?) ?(\d+:.*)?", cell, re.DOTALL).groups("")  # type: ignore[union-attr]
    found = []
    for text, forms in (day, _DAY_FORMS), (clock, _CLOCK_FORMS):
        marks = re.sub(r"\w", "", text)
        likely = [form for form in forms if re.sub(r"%\w", "", form) == marks]
        found.append([form for form in likely if _fits(text, form)] if text else [""])
    return [" ".join(parts).strip() for parts in product(*found)]


def _fits(text: str, form: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(text, form))
    return False


def _read(cells: pl.Series, form: str | None) -> pl.Series | None:
    with suppress(pl.exceptions.PolarsError):
        return cells.str.to_time(form) if form in _CLOCK_FORMS else cells.str.to_datetime(form)
    return None
