"""From rows of data to evidence in lanes: evidence[t, k] * exp(peaks[t]) = p(x_t | state k)."""

import math
from typing import Any

from numpy.typing import NDArray

from forback.engine.arithmetic import Numbers, exp, is_faint
from forback.engine.compiling import kernel
from forback.engine.pieces import Groups
from forback.engine.tracing import (
    any_lane,
    clip,
    is_nan,
    maximum,
    minimum,
    run_length,
    run_offsets,
    spread,
    store,
    store_down,
    store_run,
    take,
    where,
)


class InvalidEvidenceError(ValueError):
    """Some row of log-likelihoods holds +inf, or NaN for only some of the states."""


@kernel
def gather(data: NDArray[Any], groups: Groups, out: Numbers) -> None:
    """Copy each lane's rows of `data` as floats. A lane that has ended repeats its last row.

    A piece that runs alone fills the lanes with its consecutive steps.
    """
    for group in groups:
        stride, last = run_length(out[0, 0], group.first), group.first + group.span - 1
        firsts = group.first + run_offsets(out[0, 0], group.first)
        for step in range(0, group.steps, stride):
            t, rows = (group.at + step) // stride, clip(minimum(firsts + step, last), len(data))
            for column in range(data.shape[1]):
                store(out[t, column], take(data, rows, column) * 1.0)


@kernel
def weigh(logs: Numbers, evidence: Numbers, peaks: Numbers) -> tuple[bool, bool]:
    """Fill `evidence` and `peaks`. Return whether any of it is invalid, and is faint.

    A row that is all NaN is missing, and weighs every state alike.
    """
    states, stride = logs.shape[1], run_length(logs[0, 0], peaks[0])
    invalid = faint = spread(False, logs[0, 0])
    for t in range(len(logs)):
        peak, gaps = spread(-math.inf, faint), spread(0.0, faint)
        for k in range(states):
            peak = maximum(logs[t, k], peak)
            gaps += where(is_nan(logs[t, k]), 1.0, 0.0)
        invalid |= (peak == math.inf) | ((gaps > 0) & (gaps < states))
        peak = where(peak > -math.inf, peak, 0.0)
        store_run(peaks[t * stride], peak)
        for k in range(states):
            relative = where(gaps > 0, 0.0, logs[t, k] - peak)
            store_down(evidence, t * stride, k, exp(relative, evidence[0, 0]))
            faint |= is_faint(relative)
    return any_lane(invalid), any_lane(faint)


@kernel
def weigh_ends(groups: Groups, end: Numbers, evidence: Numbers) -> None:
    """Count the stopping of a sequence as more evidence about its last state."""
    for group in groups:
        for step in range(group.steps):
            stops = (group.own == step + 1) & (group.span == group.own)
            if any_lane(stops):
                t = group.at + step
                for k in range(evidence.shape[1]):
                    evidence[t, k] = where(stops, evidence[t, k] * end[0, k], evidence[t, k])
