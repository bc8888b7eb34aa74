"""What inference returns. Rows are in the order of the input."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.display import counted, table
from forback.engine.arithmetic import Floats, Integers
from forback.engine.beam import Pruning
from forback.engine.threads import in_parts
from forback.parameters import ByState, Names, by_state, listing, require_shape
from forback.sequences import Sequences

_CACHED = 1 << 17  # values


@dataclass(repr=False, eq=False)
class Beliefs:
    """The probability of each state at each step."""

    probs: Floats
    """(T, K): P(state t = k | steps up to t) if filtered, or given all steps if smoothed."""
    log_likelihoods: Floats
    """log p(observations) for each sequence, in order of first appearance."""
    state_names: Names
    _sequences: Sequences
    pruning: Pruning | None = None

    @property
    def log_likelihood(self) -> float:
        """log p(x), over all the sequences."""
        return total_of(self.log_likelihoods)

    @cached_property
    def states(self) -> Integers:
        """(T,): the most probable state at each step. They need not form a possible path."""
        return np.asarray(self.probs.argmax(axis=1))

    @property
    def labels(self) -> NDArray[Any]:
        """`states` by name."""
        return _labels(self.state_names, self.states)

    def mean(self, values: ByState) -> Floats:
        """(T,) or (T, D): the least-squares estimate of something that is values[k] in state k."""
        return expectation(self.probs, values, self.state_names)

    def split(self) -> list[Floats]:
        """`probs` for each sequence."""
        return self._sequences.split(self.probs)

    def to_frame(self) -> Any:
        """A column for each state, in the input's data frame library and with its index."""
        by_state, library = np.empty(self.probs.shape[::-1]), _library(self._sequences.library)
        size = _CACHED // len(by_state) + 1
        in_parts(lambda t: np.copyto(by_state[:, t], self.probs[t].T), len(self.probs), size)
        if library != "pandas":
            return make_frame(dict(zip(self.state_names, by_state, strict=True)), library)
        import pandas as pd

        names = pd.Index(list(self.state_names))
        return pd.DataFrame(by_state.T, self._sequences.index, names, copy=False)

    def __repr__(self) -> str:
        heading = f"Beliefs: {_extent(self._sequences)}, log-likelihood {self.log_likelihood:.10g}"
        index = self._sequences.index
        rows = range(len(self.probs)) if index is None else index
        return f"{heading}{_pruned(self.pruning)}\n{table(rows, self.state_names, self.probs)}"


class Segment(NamedTuple):
    """Steps `start` up to but not including `stop`, counted within their sequence."""

    start: int
    stop: int
    state: int
    label: Hashable
    sequence: Hashable
    """The sequence's value of `by`, or else its number."""


@dataclass(repr=False, eq=False)
class Path:
    """The most probable sequence of states."""

    states: Integers
    """(T,) state numbers."""
    log_probs: Floats
    """log p(path, observations) for each sequence."""
    state_names: Names
    _sequences: Sequences
    pruning: Pruning | None = None

    @property
    def log_prob(self) -> float:
        """log p(x, this path), over all the sequences."""
        return total_of(self.log_probs)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """`states` by name."""
        return _labels(self.state_names, self.states)

    def segments(self) -> list[Segment]:
        """The runs of one state, in order. None crosses from one sequence into the next."""
        sequences = self._sequences
        states = sequences.grouped(self.states)
        begins = np.r_[True, states[1:] != states[:-1]]
        begins[sequences.firsts] = True
        starts = np.flatnonzero(begins)
        owners = np.searchsorted(sequences.firsts, starts, "right") - 1
        bounds = np.array([starts, np.r_[starts[1:], len(states)]]) - sequences.firsts[owners]
        return [
            Segment(start, stop, state, self.state_names[state], sequences.key(owner))
            for start, stop, state, owner in np.vstack([bounds, states[starts], owners]).T.tolist()
        ]

    def split(self) -> list[Integers]:
        """`states` for each sequence."""
        return self._sequences.split(self.states)

    def to_frame(self) -> Any:
        """The columns `state` and `label`, in the input's data frame library and with its index."""
        import narwhals

        # The library copies its own text far faster than it converts Python's.
        numbers, library = np.arange(len(self.state_names)), _library(self._sequences.library)
        each = make_frame({"state": numbers, "label": _labels(self.state_names, numbers)}, library)
        if library != "pandas":
            return narwhals.from_native(each)[self.states].to_native()
        labels = each["label"].array.take(self.states)
        return make_frame({"state": self.states, "label": labels}, library, self._sequences.index)

    def __repr__(self) -> str:
        first = listing(_labels(self.state_names, self.states[:12]).tolist(), most=12)
        more = ", ..." if len(self.states) > 12 else ""
        heading = f"Path: {_extent(self._sequences)}, log-probability {self.log_prob:.10g}"
        return f"{heading}{_pruned(self.pruning)}\n{first}{more}"


@dataclass(repr=False, eq=False)
class Messages:
    """The textbook's alpha and beta, as logarithms."""

    log_forward: Floats
    """(T, K): log p(steps up to t, state t = k)."""
    log_backward: Floats
    """(T, K): log p(steps after t, and the end if the model has one | state t = k)."""
    log_scales: Floats
    """(T,): log p(step t | earlier steps). The end is not among them."""
    log_likelihood: float

    def __repr__(self) -> str:
        steps, states = self.log_forward.shape
        return (
            f"Messages: {counted(steps, 'step')}, {counted(states, 'state')}, "
            f"log-likelihood {self.log_likelihood:.10g}"
        )


def total_of(per_sequence: Floats) -> float:
    return per_sequence.item() if len(per_sequence) == 1 else float(per_sequence.sum())


def expectation(probs: Floats, values: Any, names: Names) -> Floats:
    rows, _ = by_state(values, "values", names)
    fits = rows.ndim in (1, 2) and len(rows) == len(names)
    require_shape(fits, rows, "values", f"({len(names)},) or ({len(names)}, D), a row a state")
    return probs @ rows


def _library(of_input: str | None) -> str:
    return of_input or ("pandas" if find_spec("pandas") else "polars")


def make_frame(columns: dict[Hashable, Any], library: str | None, index: Any = None) -> Any:
    import narwhals

    if (library := _library(library)) == "pandas":
        return narwhals.Implementation.PANDAS.to_native_namespace().DataFrame(columns, index)
    named = {str(name): _of_one_type(column) for name, column in columns.items()}
    return narwhals.from_dict(named, backend=library).to_native()  # type: ignore[arg-type]


def _of_one_type(column: Any) -> Any:
    """Names that are tuples or of mixed types become text, as only pandas can hold them."""
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column
    kinds = set(map(type, column))
    return list(map(str, column)) if len(kinds) > 1 or tuple in kinds else column


def _labels(names: Names, states: Integers) -> NDArray[Any]:
    numbers = set(map(type, names)) in ({int}, {float}, {bool})
    return np.asarray((np.array(names) if numbers else np.fromiter(names, object))[states])


def _extent(sequences: Sequences) -> str:
    steps, count = counted(int(sequences.lengths.sum()), "step"), len(sequences.lengths)
    return steps if count == 1 else f"{steps} in {count:,} sequences"


def _pruned(pruning: Pruning | None) -> str:
    if pruning is None:
        return ""
    return (
        f"\nThe beam kept {pruning.kept.mean():,.1f} states a step, and dropped at most "
        f"{pruning.discarded.max():.2g} of a step's weight"
    )
