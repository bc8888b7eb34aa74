"""Time and peak memory a row, beside those on a tenth of the rows."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import polars as pl

from benchmarks.breadth import cases, verbs
from benchmarks.breadth.ranking import Cell
from benchmarks.timing import in_turns

_STATES = 3
_PLAN = [
    ("gaussian", "dense", "one", verbs.VERBS),
    ("gaussian", "dense", "short", verbs.COMMON),
    ("gaussian", "left-to-right", "skewed", verbs.COMMON),
    ("gaussian", "covariates", "one", verbs.COMMON),
    ("words", "dense", "short", verbs.COMMON),
]


def cells(steps, chosen):
    """The larger input is `steps` rows ten times over."""
    for family, form, shape, names in _PLAN:
        if not (names := [v for v in names if chosen(f"growth of {v}: {family}, {form}, {shape}")]):
            continue
        case = cases.make(family, form, _STATES, shape, steps)
        small, large = _arguments(case, 1), _arguments(case, 10)
        for verb in names:
            run = partial(verbs.VERBS[verb], case.model)
            (seconds, size), (longer, larger) = _measure(run, *small), _measure(run, *large)
            name, rows = f"growth of {verb}: {case.name}", 10 * steps
            yield Cell(name, rows, longer / rows, seconds / steps, "time")
            yield Cell(name, rows, larger / rows / 1e9, size / steps / 1e9, "bytes")


def _arguments(case, times):
    lengths = case.lengths * times if len(case.lengths) == 1 else np.tile(case.lengths, times)
    if case.x.dtype.kind == "U":  # as a frame, whose words and keys take the longest way in
        keys = np.arange(len(lengths)).repeat(lengths)
        return pl.DataFrame({"x": pl.concat([pl.Series(case.x)] * times), "id": keys}), {"by": "id"}
    options = {"lengths": lengths} if len(lengths) > 1 else {}
    if case.covariates is not None:
        options["covariates"] = np.tile(case.covariates, (times, 1))
    return np.tile(case.x, times), options


def _measure(run, x, options):
    """Tracing slows Python, so the time is that of another run."""
    with warnings.catch_warnings(action="ignore"):
        (seconds,) = in_turns([partial(run, x, **options)], 2)
        tracemalloc.start()
        run(x, **options)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, size
