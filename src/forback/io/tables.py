"""A table from any kind of file, in batches of rows, without what is not data."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forback.display import counted
from forback.io.cells import Cells, folded, kind_of
from forback.io.grids import Grid, positions
from forback.io.layout import HEAD
from forback.io.options import Options
from forback.parameters import listing

_FOOTER = re.compile(
    r"((grand |sub)?totals?\b.*|sum|summe|gesamt|mean|average|median|std|stdev|"
    r"mittelwert|moyenne|promedio):?|`{3}",
    re.IGNORECASE,
)
_LONGEST_FOOTER = 10

Say = Callable[[str], None]


class Table:
    """Columns go by their `positions`, as names may be blank or repeated. Iterate it once."""

    def __init__(self, name: str, grid: Grid, options: Options, say: Say) -> None:
        self.name, self._options, self._say = name, options, say
        self.cells = Cells(options, grid.likely_comma)
        given = [*(grid.layout.names or ()), *[""] * grid.width]
        self.has_header = grid.layout.names is not None
        self.names = {
            key: " ".join(given[i].split()) or f"column {i + 1}"
            for i, key in enumerate(positions(grid.width))
        }
        for note in grid.layout.notes:
            say(f"{name} {note}.")
        self._blank_rows = options.blank_rows or ("missing" if grid.typed else None)
        whole = options.live or grid.typed
        self._batches = grid.batches if whole else self._without_footer(grid.batches)
        self.head: pl.DataFrame = next(filter(len, self._batches), pl.DataFrame())
        """The first batch, with any blank rows."""
        if not len(self.head):
            raise ValueError("has no rows of data")
        self._ahead = deque([self.head])
        self.keys = [k for k in self.names if given[int(k)] or self.head[k].count()]
        """The columns that are not just margins."""
        for key in self.keys:
            if self.head[key].dtype == pl.String and self.kind(key) == "number":
                self.cells.learn(self.head[key].head(HEAD))

    def read_ahead(self) -> bool:
        """Read one more batch now. Return whether there was one."""
        if (batch := next(self._batches, None)) is not None:
            self._ahead.append(batch)
        return batch is not None

    def find(self, name: object) -> str | None:
        """The column with this name or, failing that, one that differs in case or spacing."""
        for same in str, folded:
            found = [key for key in self.keys if same(self.names[key]) == same(name)]
            if len(found) > 1:
                raise ValueError(f"has {len(found)} columns named {name!r}; rename all but one")
            if found:
                return found[0]
        return None

    def require(self, name: object) -> str:
        if (key := self.find(name)) is None:
            names = listing([self.names[key] for key in self.keys], 30)
            raise ValueError(f"has no column {name!r}, only {names}")
        return key

    def kind(self, key: str, batch: pl.DataFrame | None = None) -> str:
        """What most cells hold: "date", "number" or "text". Or "blank", if none holds anything."""
        cells = (self.head if batch is None else batch)[key].drop_nulls()
        if cells.dtype.is_temporal():
            return "date"
        some = cells.gather_every(len(cells) // HEAD + 1).cast(pl.String, strict=False).drop_nulls()
        kinds = [kind_of(cell) for cell in some if cell.strip() not in self._options.missing]
        most = max(("number", "date", "text"), key=kinds.count)
        return most if most in kinds else "blank"

    def numbers(self, batch: pl.DataFrame, key: str) -> NDArray[np.float64]:
        return self.cells.numbers(batch[key], partial(self.refuse, batch, key))

    def refuse(self, batch: pl.DataFrame, key: str, place: int, reason: str) -> NoReturn:
        value, row = str(batch[key][place])[:60], batch["row"][place]
        raise ValueError(
            f"holds {value!r} in row {row:,}, column {self.names[key]!r}, but {reason}"
        )

    def batches(self, has_landmark: bool) -> Iterator[pl.DataFrame]:
        """A landmark is a column, such as the time, that no row of data leaves empty."""
        usual = "missing" if len(self.keys) == 1 else "skip" if has_landmark else None
        rule = self._blank_rows or usual
        count = first = 0
        while self._ahead or self.read_ahead():
            batch = self._ahead.popleft()
            if (blank := _blank(batch)).any():
                count, first = count + int(blank.sum()), first or batch["row"].filter(blank)[0]
                if rule is None or (self._blank_rows is None and _alternates(blank, rule)):
                    raise ValueError(
                        f"has nothing in row {first:,}; pass --blank-rows skip, or --blank-rows "
                        "missing if that is a step with no observation"
                    )
                batch = batch.filter(~blank) if rule == "skip" else batch
            if len(batch):
                yield batch
        if count and rule == "missing":
            self._say(
                f"{self.name} has {counted(count, 'blank row')}, first row {first:,}. Each counts "
                "as a step with no observation; --blank-rows skip leaves them out."
            )

    def _without_footer(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Hold back the end of each batch until more follows."""
        held: list[pl.DataFrame] = []
        for batch in filter(len, batches):
            if _blank(batch.tail(1)).all() and _blank(batch).all():
                held.append(batch)
                continue
            if len(batch) > HEAD:
                yield from held
                held = []
            held = [pl.concat([*held, batch])]
        if held:
            yield self._trimmed(pl.concat(held))

    def _trimmed(self, batch: pl.DataFrame) -> pl.DataFrame:
        kinds = {key: self.kind(key, batch) for key in self.names}
        for _ in range(_LONGEST_FOOTER):
            filled = (~_blank(batch)).arg_true()
            batch = batch.head(filled[-1] + 1 if len(filled) else 0)
            if len(batch) < 2 or not _is_footer(batch, kinds):
                break
            self._say(f"{self.name} has a footer in row {batch['row'][-1]:,}, which is left out.")
            batch = batch.head(-1)
        return batch


def _is_footer(batch: pl.DataFrame, kinds: dict[str, str]) -> bool:
    """Whether the last row is one of totals or the like, or a remark."""
    cells = {key: (batch[key][-1] or "").strip() for key in kinds if kinds[key] != "blank"}
    if len(cells) < 2:
        return "```" in cells.values()
    if dated := next((key for key in cells if kinds[key] == "date"), None):
        gaps_are_usual = batch[dated].head(-_LONGEST_FOOTER).null_count() > len(batch) / 4
        return kind_of(cells[dated]) == "text" or not (cells[dated] or gaps_are_usual)
    key, first = next(((key, cell) for key, cell in cells.items() if cell), ("", ""))
    if kind_of(first) != "text":
        return False
    alone = sum(map(bool, cells.values())) == 1 and (kinds[key] != "text" or " " in first)
    among_numbers = kinds[key] == "number" and first.lower().rstrip(":") in ("min", "max", "sd")
    summary = _FOOTER.fullmatch(first) and (batch[key] == first).sum() == 1
    return bool(alone or among_numbers or summary)


def _alternates(blank: pl.Series, rule: str) -> bool:
    """As in a file that was saved with doubled line ends."""
    return rule == "missing" and len(blank) > 8 and (blank[1:] != blank[:-1]).all()


def _blank(batch: pl.DataFrame) -> pl.Series:
    """Whether each row holds nothing but spaces."""
    blank = pl.repeat(True, len(batch), eager=True)
    for cells in batch.get_columns()[1:]:
        if cells.dtype == pl.String:  # a comparison is quicker than stripping, and seldom holds
            spaced = (cells < "!").fill_null(False).any()
            cells = cells.str.strip_chars().replace("", None) if spaced else cells
        if not (blank := blank & cells.is_null()).any():
            break
    return blank
