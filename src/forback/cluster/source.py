"""Read each partition where it lies, and find the sequences that run from one into the next."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.cluster.borders import Borders, Pose
from forback.cluster.partitions import Partitions
from forback.emissions import Emissions
from forback.emissions.alphabet import Alphabet
from forback.engine.arithmetic import Integers
from forback.engine.problem import Chain, Problem
from forback.learning.data import Data
from forback.learning.source import Beside, Pick, Source
from forback.queries import Query, scorer
from forback.sequences import Format, Sequences, read_lengths

_ARRAYS = "rows", "covariates", "labels"


@dataclass
class SpreadData(Data):
    source: Any = None

    def each(self, function: Callable[[Data], Any]) -> list[Any]:
        return self.source.parts.gather(lambda part: function(part.data))

    def solve(self, pose: Pose, job: Callable[[Problem, Data], Any], both_ways: bool) -> list[Any]:
        borders = Borders(self.source, pose, both_ways)
        return borders.gather(lambda problem, part: job(problem, part.data))


class SpreadSource(Source):
    """Each of its `parts` is a `Source` on a worker."""

    resumes: NDArray[np.bool_]
    """For each partition, whether its first sequence began in the one before."""

    def __init__(self, x: Any, lengths: Any, by: Any) -> None:
        if not hasattr(x, "to_delayed") or getattr(x, "ndim", 0) not in (1, 2):
            raise TypeError(
                "x must be a Dask frame or series, or a Dask array of shape (T,) or (T, D); for "
                "data in memory, use forback.fit and the model's own methods"
            )
        if by is not None and (
            lengths is not None or not (np.isscalar(by) or isinstance(by, list | tuple))
        ):
            raise ValueError("on a cluster, pass either lengths or the names of columns as by")
        is_array = hasattr(x, "chunks")
        super().__init__(np.empty((0, *x.shape[1:])) if is_array else x._meta, lengths, by)
        self.parts = Partitions.of(x.rechunk({1: -1}) if is_array and x.ndim == 2 else x)

    def open(self, expected: Format) -> None:
        parts, self.expected = self.parts, expected
        self._beside: dict[str, int] = {}
        if self.by is None:
            self.sequences = _of_lengths(self.lengths, int(parts.bounds[-1]))
            cuts = np.union1d(self.sequences.firsts, parts.bounds)
            lengths: Any = np.split(np.diff(cuts), cuts.searchsorted(parts.bounds[1:-1]))
        else:
            lengths = [None] * len(parts)
        opened = partial(_opened, by=self.by, expected=expected)
        self.parts = parts.replaced(parts.tasks(opened, lengths))
        if self.by is not None:
            self.sequences = _of_keys(
                self.parts.gather(attrgetter("sequences.keys", "sequences.lengths"))
            )
        earlier = self.sequences.firsts.searchsorted(parts.bounds[:-1], "right") - 1
        self._steps = parts.bounds[:-1] - self.sequences.firsts[earlier]
        self.resumes = self._steps > 0
        self.parts = self.parts.replaced(self.parts.tasks(_placed, earlier, self._steps))
        self.values = self.parts.rows(attrgetter("values"), expected.columns)  # type: ignore[assignment]

    def open_labels(self, labels: Beside) -> NDArray[Any]:
        self._change(Source.open_labels, "labels", labels)
        return np.concatenate(self.parts.gather(Source.telling_labels))

    def open_covariates(self, covariates: Beside) -> None:
        self._change(Source.open_covariates, "covariates", covariates)

    def _change(self, method: Callable[..., Any], name: str, beside: Beside) -> None:
        if not beside.in_x:
            raise ValueError(f"on a cluster, {name} must be columns of the frame; pass their names")
        self._beside[name] = beside.expected.columns
        changed = partial(_changed, lambda part: method(part, beside))
        self.parts = self.parts.replaced(self.parts.tasks(changed))

    def picked(self, places: list[int], pick: Pick) -> tuple[Integers, NDArray[Any]]:
        rows, values = zip(*self.parts.gather(lambda part: part.picked(places, pick)), strict=True)
        return np.concatenate(list(map(np.add, rows, self.parts.bounds))), np.concatenate(values)

    def encode(self, family: Emissions, states: Alphabet | None, before: Any = ()) -> None:
        def encoded(part: Source, before: Any) -> Source:
            return _changed(lambda own: own.encode(family, states, before), part)

        parts = replace(self.parts, held=self.parts.tasks(encoded, self._tails(family.lags)))
        joined = list(parts.held)
        for i in np.flatnonzero(self.resumes).tolist():
            joined[i - 1] = parts.task(i - 1, _joined, parts.task(i, _first_row))
        self.parts = parts.replaced(joined)
        columns = {"rows": family.encoded_columns, **self._beside}
        arrays = {n: self.parts.rows(attrgetter(f"data.{n}"), c) for n, c in columns.items()}
        self.data = SpreadData(lengths=self.sequences.lengths, source=self, **arrays)  # type: ignore[arg-type]
        self.values = None  # type: ignore[assignment]

    def _tails(self, lags: int) -> list[Any]:
        """For each partition, the last few raw rows of its first sequence that lie before it."""
        bounds = self.parts.bounds[:-1]
        begins = bounds - np.minimum(self._steps, lags)
        rows = np.unique(np.concatenate(list(map(np.arange, begins, bounds))))
        values = self.values[rows] if len(rows) else rows
        return [
            values[slice(*rows.searchsorted(span))] for span in zip(begins, bounds, strict=True)
        ]

    def require_usable(self, family: Emissions, states: int) -> None:
        self.parts.gather(lambda part: part.require_usable(family, states))

    def require_possible(self, chain: Callable[[Any], Chain], family: Emissions) -> None:
        Borders(self, partial(posed, chain, family), both_ways=False).require_possible(family)

    def query(self, chain: Chain, family: Emissions, rows: Any) -> Query:
        """For rows that were fetched, which each partition has sorted by sequence."""
        orders = self.parts.gather(lambda part: part.sequences.grouped(np.arange(part.data.size)))
        sequences = replace(
            self.sequences, order=np.concatenate(list(map(np.add, orders, self.parts.bounds)))
        )
        return Query(chain, family, rows, sequences, self.expected)


def posed(chain: Callable[[Any], Chain], family: Emissions, data: Data) -> Problem:
    return Problem(chain(data.covariates), data.rows, scorer(family), data.firsts, data.lengths)


def _of_lengths(lengths: Any, rows: int) -> Sequences:
    sequences = read_lengths([rows] if lengths is None else lengths)
    if (total := sequences.lengths.sum()) != rows:
        raise ValueError(f"lengths add up to {total:,}, but x has {rows:,} rows")
    return sequences


def _of_keys(found: list[tuple[Any, Integers]]) -> Sequences:
    lengths: dict[Any, int] = {}
    for keys, counts in found:
        for place, (key, count) in enumerate(zip(keys, counts.tolist(), strict=True)):
            if key in lengths and (place or key != next(reversed(lengths))):
                raise ValueError(
                    f"the rows of sequence {key!r} are scattered over the partitions; sort x by "
                    "sequence and then by time"
                )
            lengths[key] = lengths.get(key, 0) + count
    return replace(read_lengths(list(lengths.values())), keys=list(lengths))


def _opened(x: Any, lengths: Any, by: Any, expected: Format) -> Source:
    (part := Source(x, lengths, by)).open(expected)
    return part


def _placed(part: Source, sequences: int, steps: int) -> Source:
    part = copy.copy(part)
    part.sequences = replace(
        part.sequences, earlier_sequences=int(sequences), earlier_steps=int(steps)
    )
    return part


def _changed(change: Callable[[Source], Any], part: Source) -> Source:
    change(part := copy.copy(part))
    return part


def _first_row(part: Source) -> dict[str, Any]:
    arrays = ((name, getattr(part.data, name)) for name in _ARRAYS)
    return {name: array[:1].copy() for name, array in arrays if array is not None}


def _joined(part: Source, seam: Any) -> Source:
    """With the first row of the next partition, into which a sequence goes on."""
    longer: Any = {name: np.concatenate([getattr(part.data, name)[:], seam[name]]) for name in seam}
    part = copy.copy(part)
    part.data = replace(part.data, **longer)
    return part
