"""Symbols from a finite alphabet."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions.alphabet import Alphabet, find_symbols, first_and_last, markers
from forback.emissions.family import Family, Links, Parameters
from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.compiling import kernel
from forback.engine.lookup import Lookup, rows_for
from forback.engine.walks import draw
from forback.links import Distribution
from forback.parameters import (
    Names,
    arranged,
    distinct,
    keys_within,
    labelled,
    probabilities,
    require_shape,
    row_totals,
)
from forback.sequences import Format, Sequences
from forback.values import require_observations

_MOST_FEATURES = 24


class Categorical(Family):
    """`Categorical(probs, symbols)`: probs[k, m] = P(symbols[m] | state k).

    `probs` may be a dict of dicts or a data frame, by state and then by symbol. The symbols default
    to 0, 1, ... Those listed in `missing`, such as "N" in DNA, carry no evidence.

    Any other symbol is an error, unless `unknown` is "missing" or names the symbol to read it as.
    """

    probs: Floats
    symbols: Names
    missing: Names
    unknown: Hashable
    settings = ("symbols", "missing", "unknown")
    _alphabet: Alphabet
    lookup: Lookup

    def __init__(
        self,
        probs: Any,
        symbols: Iterable[Hashable] | None = None,
        *,
        missing: Iterable[Hashable] = (),
        unknown: Hashable = None,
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
        gaps = markers(missing, names)
        self._set(symbols=names, missing=gaps, unknown=unknown)
        self._set(_alphabet=Alphabet(names, gaps, unknown))
        with np.errstate(divide="ignore"):
            self._define(states, probs=table)

    def _prepare(self) -> None:
        self._set(lookup=Lookup(np.log(self.probs.T)))

    @property
    def format(self) -> Format:
        return Format(1, self._alphabet.letters)

    def encode(self, values: NDArray[Any], sequences: Sequences) -> NDArray[Any]:
        return self._alphabet.encode(values)

    @property
    def codes(self) -> Mapping[Any, int]:
        return self._alphabet.places

    def score(self, x: Numbers, out: Numbers) -> None:
        self.lookup(x, out)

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

    def cdf_of_encoded(self, data: Floats) -> Floats:
        below = np.vstack([np.zeros(self.n_states), self.probs.T.cumsum(axis=0)])
        counts = np.floor(np.nan_to_num(data)).astype(int) + 1
        return np.where(np.isnan(data)[..., None], np.nan, below[counts])

    def _values(self) -> Floats:
        if not all(isinstance(symbol, Real) for symbol in self.symbols):
            raise ValueError("these symbols are not numbers, so use symbol_probs to forecast them")
        return np.array(self.symbols, float)

    telling_rows = staticmethod(first_and_last)

    @classmethod
    def template(
        cls,
        values: NDArray[Any],
        states: int,
        symbols: Iterable[Hashable] | None = None,
        missing: Iterable[Hashable] = (),
        unknown: Hashable = None,
    ) -> Family:
        names = (
            find_symbols(values, missing, unknown)
            if symbols is None
            else distinct(symbols, "symbols")
        )
        return cls(
            np.full((states, len(names)), 1 / len(names)), names, missing=missing, unknown=unknown
        )

    def links(self, sample: Floats) -> Links:
        return {"probs": Distribution()}

    @property
    def totals_size(self) -> int:
        return self.lookup.logs.size

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        by_lane = weights.view(float).reshape(*weights.shape, -1)
        _count(x.view(float), by_lane, totals.reshape(-1, self.n_states))

    def estimates(self, totals: Floats, links: Any) -> Parameters:
        counts = totals.reshape(-1, self.n_states)[:-2].T
        return {"probs": links["probs"].from_counts(self.probs, counts)}

    def features(self, sample: Floats) -> Floats:
        """A corner of a simplex for each symbol or, if they are many, a fixed random point."""
        count = len(self.symbols)
        random = np.random.default_rng(0).standard_normal
        points = np.eye(count) if count <= _MOST_FEATURES else random((count, _MOST_FEATURES))
        return np.where(np.isnan(sample), np.nan, points[np.nan_to_num(sample[:, 0]).astype(int)])

    def headings(self, name: str, columns: Names | None = None) -> list[str]:
        return [str(symbol) for symbol in self.symbols]


@kernel
def _count(codes: Floats, weights: Floats, totals: Floats) -> None:
    """One lane at a time, because two lanes may add to the same symbol."""
    for t in range(len(codes)):
        for lane in range(codes.shape[1]):
            counts = totals[rows_for(codes[t, lane], len(totals))]
            for k in range(len(counts)):
                counts[k] += weights[t, k, lane]
