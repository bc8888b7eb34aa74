"""One step of the filter in one compiled call, for observations that come one at a time."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats, Number, Numbers, Scaled, Wide
from forback.engine.compiling import Variants, kernel
from forback.engine.evidence import weigh
from forback.engine.lanes import WIDTH, Lanes
from forback.engine.memory import aligned_empty
from forback.engine.operators import MOST_PADDING, Operator, padded_states
from forback.engine.pieces import Groups, lone_task
from forback.engine.posteriors import write_probs
from forback.engine.sweep import sweep
from forback.engine.tracing import load
from forback.engine.transitions import Transitions

Step = Callable[[int, int, Floats], float]
"""`step(row, slot, out)` conditions a message on logs[row], and moves it on in place.

The (1, K) filtered probabilities go to `out`, and to filtered[slot] if that has rows. It returns
the step's log-likelihood. If that is not finite the message has not changed, and NaN means that the
range of this kind of number did not suffice.
"""


def make_step(
    transitions: Transitions,
    number: type[Scaled | Wide],
    message: Numbers,
    logs: Floats,
    filtered: Numbers,
) -> Step:
    states, operator = transitions.states, transitions.operator(number, 1, False)

    def scratch(rows: int, columns: int, kind: type[Number] = number) -> Numbers:
        return aligned_empty((rows, columns), kind.dtype())

    constants = (
        *(operator, transitions.has_faint_weight, lone_task(0, 0, 1, False).groups),
        *(message, logs.view(Lanes.dtype()), filtered),
        *(scratch(WIDTH // states + 2, states), np.empty(1, Lanes.dtype())),
        *(scratch(1, padded_states(operator, states, 1)), scratch(1, states + 1, Wide)),
        *(np.empty((1, 1)), scratch(3, states + MOST_PADDING)),
    )
    kinds = type(operator), operator[0].dtype, number
    return partial(_step.variant(kinds, (*constants, 0, 0, np.empty((1, states)))), *constants)


@Variants
@kernel
def _step(
    operator: Operator,
    faint: bool,
    groups: Groups,
    message: Numbers,
    logs: Numbers,
    filtered: Numbers,
    evidence: Numbers,
    peaks: Numbers,
    priors: Numbers,
    exits: Numbers,
    totals: Floats,
    work: Numbers,
    row: int,
    slot: int,
    out: Floats,
) -> Any:
    invalid, faint_evidence = weigh(logs[row : row + 1], evidence, peaks)
    if invalid:
        return math.inf
    faint |= faint_evidence
    if not sweep(
        operator, False, groups, evidence, peaks, faint, message, priors, exits, totals, work
    ):
        return math.nan
    if totals[0, 0] > -math.inf:
        write_probs(groups, evidence, priors, priors[:0], out, work)
        if len(filtered):
            write_probs(groups, evidence, priors, priors[:0], filtered[slot : slot + 1], work)
        for k in range(message.shape[1]):
            message[0, k] = load(exits[0, k])
    return totals[0, 0]
