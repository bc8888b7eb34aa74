"""The forward pass: resample, move and weigh."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from forback.display import counted
from forback.engine.arithmetic import Floats, Integers
from forback.errors import ImpossibleSequenceError
from forback.parameters import read_only
from forback.particles.functions import Functions, Particles
from forback.values import as_array, as_table, is_missing

NO_STEPS = "x has no steps, but a sequence needs at least one"


class LostParticlesError(ImpossibleSequenceError):
    """No particle can produce an observation, though the model might."""

    def __str__(self) -> str:
        return (
            f"no particle can produce the observation at step {self.step}. Either it is impossible "
            "under this model, or finding it takes more particles or a better proposal"
        )


@dataclass(repr=False, eq=False)
class Cloud:
    """Weighted particles that stand for p(state t | steps up to t). Its arrays are read-only."""

    step: int
    particles: Particles
    """(n, ...)."""
    weights: Floats
    """(n,), which sum to 1."""
    log_weights: Floats
    """Their logarithms, which do not underflow."""
    ancestors: Integers
    """(n,): the particle of the step before from which each one moved."""
    resampled: bool
    """Whether those were drawn by weight, or each particle is its own."""
    ess: float
    """The effective sample size, 1 / sum(weights^2), from 1 to n."""
    log_scale: float
    """An estimate of log p(step t | earlier steps)."""

    def __repr__(self) -> str:
        return (
            f"Cloud: step {self.step:,}, {counted(len(self.weights), 'particle')}, "
            f"effective sample size {self.ess:,.1f}"
        )


def clouds(
    functions: Functions, x: Iterable[Any], n: int, threshold: float, rng: np.random.Generator
) -> Iterator[Cloud]:
    cloud, themselves, even = None, read_only(np.arange(n)), np.full(n, -math.log(n))
    for t, seen in enumerate(x):
        gaps, absent = _missing(seen)
        seen = _with_nans(seen) if gaps else seen
        logs, ancestors, resampled = even, themselves, False
        if cloud is None:
            particles = functions.first(n, rng)
        else:
            if resampled := bool(cloud.ess < threshold * n):
                ancestors = read_only(systematic(cloud.weights, n, rng))
            else:
                logs = cloud.log_weights
            before = cloud.particles.take(ancestors, axis=0)
            if absent or functions.propose is None:
                particles = functions.moved(before, t, rng)
            else:
                particles, correction = functions.proposed(before, seen, t, rng)
                logs = logs + correction
        if not absent:
            logs = logs + functions.observed(particles, seen, t, gaps)
        if logs.max() == -np.inf:
            raise LostParticlesError(0, t)
        weights, logs, ess, log_total = _normalised(logs)
        log_scale = 0.0 if absent else log_total
        yield (cloud := Cloud(t, particles, weights, logs, ancestors, resampled, ess, log_scale))
    if cloud is None:
        raise ValueError(NO_STEPS)


def systematic(weights: Floats, n: int, rng: np.random.Generator) -> Integers:
    """`n` rising indices. Each comes `n` times its weight, rounded up or down, in linear time."""
    cumulative = weights.cumsum()
    reached = np.minimum((cumulative / cumulative[-1] * n + rng.random()).astype(np.int64), n)
    return np.bincount(reached, minlength=n + 1)[:n].cumsum()


def _normalised(logs: Floats) -> tuple[Floats, Floats, float, float]:
    """The weights, their logarithms, the effective sample size, and the log of the old total."""
    peak = logs.max()
    weights = np.exp(relative := logs - peak)
    total = weights.sum()
    ess = float(total * total / np.square(weights).sum())  # a dot product would vary with threads
    weights /= total
    relative -= math.log(total)
    return read_only(weights), read_only(relative), ess, float(peak) + math.log(total)


def _with_nans(seen: Any) -> Any:
    """A list of numbers gets NaN in its gaps, as it would in an array."""
    if type(seen) in (list, tuple) and all(isinstance(v, Real) or v is None for v in seen):
        return type(seen)(math.nan if v is None else v for v in seen)
    return seen


def _missing(seen: Any) -> tuple[bool, bool]:
    """Whether some of an observation is missing, and whether all of it is. An empty one is not."""
    if isinstance(seen, np.void | np.ndarray) and seen.dtype.names:
        return _missing(seen.tolist())
    if isinstance(seen, np.ndarray) and seen.dtype.kind != "O":
        gaps = np.ma.filled(seen != seen, True)
        return bool(gaps.any()), bool(gaps.size and gaps.all())
    if isinstance(seen, np.ndarray | list | tuple):
        parts = [_missing(part) for part in (seen.flat if isinstance(seen, np.ndarray) else seen)]
        return any(some for some, _ in parts), bool(parts) and all(whole for _, whole in parts)
    if hasattr(seen, "__len__") and as_table(seen) is not None:
        return _missing(as_array(seen))
    return is_missing(seen), is_missing(seen)
