"""Read the chosen columns of a table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forback.cli import guessing
from forback.cli.coding import Coder, Vocabulary
from forback.cli.datasets import Dataset
from forback.cli.messages import counting, say
from forback.engine.arithmetic import Floats, Integers
from forback.io.cells import composed
from forback.io.spools import ArraySpool, FrameSpool, scratch_array
from forback.io.tables import Table
from forback.parameters import listing

_JOINER = "\x01"  # no kind of space, so that `folded` keeps it
_ROWS_AT_ONCE = 1 << 18


class Rows(NamedTuple):
    x: Floats
    covariates: Floats | None
    sequences: Integers | None
    """Each row's, numbered in the order that they first come."""
    labels: pl.Series | None
    kept: pl.DataFrame


@dataclass
class Selection:
    """Columns go by the table's keys."""

    table: Table
    purposes: dict[str, str]
    observed: list[str]
    by: list[str]
    covariates: list[str] = field(default_factory=list)
    labels: str | None = None
    kept: list[str] = field(default_factory=list)
    coders: dict[str, Coder] = field(default_factory=dict)
    """For the observed columns that are not read as numbers."""
    sequences: Vocabulary = field(default_factory=Vocabulary)

    def __post_init__(self) -> None:
        self.by = list(dict.fromkeys(self.by))

    @property
    def markers(self) -> list[str]:
        unused = (key for key in self.purposes if key not in self.observed)
        return [key for key in unused if key in self.by or self.purposes[key] in guessing.MARKERS]

    @property
    def clocks(self) -> list[str]:
        return guessing.clocks(self.table, {k: self.purposes.get(k, "") for k in self._unassigned})

    @property
    def time(self) -> str | None:
        counters = (key for key in self._unassigned if self.purposes[key] == "a time")
        return next(chain(self.clocks, counters), None)

    @property
    def _unassigned(self) -> list[str]:
        return [key for key in self.markers if key not in self.by]

    @property
    def columns(self) -> dict[str, list[str]]:
        return {"x": self.names(self.observed), "covariates": self.names(self.covariates)}

    def names(self, keys: list[str]) -> list[str]:
        return [self.table.names[key] for key in keys]

    def __iter__(self) -> Iterator[Rows]:
        table = self.table
        coders = [self.coders.get(key, partial(table.numbers, key=key)) for key in self.observed]
        for batch in table.batches(has_landmark=bool(self.markers)):
            z = [table.numbers(batch, key) for key in self.covariates]
            labels = None if self.labels is None else table.cells.words(batch[self.labels])
            x, owners = _side_by_side([code(batch) for code in coders]), self._owners(batch)
            yield Rows(x, _side_by_side(z) if z else None, owners, labels, batch["row", *self.kept])

    def _owners(self, batch: pl.DataFrame) -> Integers | None:
        if not self.by:
            return None
        keys = batch.select("row", *(pl.col(key).cast(pl.String) for key in self.by))
        changes = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in self.by)
        firsts = np.flatnonzero(keys.select(changes | (pl.int_range(pl.len()) == 0)).to_series())
        heads = keys[firsts]  # a sequence's name mostly repeats from row to row
        parts = [heads[key].str.strip_chars().replace("", None) for key in self.by]
        for key, part in zip(self.by, parts, strict=True):
            if part.has_nulls():
                row, name = heads["row"][part.is_null().arg_true()[0]], self.table.names[key]
                raise ValueError(f"names no sequence in row {row:,}, column {name!r}; fill it in")
        joined = pl.select(pl.concat_str(map(pl.lit, parts), separator=_JOINER)).to_series()
        owners = self.sequences(composed(joined)).astype(np.int64)
        return owners.repeat(np.diff(firsts, append=len(batch)))

    def _sequence_names(self) -> pl.DataFrame:
        if not self.by:
            return pl.DataFrame()
        parts = pl.Series(list(self.sequences.codes)).str.splitn(_JOINER, len(self.by))
        return parts.struct.rename_fields(self.by).struct.unnest()

    def is_reversed(self, asked: bool | None) -> bool:
        if asked is not None or not (clocks := self.clocks):
            return bool(asked)
        backwards, name = (
            guessing.runs_backwards(self.table, clocks, self.by),
            self.names(clocks)[0],
        )
        if backwards:
            say(f"Reading from the bottom up, as {name!r} falls; --no-reverse reads from the top.")
        elif backwards is None:
            say(f"Note: the order of {name!r} is unclear. If the newest is first, pass --reverse.")
        return bool(backwards)

    def dataset(self, reverse: bool | None) -> Dataset:
        """All the rows, in temporary files if they are many."""
        x, z, owners, kept, labels = ArraySpool(), ArraySpool(), ArraySpool(), FrameSpool(), []
        backwards = self.is_reversed(reverse)
        unseen = np.ones(len(self.observed), bool)
        for rows in counting(self, "read", lambda rows: len(rows.x)):
            unseen &= unseen.any() and np.isnan(rows.x).all(axis=0)
            kept.add(rows.kept)
            labels += [] if rows.labels is None else [rows.labels]
            for spool, part in (x, rows.x), (z, rows.covariates), (owners, rows.sequences):
                if part is not None:
                    spool.add(part)
        if not x.rows:
            raise ValueError("has no rows of data")
        if empty := listing(self.names(list(compress(self.observed, unseen)))):
            if unseen.all():
                raise ValueError(
                    f"has no values in {empty}; if it has formulas, let a spreadsheet save it"
                )
            say(f"Note: {self.table.name} has no values in {empty}.")
        lengths, order = _arranged(owners.whole() if self.by else None, x.rows, backwards)
        if twins := self.sequences.lookalikes():
            twins = [name.replace(_JOINER, ", ") for name in twins]
            say(f"Note: {listing(twins)} count as two sequences.")
        return Dataset(
            self.table.name,
            _taken(x.whole(), order),
            lengths,
            self._sequence_names(),
            kept,
            partial(_row_in_file, kept),
            order,
            _taken(z.whole(), order) if self.covariates else None,
            _taken(pl.concat(labels).to_numpy(), order) if labels else None,
            self.columns,
        )


def _side_by_side(columns: list[Floats]) -> Floats:
    return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)


def _arranged(owners: Any, rows: int, backwards: bool) -> tuple[Integers, Integers | None]:
    """The sequences' lengths, and the order of the rows if it is not the file's."""
    if owners is None:
        return np.array([rows]), np.arange(rows)[::-1] if backwards else None
    if backwards:
        return np.bincount(owners), rows - 1 - owners[::-1].argsort(kind="stable")
    together = (owners[1:] >= owners[:-1]).all()
    return np.bincount(owners), None if together else owners.argsort(kind="stable")


def _taken(values: Any, order: Integers | None) -> Any:
    if order is None or values.dtype == object:
        return values if order is None else values[order]
    taken = scratch_array(values.shape, values.dtype)
    for first in range(0, len(order), _ROWS_AT_ONCE):
        taken[first : first + _ROWS_AT_ONCE] = values[order[first : first + _ROWS_AT_ONCE]]
    return taken


def _row_in_file(kept: FrameSpool, row: int) -> str:
    for batch in kept:
        if row < len(batch):
            break
        row -= len(batch)
    return f"row {batch['row'][row]:,}"
