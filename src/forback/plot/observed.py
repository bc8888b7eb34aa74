"""A model with some observations, read once for any number of figures."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.display import counted
from forback.engine.arithmetic import Floats
from forback.engine.legs import Budget
from forback.learning import Fit
from forback.model import HMM
from forback.parameters import Names, listing
from forback.plot.columns import Column, columns_of
from forback.plot.pixels import Pixels
from forback.reader import Reader
from forback.values import as_array, as_table

_MEMORY = 128 << 20
_MOST_COLUMNS = 4


class NotApplicableError(ValueError):
    """This model or data has no such figure."""


def model_of(subject: HMM | Fit) -> HMM:
    if not isinstance(subject, HMM | Fit):
        raise TypeError(f"the first argument must be an HMM or a Fit; got {type(subject).__name__}")
    return subject.model if isinstance(subject, Fit) else subject


class Observed:
    """Rows are in order of sequence, and then of time."""

    def __init__(
        self,
        subject: HMM | Fit,
        x: Any,
        lengths: Any,
        by: Any,
        covariates: Any,
        time: Any = None,
        names: Any = None,
        ahead: int = 0,
    ) -> None:
        self.model = model_of(subject)
        reader = replace(self.model._reader, ahead=ahead)
        x, lengths = (list(part) if isinstance(part, Iterator) else part for part in (x, lengths))
        keys = by if isinstance(by, list | tuple) else [by]
        taken = {*reader.naming(covariates).expected.others, *filter(np.isscalar, keys)}
        if isinstance(time, str):
            x, time = _without_time(x, time, reader, taken)
        self.x, self.options = x, {"lengths": lengths, "by": by, "covariates": covariates}
        self.query = reader.query(x, lengths, by, covariates, 1)
        self.sequences = self.query.sequences
        self.steps = int(self.sequences.lengths.sum())
        self.column_names = self.model.columns or _column_names(x, reader.family.columns, taken)
        self.time_name, self.time = self._read_time(time)
        self.names = self.sequences.keys if names is None else list(names)
        if self.names is not None and len(self.names) != len(self.sequences.lengths):
            raise ValueError(
                f"names has {counted(len(self.names), 'label')}, but x has "
                f"{counted(len(self.sequences.lengths), 'sequence')}"
            )

    def _read_time(self, time: Any) -> tuple[Hashable, NDArray[Any] | None]:
        if time is None:
            time = self.sequences.index
            if time is None or (type(time).__name__ == "RangeIndex" and time.name is None):
                return "time step", None
            time = time.get_level_values(-1)
        name = getattr(time, "name", None)
        if isinstance(time, list) and len(time) == len(self.sequences.lengths) < self.steps:
            time = np.concatenate([np.atleast_1d(as_array(part, "time")) for part in time])
        values = as_array(time, "time")
        if values.shape != (self.steps,):
            raise ValueError(
                f"time has shape {values.shape}, but needs an entry for each of "
                f"{counted(self.steps, 'row')}"
            )
        return "time" if name in (None, "") else name, self.sequences.grouped(values)

    @cached_property
    def columns(self) -> list[Column]:
        family, data = self.model.emissions, self.query.problem.data
        return [] if family is None else columns_of(family, data[:], self.column_names)

    def chosen(self, columns: Any, most: int = _MOST_COLUMNS) -> list[Column]:
        """The columns with these names or numbers, or else the first few."""
        if columns is None:
            return self.columns[:most]
        known = dict(enumerate(self.columns)) | {column.name: column for column in self.columns}
        wanted = [columns] if np.isscalar(columns) else list(columns)
        if absent := [name for name in wanted if name not in known]:
            raise ValueError(
                f"columns has {listing(absent)}, but the model describes "
                f"{listing([column.name for column in self.columns]) or 'none'}"
            )
        return [known[name] for name in wanted]

    def caveat(self, shown: list[Column]) -> str:
        count = len(self.columns)
        return f"{len(shown)} of {count:,} columns" if 0 < len(shown) < count else ""

    def smoothed_blocks(self) -> Iterator[tuple[int, Floats]]:
        return self.query.smoothed_blocks(Budget.within(self.query.problem, _MEMORY))

    @cached_property
    def pixels(self) -> Pixels:
        return Pixels(0, self.steps, self.sequences.firsts)

    @cached_property
    def probs(self) -> Floats:
        """The mean smoothed probability of each state in each of the pixels."""
        return self.pixels.means(self.smoothed_blocks(), len(self.model.states))


def _without_time(x: Any, name: str, reader: Reader, taken: set[Hashable]) -> tuple[Any, Any]:
    """A frame, less its time column if the model would take that for an observation."""
    table = as_table(x)
    if name not in (columns := getattr(table, "columns", ())):
        raise ValueError(f"time={name!r} names a column, but x has none of that name")
    spare = name not in taken and len(set(columns) - taken) > reader.family.columns
    drop = spare and name not in (reader.expected.names or ())
    return (table.drop(name) if drop else table).to_native(), table.get_column(name).to_native()


def _column_names(x: Any, count: int, taken: set[Hashable]) -> Names:
    table = as_table(x)
    names = table.columns if hasattr(table, "columns") else [getattr(table, "name", None)]
    if len(names := [name for name in names if name and name not in taken]) == count:
        return tuple(names)
    return ("observation",) if count == 1 else tuple(range(count))
