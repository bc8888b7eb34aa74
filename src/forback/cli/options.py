"""The arguments that several commands share."""

import codecs
import csv
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typer import Argument, BadParameter, Option

from forback.cli.messages import exit_codes
from forback.io.options import Options

_DATA_HELP = "CSV, TSV, xlsx, Parquet or FASTA, perhaps with .gz. Pass - for standard input."

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, as `fit` writes.")]
Data = Annotated[Path, Argument(metavar="DATA", help=_DATA_HELP)]
Seed = Annotated[int, Option(min=0, help="For the random draws.")]
Keep = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Further columns to copy, beside dates and identifiers."),
]


def output_option(kinds: str) -> Any:
    text = f"{kinds} The default is standard output."
    return Option("--output", "-o", metavar="FILE", help=text, show_default=False)


Output = Annotated[Path | None, output_option("A .csv, .tsv, .csv.gz or .parquet file.")]


class Source(NamedTuple):
    """How to read DATA."""

    options: Options
    columns: list[str]
    by: list[str] | None
    reverse: bool | None


def _reading(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Reading DATA", show_default=False)


def _source(
    columns: Annotated[list[str] | None, _reading("The columns to model.", "A,B")] = None,
    by: Annotated[
        list[str] | None, _reading("The columns that tell sequences apart; '' for none.", "A,B")
    ] = None,
    missing: Annotated[
        list[str] | None, _reading("A further mark for a missing value, such as -999.", "TEXT")
    ] = None,
    blank_rows: Annotated[
        Literal["skip", "missing"] | None, _reading("Whether a blank row is a step.")
    ] = None,
    reverse: Annotated[bool | None, _reading("Whether the newest row comes first.")] = None,
    header: Annotated[int | None, _reading("The row with the names; 0 for none.", "ROW")] = None,
    separator: Annotated[str | None, _reading("What stands between cells, or 'tab'.", "C")] = None,
    decimal: Annotated[Literal[".", ","] | None, _reading("The decimal mark.")] = None,
    encoding: Annotated[str | None, _reading("If it is not UTF-8: cp1252, utf-16.", "NAME")] = None,
    sheet: Annotated[str | None, _reading("The sheet of a workbook.", "NAME")] = None,
) -> Source:
    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise BadParameter("it must be one character, and no quote", param_hint="--separator")
    if header is not None and header < 0:
        raise BadParameter("rows count from 1", param_hint="--header")
    try:
        b"a".decode(encoding := encoding or "utf-8", "ignore")
    except LookupError:
        raise BadParameter(f"{encoding!r} is unknown", param_hint="--encoding") from None
    encoding = codecs.lookup(encoding).name
    options = Options(encoding, separator, decimal, header, sheet, blank_rows, tuple(missing or ()))
    return Source(options, names_in(columns), None if by is None else names_in(by), reverse)


def names_in(lists: list[str] | None) -> list[str]:
    """An option may come several times, each with several names. One with a comma takes quotes."""
    rows = csv.reader([" ".join(text.splitlines()) for text in lists or ()], skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Give it exit codes and, in place of any parameter `source`, the options for reading."""
    own, shared = inspect.signature(function).parameters, inspect.signature(_source).parameters

    @functools.wraps(function)
    def run(**given: Any) -> None:
        if "source" in own:
            given["source"] = _source(**{name: given.pop(name) for name in shared})
        output = given.pop("output")
        if output is not None and output.is_file():
            for path in (path for path in given.values() if isinstance(path, Path)):
                if path.exists() and output.samefile(path):
                    raise BadParameter(f"it would replace the input {path}", param_hint="--output")
        given["output"] = None if str(output) == "-" else output
        with exit_codes():
            function(**given)

    parameters = [*own.values(), *(shared.values() if "source" in own else ())]
    kept = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters if p.name != "source"]
    run.__signature__ = inspect.Signature(kept)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in kept}
    return run
