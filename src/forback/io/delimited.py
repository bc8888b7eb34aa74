"""CSV and its relatives, as batches of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import polars as pl

from forback.io.cells import kind_of
from forback.io.grids import Grid, frame_of, positions
from forback.io.layout import HEAD, Layout, find_layout, has_names
from forback.io.options import Options

_SEPARATORS = "\t;|,"  # a comma comes last, as it may also be a decimal mark
_SAYS_SEPARATOR = re.compile(r'"?sep=(.)"?\n')
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+(,\d+)?\s*")
_EMPTY_LINE = re.compile(rb"\n *\n")
_LONGEST_WAIT = 50  # lines of a live stream that may come before its header
_NONE = "\x1f"  # separates the cells of a lone column


def read_delimited(chunks: Iterator[bytes], options: Options) -> Grid:
    text, lines = b"", []
    for chunk in chunks:
        text += chunk
        lines = [line.decode() for line in islice(io.BytesIO(text), HEAD)]
        if len(lines) == HEAD or (options.live and _shows_layout(lines, options)):
            break
    if lines and "\0" in lines[0]:
        raise ValueError("is not text. If it is UTF-16, pass --encoding utf-16")
    separator = options.separator
    if lines and (said := _SAYS_SEPARATOR.match(lines[0])):
        separator, text, lines[0] = separator or said[1], text[text.index(b"\n") :], "\n"
    separator = separator or _find_separator(lines, options)
    reader = _reader(lines, separator, strict=False)
    rows, stops = [], [0]
    for row in reader:
        rows.append(row)
        stops.append(reader.line_num)
    layout = find_layout(rows, options)
    if _has_row_names(layout, lines[stops[layout.skipped] :], separator):
        layout = layout._replace(names=["", *rows[layout.skipped - 1]])
    width = _width(layout, rows)
    body = chain([text[len("".join(lines[: stops[layout.skipped]]).encode()) :]], chunks)
    return Grid(
        layout, width, _batches(body, separator, width, layout.skipped + 1), separator == ";"
    )


def _shows_layout(lines: list[str], options: Options) -> bool:
    if not (lines := [line for line in lines if line.strip()]):
        return False
    rows = list(_reader(lines, options.separator or _find_separator(lines, options), strict=False))
    if all(kind_of(cell) != "text" or cell.strip() in options.symbols for cell in rows[0]):
        return True
    named = not options.wanted or any(has_names(row, options) for row in rows[:-1])
    return len(rows) > (1 if named else _LONGEST_WAIT)


def _reader(lines: Any, separator: str, strict: bool) -> Any:
    lines, quoting = list(lines), csv.QUOTE_MINIMAL
    if separator == " ":  # NumPy writes its header as a comment
        lines = [line.strip().removeprefix("# ") + "\n" for line in lines]
    elif separator in ("\t", _NONE) and any('"' in line.strip().split("\t") for line in lines):
        quoting = csv.QUOTE_NONE  # a list of words, of which a quotation mark is one
    form: Any = {"delimiter": separator, "quoting": quoting, "strict": strict}
    return csv.reader(lines, skipinitialspace=True, **form)


def _find_separator(lines: list[str], options: Options) -> str:
    lines = [line for line in lines if line.strip()]
    later = lines[len(lines) // 2 :]
    words = [line.strip() for line in lines if not _DECIMAL_COMMA.fullmatch(line)]
    if any("," in line for line in later) and all(map(_DECIMAL_COMMA.fullmatch, later)):
        if options.decimal == ",":
            return _NONE
        if words and not any("," in line for line in words) and options.header is None:
            raise ValueError(
                "has commas in its rows but not in its header; pass --decimal , if they are "
                "decimal marks, or else --separator ,"
            )
    for separator in _SEPARATORS + " ":
        with suppress(csv.Error):
            rows = list(_reader(lines, separator, strict=False))
            named = any(len(row) > 1 and has_names(row, options) for row in rows)
            body = rows[len(rows) // 2 :]
            splits = 2 * sum(len(row) > 1 for row in body) > len(body)
            if separator != " " and (splits or (named and separator in later[0] + later[-1])):
                return separator
            if separator == " " and splits and "date" not in map(kind_of, later):
                kinds = {kind_of(cell) for row in body for cell in row}
                # Phrases such as "level 2" are one cell, unless a header has as many words.
                if "number" in kinds and ("text" not in kinds or len(rows[0]) > 1):
                    return separator
    return _NONE


def _has_row_names(layout: Layout, lines: list[str], separator: str) -> bool:
    """R's write.table begins each row with a name in quotes, for which its header has no cell."""
    if not (layout.names and lines and separator in " \t" and not layout.names[-1]):
        return False
    return all(line.startswith('"') for line in lines)


def _width(layout: Layout, rows: list[list[str]]) -> int:
    """A title's commas, or one long row's, make no columns."""
    if layout.names is None:
        return Counter(map(len, filter(None, rows[layout.skipped :]))).most_common(1)[0][0]
    return max(len(rows[layout.skipped - 1]), *(i + 1 for i, n in enumerate(layout.names) if n), 1)


def _batches(
    chunks: Iterator[bytes], separator: str, width: int, row: int
) -> Iterator[pl.DataFrame]:
    for text in filter(None, chunks):
        cells = _quickly(text, separator, width)
        if cells is None:
            cells, count = _carefully(text.decode(), separator, width, row)
        else:
            cells, count = cells.with_row_index("row", row), len(cells)
        row += count
        yield cells


def _quickly(text: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """None for whatever Polars refuses, or could read in another way than a spreadsheet does."""
    quoted = b'"' in text
    if separator == " " or (quoted and f'{separator} "'.encode() in text):
        return None
    schema = dict.fromkeys(positions(width), pl.String)
    try:
        cells = pl.read_csv(text, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # Polars cannot tell an empty line from a row of empty cells.
    blanks = width > 1 and all(column.has_nulls() for column in cells.get_columns()[1:])
    if (blanks and _EMPTY_LINE.search(text)) or (quoted and len(cells) != text.count(b"\n")):
        return None
    return cells


def _carefully(text: str, separator: str, width: int, first: int) -> tuple[pl.DataFrame, int]:
    rows: dict[int, list[str]] = {}
    number = first - 1
    try:
        for number, row in enumerate(_reader(io.StringIO(text), separator, strict=True), first):
            if separator == " " and row and len(row) != width:
                raise ValueError(
                    f"has {len(row)} cells in row {number:,}, but {width} columns; where spaces "
                    "separate cells, write NA for an empty one, and put none within a name"
                )
            if any(cell.strip() for cell in islice(row, width, None)):
                raise ValueError(
                    f"has {len(row)} cells in row {number:,}, but only {width} columns; put a "
                    f"cell that holds {separator!r} in quotes"
                )
            if width == 1 or len(row) > 1 or "".join(row).strip():
                rows[number] = row
    except csv.Error:
        raise ValueError(f"has a stray or unclosed quote in row {number + 1:,}") from None
    return frame_of(rows, width), number + 1 - first
