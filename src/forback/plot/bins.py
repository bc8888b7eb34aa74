"""The bins of a histogram."""

import numpy as np

from forback.engine.arithmetic import Floats
from forback.plot.columns import Column

_MOST = 70


def bin_edges(column: Column) -> Floats:
    """They cover all but far outliers, and zeros that have a mass of their own."""
    sample = column.sample
    if column.kind == "angle":
        return np.linspace(-np.pi, np.pi, 19 if len(sample) < 2000 else 37)
    if column.kind == "count":
        low, high = _bulk(sample)
        size = np.ceil((high - low + 1) / _MOST)
        return np.arange(max(np.floor(low) - 2, min(low, 0)), high + size + 1, size) - 0.5
    if column.skewed:
        return np.exp(_even(np.log(sample[sample > 0])))
    edges = _even(sample)
    return np.r_[np.finfo(float).tiny, edges[edges > 0]] if column.has_zero_mass else edges


def _bulk(sample: Floats) -> tuple[float, float]:
    low, high = np.quantile(sample, [0.005, 0.995])
    reach = (high - low) / 4 or np.inf
    return max(sample.min(), low - reach), min(sample.max(), high + reach)


def _even(sample: Floats) -> Floats:
    low, high = _bulk(sample)
    if low == high:
        return low + max(1, 1e-6 * abs(low)) * np.linspace(-1, 1, 10)
    spread = np.ptp(np.quantile(sample, [0.25, 0.75])) or np.inf
    usual = (high - low) * len(sample) ** (1 / 3) / (2 * spread)  # Freedman and Diaconis
    size = (high - low) / np.clip(usual, min(1.5 * len(sample) ** 0.5, 30), _MOST)
    first = 0 if 0 <= low < size else low - size  # amounts stop at zero
    if size / 20 < (unit := np.diff(np.unique(sample)).min()) < 3 * size:
        # Rounded data would fill bins unevenly, unless each holds equally many of its values.
        size = max(round(size / unit), 1) * unit
        first = sample.min() + (np.ceil((first - sample.min()) / unit) - 0.5) * unit
    return first + size * np.arange((high - first) // size + 3)
