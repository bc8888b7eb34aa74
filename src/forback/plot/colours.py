"""Each state's colour, dashes and marker, which are the same in every figure."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

from forback.engine.arithmetic import Floats

INK, MUTED, FAINT = "#222222", "#666666", "#d4d4d4"

# Okabe and Ito's palette, which stays distinct under every common kind of colour blindness.
_DISTINCT = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9c829", "#555555"
_DASHES = (), (5, 1.5), (1.2, 1.2), (5, 1.2, 1.2, 1.2), (2.5, 2), (8, 2), (4, 1, 1, 1, 1, 1), (1, 2)
MARKERS = "os^DvPX*"
MOST_DISTINCT = len(_DISTINCT)


def colours(states: int) -> Floats:
    """(K, 4). No larger palette is safe, so more states get a ramp from dark to light."""
    if states <= MOST_DISTINCT:
        return np.asarray(to_rgba_array(_DISTINCT[:states]))
    return np.asarray(colormaps["viridis"](np.linspace(0, 0.95, states)))


def dashes(state: int) -> Any:
    return 0, _DASHES[state % MOST_DISTINCT]
