"""A file's data as the library takes it, with the way back to the file's rows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forback.cli.messages import counting, in_options
from forback.engine.arithmetic import Integers
from forback.errors import ImpossibleSequenceError
from forback.io.errors import FileError

_PART = 1 << 22  # rows of short sequences that are taken together


@dataclass
class Dataset:
    name: str
    x: NDArray[Any]
    """Sequence by sequence, and in order of time: (T, D) floats, or (T,) letters."""
    lengths: Integers
    keys: pl.DataFrame
    """A row for each sequence, in the columns that name it. There may be none."""
    kept: Iterable[pl.DataFrame]
    """The columns to copy, for batch after batch of the file's rows. One, "row", is not copied."""
    place: Callable[[int], str]
    """Where the file has a row of its data."""
    order: Integers | None = None
    """For each row of `x`, which of the file's it is, if they differ."""
    covariates: Any = None
    labels: Any = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The file's names for the columns of "x" and of "covariates"."""

    @property
    def is_fasta(self) -> bool:
        return self.x.ndim == 1

    def arguments(
        self, rows: slice = slice(None), sequences: slice = slice(None)
    ) -> dict[str, Any]:
        z = None if self.covariates is None else self.covariates[rows]
        return {"x": self.x[rows], "lengths": self.lengths[sequences], "covariates": z}

    def keys_of(self, sequences: Integers) -> pl.DataFrame:
        return self.keys[sequences] if self.keys.width else self.keys

    def in_parts(self, fill: Callable[[slice, dict[str, Any]], Any], size: int | None) -> None:
        """Call `fill` with some rows and their arguments, whole sequences of about `size` rows."""
        bounds = np.append(0, self.lengths.cumsum())
        cuts = np.unique(bounds[:-1] // (size or _PART), return_index=True)[1]
        for first, stop in pairwise([*cuts.tolist(), len(self.lengths)]):
            rows = slice(int(bounds[first]), int(bounds[stop]))
            with self.explaining(first):
                fill(rows, self.arguments(rows, slice(first, stop)))

    def beside(self, results: NDArray[Any]) -> Iterator[tuple[pl.DataFrame, NDArray[Any]]]:
        """Each batch of the columns to copy, with its results."""
        first, inverse = 0, None if self.order is None else self.order.argsort()
        for batch in counting(self.kept, "written", len):
            rows = slice(first, first := first + len(batch))
            yield batch, results[rows if inverse is None else inverse[rows]]

    def copied(self, rows: Integers) -> pl.DataFrame:
        """The columns to copy, at some rows of `x`."""
        wanted, first, parts = rows if self.order is None else self.order[rows], 0, []
        rising = np.sort(wanted)
        for batch in self.kept:
            low, high = rising.searchsorted([first, first + len(batch)])
            parts.append(batch[rising[low:high] - first])
            first += len(batch)
        return pl.concat(parts)[rising.searchsorted(wanted)]

    @contextmanager
    def explaining(self, sequence: int = 0, step: int = 0) -> Iterator[None]:
        """For a call that begins at this step of this sequence."""

        def step_place(later: int, step: int) -> str:
            row = int(self.lengths[: sequence + later].sum()) + step
            return self.place(row if self.order is None else int(self.order[row]))

        def place(row: int) -> str:
            return step_place(0, step + row)

        with in_file_terms(self.name, self.columns, place, step_place):
            yield


@contextmanager
def in_file_terms(
    name: str,
    columns: dict[str, list[str]],
    place: Callable[[int], str],
    step_place: Callable[[int, int], str],
) -> Iterator[None]:
    """Give the library's errors the file's rows and columns."""
    try:
        yield
    except ImpossibleSequenceError as error:
        raise FileError(
            f"{name} is impossible under this model at {step_place(error.sequence, error.step)}; "
            "check the data there, or the zeros in the model"
        ) from None
    except ValueError as error:
        if "observation" not in vars(error):
            raise
        row, column, value, rule = vars(error)["observation"].args
        names = columns.get(vars(error)["argument"].replace("chunk", "x"), [])
        where = f", column {names[column]!r}" if column is not None and column < len(names) else ""
        held = (
            "nothing"
            if value != value
            else f"{value:.15g}"
            if isinstance(value, float)
            else repr(value)
        )
        rule = rule.partition(". Correct it")[0]
        raise FileError(
            f"{name} holds {held} in {place(row)}{where}, but {in_options(rule)}"
        ) from None
