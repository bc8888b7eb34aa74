"""Time calls on a noisy machine."""

import math
import time
import warnings

_ROUNDS = 3


def in_turns(calls, rounds=_ROUNDS):
    """Each call's shortest time. They take turns, so that a busy spell does not fall on one."""
    return list(
        map(min, zip(*([quickest(call) for call in calls] for _ in range(rounds)), strict=True))
    )


def quickest(call, seconds=0.06):
    """The shortest of as many calls as fit in `seconds`, and at least one."""
    best, deadline = math.inf, time.perf_counter() + seconds
    with warnings.catch_warnings(action="ignore"):
        while (began := time.perf_counter()) < deadline or best == math.inf:
            call()
            best = min(best, time.perf_counter() - began)
    return best
