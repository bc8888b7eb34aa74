"""Standard errors, from the curvature of the objective at its maximum."""

import math
from collections.abc import Callable

import numpy as np

from forback.emissions.family import Links, Parameters
from forback.engine.arithmetic import Floats
from forback.links import Covariance, Link

MOST_PARAMETERS = 1000
"""The work grows with the square of their number."""

_DROP = 1e-3  # of the objective, for a step of about a twentieth of a standard error
_FLAT = 1e-7  # curvature, relative to that of the parameters one at a time
_WELL_CONDITIONED = 0.02

Drop = Callable[[Floats], float]


def count_parameters(links: Links, parameters: Parameters) -> int:
    numbers = (link.coordinates(parameters[name]) for name, link in links.items())
    return sum(int(np.count_nonzero(np.bincount(x[x >= 0]))) for x in numbers)


class _Chart:
    """The parameters near a point, as a function of a vector with one entry for each free one."""

    def __init__(self, links: Links, centre: Parameters) -> None:
        self._links, self._centre, self._places = links, centre, {}
        self.logarithmic: list[bool] = []
        for name, link in links.items():
            numbers = link.coordinates(centre[name])
            if not isinstance(link, Covariance):
                numbers = np.where(link.pinned(centre[name]) > 0, -1, numbers)
            free = np.unique(numbers[numbers >= 0])
            places = len(self.logarithmic) + np.searchsorted(free, numbers)
            self._places[name] = np.where(numbers >= 0, places, -1)
            self.logarithmic += [type(link) not in (Link, Covariance)] * len(free)
        self._reals = {name: link.to_reals(centre[name]) for name, link in links.items()}

    def at(self, vector: Floats) -> Parameters:
        padded, parameters = np.append(vector, 0), dict(self._centre)
        for name, places in self._places.items():
            if (moves := padded[places]).any():
                parameters[name] = self._links[name].from_reals(self._reals[name] + moves)
        return parameters


def standard_errors(
    objective: Callable[[Parameters], float],
    report: Callable[[Parameters], Parameters],
    links: Links,
    best: Parameters,
) -> Parameters:
    """For each reported value. NaN if it is fixed, at the edge of its range, or not identified."""
    chart, peak = _Chart(links, best), objective(best)

    def drop(step: Floats) -> float:
        return peak - (objective(chart.at(step)) + objective(chart.at(-step))) / 2

    # A parameter that hardly matters even on a log scale is at an edge, and is held there.
    limits = np.where(chart.logarithmic, 1.0, math.inf)
    steps, _ = _calibrated(drop, np.eye(len(limits)), limits)
    sizes, steps = _principal(drop, steps)
    if len(sizes) and sizes[0] < _WELL_CONDITIONED * _DROP:
        # Correlated parameters magnify the error of the differences, so measure along these axes.
        steps, flat = _calibrated(drop, steps, np.full(len(steps), _FLAT**-0.5))
        sizes, steps = _principal(drop, steps)
        steps, sizes = np.vstack([steps, flat]), np.r_[sizes, np.zeros(len(flat))]

    centre = report(best)
    variances = {name: np.zeros(values.shape) for name, values in centre.items()}
    loose = {name: np.zeros(values.shape) for name, values in centre.items()}
    for size, step in zip(sizes, steps, strict=True):
        above, below = report(chart.at(step / 10)), report(chart.at(-step / 10))
        identified = size > _WELL_CONDITIONED * _DROP / 2
        for name, sums in (variances if identified else loose).items():
            sums += (5 * (above[name] - below[name])) ** 2 / (size if identified else _DROP)
    return {
        name: np.sqrt(np.where((sums > 0) & (loose[name] < 1e-4 * sums), sums, np.nan))
        for name, sums in variances.items()
    }


def _calibrated(drop: Drop, axes: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """The axes scaled to give the usual drop, and those that cannot be within their limits."""
    lengths = np.array([_step_length(drop, *pair) for pair in zip(axes, limits, strict=True)])
    return (axes * lengths[:, None])[lengths > 0], axes[lengths == 0]


def _step_length(drop: Drop, axis: Floats, most: float) -> float:
    """How far along an axis the objective drops by about `_DROP`; 0 if beyond `most`."""
    length = 0.05
    for _ in range(40):
        found = drop(axis * length)
        if 0.5 * _DROP < found < 2 * _DROP:
            return length
        if length == most and found < _DROP:
            break
        # Over a hundredth of the step, or a hundred times it, the curve may be no parabola.
        factor = (
            math.sqrt(_DROP / min(max(found, _DROP / 1e4), _DROP * 1e4)) if found == found else 0.01
        )
        length = min(length * factor, most)
    return 0.0


def _principal(drop: Drop, steps: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of minus the Hessian in units of these steps, and the steps along them."""
    own = [drop(step) for step in steps]
    matrix = np.diag(2 * np.array(own, float))
    for i, j in zip(*np.tril_indices(len(steps), -1), strict=True):
        matrix[i, j] = matrix[j, i] = drop(steps[i] + steps[j]) - own[i] - own[j]
    sizes, directions = np.linalg.eigh(np.nan_to_num(matrix, posinf=0, neginf=0))
    return sizes, directions.T @ steps
