"""The recursion. Forward, backward and Viterbi are this sweep, on other operators and numbers."""

from forback.engine.arithmetic import (
    Floats,
    Numbers,
    endangered,
    exact,
    from_exact,
    is_faint,
    log,
    one,
    raised,
    reciprocal,
    rough_log,
    tidy,
    zero,
)
from forback.engine.compiling import kernel
from forback.engine.lanes import WIDTH
from forback.engine.operators import Operator, state_runs
from forback.engine.pieces import Groups
from forback.engine.tracing import (
    any_lane,
    clip,
    load,
    load_run,
    put,
    run_length,
    run_offsets,
    run_sum,
    spread,
    store_run,
    take,
    where,
)


@kernel
def sweep(
    operator: Operator,
    backward: bool,
    groups: Groups,
    evidence: Numbers,
    peaks: Numbers,
    faint: bool,
    entries: Numbers,
    messages: Numbers,
    exits: Numbers,
    log_likelihoods: Floats,
    work: Numbers,
) -> bool:
    """Carry a message through each piece: condition it on a step, push it to the next, repeat.

    Going forward, messages[t] is P(state t | steps before t). Going backward it is proportional
    to P(steps after t | state t). Each piece takes its row of `entries`, or the only row. Its row
    of `exits` gets the last message, then the weight that normalising took out of it. Outputs that
    have no rows are skipped.

    `faint` says that some evidence or transition is small enough for a product to underflow.
    Returns False, as soon as it knows, if the range of this arithmetic may not have sufficed.
    """
    stop, blank = state_runs(operator, evidence)
    states = evidence.shape[1]
    message, belief, pushed = work[0], work[1], work[2]
    stride, offsets = run_length(blank, message[0]), run_offsets(blank, message[0])
    no_padding = stride == 1  # known as it compiles, which spares the masks
    for k in range(WIDTH):  # the margins of `belief`
        message[len(message) - 1 - k] = belief[states + k] = zero(belief[0])
    for k in range(0, stop, stride):  # the last run may reach past the last state
        store_run(message[k], blank)
        store_run(pushed[k], blank)
    for group in groups:
        doubt_zeros = spread(faint, message[0])
        for k in range(states):
            entry = take(entries, clip(group.piece, len(entries)), k)
            doubt_zeros |= is_faint(rough_log(entry))
            message[k] = raised(from_exact(entry, message[k]))
        weight, log_peaks = exact(one(message[0])), spread(0.0, message[0])
        live_from, live_to = (1, load(group.span)) if backward else (0, load(group.own))

        for count in range(group.steps):
            step = group.steps - 1 - count if backward else count
            t, live = group.at + step, (live_to > step) & (step >= live_from)

            totals = blank
            for k in range(0, stop, stride):
                prior = load_run(message[k], blank)
                if len(messages):
                    store_run(messages[t, k], prior)
                real = (offsets < states - k) | no_padding
                joint = prior * where(real, load_run(evidence[t, k], blank), blank)
                store_run(belief[k], joint)
                totals += joint
            total = run_sum(totals, message[0])
            operator.push(t, belief, pushed)

            scale, danger = reciprocal(total), spread(endangered(total, True), blank)
            for k in range(0, stop, stride):
                following = raised(tidy(load_run(pushed[k], blank) * scale))
                real = (offsets < states - k) | no_padding  # what lies past the states stays zero
                danger |= endangered(following, doubt_zeros) & real
                store_run(pushed[k], where(live & real, following, load_run(message[k], blank)))
            message, pushed = pushed, message  # in place it would be a masked store, which is slow
            if any_lane(danger & live):
                return False
            weight = where(live, tidy(weight * exact(total)), weight)
            log_peaks += where(live, peaks[t], 0.0)

        if len(log_likelihoods):
            put(log_likelihoods, group.piece, 0, log(weight) + log_peaks)
        if len(exits):
            for k in range(states):
                put(exits, group.piece, k, exact(message[k]))
            put(exits, group.piece, states, weight)
    return True
