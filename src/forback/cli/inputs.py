"""Open a model and its data. The data is read ahead while the engine loads, as both are slow."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from forback.cli.messages import say
from forback.cli.options import Source
from forback.io.errors import about
from forback.io.model_text import parsed, text_in
from forback.io.model_values import blaming
from forback.io.opening import Records, name_of, open_data
from forback.io.tables import Table

if TYPE_CHECKING:
    from forback.io.models import Saved


class Inputs(NamedTuple):
    saved: "Saved"
    name: str
    data: Table | Records
    source: Source


def open_inputs(model: Path, data: Path, source: Source) -> Inputs:
    with model.open("rb") as file, blaming(model):
        document = parsed(text_in(file))
    wanted = tuple(source.columns or _listed(document, "columns"))
    options = replace(source.options, wanted=wanted, symbols=tuple(_listed(document, "symbols")))
    beside = ThreadPoolExecutor(1)
    loading = beside.submit(_load, model, document)
    beside.submit(_wake)
    beside.shutdown(wait=False)
    if options.live:  # its first row may be long in coming, and a bad model must not wait for that
        loading.result()
    try:
        with about(name_of(data)):
            opened = open_data(data, options, say)
            while isinstance(opened, Table) and not loading.done() and opened.read_ahead():
                pass
    finally:
        saved = loading.result()  # if both are bad, the model is to blame
    return Inputs(saved, name_of(data), opened, source)


def _load(path: Path, document: Any) -> "Saved":
    from forback.io.model_reading import saved_in

    with blaming(path):
        return saved_in(document)


def _wake() -> None:
    """The first kernel of a process takes as long to load as all the imports."""
    from forback.model import HMM

    HMM([1], [[1]]).log_likelihood([[0.0]])


def _listed(document: Any, key: str) -> Iterator[str]:
    """The names under a key of the model, its emissions or their parts. Nothing is checked yet."""
    if isinstance(document, dict):
        names, parts = document.get(key, []), document.get("parts")
        yield from map(str, names if isinstance(names, list) else [names])
        for inner in document.get("emissions"), *(parts if isinstance(parts, list) else ()):
            yield from _listed(inner, key)
