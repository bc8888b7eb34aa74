"""An Excel workbook's sheet, as batches of cells."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl

from forback.io.cells import folded, kind_of
from forback.io.grids import Grid, frame_of
from forback.io.layout import HEAD, find_layout, has_names
from forback.io.options import Options
from forback.parameters import listing

MOST_UNPACKED = 2 << 30
_CELLS_AT_ONCE = 1 << 20


def read_workbook(path: Path, options: Options) -> Grid:
    sheets = {name: _rows(sheet) for name, sheet in _open(path).items()}
    heads = {name: list(islice(rows, HEAD)) for name, rows in sheets.items()}
    name = _choose(heads, options)
    layout = find_layout(heads[name], options)
    if len(sheets) > 1:
        layout.notes.insert(0, f"is read from its sheet {name!r}")
    width = max(map(len, heads[name]))
    rows = islice(enumerate(chain(heads[name], sheets[name]), 1), layout.skipped, None)
    return Grid(layout, width, _batches(rows, width))


def _open(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MOST_UNPACKED:
                raise ValueError(f"it unpacks to over {MOST_UNPACKED >> 30} GB")
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
            raise ValueError(f"is no workbook that can be read ({error}); save it as CSV") from None
    return {sheet.title: sheet for sheet in book.worksheets}


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state too few rows, and openpyxl would trust them
    try:
        for row in sheet.iter_rows(values_only=True):
            yield list(map(_text, row))
    except Exception as error:
        raise ValueError(f"has a damaged sheet, {sheet.title!r} ({error})") from None


def _text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def _choose(heads: dict[str, list[list[str]]], options: Options) -> str:
    if options.sheet is not None:
        for name in heads:
            if folded(name) == folded(options.sheet):
                return name
        raise ValueError(f"has no sheet {options.sheet!r}, only {listing(list(heads))}")
    filled = [name for name, rows in heads.items() if any(map(any, rows))] or [*heads][:1]
    named = [name for name in filled if any(has_names(row, options) for row in heads[name])]
    numeric = [n for n in filled if sum("number" in map(kind_of, row) for row in heads[n]) > 2]
    names = named or numeric or filled
    if len(names) != 1:
        raise ValueError(f"has the sheets {listing(names)}; choose one with --sheet")
    return names[0]


def _batches(rows: Iterator[tuple[int, list[str]]], width: int) -> Iterator[pl.DataFrame]:
    while some := dict(islice(rows, _CELLS_AT_ONCE // width + 1)):
        yield frame_of(some, width)
