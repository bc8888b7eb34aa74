"""Models to draw, and ways to read a figure back."""

from io import BytesIO

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.text import Text

import forback as fb

MOVES = [[0.95, 0.05], [0.1, 0.9]]
AWKWARD = ["$a^$ <b>&", "_晴れ"]


def model_with(emissions, **options):
    return fb.HMM([0.6, 0.4], MOVES, emissions, **options)


LEVELS = model_with(fb.Gaussian([0, 4], [1, 2]))
X, _ = LEVELS.sample(200, seed=1)
DRIVEN = fb.HMM(
    [0.5, 0.5],
    fb.LogitTransitions([[0, -2], [-3, 0]], [[[0], [1.5]], [[-1], [0]]], ["heat"]),
    LEVELS.emissions,
)


def rendered(figure):
    figure.savefig(BytesIO(), format="png", dpi=30)
    return figure


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def fills(ax):
    """The corners of each filled area."""
    areas = (artist for artist in ax.collections if isinstance(artist, PolyCollection))
    return [np.concatenate([path.vertices for path in area.get_paths()]) for area in areas]


def lane(ax, state, at):
    """How full a state's row is, just after each place."""
    corners = fills(ax)[2 * state + 1]
    tops = corners[corners[:, 0].argmax() :][::-1]  # the outline returns along the top
    return (state + 0.44 - tops[tops[:, 0].searchsorted(at, "right") - 1, 1]) / 0.88
