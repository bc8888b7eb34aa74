"""What a block's messages say about each step's state."""

from typing import Any

from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Number, Numbers, inflated, log, reciprocal, zero
from forback.engine.compiling import kernel
from forback.engine.lanes import Lanes, Table
from forback.engine.pieces import Groups
from forback.engine.tracing import any_lane, put, spread, traced, where


@kernel
def write_probs(
    groups: Groups,
    evidence: Numbers,
    forward: Numbers,
    backward: Numbers,
    out: NDArray[Any],
    work: Numbers,
) -> bool:
    """Write smoothed probabilities, or filtered ones if `backward` is empty.

    Returns whether they are tight, which only raised numbers may fail to be.
    """
    joint, loose = work[0], spread(False, work[0, 0])
    for group in groups:
        for step in range(group.steps):
            t, rows = group.at + step, where(group.own > step, group.first + step, -1)
            total = zero(joint[0])
            for k in range(evidence.shape[1]):
                value = forward[t, k] * evidence[t, k]
                if len(backward):
                    value *= backward[t, k]
                joint[k] = value
                total += value
            loose |= inflated(total) & (rows >= 0)
            if len(out):
                scale = reciprocal(total)
                for k in range(evidence.shape[1]):
                    _put_probability(out, rows, k, joint[k] * scale)
    return not any_lane(loose)


@traced
def _put_probability(out: Table, rows: Lanes, column: Lanes, number: Any) -> None:
    """As a float, unless `out` holds exact numbers."""
    exact = issubclass(out.corner.kind, Number)
    out.put(rows, column, number.tidy().exact() if exact else number.probability())


@kernel
def write_logs(
    groups: Groups,
    evidence: Numbers,
    peaks: Numbers,
    messages: Numbers,
    conditioned: bool,
    out: Floats,
    log_scales: Floats,
) -> None:
    """The logarithms of the messages, `conditioned` on their step or not, and of their scales."""
    for group in groups:
        for step in range(group.steps):
            t, rows = group.at + step, where(group.own > step, group.first + step, -1)
            total = zero(messages[t, 0])
            for k in range(evidence.shape[1]):
                belief = messages[t, k] * evidence[t, k]
                total += belief
                if len(out):
                    put(
                        out, rows, k, log(belief) + peaks[t] if conditioned else log(messages[t, k])
                    )
            put(log_scales, rows, 0, log(total) + peaks[t])


@kernel
def restore_scales(
    logs: Floats, log_scales: Floats, firsts: NDArray[Any], lengths: NDArray[Any], backward: bool
) -> None:
    """Add to each row of `logs` the scales that the sweep had taken out on its way there."""
    for sequence in range(len(firsts)):
        total = lost = 0.0
        for count in range(lengths[sequence]):
            t = firsts[sequence] + (lengths[sequence] - 1 - count if backward else count)
            for k in range(logs.shape[1]):
                logs[t, k] += total
            term = log_scales[t, 0] - lost  # Kahan's sum: long sequences would drift
            lost, total = ((total + term) - total) - term, total + term
