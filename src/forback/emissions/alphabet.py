"""Turn symbols into their places in an alphabet."""

from collections import Counter
from collections.abc import Hashable, Iterable, Set
from itertools import repeat
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers
from forback.engine.compiling import kernel
from forback.parameters import Names, distinct, listing, plain
from forback.values import ObservationError, as_numbers, as_objects, is_missing

_UNKNOWN, _MISSING = -2, -1


def is_letter(symbol: Any) -> TypeGuard[str | bytes]:
    return isinstance(symbol, str | bytes) and len(symbol) == 1


def markers(missing: Iterable[Hashable], symbols: Names) -> Names:
    if isinstance(missing, str) and not (missing and all(map(is_letter, symbols))):
        missing = [missing]  # a word, rather than a string of letters
    return distinct(list(missing) if isinstance(missing, Set) else missing, "missing")


def first_and_last(values: NDArray[Any]) -> Integers:
    """The rows at which each symbol in (T, 1) data first and last occurs, in order."""
    column = values[:, 0].view(np.uint8) if values.dtype == "S1" else values[:, 0]
    if column.dtype.kind in "OT":
        symbols, rows = column.tolist(), range(len(column))
        ends = (dict(zip(symbols[::step], rows[::step], strict=True)) for step in (1, -1))
        return np.unique(
            [row for end in ends for s, row in end.items() if not is_missing(s)]
        ).astype(int)
    order = np.argsort(column, kind="stable")
    column = column[order]
    changes = np.r_[True, column[1:] != column[:-1], True]
    return np.sort(order[(changes[1:] | changes[:-1]) & (column == column)])


def find_symbols(values: NDArray[Any], missing: Iterable[Hashable], unknown: Hashable) -> Names:
    """The symbols in (T, 1) data, in order. A new `unknown` replaces those that occur once."""
    counts = Counter(map(_as_symbol, values[:, 0]))
    found = tuple(symbol for symbol in counts if not is_missing(symbol))
    gaps = markers(missing, found)
    pools = unknown not in (None, "missing", *found, *gaps)
    kept = [s for s in found if s not in gaps and not (pools and counts[s] == 1)]
    if pools and len(kept) == len(set(found) - set(gaps)):
        raise ValueError(
            f"unknown={unknown!r} is learnt from the symbols that occur once, but x has none; "
            'pass unknown="missing"'
        )
    if not kept:
        raise ValueError("x holds no symbols to learn from")
    kept.sort(key=lambda symbol: (0, symbol) if isinstance(symbol, Real) else (1, str(symbol)))
    return (*kept, unknown) if pools else tuple(kept)


def _as_symbol(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, float) and value.is_integer():  # a gap turns a column of codes to floats
        return int(value)
    return value.decode("latin-1") if isinstance(value, bytes) and value.isascii() else value


class Alphabet:
    """Some symbols, and further ones that mark a missing value."""

    def __init__(self, symbols: Names, missing: Names, unknown: Hashable) -> None:
        distinct((*symbols, *missing), "symbols, with missing,")
        if any(map(is_missing, symbols)):
            raise ValueError("symbols holds None or NaN, which mark missing values; rename it")
        if any(isinstance(symbol, tuple) for symbol in symbols):
            raise ValueError("symbols holds a tuple, which x would read as a sequence; use text")
        codes = {symbol: code for code, symbol in enumerate(symbols)}
        codes |= dict.fromkeys(missing, _MISSING)
        if unknown not in (None, "missing", *codes):
            raise ValueError(
                f'unknown is {unknown!r}, but must be "missing" or among {listing(symbols)}'
            )
        self._other = _UNKNOWN if unknown is None else codes.get(unknown, _MISSING)
        letters = {ord(s): code for s, code in codes.items() if is_letter(s)}
        if "" in codes:
            letters[0] = codes[""]  # as NumPy stores it
        words = (marker for marker in missing if isinstance(marker, str))
        self.letters = all(map(is_letter, (*symbols, *words)))
        """Whether a string can spell a sequence."""
        self._letter_codes = np.full(max(letters, default=0) + 2, self._other, np.int32)
        self._letter_codes[list(letters)] = list(letters.values())
        self._small = len(symbols) < 128

        # A number stands for the symbol that spells it or, if symbols are names, for a place.
        numerals = [s for s in symbols if isinstance(s, str) and s.isdecimal()]
        if len(numerals) == len(symbols) and all(s == str(int(s)) for s in numerals):
            codes = {int(numeral): codes[numeral] for numeral in numerals} | codes
        elif not any(isinstance(symbol, Real) for symbol in symbols):
            codes = {code: code for code in range(len(symbols))} | codes
        numbers = {s: code for s, code in codes.items() if isinstance(s, Real)}
        self._numbers_are_codes = unknown is None and numbers == {
            code: code for code in range(len(symbols))
        }
        self._codes = {s.encode(): c for s, c in codes.items() if isinstance(s, str)} | codes
        self.rule = (
            f"the symbols are {listing(symbols)}. Correct it, add it to the symbols, list it in "
            "Categorical(..., missing=[...]), or give a rule for all others as unknown=..."
        )

    @property
    def places(self) -> dict[Any, int]:
        return {symbol: code for symbol, code in self._codes.items() if code >= 0}

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        """(T, 1) places, NaN where missing. Numbers that are places already pass unchecked."""
        kind, column = values.dtype.kind, values[:, 0]
        if kind in "biuf" and self._numbers_are_codes:
            return as_numbers(values)
        if values.dtype in ("S1", "=U1"):
            codes = np.empty(len(column), np.int8 if self._small else np.int32)
            _translate(
                column.view(np.uint8 if kind == "S" else np.uint32), self._letter_codes, codes
            )
        elif kind in "iu" and values.itemsize == 1:
            table = self._look_up(np.arange(256).astype(column.dtype), stop_early=False)
            codes = np.empty(len(column), np.int8 if self._small else np.int32)
            _translate(column.view(np.uint8), table, codes)
        elif kind in "biuf":
            kinds = np.unique(column)
            codes = self._look_up(kinds)[np.searchsorted(kinds, column)]
        else:
            codes = self._look_up(column)
        lowest = codes[row := int(codes.argmin())]
        if lowest == _UNKNOWN:
            value = column[row].decode(errors="backslashreplace") if kind == "S" else column[row]
            raise ObservationError(row, 0, value, self.rule)
        if lowest == _MISSING:
            codes = np.where(codes == _MISSING, np.float32(np.nan), codes)
        return codes[:, None]

    def _look_up(self, column: NDArray[Any], stop_early: bool = True) -> NDArray[Any]:
        values = as_objects(column).tolist()
        try:
            codes = np.fromiter(map(self._codes.get, values, repeat(_UNKNOWN)), np.int32)
        except TypeError:
            usable = (self._codes.get(v) if isinstance(v, Hashable) else None for v in values)
            codes = np.array([_UNKNOWN if code is None else code for code in usable], np.int32)
        for row in np.flatnonzero(codes == _UNKNOWN).tolist():
            codes[row] = _MISSING if is_missing(values[row]) else self._other
            if stop_early and codes[row] == _UNKNOWN:
                break
        return codes


@kernel
def _translate(letters: NDArray[Any], table: NDArray[np.int32], codes: NDArray[Any]) -> None:
    for i in range(len(letters)):
        codes[i] = table[min(letters[i], len(table) - 1)]
