"""Optimal service times for jobs that queue at one server."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from forback.display import Block, Displayed, Table, counted
from forback.engine.arithmetic import Floats
from forback.engine.compiling import inlined, kernel
from forback.namesakes.costs import (
    Cost,
    DepartureCost,
    Differenced,
    Functions,
    ServiceCost,
    read_psi,
    read_theta,
    resolution,
)
from forback.parameters import floats, require_shape
from forback.values import as_array

_JOBS_AT_ONCE = 128  # Ctrl-C is heard only between kernels
_MOST_STEPS, _MOST_HALVINGS = 1000, 60
_CLOSE = 1e-7  # a Newton step this small, relative to each service time, is the last
_COARSEST = 1e-4  # the most that rounding the clock may do to a service time
_SOLVED, _UNSETTLED, _TOO_SHORT, _RISING = range(4)
_FAILURES = {
    _UNSETTLED: "no best service time was found; theta must be smooth, strictly convex and "
    "unbounded towards 0, and psi smooth, convex and rising in the end",
    _TOO_SHORT: "the service time falls to the rounding of the clock; theta must grow without "
    "bound towards 0, and arrivals should count from a recent origin",
    _RISING: "theta rises at the best service time, but slower service must not cost more",
}
_STATE = np.dtype(
    [(name, np.float64) for name in ("service", "slack", "step", "pull", "stiffness")]
    + [(name, np.float64) for name in ("slope", "curvature", "late_slope", "late_curvature")]
    + [("held", np.bool_)],
    align=True,
)
"""What the solver knows of a job.

- `slack`: how much sooner it could leave before the server would wait for the next job.
- `held`: whether it leaves exactly as the next arrives.
- `slope`, `curvature`: theta's derivatives. `late_slope` and `late_curvature` are psi's.
- `pull`, `stiffness`: those of the cost from its departure on, if later jobs adjust optimally.
- `step`: Newton's change to its service time.
"""


@dataclass(repr=False, eq=False)
class Schedule(Displayed):
    """The service times that cost least, and what follows from them."""

    arrivals: Floats
    services: Floats
    departures: Floats
    cost: float
    """The sum over the jobs of theta(service) + psi(departure)."""

    @property
    def starts(self) -> Floats:
        """When each job's service begins."""
        return np.maximum(self.arrivals, np.r_[-np.inf, self.departures[:-1]])

    @property
    def busy_periods(self) -> list[range]:
        """The runs of jobs between which the server waits."""
        cuts = (np.flatnonzero(self.departures[:-1] < self.arrivals[1:]) + 1).tolist()
        return list(map(range, [0, *cuts], [*cuts, len(self.arrivals)]))

    def _blocks(self) -> list[Block]:
        jobs, periods = len(self.arrivals), counted(len(self.busy_periods), "busy period")
        times = np.c_[self.arrivals, self.starts, self.services, self.departures]
        heading = f"Schedule: {counted(jobs, 'job')} in {periods}, cost {self.cost:.10g}"
        return [heading, Table(range(jobs), ["arrival", "start", "service", "departure"], times)]


def optimal_schedule(
    arrivals: Any,
    theta: ServiceCost | Functions | None = None,
    psi: DepartureCost | Functions | None = None,
) -> Schedule:
    """Minimise the sum of theta(s[i]) + psi(x[i]), where x[i] = max(x[i - 1], arrivals[i]) + s[i].

    Time grows as the number of jobs times the length of a busy period, and memory as the jobs.

    Args:
        arrivals: (N,) times, in the order in which the jobs are served.
        theta: The cost of a service time s, by default 1 / s. It must be strictly convex, fall
            with s, and grow without bound as s nears 0.
        psi: The convex cost of leaving at time x, by default x. Either cost may be any smooth
            function of one number, or a list with one for each job.
    """
    times = _read_arrivals(arrivals)
    count = len(times)
    costs = read_theta(theta, count), read_psi(psi, count)
    admit: Any = _admit
    jobs: Any = np.zeros(count, _STATE).view(np.recarray)
    if any(isinstance(cost, Differenced) for cost in costs):
        # The user's functions cannot be compiled, so the same code runs on Python's own objects.
        admit, jobs = admit.py_func, [SimpleNamespace() for _ in range(count)]
    departures, first = np.empty(count), 0
    with np.errstate(all="ignore"):
        for begin in range(0, count, _JOBS_AT_ONCE):
            stop = min(begin + _JOBS_AT_ONCE, count)
            first, last, status = admit(times, *costs, jobs, departures, first, begin, stop)
            if status != _SOLVED:
                raise ValueError(f"on adding job {last}, {_FAILURES[status]}")
        services = jobs.service.copy() if admit is _admit else np.array([j.service for j in jobs])
        total = sum(
            np.sum([cost.cost_at(job, point) for job, point in enumerate(points)])
            for cost, points in zip(costs, (services, departures), strict=True)
        )
    return Schedule(times, services, departures, float(total))


def _read_arrivals(arrivals: Any) -> Floats:
    given = as_array(arrivals, "arrivals")
    if given.dtype.kind in "mM":
        raise ValueError(
            "arrivals must be numbers; subtract the first and divide by a unit of time"
        )
    times = floats(given, "arrivals")
    require_shape(times.ndim == 1 and len(times) > 0, times, "arrivals", "(N,), from N = 1 up")
    for job in np.flatnonzero(times[1:] < times[:-1])[:1]:
        raise ValueError(
            f"arrivals[{job + 1}] is {times[job + 1]}, before arrivals[{job}] at {times[job]}, but "
            "jobs are served in order of arrival; sort them, and their costs with them"
        )
    return times


@kernel
def _admit(
    arrivals: Floats,
    theta: Cost,
    psi: Cost,
    jobs: Any,
    departures: Floats,
    first: int,
    begin: int,
    stop: int,
) -> tuple[int, int, int]:
    """The forward algorithm, for the jobs from `begin`. Those before `first` are settled.

    Returns the next `first`, the last job that was added, and how its solve ended.
    """
    for last in range(begin, stop):
        guess = jobs[last - 1].service if last else 1.0
        jobs[last].service = max(guess, 1e-9 * abs(arrivals[last]))  # well above rounding
        status = _solve(arrivals, theta, psi, jobs, first, last)
        if status != _SOLVED:
            return first, last, status
        origin, busy = arrivals[first], 0.0
        for i in range(first, last + 1):
            busy += jobs[i].service
            departures[i] = origin + busy
            # Further jobs only hurry this one, so if it can leave no sooner it is settled too.
            if jobs[i].held:
                departures[i], first = arrivals[i + 1], i + 1
        if last + 1 < len(arrivals) and departures[last] < arrivals[last + 1]:
            first = last + 1
    return first, stop - 1, _SOLVED


@inlined
def _solve(arrivals: Floats, theta: Cost, psi: Cost, jobs: Any, first: int, last: int) -> int:
    """The best services that keep jobs `first` to `last` in one busy period, by Newton's method."""
    period, origin = jobs[first : last + 1], arrivals[first]
    for _ in range(_MOST_STEPS):
        busy = blur = 0.0
        for i in range(first, last + 1):
            job, service = jobs[i], jobs[i].service
            busy += service
            blur = max(blur, resolution(origin + busy, service))
            if blur > _COARSEST:
                return _TOO_SHORT
            job.slack = busy - (arrivals[i + 1] - origin) if i < last else np.inf
            job.slope, job.curvature = theta.slopes_at(i, service, service)
            job.late_slope, job.late_curvature = psi.slopes_at(i, origin + busy, service)
        _bounded_step(period)

        size, shrinking, shift, descent, rising = 0.0, 0.0, 0.0, 0.0, False
        for job in period:
            size = max(size, abs(job.step) / job.service)
            shrinking = max(shrinking, -job.step / job.service)
            shift += job.step
            descent += job.slope * job.step + job.late_slope * shift
            rising |= job.slope > 1e-3 * job.curvature * job.service
        if not np.isfinite(descent):
            return _UNSETTLED
        share = 0.9 / max(shrinking, 0.9)  # service times stay positive
        close = size < _CLOSE + 10 * blur ** (2 / 3)
        if not close and descent < 0:  # otherwise rounding outweighs what is left to gain
            share = _backtrack(theta, psi, period, first, origin, share, descent)
        for job in period:
            job.service += share * job.step
        if close:
            return _RISING if rising else _SOLVED
    return _UNSETTLED


@inlined
def _backtrack(
    theta: Cost, psi: Cost, period: Any, first: int, origin: float, share: float, descent: float
) -> float:
    """Halve a step until it hardly overshoots. Slopes tell that long after rounding blurs costs."""
    for _ in range(_MOST_HALVINGS):
        busy = shift = slope = 0.0
        for i, job in enumerate(period):
            service = job.service + share * job.step
            busy, shift = busy + service, shift + job.step
            slope += theta.slopes_at(first + i, service, service)[0] * job.step
            slope += psi.slopes_at(first + i, origin + busy, service)[0] * shift
        if slope <= 0.1 * abs(descent):
            break
        share /= 2
    return share


@inlined
def _bounded_step(period: Any) -> None:
    """Minimise the quadratic model of the cost, without using more than any job's slack.

    Holding every job that would overrun gives a feasible step. Releasing one only delays the
    others, so from there no job needs to be held again.
    """
    for job in period:
        job.held = False
    changed = _step(period, True)
    while changed:
        changed = _step(period, False)


@inlined
def _step(period: Any, holding: bool) -> bool:
    """Solve for the steps with the held jobs fixed. Then hold or release those that call for it."""
    pull = stiffness = 0.0
    for job in period[::-1]:
        job.pull = pull = pull + job.late_slope
        job.stiffness = stiffness = stiffness + job.late_curvature
        slope, curvature = job.slope, job.curvature
        if job.held:
            pull, stiffness = curvature * job.slack - slope, curvature
        else:  # two springs in series
            give = curvature / (curvature + stiffness)
            pull, stiffness = give * pull - (1 - give) * slope, give * stiffness

    shift, changed = 0.0, False
    for job in period:
        force = job.slope + job.pull + job.stiffness * shift
        free = -force / (job.curvature + job.stiffness)
        job.step = -job.slack - shift if job.held else free
        overruns = shift + free < -job.slack
        if job.held != overruns and overruns == holding:
            job.held, changed = overruns, True
        shift += job.step
    return changed
