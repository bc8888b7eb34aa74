"""Turn symbols into their places in an alphabet."""

from collections.abc import Hashable
from itertools import repeat
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from forback.engine.compiling import kernel
from forback.parameters import Names, distinct, listing
from forback.values import ObservationError, as_numbers, as_objects, is_missing

_UNKNOWN, _MISSING = -2, -1


def is_letter(symbol: Any) -> TypeGuard[str | bytes]:
    return isinstance(symbol, str | bytes) and len(symbol) == 1


class Alphabet:
    """Some symbols, and further ones that mark a missing value."""

    def __init__(self, symbols: Names, missing: Names) -> None:
        distinct((*symbols, *missing), "symbols, with missing,")
        if any(map(is_missing, symbols)):
            raise ValueError("symbols holds None or NaN, which mark missing values; rename it")
        if any(isinstance(symbol, tuple) for symbol in symbols):
            raise ValueError("symbols holds a tuple, which x would read as a sequence; use text")
        codes = {symbol: code for code, symbol in enumerate(symbols)}
        codes |= dict.fromkeys(missing, _MISSING)
        letters = {ord(s): code for s, code in codes.items() if is_letter(s)}
        if "" in codes:
            letters[0] = codes[""]  # as NumPy stores it
        words = (marker for marker in missing if isinstance(marker, str))
        self.letters = all(map(is_letter, (*symbols, *words)))
        """Whether a string can spell a sequence."""
        self._letter_codes = np.full(max(letters, default=0) + 2, _UNKNOWN, np.int32)
        self._letter_codes[list(letters)] = list(letters.values())
        self._small = len(symbols) < 128

        # A number stands for the symbol that spells it or, if symbols are names, for a place.
        numerals = [s for s in symbols if isinstance(s, str) and s.isdecimal()]
        if len(numerals) == len(symbols) and all(s == str(int(s)) for s in numerals):
            codes = {int(numeral): codes[numeral] for numeral in numerals} | codes
        elif not any(isinstance(symbol, Real) for symbol in symbols):
            codes = {code: code for code in range(len(symbols))} | codes
        numbers = {s: code for s, code in codes.items() if isinstance(s, Real)}
        self._numbers_are_codes = numbers == {code: code for code in range(len(symbols))}
        self._codes = {s.encode(): c for s, c in codes.items() if isinstance(s, str)} | codes
        self.rule = (
            f"the symbols are {listing(symbols)}. Correct it, add it to the symbols, or list it in "
            "Categorical(..., missing=[...])"
        )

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

    def _look_up(self, column: NDArray[Any]) -> NDArray[Any]:
        values = as_objects(column).tolist()
        try:
            codes = np.fromiter(map(self._codes.get, values, repeat(_UNKNOWN)), np.int32)
        except TypeError:
            usable = (self._codes.get(v) if isinstance(v, Hashable) else None for v in values)
            codes = np.array([_UNKNOWN if code is None else code for code in usable], np.int32)
        for row in np.flatnonzero(codes == _UNKNOWN).tolist():
            if not is_missing(values[row]):
                break
            codes[row] = _MISSING
        return codes


@kernel
def _translate(letters: NDArray[Any], table: NDArray[np.int32], codes: NDArray[Any]) -> None:
    for i in range(len(letters)):
        codes[i] = table[min(letters[i], len(table) - 1)]
