"""The command, beside a script that reads with Polars, calls on an array, and writes the same."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import forback as fb
from benchmarks.breadth import cases
from benchmarks.breadth.ranking import Cell
from benchmarks.timing import in_turns

_STATES = 3
_VERBS = "score", "filter", "smooth", "decode"
_SCRIPT = """
import sys, numpy as np, polars as pl, forback as fb
verb, model, data, _, output = sys.argv[1:6]
model, lengths = fb.load(model), None
if data.endswith(".fa"):
    x = b"".join(open(data, "rb").read().splitlines()[1:])
    table = pl.select(record=pl.lit("r"), position=pl.int_range(1, len(x) + 1))
else:
    table = pl.read_csv(data) if data.endswith(".csv") else pl.read_parquet(data)
    x, table = table["x"], table.drop("x")
    if x.dtype == pl.String:
        x = x.cast(pl.Enum(model.emissions.symbols)).to_physical()
    x = x.to_numpy()
    if "id" in table.columns:
        lengths = table["id"].rle().struct["len"].to_numpy()
if verb == "score":
    table = pl.DataFrame({"log_likelihood": [model.log_likelihood(x, lengths=lengths)]})
elif verb == "decode":
    table = table.with_columns(state=model.viterbi(x, lengths=lengths).states)
else:
    found = getattr(model, verb)(x, lengths=lengths)
    probs = {f"p_{k}": found.probs[:, k] for k in model.states}
    table = table.with_columns(state=found.states, **probs)
table.write_csv(output) if output.endswith(".csv") else table.write_parquet(output)
"""


def cells(steps, chosen):
    with tempfile.TemporaryDirectory() as folder:
        for label, write in _FILES.items():
            if not (verbs := [verb for verb in _VERBS if chosen(f"forback {verb}: {label}")]):
                continue
            model, name, options = write(Path(folder), steps)
            fb.save(model, Path(folder, "model.json"))
            for verb in verbs:
                output = "out.parquet" if name.endswith("parquet") else "out.csv"
                words = verb, "model.json", name, "-o", output, *options
                ways = ("-m", "forback"), ("-c", _SCRIPT)
                runs = [partial(_run, folder, output, *way, *words) for way in ways]
                own, other = in_turns(runs, 2)
                yield Cell(f"forback {verb}: {label}", steps, own / steps, other / steps, "script")


def _run(folder, output, *words):
    Path(folder, output).unlink(missing_ok=True)
    subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)


def _named(case):
    return fb.HMM(case.model.start, case.model.transitions, case.model.emissions, columns="x")


def _numbers(suffix, folder, steps):
    case = cases.make("gaussian", "dense", _STATES, "one", steps, gaps=True)
    times = pl.Series(np.datetime64("2020", "ms") + 1000 * np.arange(steps))
    x, path = pl.Series(case.x, nan_to_null=True), folder / f"in.{suffix}"
    if suffix == "csv":
        pl.DataFrame({"time": times.dt.strftime("%F %T"), "x": x}).write_csv(path)
    else:
        pl.DataFrame({"time": times, "x": x}).write_parquet(path)
    return _named(case), path.name, ()


def _words(folder, steps):
    case = cases.make("words", "dense", _STATES, "short", steps)
    keys = np.arange(len(case.lengths)).repeat(case.lengths)
    pl.DataFrame({"id": keys, "x": case.x}).write_csv(folder / "in.csv")
    return _named(case), "in.csv", ("--by", "id")


def _letters(folder, steps):
    case = cases.make("letters", "dense", _STATES, "one", steps)
    text = "".join(case.x.tolist())
    lines = (text[first : first + 70] for first in range(0, steps, 70))
    (folder / "in.fa").write_text("\n".join([">r", *lines, ""]))
    return case.model, "in.fa", ()


_FILES = {
    "CSV of times and numbers with gaps": partial(_numbers, "csv"),
    "Parquet of the same": partial(_numbers, "parquet"),
    "CSV of words, by short sequences": _words,
    "FASTA": _letters,
}
