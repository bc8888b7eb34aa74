"""Evidence for observations that are codes from 0 up, which is weighed once for each code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import Floats, Integers, Number, Numbers
from forback.engine.compiling import inlined, kernel
from forback.engine.evidence import weigh
from forback.engine.lanes import Lanes
from forback.engine.tracing import (
    any_lane,
    is_nan,
    is_whole,
    run_length,
    spread,
    store,
    store_down,
    store_run,
    take,
    to_index,
    where,
)


class Lookup:
    def __init__(self, logs_by_code: Floats) -> None:
        codes, states = logs_by_code.shape
        self.logs = np.zeros((codes + 2, states))
        """A row for each code, then one for a missing and one for an unknown code."""
        self.logs[:codes], self.logs[-1] = logs_by_code, np.inf
        self._weighed: dict[type[Number], tuple[Numbers, Floats, bool]] = {}

    def __call__(self, x: Numbers, out: Numbers) -> None:
        """Score the (n, 1) codes `x`."""
        _score(x, self.logs, out)

    def rows(self, codes: NDArray[Any]) -> Integers:
        """The row of `logs` for each code."""
        rows = np.empty(len(codes), np.int64)
        _find_rows(codes.astype(float), len(self.logs), rows)
        return rows

    def weigh(
        self, x: Numbers, number: type[Number], evidence: Numbers, peaks: Numbers
    ) -> tuple[bool, bool]:
        """What `weigh` would do with the log-likelihoods of the (n, 1) codes `x`."""
        if number not in self._weighed:
            table, tops = np.empty(self.logs.shape, number.dtype()), np.empty((len(self.logs), 1))
            _, faint = weigh(self.logs.view(Lanes.dtype()), table, tops.ravel().view(Lanes.dtype()))
            self._weighed[number] = table, tops, faint
        table, tops, faint = self._weighed[number]
        return _look_up(x, table, tops, evidence, peaks), faint


@inlined
def rows_for(code: Any, rows: int) -> Any:
    """The row for each code, in a table whose last two are for missing and unknown codes."""
    known = is_whole(code) & (code >= 0) & (code < rows - 2)
    return to_index(where(known, code, where(is_nan(code), rows - 2.0, rows - 1.0)))


@kernel
def _find_rows(codes: Floats, rows: int, out: Integers) -> None:
    for t in range(len(codes)):
        out[t] = rows_for(codes[t], rows)


@kernel
def _score(x: Numbers, logs_by_code: Floats, out: Numbers) -> None:
    for t in range(len(x)):
        rows = rows_for(x[t, 0], len(logs_by_code))
        for k in range(out.shape[1]):
            store(out[t, k], take(logs_by_code, rows, k))


@kernel
def _look_up(x: Numbers, table: Numbers, tops: Floats, evidence: Numbers, peaks: Numbers) -> bool:
    stride, unknown = run_length(x[0, 0], peaks[0]), spread(False, x[0, 0])
    for t in range(len(x)):
        rows = rows_for(x[t, 0], len(table))
        unknown |= rows == len(table) - 1
        store_run(peaks[t * stride], take(tops, rows, 0))
        for k in range(table.shape[1]):
            store_down(evidence, t * stride, k, take(table, rows, k))
    return bool(any_lane(unknown))
