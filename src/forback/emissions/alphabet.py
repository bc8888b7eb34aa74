"""Turn symbols into their places in an alphabet."""

from collections import Counter
from collections.abc import Hashable, Iterable, Set
from itertools import repeat
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from forback.columns import FEW_ROWS, Coded, Columns, coded, numbered, repeats_its_bytes
from forback.engine.arithmetic import Integers
from forback.engine.compiling import kernel
from forback.engine.threads import in_parts
from forback.parameters import Names, distinct, listing, plain
from forback.values import ObservationError, as_numbers, as_objects, is_missing

_UNKNOWN, _MISSING = -2, -1


def is_letter(symbol: Any) -> TypeGuard[str | bytes]:
    return isinstance(symbol, str | bytes) and len(symbol) == 1


def markers(missing: Iterable[Hashable], symbols: Names) -> Names:
    if isinstance(missing, str) and not (missing and all(map(is_letter, symbols))):
        missing = [missing]  # a word, rather than a string of letters
    return distinct(list(missing) if isinstance(missing, Set) else missing, "missing")


def first_and_last(values: Any) -> Integers:
    """The rows at which each symbol in (T, 1) data first and last occurs, in order."""
    column = values.parts[0] if isinstance(values, Columns) else values[:, 0]
    rows = np.arange(len(column))
    if len(column) > FEW_ROWS and values.dtype.kind != "T":
        cells = column.codes if isinstance(column, Coded) else column
        rows = np.union1d(numbered(cells)[1], rows[-1] - numbered(cells[::-1])[1])
    symbols, places = as_objects(np.asarray(column[rows])).tolist(), rows.tolist()
    ends = (dict(zip(symbols[::step], places[::step], strict=True)) for step in (1, -1))
    found = [row for end in ends for symbol, row in end.items() if not is_missing(symbol)]
    return np.unique(found).astype(int)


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

    def encode(self, values: Any) -> NDArray[Any]:
        """(T, 1) places, NaN where missing. Numbers that are places already pass unchecked."""
        if isinstance(values, Columns):
            return self._checked(self._of_coded(values.parts[0]), values.parts[0])
        kind, column = values.dtype.kind, values[:, 0]
        if kind in "biuf" and self._numbers_are_codes:
            return as_numbers(values)
        if values.dtype in ("S1", "=U1"):
            letters = column.view(np.uint8 if kind == "S" else np.uint32)
            codes = self._translated(letters, self._letter_codes)
        elif kind in "iu" and values.itemsize == 1:
            codes = self._of_coded(
                Coded(column.view(np.uint8), np.arange(256).astype(column.dtype))
            )
        elif len(column) > FEW_ROWS and repeats_its_bytes(column):
            codes = self._of_coded(coded(column))
        else:
            codes = self._look_up(column)
        return self._checked(codes, column)

    def _of_coded(self, column: Any) -> NDArray[Any]:
        return self._translated(column.codes, self._look_up(column.values, stop_early=False))

    def _translated(self, numbers: NDArray[Any], table: NDArray[Any]) -> NDArray[Any]:
        codes = np.empty(len(numbers), np.int8 if self._small else np.int32)
        in_parts(lambda rows: _translate(numbers[rows], table, codes[rows]), len(codes), 1 << 20)
        return codes

    def _checked(self, codes: NDArray[Any], column: Any) -> NDArray[Any]:
        lowest = codes[row := int(codes.argmin())]
        if lowest == _UNKNOWN:
            (value,) = np.asarray(column[row : row + 1])
            value = value.decode(errors="backslashreplace") if type(value) is np.bytes_ else value
            raise ObservationError(row, 0, value, self.rule)
        if lowest == _MISSING:
            codes = np.where(codes == _MISSING, np.float32(np.nan), codes)
        return codes[:, None]

    def _look_up(self, column: NDArray[Any], stop_early: bool = True) -> NDArray[Any]:
        values = as_objects(column).tolist()
        try:
            codes = np.fromiter(
                map(self._codes.get, values, repeat(_UNKNOWN)), np.int32, len(values)
            )
        except TypeError:
            usable = (self._codes.get(v) if isinstance(v, Hashable) else None for v in values)
            codes = np.array([_UNKNOWN if code is None else code for code in usable], np.int32)
        for row in (codes == _UNKNOWN).nonzero()[0].tolist():
            codes[row] = _MISSING if is_missing(values[row]) else self._other
            if stop_early and codes[row] == _UNKNOWN:
                break
        return codes


@kernel
def _translate(letters: NDArray[Any], table: NDArray[np.int32], codes: NDArray[Any]) -> None:
    for i in range(len(letters)):
        codes[i] = table[min(letters[i], len(table) - 1)]
