"""`forback smooth` on a large CSV, beside a process that only reads it and writes the result."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import forback as fb
from benchmarks import workloads
from benchmarks.timing import in_turns

_FILES_ALONE = """
import sys, polars as pl
data, results, output = sys.argv[1:]
copied = pl.read_csv(data).drop("x")
copied.hstack(pl.read_ipc(results)).write_csv(output)
"""


def report(rows):
    rows = rows or 10_000_000
    print(f"\n{f'{rows:,} rows, seconds':<34} forback  files alone   ratio")
    steps = np.arange(rows)
    times = {
        "step numbers": pl.Series(steps),
        "time stamps": pl.Series(np.datetime64("2020", "ms") + 1000 * steps).dt.strftime("%F %T"),
    }
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        for states, kind in (2, "step numbers"), (3, "time stamps"):
            work = workloads.make("gaussian", states, "long", rows)
            model = fb.HMM(
                work.model.start, work.model.transitions, work.model.emissions, columns="x"
            )
            fb.save(model, Path(folder, "model.json"))
            pl.DataFrame({"time": times[kind], "x": work.x}).write_csv(Path(folder, "in.csv"))
            ours = [
                sys.executable,
                "-m",
                "forback",
                "smooth",
                "model.json",
                "in.csv",
                "-o",
                "a.csv",
            ]
            alone = [sys.executable, "-c", _FILES_ALONE, "in.csv", "results.arrow", "b.csv"]
            run(ours)
            pl.read_csv(Path(folder, "a.csv")).drop("time").write_ipc(Path(folder, "results.arrow"))

            def afresh(words, run=run):
                Path(folder, words[-1]).unlink(missing_ok=True)
                run(words)

            own, other = in_turns([partial(afresh, words) for words in (ours, alone)])
            name = f"{states} states, {kind}"
            print(f"{name:<34} {own:7.2f} {other:12.2f} {own / other:7.2f}", flush=True)
