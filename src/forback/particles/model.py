"""A state-space model given by functions, and the questions that particles answer about it."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, Literal

import numpy as np

from forback.engine.memory import require_memory
from forback.parameters import Immutable, Seed, generator, require_count
from forback.particles.backward import choose
from forback.particles.filtering import NO_STEPS, Cloud, LostParticlesError, clouds
from forback.particles.functions import (
    Functions,
    Initial,
    LogObservation,
    LogTransition,
    Move,
    Propose,
)
from forback.particles.results import Filtered, Smoothed
from forback.values import as_array

_PARAMETERS = {
    "initial": ("n", "rng"),
    "move": ("before", "t", "rng"),
    "log_observation": ("states", "seen", "t"),
    "log_transition": ("before", "after", "t"),
    "propose": ("before", "seen", "t", "rng"),
}
_BYTES_A_PARTICLE = 96  # the weights, indices and temporaries of one step
_BYTES_A_PATH = 256


class ParticleModel(Immutable):
    """A hidden Markov model on any states, as functions of whole arrays with a particle a row.

    Args:
        initial: `(n, rng)` draws n states at the first observation.
        move: `(before, t, rng)` draws the state at step t from each state at step t - 1.
        log_observation: `(states, seen, t)` gives log p(`seen` | state t) for each state.
        log_transition: `(before, after, t)` gives log p(state t = after | state t - 1 = before),
            row by row. Smoothing and proposals need it.
        propose: `(before, seen, t, rng)` stands in for `move` where there is an observation to
            aim at. It returns the states that it drew, and their log densities.

    Methods take one sequence `x`, with time as its first axis, and these options:

    - `particles`: How many. Time grows in proportion, and errors fall as the square root.
    - `seed`: The same one gives the same result, if the functions draw from `rng` alone.
    - `resample_below`: Resample when the effective sample size is under this share of them.
    """

    _functions: Functions

    def __init__(
        self,
        initial: Initial,
        move: Move,
        log_observation: LogObservation,
        log_transition: LogTransition | None = None,
        *,
        propose: Propose | None = None,
    ) -> None:
        functions = Functions(initial, move, log_observation, log_transition, propose)
        for name, function in vars(functions).items():
            if function is not None or name not in ("log_transition", "propose"):
                _require_function(function, name)
        if propose is not None and log_transition is None:
            raise ValueError("propose needs log_transition too, to correct the weights")
        self._set(_functions=functions)

    def steps(
        self, x: Any, particles: int = 1000, seed: Seed = None, *, resample_below: float = 0.5
    ) -> Iterator[Cloud]:
        """The filter, one step at a time and keeping none. `x` may be an endless iterator."""
        n = require_count(particles, "particles")
        require_memory(_BYTES_A_PARTICLE * n, "one step", "use fewer particles")
        if not (isinstance(resample_below, Real) and 0 <= float(resample_below) <= 1):
            raise ValueError(f"resample_below must be a share from 0 to 1; got {resample_below!r}")
        rows = x if isinstance(x, Iterator) else _read(x)
        return clouds(self._functions, rows, n, resample_below, generator(seed))

    def log_likelihood(
        self, x: Any, particles: int = 1000, seed: Seed = None, *, resample_below: float = 0.5
    ) -> float:
        """The log of an unbiased estimate of p(x). -inf if no particle can produce some step."""
        steps = self.steps(x, particles, seed, resample_below=resample_below)
        try:
            return math.fsum(cloud.log_scale for cloud in steps)
        except LostParticlesError:
            return -math.inf

    def filter(
        self, x: Any, particles: int = 1000, seed: Seed = None, *, resample_below: float = 0.5
    ) -> Filtered:
        """p(state t | steps up to t). It keeps every step's particles."""
        return self._filter(x, particles, seed, resample_below, paths=0)

    def smooth(
        self,
        x: Any,
        particles: int = 1000,
        seed: Seed = None,
        *,
        paths: int | None = None,
        method: Literal["metropolis", "exact"] = "metropolis",
        resample_below: float = 0.5,
    ) -> Smoothed:
        """Paths from p(states | all steps), by forward filtering and backward sampling.

        Args:
            paths: How many; by default, as many as there are particles.
            method: "metropolis" tries a few predecessors for each path, so a step costs particles
                plus paths. "exact" weighs them all, at up to particles times paths.
        """
        if self._functions.log_transition is None:
            raise ValueError("smoothing needs the density of a move; give the model log_transition")
        if not isinstance(method, str) or method not in ("metropolis", "exact"):
            raise ValueError(f'method must be "metropolis" or "exact"; got {method!r}')
        particles, rng = require_count(particles, "particles"), generator(seed)
        paths = particles if paths is None else require_count(paths, "paths")
        run = self._filter(x, particles, rng, resample_below, paths)
        return Smoothed.through(run, choose(self._functions, run, paths, method == "exact", rng))

    def _filter(self, x: Any, n: int, seed: Seed, resample_below: float, paths: int) -> Filtered:
        """Filter, if there is room for so many `paths` as well."""
        rows = _read(x)
        steps = self.steps(iter(rows), n, seed, resample_below=resample_below)
        first, count = next(steps), len(rows)
        require_memory(
            count * (int(n) + paths) * (first.particles[:1].nbytes + 16) + _BYTES_A_PATH * paths,
            "keeping every step",
            "use fewer particles or paths, or steps(), which keeps none",
        )
        run = Filtered(
            particles=np.empty((count, *first.particles.shape), first.particles.dtype),
            log_weights=np.empty((count, n)),
            ess=np.empty(count),
            log_scales=np.empty(count),
            ancestors=np.empty((count, n), np.int64),
            resampled=np.empty(count, bool),
        )
        for t, cloud in enumerate(chain([first], steps)):
            if not np.can_cast(cloud.particles.dtype, run.particles.dtype):  # whole only at first
                wider = np.empty_like(run.particles, np.result_type(run.particles, cloud.particles))
                wider[:t], run.particles = run.particles[:t], wider
            run.particles[t], run.log_weights[t] = cloud.particles, cloud.log_weights
            run.ancestors[t], run.resampled[t] = cloud.ancestors, cloud.resampled
            run.ess[t], run.log_scales[t] = cloud.ess, cloud.log_scale
        return run

    def __repr__(self) -> str:
        given = (item for item in vars(self._functions).items() if item[1] is not None)
        names = (f"{name}={getattr(f, '__name__', type(f).__name__)}" for name, f in given)
        return f"ParticleModel({', '.join(names)})"


def _require_function(function: Any, name: str) -> None:
    rule = f"{name} must be a function of ({', '.join(_PARAMETERS[name])})"
    if not callable(function):
        raise TypeError(f"{rule}; got {function!r}")
    try:
        inspect.signature(function).bind(*_PARAMETERS[name])
    except TypeError as error:
        raise TypeError(f"{rule} ({error})") from None
    except ValueError:
        pass  # compiled functions may hide their signatures


def _read(x: Any) -> Any:
    """The observations, one to an item. Those of a list reach the user's functions as they are."""
    if isinstance(x, Mapping | set | frozenset):
        raise ValueError(f"x is a {type(x).__name__}; pass an array, a list or a data frame")
    rows = list(x) if isinstance(x, Iterator) else x if isinstance(x, Sequence) else as_array(x)
    if getattr(rows, "ndim", 1) == 0 or not len(rows):
        raise ValueError(NO_STEPS)
    return rows
