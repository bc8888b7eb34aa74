"""`report`."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forback import plot
from forback.cli.coding import categoricals
from forback.cli.inputs import Inputs
from forback.cli.matching import Matched, matched
from forback.io.dates import times_of
from forback.io.writing import output
from forback.model import HMM

_PICTURES = ".png", ".svg", ".pdf"


def report(inputs: Inputs, path: Path | None) -> None:
    suffix = ".html" if path is None else path.suffix.lower()
    if suffix not in (".html", ".htm", *_PICTURES):
        raise ValueError("end the report's name in .html, or in .png, .svg or .pdf for one plot")
    with output(path) as file:
        found = matched(inputs)
        shown, given = _for_plots(found)
        with found.data.explaining():
            if suffix in _PICTURES:
                plot.states(shown, **given).savefig(file, format=suffix[1:], dpi=150)
            else:
                page = plot.report(shown, **given, title=found.data.name, record=found.saved.record)
                file.write(page.encode())


def _for_plots(found: Matched) -> tuple[HMM, dict[str, Any]]:
    """Plots name the symbols and the columns, so they take those and not places."""
    data, model = found.data, found.model
    given = data.arguments()
    if not data.is_fasta:
        saved = found.saved.model
        names: Any = {"end": saved.end, "states": saved.states}
        columns = saved.columns or (
            data.columns["x"] if len(set(data.columns["x"])) == data.x.shape[1] else None
        )
        model = HMM(saved.start, saved.transitions, saved.emissions, **names, columns=columns)
        if families := categoricals(model):
            given["x"] = data.x.astype(object)
        for column, family in families.items():
            symbols = np.array([*family.symbols, None], object)
            given["x"][:, column] = symbols[np.nan_to_num(data.x[:, column], nan=-1).astype(int)]
    if found.time is not None:
        cells = data.copied(np.arange(len(data.x)))[found.time]
        times = times_of(cells)
        given["time"] = (cells if times is None or times.dtype == pl.Time else times).alias(
            found.names[found.time]
        )
    if data.keys.width:
        given["names"] = [", ".join(row) for row in data.keys.iter_rows()]
    return model, given
