"""Read a column of cells as numbers or as words, however they were typed."""

import re
import unicodedata
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forback.io.dates import DATE
from forback.io.options import Options

NO_WORD = "", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"
NO_NUMBER = *(word.lower() for word in NO_WORD), "n.a.", "none", "missing", ".", "-", "--", "?"

_NUMBER = re.compile(r"\(?[-+]?((\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)[-)]?")
_CURRENCY = r" ?[$€£¥] ?| ?%$"

_THOUSANDS = r"^[-+]?[1-9]\d{{0,2}}([{0}' ]\d{{3}})+({1}\d*)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_TRUTHS = {"true": "1", "false": "0"}


def folded(name: object) -> str:
    """What is left of a name without its case, its spacing and its way of writing accents."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def composed(words: pl.Series) -> pl.Series:
    """With each accent written in one way. That is slow, and ASCII has none."""
    is_ascii = words.str.len_bytes().sum() == words.str.len_chars().sum()
    return words if is_ascii else words.str.normalize("NFC")


def kind_of(cell: str) -> str:
    """ "blank", "missing", "date", "number" or "text"."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-").lower()
    if cell in NO_NUMBER:
        return "missing" if cell else "blank"
    if DATE.fullmatch(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(re.sub(_CURRENCY, "", cell)) or cell in _TRUTHS else "text"


Refuse = Callable[[int, str], NoReturn]
"""Takes a cell's place in its column, and the end of a sentence that begins with its value."""


class Cells:
    """It keeps to one decimal mark for a whole table, from the first cell that shows which."""

    def __init__(self, options: Options, likely_comma: bool) -> None:
        self.decimal, self._missing, self._likely_comma = (
            options.decimal,
            options.missing,
            likely_comma,
        )

    def words(self, cells: pl.Series, symbols: tuple[str, ...] = ()) -> pl.Series:
        """Null where missing. A spelling of that is a word if it is among the `symbols`."""
        words = composed(cells.cast(pl.String).str.strip_chars())
        gaps = [word for word in (*NO_WORD, *self._missing) if word not in symbols]
        return words.set(words.is_in(gaps).fill_null(False), None)

    def numbers(self, cells: pl.Series, refuse: Refuse) -> NDArray[np.float64]:
        """NaN where missing."""
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            values = cells.cast(pl.Float64)
        else:
            values = self._parsed(cells.cast(pl.String), refuse)
        numbers = values.to_numpy()
        codes = (
            pl.Series(self._missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        )
        return np.where(np.isin(numbers, codes), np.nan, numbers) if len(codes) else numbers

    def _parsed(self, cells: pl.Series, refuse: Refuse) -> pl.Series:
        if self.decimal is None:
            self.learn(cells, refuse)
        if self.decimal == ",":
            return self._cleaned(cells, refuse)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return values
        odd = (values.is_null() & cells.is_not_null()).arg_true()
        return values.scatter(odd, self._cleaned(cells[odd], lambda i, why: refuse(odd[i], why)))

    def learn(self, cells: pl.Series, refuse: Refuse | None = None) -> None:
        """Take the decimal mark from these cells. If they leave it in doubt, `refuse` one."""
        if not cells.str.contains("[.,]").any():
            return
        text = _tidied(cells)
        doubtful = text.str.contains(_EITHER)
        for mark, other in ".,", ",.":
            plain = rf"^[-+]?\d*[{mark}]\d+(e[-+]?\d+)?$"
            telling = text.str.contains(f"{plain}|{_THOUSANDS.format(other, f'[{mark}]')}")
            if self.decimal is None and (telling & ~doubtful & text.str.contains("[.,]")).any():
                self.decimal = mark
        if self.decimal is None and refuse is not None and doubtful.any():
            commas = doubtful & text.str.contains(",")
            if commas.any() or self._likely_comma:
                cure = "its mark could be for decimals or for thousands; pass --decimal . or ,"
                refuse(int((commas if commas.any() else doubtful).arg_true()[0]), cure)
            self.decimal = "."

    def lenient(self, cells: pl.Series) -> pl.Series:
        """Null for any cell that is no number."""
        return self._cleaned(cells, None)

    def _cleaned(self, cells: pl.Series, refuse: Refuse | None) -> pl.Series:
        mark, other = (",", ".") if self.decimal == "," else (".", ",")
        text = _tidied(cells).replace(_TRUTHS)
        gaps = text.is_in([*NO_NUMBER, *(word.lower() for word in self._missing)]).fill_null(True)
        grouped = text.str.contains(_THOUSANDS.format(other, f"[{mark}]")).fill_null(False)
        text = text.str.replace_all(f"[{other}' ]", "").zip_with(grouped, text)
        values = text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
        clashes = text.str.contains(other, literal=True)
        if refuse is not None and (wrong := (values.is_null() | clashes) & ~gaps).any():
            place = wrong.arg_true()[0]
            if kind_of(cells[place]) == "number" and clashes[place]:
                refuse(place, f"other numbers there have {mark!r} as their decimal mark")
            refuse(place, "that is no number; correct it, empty it, or list it in --missing")
        percent = cells.str.contains(r"%\s*$").fill_null(False)
        return (values / 100).zip_with(percent, values).set(gaps, None)


def _tidied(cells: pl.Series) -> pl.Series:
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = text.str.replace_all("[\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}]", "-")
    text = text.str.replace_all(_CURRENCY, "")
    return text.str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-${1}${2}")  # as accountants do
