"""The scales of a data set. All follow its units, and none follows its offset or its outliers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats
from forback.values import as_numbers

_MOST_ROWS = 4096
_CONSTANT = 1 / (2 * math.pi)  # at this variance a constant column adds 0 to the log-likelihood


def typical(values: NDArray[Any], where: Any = np.isfinite) -> tuple[Floats, Floats]:
    """Each column's median and a rough positive spread, among the values that pass `where`."""
    centres, spreads = np.ones((2, values.shape[1]))
    for d in range(values.shape[1]):
        column = as_numbers(values)[:, d] if values.dtype.kind == "O" else values[:, d]
        for stride in 1 + len(column) // _MOST_ROWS, 1:  # the second in case it is mostly missing
            some = as_numbers(column[::stride, None])[:, 0].astype(float)
            if len(some := some[np.isfinite(some) & where(some)]):
                centres[d] = np.quantile(some, 0.5, method="lower")
                spreads[d] = np.abs(some - centres[d]).mean() or 1.0
                break
    return centres, spreads


def least_variances(sample: Floats, of_width: float = 0.0) -> Floats:
    """The variance of rounding to the finest spacing that is common in each column.

    A state that is any narrower describes how the values were recorded, and not how they vary.
    It is also at least `of_width` times the square of the width that the bulk of the data covers.
    """
    least = np.full(sample.shape[1], _CONSTANT)
    for d, column in enumerate(sample.T):
        distinct = np.unique(column[np.isfinite(column)])
        gaps = np.diff(distinct)
        gaps = np.sort(gaps[gaps > 1e-14 * np.abs(distinct[1:])])  # closer ones differ by rounding
        if len(gaps):
            width = gaps[(len(gaps) - 1) // 2] * len(gaps)
            least[d] = max(gaps[len(gaps) // 20] ** 2 / 12, of_width * width**2)
    return least
