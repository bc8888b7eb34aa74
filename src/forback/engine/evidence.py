"""From rows of data to evidence in lanes: evidence[t, k] * exp(peaks[t]) = p(x_t | state k)."""

import math
from typing import Any

from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Numbers, exp, is_faint
from forback.engine.compiling import kernel
from forback.engine.lanes import Lanes
from forback.engine.pieces import Groups
from forback.engine.tracing import (
    any_lane,
    clip,
    is_nan,
    load,
    maximum,
    minimum,
    spread,
    store,
    take,
    where,
)


class InvalidEvidenceError(ValueError):
    """Some row of log-likelihoods holds +inf, or NaN for only some of the states."""


@kernel
def gather(data: NDArray[Any], groups: Groups, out: Numbers) -> None:
    """Copy each lane's rows of `data` as floats. A lane that has ended repeats its last row."""
    for group in groups:
        last = group.first + group.span - 1
        for step in range(group.steps):
            rows = clip(minimum(group.first + step, last), len(data))
            for column in range(data.shape[1]):
                store(out[group.at + step, column], take(data, rows, column) * 1.0)


@kernel
def weigh(logs: Numbers, evidence: Numbers, peaks: Numbers, strip: Numbers) -> tuple[bool, bool]:
    """Fill `peaks` and the flat `evidence`. Return whether any of it is invalid, and is faint.

    A row that is all NaN is missing, and weighs every state alike.
    """
    states = len(evidence) // len(peaks)
    invalid = faint = spread(False, peaks[0])
    strip_steps = len(strip) // states
    for first in range(0, len(peaks), strip_steps):
        steps = minimum(strip_steps, len(peaks) - first)
        for step in range(steps):
            t, at = first + step, step * states
            peak, gaps = spread(-math.inf, peaks[0]), spread(0.0, peaks[0])
            for k in range(states):
                value = load(logs[t, k])
                store(strip[at + k], value)
                peak = maximum(value, peak)
                gaps += where(is_nan(value), 1.0, 0.0)
            invalid |= (peak == math.inf) | ((gaps > 0) & (gaps < states))
            peak = where(peak > -math.inf, peak, 0.0)
            store(peaks[t], peak)
            for k in range(states):
                store(strip[at + k], where(gaps > 0, 0.0, strip[at + k] - peak))
        # One flat loop, so that it is vectorised for a single lane too.
        out = evidence[first * states : (first + steps) * states]
        for i in range(len(out)):
            out[i] = exp(strip[i], out[i])
            faint |= is_faint(strip[i])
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


def to_rows(lanes: Numbers) -> Floats:
    """A copy of (n, D) lanes as plain (n * width, D) rows."""
    values: Floats = lanes[Lanes.parts[0]].transpose(0, 2, 1).copy()
    return values.reshape(-1, lanes.shape[1])


def from_rows(rows: Floats, lanes: Numbers) -> None:
    lanes[Lanes.parts[0]] = rows.reshape(len(lanes), -1, lanes.shape[1]).transpose(0, 2, 1)
