"""Lay out results as the columns of a table."""

from collections.abc import Iterable
from typing import Any

import polars as pl
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats
from forback.model import HMM


def state_column(model: HMM, states: NDArray[Any]) -> pl.Series:
    names = list(model.states)
    if set(map(type, names)) != {int}:
        return pl.Series("state", list(map(str, names)))[states]
    return pl.Series(
        "state", states if names == list(range(len(names))) else pl.Series(names)[states]
    )


def probability_columns(model: HMM, probs: Floats) -> list[pl.Series]:
    return [pl.Series(f"p_{name}", probs[:, k]) for k, name in enumerate(model.states)]


def belief_columns(model: HMM, probs: Floats) -> list[pl.Series]:
    return [state_column(model, probs.argmax(axis=1)), *probability_columns(model, probs)]


def table_of(
    kept: pl.DataFrame, names: dict[str, str], results: Iterable[pl.Series]
) -> pl.DataFrame:
    """The copied columns and then the results. A name that is taken gets a number."""
    copied = [cells.alias(names[cells.name]) for cells in kept if cells.name in names]
    columns: dict[str, pl.Series] = {}
    for cells in *(results := list(results)), *copied:
        name, number = cells.name, 1
        while name in columns:
            name = f"{cells.name}_{(number := number + 1)}"
        columns[name] = cells.alias(name)
    ordered = list(columns.values())
    return pl.DataFrame(ordered[len(results) :] + ordered[: len(results)])
