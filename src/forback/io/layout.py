"""Find a table among a file's first rows: below any title, and with or without a header."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from forback.io.cells import folded, kind_of
from forback.io.options import Options

HEAD = 200
"""The rows to look at."""

_MOST_DETAILS, _MOST_HEADER_ROWS = 30, 3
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
    if all(kind in ("blank", "missing") for kind in kinds[filled[0]]):
        return Layout(None, filled[0], ["has no header"])
    if not valued:
        return _of_words(rows, filled, used)

    def is_header(i: int) -> bool:
        # pandas and R leave out the name of their first column.
        words = all(kinds[i][j] == "text" or not (j or rows[i][j]) for j in valued)
        # Names such as years or wavelengths are numbers, but that of a time column is not.
        numbered = valued[:1] == [0] and kinds[i][0] == "text" and all(rows[i]) and i == filled[0]
        numbered = (numbered and width > 1 and i + 1 in filled) or _counts_up(rows, i)
        return numbered or (words and any(rows[i][j] for j in used[1:] or used))

    def is_data(i: int) -> bool:
        cells = [kinds[i][j] for j in valued]
        return not is_header(i) and len(cells) - cells.count("blank") > 2 * cells.count("text")

    first = next(filter(is_data, filled), len(rows))
    # Details of an export, such as "Rows: 107", look like data, but a blank row ends them.
    gaps = [i for i in filled if first < i < _MOST_DETAILS and not any(rows[i - 1])]
    if len(used) > 1 and (second := next(filter(is_header, gaps), None)) is not None:
        first = next((i for i in filled if i > second and is_data(i)), first)
    above = [i for i in filled if i < first and is_header(i) and not _holds_units(rows[i])]
    above[1:] = [i for i in above[1:] if rows.count(rows[i]) == 1]  # or it is a symbol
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
    """Further rows of words, such as units, belong to the header if numbers come below them."""
    stop, later = header + 1, rows[header + 1 + _MOST_HEADER_ROWS :] or rows[-1:]
    numeric = sum(map(bool, rows[header])) > 1 and all(map(_has_values, filter(any, later[:3])))
    while stop < min(len(rows), header + 1 + _MOST_HEADER_ROWS) and (
        _holds_units(rows[stop])
        or (numeric and "text" in map(kind_of, rows[stop]) and not _has_values(rows[stop]))
    ):
        stop += 1
    notes = [f"has its header go on to row {stop}"] * (stop > header + 1)
    return Layout(list(rows[header]), stop, _skipping(rows, header) + notes)


def _has_values(row: Sequence[str]) -> bool:
    return not {"number", "date", "missing"}.isdisjoint(map(kind_of, row))


def _skipping(rows: Rows, first: int) -> list[str]:
    return [f"has its table from row {first + 1} on"] * any(map(any, rows[:first]))


def _holds_units(row: Sequence[str]) -> bool:
    return any(row) and all(_UNIT.fullmatch(c) and kind_of(c) == "text" for c in row if c)


def _is_title(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    return len(cells) == 1 and (len(cells[0].split()) > 2 or cells[0].startswith("#"))


def _counts_up(rows: Rows, i: int) -> bool:
    """The header that pandas writes for an array: with its index, or above fractions alone."""
    indexed = len(rows[i]) > 1 and not rows[i][0]
    if list(rows[i][indexed:]) != list(map(str, range(len(rows[i]) - indexed))):
        return False
    below = [cell for row in rows[i + 1 :] for cell in row if cell]
    return indexed or (not i and len(below) > 2 and all("." in cell for cell in below))
