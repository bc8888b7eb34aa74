"""Turn columns of words into the numbers that stand for them."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from forback.emissions import Categorical, Independent
from forback.emissions.independent import names_in
from forback.engine.arithmetic import Floats
from forback.io.cells import folded
from forback.io.tables import Table
from forback.model import HMM
from forback.parameters import listing

Coder = Callable[[pl.DataFrame], Floats]
"""Takes a batch, and gives a number for each of its rows."""


class Vocabulary:
    """Numbers words in the order that they first come."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def __call__(self, words: pl.Series) -> Floats:
        codes = self.codes
        return _mapped(words, lambda few: [codes.setdefault(w, len(codes)) for w in few.to_list()])

    def lookalikes(self) -> list[str]:
        """Two words that differ only in their case or a final stop, if there are any."""
        # One long text folds several times faster than its words.
        forms = folded("\0".join(self.codes)).split("\0")
        if len({form.strip().rstrip(".") for form in forms}) == len(forms):
            return []
        seen: dict[str, str] = {}
        for word in self.codes:
            if (twin := seen.setdefault(folded(word).rstrip("."), word)) != word:
                return [twin, word]
        return []


def _mapped(cells: pl.Series, codes_of: Callable[[pl.Series], Sequence[float]]) -> Floats:
    """`codes_of` takes the distinct cells, in the order that they first come."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if not len(codes := pl.Series(codes_of(distinct), dtype=pl.Float64)):
        return np.full(len(cells), np.nan)
    if len(distinct) == len(cells):
        return codes.to_numpy()
    return cells.replace_strict(distinct, codes, default=None).to_numpy()


def symbol_coder(table: Table, key: str, family: Categorical) -> Coder:
    """Each cell's place among the family's symbols."""
    places = {symbol: float(place) for place, symbol in enumerate(family.symbols)}
    places |= dict.fromkeys(family.missing, math.nan)
    other = None if family.unknown is None else places.get(family.unknown, math.nan)
    exact = {unicodedata.normalize("NFC", str(symbol)): place for symbol, place in places.items()}
    loose = {_loosely(text): place for text, place in exact.items()}
    loose = loose if len(loose) == len(exact) else {}  # the model tells cases apart

    def code(batch: pl.DataFrame) -> Floats:
        def place_of(cell: str, word: str | None) -> float:
            if word is None:
                return math.nan
            place = exact[word] if word in exact else loose.get(_loosely(word), other)
            if place is None:
                reason = f"the model's symbols are {listing(family.symbols)}"
                table.refuse(batch, key, cells.index_of(cell) or 0, reason)
            return place

        def places_of(few: pl.Series) -> list[float]:
            return list(map(place_of, few, table.cells.words(few, tuple(exact))))

        return _mapped(cells := batch[key].cast(pl.String), places_of)

    return code


def _loosely(word: str) -> Any:
    try:
        return float(word.replace(",", "."))
    except ValueError:
        return folded(word)


def families_of(model: HMM) -> list[tuple[Any, list[int]]]:
    """Each of the model's families, with the places of its columns."""
    if not isinstance(whole := model.emissions, Independent):
        return [] if whole is None else [(whole, list(range(whole.columns)))]
    return [
        (part, list(map(whole.names.index, names_in(key)))) for key, part in whole.parts.items()
    ]


def categoricals(model: HMM) -> dict[int, Categorical]:
    """The families of the model's columns that hold symbols, by the column's place."""
    return {own[0]: part for part, own in families_of(model) if isinstance(part, Categorical)}


def with_emissions(model: HMM, change: Callable[[Categorical], Categorical]) -> HMM:
    """The model with a change to each family of symbols."""

    def changed(family: Any) -> Any:
        if isinstance(family, Independent):
            return Independent({key: changed(part) for key, part in family.parts.items()})
        return change(family) if isinstance(family, Categorical) else family

    if not categoricals(model):
        return model
    names: Any = {"end": model.end, "states": model.states, "columns": model.columns}
    return HMM(model.start, model.transitions, changed(model.emissions), **names)


def on_places(model: HMM) -> HMM:
    """The same model for data in which each symbol is its place."""
    return with_emissions(model, lambda family: Categorical(family.probs))
