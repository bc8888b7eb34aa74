"""The record of a fit, and its rule for stopping."""

import math
import sys
from collections import deque


class ConvergenceMonitor:
    """For another rule, override `converged` and assign an instance to a model's `monitor_`.

    Args:
        tol: A fit has converged once a step changes the log-likelihood by less than this.
        n_iter: The most steps to take. To reach it is not to converge.
        verbose: Whether to print each step to standard error.
    """

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self.history: deque[float] = deque()
        """The log-likelihood before each step, without any prior."""
        self.iter = 0

    def _reset(self) -> None:
        self.history, self.iter = deque(), 0

    def report(self, log_prob: float) -> None:
        """Record a step that began at this log-likelihood."""
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            print(f"{self.iter:10d} {log_prob:16.8f} {self._gain():+16.8f}", file=sys.stderr)

    @property
    def converged(self) -> bool:
        return bool(abs(self._gain()) < self.tol)  # a prior may pull the likelihood down

    def _gain(self) -> float:
        return self.history[-1] - self.history[-2] if len(self.history) > 1 else math.nan

    def __repr__(self) -> str:
        fields = vars(self) | {"history": list(self.history)}
        return f"{type(self).__name__}({', '.join(f'{n}={x!r}' for n, x in fields.items())})"
