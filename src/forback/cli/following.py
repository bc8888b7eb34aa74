"""`filter`: follow rows as they arrive, or go through a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forback.cli.answers import beliefs_by_row, fill
from forback.cli.coding import on_places
from forback.cli.datasets import in_file_terms
from forback.cli.inputs import Inputs
from forback.cli.matching import Matched, matched, select
from forback.cli.results import belief_columns, table_of
from forback.cli.tabular import Rows, Selection
from forback.engine.arithmetic import Floats
from forback.io.errors import about
from forback.io.spools import scratch_array
from forback.io.tables import Table
from forback.io.writing import table_output
from forback.model import HMM
from forback.streaming import Stream

_ROWS_AT_ONCE, _LONGEST_WHOLE = 1 << 18, 1 << 22


def follow(inputs: Inputs, lag: int, keep: Any, output: Path | None) -> None:
    saved, name, opened, source = inputs
    with table_output(output) as write:
        if source.options.live and isinstance(opened, Table):
            with about(name):
                write(_live(on_places(saved.model), select(saved, opened, source, keep), lag))
        else:
            found = matched(inputs, keep)
            write(beliefs_by_row(found, _filtered(found, lag)))


def _filtered(found: Matched, lag: int) -> Floats:
    model, data = found.model, found.data
    probs, done = scratch_array((len(data.x), len(model.states))), 0
    if not lag and data.lengths.max() <= _LONGEST_WHOLE:
        fill(found, lambda rows, given: np.copyto(probs[rows], model.filter(**given).probs))
        return probs
    for sequence, length in enumerate(data.lengths.tolist()):
        stream, stop = model.stream(lag), done + length
        for first in [*range(done, stop, _ROWS_AT_ONCE), None]:
            with data.explaining(sequence, stream.steps):
                if first is None:
                    final = stream.flush()
                else:
                    given = data.arguments(slice(first, min(first + _ROWS_AT_ONCE, stop)))
                    final = stream.update(given["x"], covariates=given["covariates"])
            probs[done : (done := done + len(final))] = final
    return probs


@dataclass
class _Follower:
    """One sequence's stream, and its rows that wait for their answers."""

    stream: Stream
    selection: Selection
    waiting: list[pl.DataFrame] = field(default_factory=list)

    def take(self, rows: Rows, chosen: Any) -> pl.DataFrame:
        kept, before = rows.kept[chosen], self.stream.steps
        z = None if rows.covariates is None else rows.covariates[chosen]
        self.waiting.append(kept)
        with self._explaining(kept, before):
            return self._answered(self.stream.update(rows.x[chosen], covariates=z))

    def end(self) -> pl.DataFrame:
        with self._explaining(None, self.stream.steps):
            return self._answered(self.stream.flush())

    def _explaining(self, kept: pl.DataFrame | None, before: int) -> Any:
        def place(row: int) -> str:
            return "its last row" if kept is None else f"row {kept['row'][row]:,}"

        name, columns = self.selection.table.name, self.selection.columns
        return in_file_terms(name, columns, place, lambda _, step: place(step - before))

    def _answered(self, probs: Floats) -> pl.DataFrame:
        waiting = pl.concat(self.waiting, rechunk=True)
        self.waiting = [waiting[len(probs) :]]
        return waiting[: len(probs)].with_columns(probs=pl.Series(probs))


def _live(model: HMM, selection: Selection, lag: int) -> Iterator[pl.DataFrame]:
    followers: dict[int, _Follower] = {}

    def answers(parts: list[pl.DataFrame]) -> pl.DataFrame:
        rows = pl.concat(parts).sort("row")
        return table_of(
            rows, selection.table.names, belief_columns(model, rows["probs"].to_numpy())
        )

    for rows in selection:
        owners = np.zeros(len(rows.x), np.int64) if rows.sequences is None else rows.sequences
        order, parts = owners.argsort(kind="stable"), []
        for chosen in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if (owner := int(owners[chosen[0]])) not in followers:
                followers[owner] = _Follower(model.stream(lag), selection)
            parts.append(followers[owner].take(rows, chosen))
        yield answers(parts)
    if followers:
        yield answers([follower.end() for follower in followers.values()])
