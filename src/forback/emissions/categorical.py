"""Symbols from a finite alphabet."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions.alphabet import Alphabet, is_letter
from forback.emissions.base import Family
from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.compiling import kernel
from forback.engine.lookup import Lookup, rows_for
from forback.engine.tracing import store, take
from forback.engine.walks import draw
from forback.parameters import (
    Names,
    arranged,
    distinct,
    keys_within,
    labelled,
    listing,
    probabilities,
    require_shape,
    row_totals,
)
from forback.sequences import Format
from forback.values import require_observations


class Categorical(Family):
    """`Categorical(probs, symbols)`: probs[k, m] = P(symbols[m] | state k).

    `probs` may be a dict of dicts or a data frame, by state and then by symbol. The symbols default
    to 0, 1, ... Those listed in `missing`, such as "N" in DNA, carry no evidence.
    """

    probs: Floats
    symbols: Names
    missing: Names
    _alphabet: Alphabet
    lookup: Lookup

    def __init__(
        self,
        probs: Any,
        symbols: Iterable[Hashable] | None = None,
        *,
        missing: Iterable[Hashable] = (),
    ) -> None:
        names = None if symbols is None else distinct(symbols, "symbols")
        probs, states = labelled(probs), None
        if (columns := list(getattr(probs, "columns", ()))) != list(range(len(columns))):
            probs = [dict(zip(columns, row, strict=True)) for row in probs.to_numpy()]
        if isinstance(probs, Mapping):
            states, probs = distinct(probs, "probs"), list(probs.values())
        if isinstance(probs, list | tuple) and (names := names or keys_within(probs) or None):
            probs = [arranged(row, "probs", names) for row in probs]
        table = probabilities(probs, "probs")
        require_shape(table.ndim == 2 and table.size > 0, table, "probs", "(states, symbols)")
        table /= row_totals(table, "probs", states)
        count = table.shape[1]
        names = tuple(range(count)) if names is None else names
        if len(names) != count:
            raise ValueError(f"symbols has {len(names)} entries, but probs has {count} columns")
        if isinstance(missing, str) and not (missing and all(map(is_letter, names))):
            missing = [missing]  # a word, rather than a string of letters
        gaps = distinct(list(missing) if isinstance(missing, Set) else missing, "missing")
        self._set(probs=table, symbols=names, missing=gaps, n_states=len(table), state_names=states)
        with np.errstate(divide="ignore"):
            self._set(_alphabet=Alphabet(names, gaps), lookup=Lookup(np.log(table.T)))

    @property
    def format(self) -> Format:
        return Format(1, self._alphabet.letters)

    def rebuilt(self, rows: Callable[[Floats], Any]) -> Family:
        return Categorical(rows(self.probs), self.symbols, missing=self.missing)

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        return self._alphabet.encode(values)

    def score(self, x: Numbers, out: Numbers) -> None:
        _score(x, self.lookup.logs, out)

    def check(self, data: NDArray[Any], states: int) -> None:
        known = (data >= 0) & (data < len(self.symbols)) & (data == np.floor(data))
        require_observations(known | np.isnan(data), data, self._alphabet.rule)

    def sample(self, states: Integers, rng: np.random.Generator) -> NDArray[Any]:
        alike = len(set(map(type, self.symbols))) == 1 and np.isscalar(self.symbols[0])
        symbols = np.array(self.symbols) if alike else np.fromiter(self.symbols, object)
        return np.asarray(symbols[draw(self.probs, states, rng)])

    def mean(self) -> Floats:
        return self.probs @ self._values()

    def cdf(self, x: Floats) -> Floats:
        return np.asarray((self._values() <= x[:, :, None]) @ self.probs.T)

    def _values(self) -> Floats:
        if not all(isinstance(symbol, Real) for symbol in self.symbols):
            raise ValueError("these symbols are not numbers, so use symbol_probs to forecast them")
        return np.array(self.symbols, float)

    def parameter_table(self) -> tuple[list[str], Floats]:
        return [str(symbol) for symbol in self.symbols], self.probs

    def __repr__(self) -> str:
        missing = f", missing=[{listing(self.missing)}]" if self.missing else ""
        return f"{self._repr('probs')[:-1]}, symbols=[{listing(self.symbols)}]{missing})"


@kernel
def _score(x: Numbers, logs_by_code: Floats, out: Numbers) -> None:
    for t in range(len(x)):
        rows = rows_for(x[t, 0], len(logs_by_code))
        for k in range(out.shape[1]):
            store(out[t, k], take(logs_by_code, rows, k))
