"""Call the user's functions, and check what they return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from forback.engine.arithmetic import Floats
from forback.parameters import read_only

Particles = NDArray[Any]
"""An array of any type, with a particle in each row."""

Initial = Callable[[int, Generator], ArrayLike]
Move = Callable[[Particles, int, Generator], ArrayLike]
LogObservation = Callable[[Particles, Any, int], ArrayLike]
LogTransition = Callable[[Particles, Particles, int], ArrayLike]
Propose = Callable[[Particles, Any, int, Generator], tuple[ArrayLike, ArrayLike]]

_GAPS = ". The observation is partly missing, so leave its NaN columns out"


@dataclass(frozen=True)
class Functions:
    initial: Initial
    move: Move
    log_observation: LogObservation
    log_transition: LogTransition | None
    propose: Propose | None

    def first(self, n: int, rng: Generator) -> Particles:
        drawn = np.asarray(self.initial(n, rng))
        return _states(drawn, "initial", 0, (n, *drawn.shape[1:]))

    def moved(self, before: Particles, t: int, rng: Generator) -> Particles:
        """It may overwrite `before`."""
        return _states(self.move(before, t, rng), "move", t, before.shape)

    def proposed(
        self, before: Particles, seen: Any, t: int, rng: Generator
    ) -> tuple[Particles, Floats]:
        """The next states, and the log of the model's density over the proposal's."""
        assert self.propose is not None
        pair = self.propose(before.copy(), seen, t, rng)
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ValueError("propose must return a pair: the new states and their log densities")
        after = _states(pair[0], "propose", t, before.shape)
        logs = _logs(pair[1], "propose", t, len(before))
        if logs.min() == -np.inf:
            raise ValueError(
                f"propose gave density 0 to its own particle {logs.argmin()} at step {t}; "
                "return the log density of what it drew"
            )
        return after, self.linked(before, after, t) - logs

    def observed(self, particles: Particles, seen: Any, t: int, gaps: bool) -> Floats:
        logs = self.log_observation(particles, seen, t)
        return _logs(logs, "log_observation", t, len(particles), _GAPS if gaps else "")

    def linked(self, before: Particles, after: Particles, t: int) -> Floats:
        assert self.log_transition is not None
        logs = self.log_transition(read_only(before), read_only(after), t)
        return _logs(logs, "log_transition", t, len(before))


def _states(returned: ArrayLike, function: str, t: int, shape: tuple[int, ...]) -> Particles:
    states = np.array(returned)  # a copy, as the function may reuse its buffer
    if states.shape != shape:
        raise ValueError(
            f"{function} returned shape {states.shape} at step {t}, but must return {shape}, "
            "with a row for each particle"
        )
    if states.dtype.kind in "fc" and not np.isfinite(states).all():
        place = tuple(np.argwhere(~np.isfinite(states))[0])
        raise ValueError(
            f"{function} returned {states[place]} for particle {place[0]} at step {t}, but states "
            "must be finite; check its arithmetic"
        )
    return read_only(states)


def _logs(returned: ArrayLike, function: str, t: int, n: int, hint: str = "") -> Floats:
    logs = np.asarray(returned)
    if logs.shape != (n,) or logs.dtype.kind not in "iuf":
        raise ValueError(
            f"{function} returned {logs.dtype} of shape {logs.shape} at step {t}, but must return "
            f"({n},) log densities, one for each particle; sum over any columns"
        )
    if not logs.max() < np.inf:
        particle = np.argmin(logs < np.inf)
        raise ValueError(
            f"{function} returned {logs[particle]} for particle {particle} at step {t}, but a log "
            f"density must be finite, or -inf for what is impossible{hint}"
        )
    return logs.astype(float)
