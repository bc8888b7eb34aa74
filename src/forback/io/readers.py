"""Whole data files for use from Python, read by the same rules as the command's."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal

import polars as pl

from forback.io.dates import times_of
from forback.io.errors import about
from forback.io.opening import name_of, open_data
from forback.io.options import Options
from forback.io.tables import Table
from forback.io.texts import read_text, with_newlines

File = str | os.PathLike[str]

_TAG_IN_CONLLU, _FIELDS_IN_CONLLU = 3, 10
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")


def read_table(
    path: File,
    columns: str | Iterable[str] | None = None,
    *,
    numbers: str | Iterable[str] = (),
    dates: str | Iterable[str] = (),
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    header: int | None = None,
    sheet: str | None = None,
    missing: str | Iterable[object] = (),
    blank_rows: Literal["skip", "missing"] | None = None,
) -> pl.DataFrame:
    """A CSV or other delimited file, a workbook or a Parquet file, with its rows in their order.

    A column becomes floats if most of its cells are numbers, and text otherwise. What is missing
    is null. Whatever is left out, such as a title or a footer, gives a warning.

    Args:
        columns: The ones to take, whatever their case and spacing. The default is all.
        numbers, dates: Further ones to take, which must hold numbers, or dates and times.
        encoding, separator, decimal, header, sheet, missing, blank_rows: As the command's options.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ","; got {decimal!r}')
    if blank_rows not in (None, "skip", "missing"):
        raise ValueError(f'blank_rows must be "skip" or "missing"; got {blank_rows!r}')
    path, notes = Path(path), list[str]()
    asked = dict.fromkeys(_listed(columns or ()), "")
    asked |= dict.fromkeys(_listed(dates), "date") | dict.fromkeys(_listed(numbers), "number")
    options = Options(
        encoding, separator, decimal, header, sheet, blank_rows, _listed(missing), tuple(asked)
    )
    with about(name_of(path), _in_arguments):
        if not isinstance(table := open_data(path, options, notes.append), Table):
            raise ValueError("is FASTA, and no table; use read_fasta")
        keys = {name: table.require(name) for name in asked or map(table.names.get, table.keys)}
        has_landmark = any(table.kind(key) in ("date", "text") for key in table.keys)
        cells = pl.concat(list(table.batches(has_landmark)) or [table.head.clear()])
        if cells.is_empty():
            raise ValueError("has no rows of data")
        frame = pl.DataFrame(
            {str(n): _column(table, cells, key, asked.get(str(n))) for n, key in keys.items()}
        )
    for note in notes:
        warnings.warn(_in_arguments(note), stacklevel=2)
    return frame


def _column(table: Table, cells: pl.DataFrame, key: str, kind: str | None) -> pl.Series:
    if kind == "number" or (not kind and table.kind(key, cells) in ("number", "blank")):
        return pl.Series(table.numbers(cells, key), nan_to_null=True)
    if cells[key].dtype.is_temporal():
        return cells[key]
    words = table.cells.words(cells[key])
    if kind != "date":
        return words
    if words.has_nulls():
        row = cells["row"][words.is_null().arg_true()[0]]
        raise ValueError(f"has no date in row {row:,}, column {table.names[key]!r}; fill it in")
    if (times := times_of(words)) is None:
        raise ValueError(
            f"does not have dates of one form in column {table.names[key]!r}, which begins with "
            f"{words[0]!r}; write them as 2024-01-31"
        )
    at_midnight = times.dtype == pl.Datetime and (times == times.dt.truncate("1d")).all()
    return times.dt.date() if at_midnight else times


def read_fasta(path: File, *, encoding: str = "utf-8") -> dict[str, str]:
    """Each record's letters in upper case, by the first word of its title."""
    path, found = Path(path), dict[str, str]()
    with about(name_of(path), _in_arguments):
        if isinstance(records := open_data(path, Options(encoding), lambda _: None), Table):
            raise ValueError('does not begin with ">" and a name, as FASTA does')
        for name, letters in records:
            if name in found:
                raise ValueError(f"has two records named {name!r}; rename one")
            if letters:
                found[name] = letters.decode()
            else:
                note = f"{name_of(path)} has no letters in {name!r}, which is left out."
                warnings.warn(note, stacklevel=2)
        if not found:
            raise ValueError("has no letters in any record")
    return found


def read_conll(
    path: File, *, word: int | None = None, tag: int | None = None, encoding: str = "utf-8"
) -> pl.DataFrame:
    """The columns `sentence`, `word` and `tag`, from a file with a line for each word.

    A blank line ends a sentence. Tabs separate the fields, or else spaces. Comments, -DOCSTART-
    lines, and CoNLL-U's ranges and empty nodes are left out.

    Args:
        word, tag: Their fields, counted from 0, or from -1 backwards. The defaults are the first
            and the last, or in CoNLL-U the form and the universal tag.
    """
    path = Path(path)
    with about(name_of(path), _in_arguments):
        text = b"".join(with_newlines(read_text(path, Options(encoding)))).decode()
        if "\0" in text:
            raise ValueError("is not text. If it is UTF-16, pass --encoding utf-16")
        if not (lines := list(_token_lines(text))):
            raise ValueError("has no words")
        _, first_line, first = lines[0]
        universal = len(first) == _FIELDS_IN_CONLLU and _CONLLU_ID.fullmatch(first[0])
        word = (1 if universal else 0) if word is None else word
        tag = (_TAG_IN_CONLLU if universal else -1) if tag is None else tag
        if len(first) < 2:
            raise ValueError(
                f"has only {first[0][:60]!r} in line {first_line:,}; put a tab between each word "
                "and its tag"
            )
        if absent := [place for place in (word, tag) if not -len(first) <= place < len(first)]:
            raise ValueError(f"has no field {absent[0]}, only those from 0 to {len(first) - 1}")
        rows = []
        for sentence, line, fields in lines:
            if len(fields) != len(first) or not (fields[word] and fields[tag]):
                raise ValueError(
                    f"has {' '.join(fields)[:60]!r} in line {line:,}, but needs {len(first)} "
                    f"fields, as in line {first_line:,}"
                )
            if not universal or fields[0].isdecimal():
                rows.append((sentence, fields[word], fields[tag]))
    frame = pl.DataFrame(rows, ["sentence", "word", "tag"], orient="row")
    return frame.with_columns(pl.col("word", "tag").str.normalize("NFC"))


def _token_lines(text: str) -> Iterator[tuple[int, int, list[str]]]:
    """The sentence's number, the line's number and the fields of each line that holds a word."""
    lines = [line.strip(" \t") for line in text.split("\n")]
    tabbed = any("\t" in line for line in lines if not line.startswith("#"))
    rows = [re.split(" *\t *" if tabbed else " +", line) for line in lines]
    width = next((len(row) for row in rows if row[0] and not row[0].startswith("#")), 0)
    count = 0
    for filled, block in groupby(enumerate(rows, 1), lambda r: r[1][0] not in ("", "-DOCSTART-")):
        # "#" and hashtags are words too, so a comment is told by its number of fields.
        words = [(n, row) for n, row in block if not _is_comment(row, width, tabbed)]
        if filled and words:
            yield from ((count, line, fields) for line, fields in words)
            count += 1


def _is_comment(fields: list[str], width: int, tabbed: bool) -> bool:
    assigns = not tabbed and any("=" in field for field in fields[1:])
    return fields[0].startswith("#") and (len(fields) != width or assigns)


def _listed(names: str | Iterable[object]) -> tuple[str, ...]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names if several else [names]))


def _in_arguments(text: str) -> str:
    """The readers' advice names the command's options."""
    text = text.replace("--decimal . or ,", 'decimal="." or ","')
    text = re.sub(r"--(blank-rows|decimal|separator|encoding) ([^ ]\w*-?\w*)", r'--\1="\2"', text)
    options = "blank-rows|decimal|separator|encoding|header|sheet|missing"
    return re.sub(rf"--({options})\b=?", lambda found: found[1].replace("-", "_") + "=", text)
