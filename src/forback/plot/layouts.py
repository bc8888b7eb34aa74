"""Where a graph's nodes, arrows and labels go. A place is a complex number, in inches."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]

_LOOP = 0.17  # its radius
_CLEARANCE = 0.03
_ALONG = np.linspace(0, 1, 200)


def layout(
    count: int, moves: list[tuple[int, int]], radius: float
) -> tuple[Points, list[Points], Points]:
    """The nodes' centres, in a line or a ring, and then each move's curve and place for a label."""
    hops = {int(j - i) for i, j in moves}
    in_line = hops <= {-1, 0, 1} or (count > 3 and hops <= {0, 1, 2})
    centres, outward = (_line if in_line else _ring)(count, 2 * radius)
    apart = 0.22 if count == 3 else 0.15  # from the straight line, for moves that go both ways
    curves, spots = [], np.full(len(moves), np.nan, complex)
    for n, (i, j) in enumerate(moves):
        if i == j:
            curves.append(_loop(centres[i], outward[i], radius))
            reach = radius + 1.6 * _LOOP + 0.11 + 0.12 * abs(outward[i].real)
            spots[n] = centres[i] + outward[i] * reach
        else:
            span = abs(centres[j] - centres[i])
            bulge = -(radius + 0.25) if in_line and j - i == 2 else apart * ((j, i) in moves)
            curves.append(_arc(centres[i], centres[j], radius, bulge / span))
    for n in np.flatnonzero(np.isnan(spots)).tolist():
        spots[n] = _clear_spot(curves[n], [*curves[:n], *curves[n + 1 :]], spots)
    return centres, curves, spots


def _line(count: int, diameter: float) -> tuple[Points, Points]:
    """Centres, and the direction from each in which there is room for a loop."""
    return np.arange(count) * (diameter + (1.1 if count < 4 else 0.7)) + 0j, np.full(count, 1j)


def _ring(count: int, diameter: float) -> tuple[Points, Points]:
    """Clockwise from the upper left, or for a triangle from the lower left."""
    outward = 1j * np.exp(2j * np.pi * ((1 if count == 3 else 0.5) - np.arange(count)) / count)
    side = diameter + (1.5 if count < 4 else 1.7 if count < 6 else 1.0)
    return outward * side / (2 * np.sin(np.pi / count)), outward


def _arc(start: complex, stop: complex, radius: float, bulge: float) -> Points:
    """From rim to rim, bulging to the left by a share of its span."""
    points = start + (stop - start) * (_ALONG + 4j * bulge * _ALONG * (1 - _ALONG))
    return points[np.minimum(abs(points - start), abs(points - stop)) > radius + _CLEARANCE]


def _loop(centre: complex, outward: complex, radius: float) -> Points:
    points = centre + outward * (radius + _LOOP * (0.6 - np.exp(-2j * np.pi * _ALONG)))
    return points[abs(points - centre) > radius + _CLEARANCE]


def _clear_spot(curve: Points, others: list[Points], labels: Points) -> complex:
    """Near the middle of a curve, but clear of other curves and of the labels placed so far."""
    along = np.linspace(0.2, 0.75, 23)
    options = curve[(along * len(curve)).astype(int), None]
    from_curves = abs(options - np.concatenate([[np.inf], *others])).min(axis=1)
    offsets = options - labels[~np.isnan(labels)]
    from_labels = np.hypot(offsets.real / 3, offsets.imag).min(axis=1, initial=np.inf)  # wide text
    room = np.minimum(np.minimum(from_curves, from_labels), 0.16)
    return complex(options[np.argmax(room - 0.05 * abs(along - 0.5)), 0])
