"""The hidden Markov tree and the questions that it answers."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from forback.covariates import LogitTransitions
from forback.display import Block, Displayed, Table, counted
from forback.emissions.base import Emissions, GivenLogs
from forback.encoding import encoded, require_usable
from forback.engine.arithmetic import Floats, Integers
from forback.engine.rows import in_lanes, to_rows
from forback.model import HMM
from forback.parameters import Immutable, Names, Seed, floats, generator, require_count
from forback.results import total_of
from forback.sequences import Format, Sequences, read
from forback.trees.forest import Forest
from forback.trees.results import Assignment, Marginals, extent
from forback.trees.shapes import NO_PARENT, read_parents

_SCORED_AT_ONCE = 1 << 16


class Tree(Immutable, Displayed):
    """A hidden Markov model on a tree or forest of N nodes, each in one of K states.

    Args:
        parents: Each node's parent, in any order, with -1 or None for a root.
        start: P(a root's state).
        transitions: P(a node's state | its parent's), with a row for each state of the parent:
            (K, K), or (E, K, K) with a matrix for each node that has a parent, in their order.
        emissions: A family such as `Gaussian`. Without any, observations are (N, K)
            log-likelihoods.
        states, columns: As for `HMM`, whose other forms of each argument hold here too.

    Methods take observations `x` with a row for each node, missing where nothing was seen. Each
    costs time in proportion to N * K * K and memory to N * K, whatever the shape.
    """

    parents: Integers
    roots: Integers
    start: Floats
    transitions: Floats
    emissions: Emissions | None
    states: Names
    _family: Emissions
    _expected: Format
    _forest: Forest

    def __init__(
        self,
        parents: Any,
        start: Any,
        transitions: Any,
        emissions: Emissions | Mapping[Any, Emissions] | None = None,
        *,
        states: Iterable[Hashable] | None = None,
        columns: Iterable[Hashable] | None = None,
    ) -> None:
        parents = read_parents(parents)
        if isinstance(transitions, LogitTransitions):
            raise ValueError("transitions: a tree takes no covariates; pass transitions.at(values)")
        chain = HMM(start, transitions, emissions, states=states, columns=columns)
        family = GivenLogs(chain.states) if chain.emissions is None else chain.emissions
        if family.lags:
            raise ValueError("emissions: a node has no earlier rows to regress on; leave out lags")
        moves, count = floats(chain.transitions, "transitions"), len(chain.states)
        has_parent = parents != NO_PARENT
        if moves.ndim == 3 and len(moves) != (edges := int(has_parent.sum())):
            raise ValueError(
                f"transitions has shape {moves.shape}, but must have shape {(edges, count, count)}"
                ", a matrix for each node that has a parent; leave out those of the roots"
            )
        weights, places = (
            np.r_[chain.start, moves.ravel()],
            _places(parents, count, moves.ndim == 3),
        )
        self._set(_forest=Forest(parents, np.full(len(parents), count), weights, places))
        self._set(parents=parents, roots=np.flatnonzero(~has_parent), start=chain.start)
        self._set(transitions=weights[count:].reshape(moves.shape), emissions=chain.emissions)
        self._set(states=chain.states, _family=family)
        self._set(_expected=family.format._replace(names=chain.columns or family.format.names))

    @overload
    def log_likelihood(self, x: Any, *, per_tree: Literal[False] = False) -> float: ...

    @overload
    def log_likelihood(self, x: Any, *, per_tree: Literal[True]) -> Floats: ...

    def log_likelihood(self, x: Any, *, per_tree: bool = False) -> float | Floats:
        """log p(x), or one for each tree in order of `roots`. -inf if impossible."""
        totals = self._forest.log_totals(self._read(x)[0])
        return totals if per_tree else total_of(totals)

    def smooth(self, x: Any) -> Marginals:
        """P(each node's state | x), by sum-product."""
        logs, trees = self._read(x)
        probs, _, totals = self._forest.marginals(logs)
        return Marginals(probs.reshape(-1, len(self.states)), totals, self.states, trees)

    def viterbi(self, x: Any) -> Assignment:
        """The states that are most probable together, by max-product."""
        logs, trees = self._read(x)
        return Assignment(*self._forest.best(logs), self.states, trees)

    def expected_transitions(self, x: Any, *, per_edge: bool = False) -> Floats:
        """(K, K): the expected number of nodes in state j whose parent is in state i, given x.

        With `per_edge`, (E, K, K): that probability for each node that has a parent.
        """
        count = len(self.states)
        matrices = len(self.parents) - len(self.roots) if per_edge else 1
        places, size = _places(self.parents, count, per_edge), count + matrices * count**2
        pairs = self._forest.marginals(self._read(x)[0], places, size)[1][count:]
        return pairs.reshape((matrices, count, count) if per_edge else (count, count))

    def sample(self, seed: Seed = None) -> tuple[NDArray[Any] | None, Integers]:
        """Simulate every node: (observations, states). Without emissions, the first is None."""
        rng = generator(seed)
        (states,) = self._forest.draws(np.zeros(len(self.parents) * len(self.states)), 1, rng)
        return None if self.emissions is None else self.emissions.sample(states, rng), states

    def sample_paths(self, x: Any, n: int, seed: Seed = None) -> Integers:
        """(n, N) assignments drawn from P(states | x)."""
        return self._forest.draws(self._read(x)[0], require_count(n, "n"), generator(seed))

    def _read(self, x: Any) -> tuple[Floats, Sequences]:
        """Each node's log-likelihoods, end to end, and the trees with the input's index."""
        values, rows = read(x, None, None, self._expected)
        nodes, count = len(self.parents), len(self.states)
        if len(rows.lengths) > 1:
            raise ValueError(
                f"x holds {len(rows.lengths):,} sequences, but a tree takes one row for each node; "
                "pass them one at a time, or end to end to a forest"
            )
        if len(values) != nodes:
            raise ValueError(
                f"x has {counted(len(values), 'row')}, but parents has {counted(nodes, 'node')}; "
                "give each a row, with NaN or None where nothing was seen"
            )
        data, logs = encoded(self._family, values, rows, self._expected), np.empty((nodes, count))
        for first in range(0, nodes, size := max(_SCORED_AT_ONCE // count, 8)):
            block = logs[first : first + size]
            block[:] = self._score(data[first : first + size])
            if not (block < np.inf).all():
                gaps = np.isnan(block)
                if (block == np.inf).any() or (gaps != gaps[:, :1]).any():
                    require_usable(self._family, data, count, rows, self._expected)
                    raise ValueError("the emissions gave a log-likelihood of NaN or +inf")
                block[gaps] = 0
        return logs.ravel(), replace(self._forest.trees, library=rows.library, index=rows.index)

    def _score(self, data: NDArray[Any]) -> NDArray[Any]:
        if self.emissions is None:
            return data
        lanes = in_lanes(data)
        logs = np.empty((len(lanes), len(self.states)), lanes.dtype)
        self.emissions.score(lanes, logs)
        return to_rows(logs)[: len(data)]

    def _blocks(self) -> list[Block]:
        family, shared = self.emissions, self.transitions.ndim == 2
        kind = "given log-likelihoods" if family is None else f"{type(family).__name__} emissions"
        heading = (
            f"Tree: {extent(self._forest.trees)}, {counted(len(self.states), 'state')}, {kind}"
        )
        if not shared:
            heading += ", transitions for each edge"
            return [heading, Table(self.states, ["start"], self.start[:, None])]
        columns = ["start", *(f"to {name}" for name in self.states)]
        return [heading, Table(self.states, columns, np.c_[self.start, self.transitions])]


def _places(parents: Integers, states: int, per_edge: bool) -> Integers:
    """Where each node's table begins, if one row for the roots comes before the matrices."""
    has_parent = parents != NO_PARENT
    matrix = has_parent.cumsum() - 1 if per_edge else 0
    return np.where(has_parent, states + matrix * states**2, 0)
