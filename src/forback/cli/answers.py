"""`smooth`, `decode` and `score`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forback.cli.inputs import Inputs
from forback.cli.matching import Matched, matched
from forback.cli.results import belief_columns, state_column, table_of
from forback.engine.arithmetic import Floats, Integers
from forback.io.spools import scratch_array
from forback.io.texts import suffix_of
from forback.io.writing import table_output

_ROWS_AT_ONCE = 1 << 22


def smooth(inputs: Inputs, keep: Any, output: Path | None) -> None:
    with table_output(output) as write:
        found = matched(inputs, keep)
        probs = scratch_array((len(found.data.x), len(found.model.states)))
        fill(found, lambda rows, given: found.model.smooth(**given, out=probs[rows]))
        write(beliefs_by_row(found, probs))


def fill(found: Matched, function: Any) -> None:
    per_step = getattr(found.model.transitions, "ndim", 2) == 3  # its matrices span all the rows
    found.data.in_parts(function, len(found.data.x) if per_step else None)


def beliefs_by_row(found: Matched, probs: Floats) -> Iterator[pl.DataFrame]:
    for kept, part in found.data.beside(probs):
        yield table_of(kept, found.names, belief_columns(found.model, part))


def decode(inputs: Inputs, segments: bool, keep: Any, output: Path | None) -> None:
    bed = output is not None and suffix_of(output) == ".bed"
    with table_output(output, bed=True) as write:
        found = matched(inputs, keep)
        if bed and not found.data.is_fasta:
            raise ValueError("BED is for FASTA; for a table, pass --segments and write CSV")
        path = scratch_array((len(found.data.x),), np.min_scalar_type(len(found.model.states)))

        def decode_part(rows: slice, given: dict[str, Any]) -> None:
            path[rows] = found.model.viterbi(**given).states

        fill(found, decode_part)
        if bed or segments:
            write([_segments(found, path, bed)])
        else:
            parts = found.data.beside(path)
            write(table_of(kept, found.names, [state_column(found.model, x)]) for kept, x in parts)


def _segments(found: Matched, path: Any, bed: bool) -> pl.DataFrame:
    data, firsts = found.data, found.data.lengths.cumsum() - found.data.lengths
    starts = np.unique(np.concatenate([firsts, *_changes(path)]))
    stops, owners = np.append(starts[1:], len(path)), firsts.searchsorted(starts, "right") - 1
    offsets, states = firsts[owners], state_column(found.model, path[starts])
    keys = data.keys_of(owners)
    if bed:  # it counts from 0, and leaves out the end
        bounds = [pl.Series("start", starts - offsets), pl.Series("end", stops - offsets)]
        return table_of(keys, found.names, [*bounds, states])
    bounds = [pl.Series("first", starts - offsets + 1), pl.Series("last", stops - offsets)]
    if found.time is not None:
        times, name = data.copied(np.append(starts, stops - 1))[found.time], found.names[found.time]
        bounds = [
            times[: len(starts)].alias(f"first_{name}"),
            times[len(starts) :].alias(f"last_{name}"),
        ]
    return table_of(keys, found.names, [*bounds, pl.Series("steps", stops - starts), states])


def _changes(path: Any) -> Iterator[Integers]:
    for first in range(0, len(path), _ROWS_AT_ONCE):
        part = path[first : first + _ROWS_AT_ONCE + 1]
        yield first + 1 + np.flatnonzero(part[1:] != part[:-1])


def score(inputs: Inputs, per_sequence: bool, output: Path | None) -> None:
    with table_output(output) as write:
        found, totals = matched(inputs), []
        score = found.model.log_likelihood
        fill(found, lambda _, given: totals.append(score(**given, per_sequence=True)))
        each = {"steps": found.data.lengths, "log_likelihood": np.concatenate(totals)}
        if per_sequence:
            write([table_of(found.data.keys, found.names, pl.DataFrame(each))])
        else:
            write([pl.DataFrame({"log_likelihood": [each["log_likelihood"].sum()]})])
