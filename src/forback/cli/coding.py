"""Turn columns of words into the numbers that stand for them."""

import math
import unicodedata
from collections.abc import Callable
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
        return _mapped(words, lambda word: self.codes.setdefault(word, len(self.codes)))

    def lookalikes(self) -> list[str]:
        """Two words that differ only in their case or a final stop, if there are any."""
        seen: dict[str, str] = {}
        for word in self.codes:
            if (twin := seen.setdefault(folded(word).rstrip("."), word)) != word:
                return [twin, word]
        return []


def _mapped(words: pl.Series, code_of: Callable[[str], float]) -> Floats:
    distinct = words.drop_nulls().unique(maintain_order=True)
    codes = pl.Series(list(map(code_of, distinct)), dtype=pl.Float64)
    return (
        words.replace_strict(distinct, codes, default=None).to_numpy()
        if len(codes)
        else np.full(len(words), np.nan)
    )


def symbol_coder(table: Table, key: str, family: Categorical) -> Coder:
    """Each cell's place among the family's symbols."""
    places = {symbol: float(place) for place, symbol in enumerate(family.symbols)}
    places |= dict.fromkeys(family.missing, math.nan)
    other = None if family.unknown is None else places.get(family.unknown, math.nan)
    exact = {unicodedata.normalize("NFC", str(symbol)): place for symbol, place in places.items()}
    loose = {_loosely(text): place for text, place in exact.items()}
    loose = loose if len(loose) == len(exact) else {}  # the model tells cases apart

    def code(batch: pl.DataFrame) -> Floats:
        def place_of(word: str) -> float:
            place = exact[word] if word in exact else loose.get(_loosely(word), other)
            if place is None:
                reason = f"the model's symbols are {listing(family.symbols)}"
                table.refuse(batch, key, words.index_of(word) or 0, reason)
            return place

        words = table.cells.words(batch[key], tuple(exact))
        return _mapped(words, place_of)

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
