"""Learn from the symbols that occur once how each state emits those that are yet to be seen."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.emissions import Categorical, Independent
from forback.emissions.alphabet import find_symbols
from forback.emissions.family import Family, Links
from forback.emissions.independent import names_in
from forback.engine.arithmetic import Floats
from forback.learning.data import Data
from forback.values import is_missing

_DOUBT = 0.25
"""The extra count of a symbol seen once, shared among the states as new symbols are."""


def lacks_rare(values: NDArray[Any], unknown: Hashable) -> bool:
    """Whether `unknown` is a new symbol, and the first column has none that occurs once."""
    if unknown is None:
        return False
    counts = Counter(symbol for symbol in values[:, 0].tolist() if not is_missing(symbol))
    return unknown not in counts and 1 not in counts.values()


def keeping_rare(family: Any, values: NDArray[Any]) -> Family | None:
    """If a template pools the symbols that occur once, the same with those as symbols too.

    Without labels pooling is better, as each of them would just take on its neighbours' state.
    """
    if family.unknown not in family.symbols:
        return None
    if family.unknown in (symbols := find_symbols(values, family.missing, None)):
        return None
    symbols = *symbols, family.unknown
    return Categorical.template(values, family.n_states, symbols, family.missing, family.unknown)


def with_unseen(links: Links, emissions: Any, data: Data, columns: list[Any]) -> Links:
    """Count each symbol that occurs once again as the unknown one, as Good and Turing would.

    The `columns` are the keys of the parts that came from `keeping_rare`. Every row has a label.
    """
    links = dict(links)
    parts = (
        emissions if isinstance(emissions, Independent) else Independent({columns[0]: emissions})
    )
    places = parts.with_rows(np.arange(parts.encoded_columns, dtype=float)[None])
    for key in columns:
        family, place = places[key]
        counts = sum(data.each(partial(_counts, int(place.item()), family.probs.shape)))
        once = np.sum(counts, axis=0) == 1
        unseen = np.sum(counts, axis=1, where=once)
        extra = np.outer(_DOUBT * unseen / unseen.sum(), once)
        extra[:, -1] = unseen
        name = "probs" if parts is not emissions else f"{names_in(key)[0]}.probs"
        links[name] = replace(links[name], pseudocount=links[name].pseudocount + extra)
    return links


def _counts(column: int, shape: tuple[int, int], data: Data) -> Floats:
    """(K, M): how often each state emits each symbol."""
    codes, states = data.rows[: data.size][:, column], data.labels[: data.size, 0]
    seen, counts = ~np.isnan(codes), np.zeros(shape)
    np.add.at(counts, (states[seen].astype(int), codes[seen].astype(int)), 1)
    return counts
