"""Find a table among a file's first rows: below any title, and with or without a header."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from forback.io.cells import folded, kind_of
from forback.io.options import Options

HEAD = 200
"""The rows to look at."""

_MOST_DETAILS = 30
_UNIT = re.compile(r"[(\[].*[)\]]")

Rows = Sequence[Sequence[str]]


class Layout(NamedTuple):
    names: list[str] | None
    skipped: int
    """The rows before the first one of data."""
    notes: list[str]


def find_layout(rows: Rows, options: Options) -> Layout:
    width = max(map(len, rows), default=0)
    rows = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise ValueError("is empty")
    if options.header is not None:
        if options.header > len(rows):
            raise ValueError(f"has no row {options.header} among its first {len(rows)}")
        return _below(rows, options.header - 1) if options.header else Layout(None, 0, [])
    named = (i for i in filled if has_names(rows[i], options))
    if (header := next(named, None)) is not None:
        return _below(rows, header)

    known = set(map(folded, options.symbols))
    kinds = [["symbol" if folded(c) in known else kind_of(c) for c in row] for row in rows]
    later = [kinds[i] for i in filled[len(filled) // 2 :]]
    body = [[row[j] for row in later if row[j] not in ("blank", "missing")] for j in range(width)]
    valued = [j for j in range(width) if body[j] and 2 * body[j].count("text") <= len(body[j])]
    used = [j for j in range(width) if body[j]]
    if not valued:
        return _of_words(rows, filled, used)

    def is_header(i: int) -> bool:
        # pandas and R leave out the name of their first column.
        words = all(kinds[i][j] == "text" or not (j or rows[i][j]) for j in valued)
        return _counts_up(rows[i]) or (words and any(rows[i][j] for j in used[1:] or used))

    def is_data(i: int) -> bool:
        cells = [kinds[i][j] for j in valued]
        return not is_header(i) and len(cells) - cells.count("blank") > 2 * cells.count("text")

    first = next(filter(is_data, filled), len(rows))
    # Details of an export, such as "Rows: 107", look like data, but a blank row ends them.
    gaps = [i for i in filled if first < i < _MOST_DETAILS and not any(rows[i - 1])]
    if len(used) > 1 and (second := next(filter(is_header, gaps), None)) is not None:
        first = next((i for i in filled if i > second and is_data(i)), first)
    above = [i for i in filled if i < first and is_header(i) and not _holds_units(rows[i])]
    if not above:
        if worded := [i for i in filled if i < first and sum(map(bool, rows[i])) > 1]:
            return _below(rows, worded[-1])  # some columns have no name
        return Layout(None, first, [*_skipping(rows, first), "has no header"])
    if (header := above[-1]) - 1 in above and not _is_title(rows[header - 1]):
        raise ValueError(
            f"has {rows[header - 1][valued[-1]]!r} in row {header} and "
            f"{rows[header][valued[-1]]!r} in row {header + 1} above its values; correct that, or "
            "pass --header with the row of the columns' names"
        )
    return _below(rows, header)


def has_names(row: Sequence[str], options: Options) -> bool:
    return bool(options.wanted) and set(map(folded, options.wanted)) <= set(map(folded, row))


def _of_words(rows: Rows, filled: list[int], used: list[int]) -> Layout:
    """With no numbers to go by, a header is the first full row, unless its words come again."""
    full = (i for i in filled if all(rows[i][j] for j in used) and not _is_title(rows[i]))
    first = next(full, filled[0])
    if used and all(any(row[j] == rows[first][j] for row in rows[first + 1 :]) for j in used):
        return Layout(None, first, [*_skipping(rows, first), "has no header"])
    return _below(rows, first)


def _below(rows: Rows, header: int) -> Layout:
    units = header + 1 < len(rows) and _holds_units(rows[header + 1])
    notes = _skipping(rows, header) + [f"has units in row {header + 2}"] * units
    return Layout(list(rows[header]), header + 1 + units, notes)


def _skipping(rows: Rows, first: int) -> list[str]:
    return [f"has its table from row {first + 1} on"] * any(map(any, rows[:first]))


def _holds_units(row: Sequence[str]) -> bool:
    return any(row) and all(_UNIT.fullmatch(c) and kind_of(c) == "text" for c in row if c)


def _is_title(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    return len(cells) == 1 and (len(cells[0].split()) > 2 or cells[0].startswith("#"))


def _counts_up(row: Sequence[str]) -> bool:
    """The header that pandas writes for an array, with its index."""
    return len(row) > 1 and list(row) == ["", *map(str, range(len(row) - 1))]
