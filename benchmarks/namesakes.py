"""Time against size, for optimal schedules."""

from functools import partial

import numpy as np

from benchmarks.timing import in_turns
from forback.namesakes import optimal_schedule

_SIZES = 100, 1000, 10_000, 100_000
_FUNCTIONS = (lambda s: 1 / s), (lambda x: x)


def report():
    print(f"\n{'schedules, us a job':<32}", *(f"{size:>10,}" for size in _SIZES))
    for burst, costs in (1, ()), (10, ()), (100, ()), (10, _FUNCTIONS):
        sizes = _SIZES[:-1] if costs else _SIZES
        calls = [partial(optimal_schedule, _arrivals(size, burst), *costs) for size in sizes]
        for call in calls:
            _check(call(), burst)
        times = np.divide(in_turns(calls), sizes) * 1e6
        name = f"bursts of {burst}" + (", own functions" if costs else "")
        print(f"{name:<32}", *(f"{time:10.1f}" for time in times), flush=True)


def _arrivals(size, burst):
    """Bursts that lie far enough apart for the server to catch up."""
    gaps = np.random.default_rng(0).exponential(burst**-0.5, size)
    gaps[::burst] += 2 * burst**0.5
    return gaps.cumsum()


def _check(schedule, burst):
    """At the optimum, time is worth 1 to a job, plus what it is worth to one that it delays."""
    worth = schedule.services**-2
    share = (worth - 1) / np.r_[worth[1:], 1]
    overlap = schedule.departures - np.r_[schedule.arrivals[1:], np.inf]
    assert ((share > (overlap > 0) - 1e-6) & (share < (overlap >= 0) + 1e-6)).all()
    assert max(map(len, schedule.busy_periods)) <= burst


if __name__ == "__main__":
    report()
