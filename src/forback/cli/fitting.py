"""`fit`."""

import re
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from typer import BadParameter

from forback import learning
from forback.cli import genomic
from forback.cli.choosing import Wishes, read_table
from forback.cli.datasets import Dataset
from forback.cli.messages import in_options, printable, say
from forback.cli.options import Source, names_in
from forback.io import models
from forback.io.errors import about
from forback.io.opening import name_of, open_data
from forback.io.tables import Table
from forback.io.writing import output as open_output

_RANGE = re.compile(r"(\d+)\s*(?:-|\.\.|:|to)\s*(\d+)")
_MOST_COUNTS = 100


def fit(
    data: Path, source: Source, states: str | None, emissions: Any, covariates: Any, labels: Any,
    regressors: Any, output: Path | None, criterion: Any, errors: bool, **options: Any,
) -> None:  # fmt: skip
    try:
        counts = _read_states(states, labels)
        wishes = Wishes.read(source, emissions, names_in(covariates), labels, names_in(regressors))
    except ValueError as error:
        raise BadParameter(str(error)) from None
    if output is not None and output.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".gz"):
        raise ValueError(f"a model is saved as JSON, so name it {output.stem}.json")
    options = {name: value for name, value in options.items() if value is not None}
    with open_output(output) as file:
        with about(name_of(data)):
            opened = open_data(data, replace(source.options, wanted=wishes.names), say)
            if isinstance(opened, Table):
                dataset, chosen, by = read_table(opened, wishes, options)
            else:
                dataset = genomic.read_records(name_of(data), opened)
                chosen, by = _for_letters(dataset, wishes), []
        best, texts = _fitted(dataset, counts, criterion, chosen | options)
        if errors:
            best.standard_errors()
        file.write(models.dumps(best, by=by).encode())
    summary = printable(in_options("\n\n".join([*texts, best.summary()])))
    stream = sys.stderr if output is None else sys.stdout
    stream.buffer.write(f"{summary}\n".encode(stream.encoding, "backslashreplace"))
    stream.flush()


def _fitted(
    data: Dataset, counts: list[Any], criterion: Any, options: dict[str, Any]
) -> tuple[learning.Fit, list[str]]:
    given = data.arguments() | options | {"labels": data.labels}
    if data.covariates is not None:
        given["covariates"] = pl.DataFrame(
            data.covariates, data.columns["covariates"], orient="row"
        )
    with data.explaining(), warnings.catch_warnings(action="ignore", category=learning.FitWarning):
        try:
            if len(counts) == 1:
                return learning.fit(states=counts[0], **given), []
            selection = learning.select(states=counts, criterion=criterion, **given)
        except TypeError as error:
            if not (unused := re.match(r"fit got '(\w+)'", str(error))):
                raise
            raise ValueError(f"--{unused[1]} is not an option of these emissions") from None
    return selection.best, [repr(selection)]


def _read_states(text: str | None, labels: str | None) -> list[Any]:
    """The values of `states` to try."""
    if text is None and labels is None:
        raise ValueError("say how many states: --states 3, or --states 1-5 to let the data choose")
    if text is None:
        return [None]
    if span := _RANGE.fullmatch(text.strip()):
        if not 0 <= int(span[2]) - int(span[1]) < _MOST_COUNTS:
            raise ValueError(f"--states must rise, over at most {_MOST_COUNTS} counts; got {text}")
        return list(range(int(span[1]), int(span[2]) + 1))
    names = names_in([text])
    if names and all(name.isdecimal() and int(name) for name in names):
        return list(map(int, names))
    if len(names) < 2:
        raise ValueError(f"--states takes a count, a range such as 2-5, or names; got {text!r}")
    return [names]


def _for_letters(data: Dataset, wishes: Wishes) -> dict[str, Any]:
    genomic.require_no_table_options(wishes.source)
    if wishes.names or wishes.family not in (None, "categorical"):
        raise ValueError("is FASTA, which has no columns and takes only categorical emissions")
    kind, symbols, missing = genomic.alphabet_of(data)
    say(f"Modelling {kind} as categorical over {symbols}, with {missing} as missing.")
    return {"emissions": "categorical", "symbols": list(symbols), "missing": list(missing)}
