"""Objects that live on the workers, one for each partition that has rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Integers
from forback.engine.rows import Rows


@dataclass(frozen=True)
class Partitions:
    """They are never changed, so Dask can make a lost one again from the input."""

    held: list[Any]
    numbers: list[int]
    """Each one's place in the caller's collection."""
    bounds: Integers
    """Where each one's rows begin, and where the last one's stop."""

    @staticmethod
    def of(x: Any) -> "Partitions":
        held = dask.persist(*np.ravel(x.to_delayed()) if hasattr(x, "chunks") else x.to_delayed())
        sizes = np.array(dask.compute(*map(dask.delayed(len), held)), np.int64)
        if not (numbers := np.flatnonzero(sizes).tolist()):
            raise ValueError("x is empty, but a sequence needs at least one step")
        return Partitions([held[i] for i in numbers], numbers, np.r_[0, sizes[numbers].cumsum()])

    def __len__(self) -> int:
        return len(self.held)

    def task(self, i: int, function: Callable[..., Any], *lazy: Any) -> Any:
        """`function` of partition i and other tasks' results, not yet computed."""
        # Dask would search arguments for collections, but leaves a partial alone.
        return dask.delayed(partial(_named, self.numbers[i], function))(self.held[i], *lazy)

    def tasks(self, function: Callable[..., Any], *each: Iterable[Any]) -> list[Any]:
        """The same for all. Each further argument has a value for each partition."""
        arguments = zip(range(len(self)), *each, strict=True)
        return [self.task(i, partial(_with, function, own)) for i, *own in arguments]

    def gather(self, function: Callable[..., Any], *each: Iterable[Any]) -> list[Any]:
        return computed(self.tasks(function, *each))

    def replaced(self, tasks: list[Any]) -> "Partitions":
        return replace(self, held=list(dask.persist(*tasks)))

    def rows(self, array: Callable[[Any], Any], columns: int) -> Rows:
        """The rows of an array that each partition has. Indices must rise."""
        return Rows((int(self.bounds[-1]), columns), partial(self._fetch, array))

    def _fetch(self, array: Callable[[Any], Any], chosen: slice | Integers) -> NDArray[Any]:
        rows = np.arange(chosen.start, chosen.stop) if isinstance(chosen, slice) else chosen
        parts = enumerate(np.split(rows, rows.searchsorted(self.bounds[1:-1])))
        wanted = ((i, own - self.bounds[i]) for i, own in parts if len(own))
        return np.concatenate(
            computed([self.task(i, partial(_take, array, own)) for i, own in wanted])
        )


def computed(tasks: list[Any]) -> list[Any]:
    return list(dask.compute(*tasks, traverse=False))


def _with(function: Callable[..., Any], arguments: list[Any], part: Any) -> Any:
    return function(part, *arguments)


def _take(array: Callable[[Any], Any], rows: Integers, part: Any) -> Any:
    return np.asarray(array(part)[rows])


def _named(number: int, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except ValueError as error:
        if type(error) is ValueError:
            raise ValueError(f"in partition {number}, {error}") from None
        raise
