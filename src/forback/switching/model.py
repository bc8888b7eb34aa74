"""The Markov jump linear system and the questions that it answers."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from forback.display import Block, Displayed, Table, counted
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.engine.problem import Chain
from forback.parameters import (
    ByState,
    Immutable,
    Names,
    Seed,
    distinct,
    floats,
    generator,
    labelled,
    read_only,
    require_count,
    require_shape,
)
from forback.results import Beliefs, total_of
from forback.sequences import Format, read, read_lengths
from forback.sparse import is_sparse
from forback.states import infer_names, read_start, read_transitions
from forback.switching import simulation
from forback.switching.inference import Gains, Problem
from forback.switching.matrices import given, normal, per_mode
from forback.switching.recursions import Linear, Move, Track
from forback.switching.results import Estimates
from forback.switching.settling import settled
from forback.values import ObservationError, as_numbers, require_observations

Method = Literal["gpb2", "imm"]


class JumpLinearSystem(Immutable, Displayed):
    """A chain of K modes that drives a hidden state of N numbers, seen through D columns.

    With k the mode at step t, and normal noises of mean zero:

        state[t] = dynamics[k] @ state[t - 1] + state_offsets[k] + process noise
        x[t] = observation[k] @ state[t] + observation_offsets[k] + observation noise

    Each of these has an entry for each mode, stacked or in a dict, or else one that all share.
    Covariances may be singular. Inference is approximate: it keeps one Gaussian for each mode.

    Args:
        start: P(first mode), as an array, a dict by mode, or "stationary".
        transitions: (K, K), P(next mode | mode), with a row for each mode.
        dynamics: (N, N).
        process_noise: (N, N) covariance.
        observation: (D, N).
        observation_noise: (D, D) covariance.
        initial_means: (N,), the expected state at the first observation. Zero by default.
        initial_covariances: (N, N). If `start` is "stationary", leave out both of these to start
            from the state's stationary moments.
        state_offsets: (N,), zero by default.
        observation_offsets: (D,), zero by default.
        modes: The modes' names, in the order of the arrays.

    Methods take observations `x` as `HMM`'s do. With `method="gpb2"` a step costs K^2 Kalman steps,
    and with "imm" K of them; each takes about (N + D)^3.
    """

    start: Floats
    transitions: Floats
    dynamics: Floats
    process_noise: Floats
    observation: Floats
    observation_noise: Floats
    initial_means: Floats
    initial_covariances: Floats
    state_offsets: Floats
    observation_offsets: Floats
    modes: Names
    _opening: Move
    _move: Move
    _sensors: Linear

    def __init__(
        self,
        start: Any,
        transitions: Any,
        *,
        dynamics: ByState,
        process_noise: ByState,
        observation: ByState,
        observation_noise: ByState,
        initial_means: ByState | None = None,
        initial_covariances: ByState | None = None,
        state_offsets: ByState | None = None,
        observation_offsets: ByState | None = None,
        modes: Iterable[Hashable] | None = None,
    ) -> None:
        stationary = isinstance(start, str)
        start, transitions, names = _read_chain(start, transitions, modes)
        self._set(start=start, transitions=transitions, modes=names)
        size = _matrix_shape(dynamics, "dynamics", names)[1]
        columns = _matrix_shape(observation, "observation", names)[0]

        def keep(argument: str, value: Any, *shape: int) -> Floats:
            value = np.zeros(shape) if value is None and len(shape) == 1 else value
            self._set(**{argument: (array := per_mode(value, argument, names, shape))})
            return array

        def noise(offsets: Floats, argument: str, value: Any) -> Floats:
            width = offsets.shape[1]
            return normal(offsets, keep(argument, value, width, width), argument)

        moving = Linear(
            keep("dynamics", dynamics, size, size),
            noise(keep("state_offsets", state_offsets, size), "process_noise", process_noise),
        )
        sensors = Linear(
            keep("observation", observation, columns, size),
            noise(
                keep("observation_offsets", observation_offsets, columns),
                "observation_noise",
                observation_noise,
            ),
        )
        if initial_covariances is None:
            if not stationary or initial_means is not None:
                raise ValueError(
                    "give initial_covariances, for the state at the first observation. For a "
                    'stationary state instead, pass start="stationary" and no initial_means'
                )
            initial_means, initial_covariances = settled(
                start, transitions, self.dynamics, self.state_offsets, self.process_noise
            )
        # The first step is a move like any other, which forgets where it came from.
        means = keep("initial_means", initial_means, size)
        initial = Linear(
            np.zeros_like(moving.matrices), noise(means, "initial_covariances", initial_covariances)
        )
        with np.errstate(divide="ignore"):
            opening = Move(np.log(np.tile(start, (len(names), 1))), initial)
            self._set(_opening=opening, _move=Move(np.log(transitions), moving), _sensors=sensors)

    @overload
    def log_likelihood(
        self,
        x: Any,
        *,
        method: Method = "gpb2",
        lengths: Any = None,
        by: Any = None,
        per_sequence: Literal[False] = False,
    ) -> float: ...

    @overload
    def log_likelihood(
        self,
        x: Any,
        *,
        method: Method = "gpb2",
        lengths: Any = None,
        by: Any = None,
        per_sequence: Literal[True],
    ) -> Floats: ...

    def log_likelihood(
        self,
        x: Any,
        *,
        method: Method = "gpb2",
        lengths: Any = None,
        by: Any = None,
        per_sequence: bool = False,
    ) -> float | Floats:
        """Approximately log p(x), or one for each sequence. -inf if impossible."""
        totals = self._problem(x, method, lengths, by).log_likelihoods()
        return totals if per_sequence else total_of(totals)

    def filter(
        self,
        x: Any,
        *,
        method: Method = "gpb2",
        lengths: Any = None,
        by: Any = None,
        after: Estimates | None = None,
    ) -> Estimates:
        """Approximately p(mode t, state t | steps up to t).

        With `after`, x goes on from the last step of those estimates.
        """
        problem = self._problem(x, method, lengths, by)
        if after is not None:
            problem.origin, problem.opening = self._last_step(after, problem), self._move
        return self._estimates(problem, f"Filtered by {method.upper()}", None)

    def smooth(
        self,
        x: Any,
        *,
        method: Method = "gpb2",
        gains: Gains = "auto",
        lengths: Any = None,
        by: Any = None,
    ) -> Estimates:
        """Approximately p(mode t, state t | all steps), by Kim's smoother after either filter.

        With `gains="kim"` each pair of modes has its own gain, which can diverge. With "pooled" it
        allows for the other pairs. "auto" keeps Kim's for each sequence on which they prove sound.
        """
        if not isinstance(gains, str) or gains not in get_args(Gains):
            raise ValueError(f'gains must be "auto", "kim" or "pooled"; got {gains!r}')
        problem = self._problem(x, method, lengths, by)
        return self._estimates(problem, f"Smoothed after {method.upper()}", gains)

    def sample(
        self, n: int | None = None, seed: Seed = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Floats, Integers, Floats]:
        """Simulate `n` steps, or sequences of some `lengths`: (T, D) x, modes and (T, N) states."""
        row = 16 + 9 * sum(self.observation.shape[1:])
        if lengths is None:
            require_memory(row * require_count(n, "n"), "the sample", "ask for fewer steps")
        counts = read_lengths([n] if lengths is None else lengths).lengths
        if n is not None and n != counts.sum():
            raise ValueError(f"lengths add up to {counts.sum():,}, but n is {n!r}; leave n out")
        require_memory(row * int(counts.sum()), "the sample", "ask for fewer steps")
        maps = self._opening.dynamics, self._move.dynamics, self._sensors
        return simulation.sample(Chain(self.start, self.transitions), maps, counts, generator(seed))

    def _problem(self, x: Any, method: Method, lengths: Any, by: Any) -> Problem:
        if not isinstance(method, str) or method not in ("gpb2", "imm"):
            raise ValueError(f'method must be "gpb2" or "imm"; got {method!r}')
        modes, columns, size = self.observation.shape
        values, sequences = read(x, lengths, by, Format(columns))
        try:
            values = read_only(np.require(as_numbers(values), float, ["C", "A", "E"]))
            require_observations(~np.isinf(values), values, "it must be finite, or NaN if missing")
        except ObservationError as error:
            raise sequences.explained(error, Format(columns)) from None
        states = np.zeros((1, modes, size, 1 + size))
        errors = states[:, :, : size * self._sensors.is_singular].copy()
        origin = Track(np.full((1, modes), -np.inf), states, errors)
        origin.log_probs[0, 0] = 0
        groups = modes if method == "gpb2" else 1
        return Problem(origin, self._opening, self._move, self._sensors, groups, values, sequences)

    def _last_step(self, after: Estimates, problem: Problem) -> Track:
        if not isinstance(after, Estimates):
            raise TypeError(f"after must be what filter returned; got {type(after).__name__}")
        if after._track.states.shape[1:] != problem.origin.states.shape[1:]:
            raise ValueError("after comes from a system with other numbers of modes or dimensions")
        if len(after.log_likelihoods) > 1 or len(problem.sequences.lengths) > 1:
            raise ValueError("after continues one sequence; filter each by itself")
        log_probs, states, errors = (part[-1:] for part in after._track)
        alike = errors.shape == problem.origin.errors.shape  # the noise may differ from before
        return Track(log_probs, states, errors if alike else problem.origin.errors)

    def _estimates(self, problem: Problem, title: str, gains: Gains | None) -> Estimates:
        """Filter, and then smooth if there are `gains`."""
        (modes, size), sequences = self.initial_means.shape, problem.sequences
        copies = 1 + self._sensors.is_singular + 2 * (gains == "auto")
        numbers = (copies * modes + 4) * (size * (size + 1) + 2)
        require_memory(8 * len(problem.x) * numbers, "the result", "pass fewer steps at a time")
        track, log_scales = problem.filtered()
        if gains is None:
            found, pooled = problem.moments(track), np.zeros(len(sequences.lengths), bool)
        else:
            found, pooled = problem.smooth(track, gains)
        probs, means, covariances = found
        totals = np.add.reduceat(log_scales, sequences.firsts)
        beliefs = Beliefs(sequences.restored(probs), totals, self.modes, sequences)
        means, covariances, log_scales = map(sequences.restored, (means, covariances, log_scales))
        return Estimates(
            means, covariances, log_scales, beliefs, pooled, title, track, self._sensors, sequences
        )

    def _blocks(self) -> list[Block]:
        modes, columns, size = self.observation.shape
        headings = ["start", *(f"to {name}" for name in self.modes)]
        return [
            f"JumpLinearSystem: {counted(modes, 'mode')}, a state of {counted(size, 'number')}, "
            f"{counted(columns, 'observed column')}",
            Table(self.modes, headings, np.column_stack([self.start, self.transitions])),
        ]


def _read_chain(start: Any, transitions: Any, modes: Any) -> tuple[Floats, Floats, Names]:
    transitions = floats(transitions, "transitions") if is_sparse(transitions) else transitions
    start, transitions = labelled(start), labelled(transitions)
    try:
        names = infer_names(start, transitions, None, None) if modes is None else modes
        names = None if names is None else distinct(names, "modes")
        transitions, _, names = read_transitions(transitions, None, names)
    except ValueError as error:  # an HMM's argument for the names is `states`
        raise ValueError(re.sub(r"\bstates\b", "modes", str(error))) from None
    require_shape(transitions.ndim == 2, transitions, "transitions", "(K, K)")
    return read_start(start, transitions, None, names), transitions, names


def _matrix_shape(value: Any, argument: str, modes: Names) -> tuple[int, ...]:
    """The rows and columns of one mode's matrix."""
    array = given(value, argument, modes)
    shape = array.shape[isinstance(value, Mapping) :]
    require_shape(array.size > 0, array, argument, "(rows, columns), with at least one of each")
    return shape[-2:] if len(shape) > 1 else (1, 1)
