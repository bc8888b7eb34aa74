"""Find in a data file the columns that a saved model takes."""

from typing import NamedTuple

from forback.cli import genomic, guessing
from forback.cli.coding import categoricals, on_places, symbol_coder
from forback.cli.datasets import Dataset
from forback.cli.inputs import Inputs
from forback.cli.messages import say
from forback.cli.options import Source, names_in
from forback.cli.tabular import Selection
from forback.covariates import LogitTransitions
from forback.display import counted
from forback.io import models
from forback.io.errors import about
from forback.io.tables import Table
from forback.model import HMM
from forback.parameters import listing


class Matched(NamedTuple):
    saved: models.Saved
    model: HMM
    """The saved one, for the data as it is read."""
    data: Dataset
    names: dict[str, str]
    """Those of the columns to copy, by their keys."""
    time: str | None


def matched(inputs: Inputs, keep: list[str] | None = None) -> Matched:
    """All the data."""
    saved, name, opened, source = inputs
    with about(name):
        if not isinstance(opened, Table):
            genomic.require_no_table_options(source)
            model = genomic.on_letters(saved.model)
            return Matched(saved, model, genomic.read_records(name, opened), genomic.NAMES, None)
        selection = select(saved, opened, source, keep)
        data = selection.dataset(source.reverse)
    return Matched(saved, on_places(saved.model), data, opened.names, selection.time)


def select(saved: models.Saved, table: Table, source: Source, keep: list[str] | None) -> Selection:
    model, purposes = saved.model, guessing.purposes(table)
    by = list(map(table.require, source.by or ()))
    if source.by is None and saved.by:
        by = [key for name in saved.by if (key := table.find(name)) is not None]
        say(
            f"Separating sequences by {listing([table.names[key] for key in by])}, as in the fit."
            if by
            else f"Reading one sequence, as there is no column {listing(saved.by)}."
        )
    covariates = list(map(table.require, covariate_names(model)))
    free = {key: purpose for key, purpose in purposes.items() if key not in by + covariates}
    observed = _observed(model, table, source.columns, free)
    selection = Selection(table, purposes, observed, by, covariates)
    wanted = {*selection.markers, *map(table.require, names_in(keep))}
    selection.kept = [key for key in table.keys if key in wanted]
    for place, family in categoricals(model).items():
        selection.coders[observed[place]] = symbol_coder(table, observed[place], family)
    if source.by is None and not saved.by:
        hint_at_sequences(selection)
    return selection


def _observed(model: HMM, table: Table, asked: list[str], free: dict[str, str]) -> list[str]:
    count = len(model.states) if model.emissions is None else model.emissions.columns
    if asked and len(asked) != count:
        raise ValueError(f"needs {counted(count, 'column')} for this model, but --columns differs")
    if names := asked or (table.has_header and model.columns):
        return list(map(table.require, names))
    if model.emissions is None and None not in (keys := list(map(table.find, model.states))):
        return list(map(str, keys))
    for fitting in ("numbers", "text"), ("text",) if categoricals(model) else ("numbers",):
        keys = [key for key, purpose in free.items() if purpose in fitting]
        if len(keys) == count or len(keys := list(free)) == count:
            say(f"Reading {listing([table.names[str(key)] for key in keys])}.")
            return list(map(str, keys))
    raise ValueError(
        f"has the columns {listing([table.names[key] for key in table.keys])}, and the model takes "
        f"{count} without naming any; choose with --columns"
    )


def covariate_names(model: HMM) -> list[str]:
    if not isinstance(moves := model.transitions, LogitTransitions):
        return []
    if moves.covariates is None:
        raise ValueError(
            'cannot supply covariates that have no names; add "covariates" to the model'
        )
    return list(map(str, moves.covariates))


def hint_at_sequences(selection: Selection) -> None:
    for key in selection.markers:
        if selection.purposes[key] == "a sequence's name":
            name = selection.table.names[key]
            say(f"Note: all rows count as one sequence. If {name!r} separates several, pass --by.")
            return
