"""Named variables of any size, and tables of weights over them that form no cycle."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from forback.display import counted
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.parameters import (
    Immutable,
    Names,
    Seed,
    distinct,
    floats,
    generator,
    listing,
    require,
    require_count,
    require_shape,
)
from forback.trees.errors import CycleError, ImpossibleTreeError
from forback.trees.forest import Forest
from forback.trees.results import FactorAssignment, FactorMarginals
from forback.trees.shapes import hang
from forback.values import as_array, is_missing

Observed = Mapping[Any, Any] | None


class FactorTree(Immutable):
    """The distribution in proportion to a product of tables, such as a Bayesian network's.

    Args:
        factors: Tables of non-negative weights. Each key is a variable's name, or a tuple of names
            with one for each axis of its table.
        states: For any of the variables, the names of its states. The default is 0, 1, ...

    Methods take what was observed as a dict `x` by variable. A value is a state, or a list with a
    log-likelihood for each state. Each costs time in proportion to the tables' entries; one with
    three or more axes counts as many times as the lengths of its axes add up to.
    """

    variables: Names
    log_partition: float
    """The logarithm of the summed weight of all assignments, which is 0 for a Bayesian network."""
    _states: dict[Hashable, Names]
    _nodes: dict[Hashable, int]
    """The variables by name, then the nodes that `_edges` makes of tables, by their scope."""
    _shapes: dict[Names, tuple[int, ...]]
    _lower: dict[Names, int]
    """For each edge, the node further from the root."""
    _forest: Forest

    def __init__(
        self, factors: Mapping[Any, Any], states: Mapping[Any, Iterable[Hashable]] | None = None
    ) -> None:
        tables = _read_tables(factors)
        names = _read_states(tables, {} if states is None else states)
        sizes: dict[Hashable, int] = {name: len(labels) for name, labels in names.items()}
        sizes |= {scope: table.size for scope, table in tables.items() if table.ndim > 2}
        sizes |= {scope: 1 for scope in tables if len(scope) == 1}
        nodes = {name: node for node, name in enumerate(sizes)}
        edges = dict(_edges(tables))
        ends = np.array([[nodes[a], nodes[b]] for a, b in edges], np.int64).reshape(-1, 2)
        try:
            parents, lower = hang(ends, len(nodes), np.empty(0, np.int64))
        except CycleError as error:
            cycle = [name for name in map(list(nodes).__getitem__, error.cycle) if name in names]
            raise CycleError("factors", cycle, "multiply the tables around it into one") from None

        above = [np.ones(size) for size in sizes.values()]
        for table, node, second in zip(edges.values(), lower, ends[:, 1], strict=True):
            above[node] = (table if node == second else table.T).ravel()
        places = np.cumsum([0, *map(len, above)])[:-1]
        forest = Forest(parents, np.array([*sizes.values()]), np.concatenate(above), places)
        self._set(variables=tuple(names), _states=names, _nodes=nodes, _forest=forest)
        self._set(_shapes={scope: table.shape for scope, table in tables.items() if table.ndim > 1})
        self._set(_lower=dict(zip(edges, lower.tolist(), strict=True)))

        self._set(log_partition=float(forest.log_totals(self._logs(None)).sum()))
        if self.log_partition == -np.inf:
            raise ValueError("factors gives every assignment the weight 0; replace some zeros")

    @property
    def states(self) -> dict[Hashable, Names]:
        """The names of each variable's states."""
        return dict(self._states)

    def log_likelihood(self, x: Observed) -> float:
        """log P(x). -inf if impossible."""
        return self._normalised(self._forest.log_totals(self._logs(x)))

    def smooth(self, x: Observed = None) -> FactorMarginals:
        """P(each variable | x), and the same for each factor's variables together."""
        forest = self._forest
        with self._by_name():
            probs, pairs, totals = forest.marginals(self._logs(x), forest.places, forest.entries)
        joints = {}
        for scope, shape in self._shapes.items():
            if len(shape) > 2:
                joints[scope] = probs[self._span(scope)].reshape(shape)
            else:
                joint = pairs[forest.places[self._lower[scope]] :][: shape[0] * shape[1]]
                turned = self._lower[scope] == self._nodes[scope[0]]
                joints[scope] = joint.reshape(shape, order="F" if turned else "C")
        singles = {name: probs[self._span(name)] for name in self.variables}
        return FactorMarginals(singles, joints, self._normalised(totals), self.states)

    def viterbi(self, x: Observed = None) -> FactorAssignment:
        """The states that are most probable together, given x."""
        with self._by_name():
            best, totals = self._forest.best(self._logs(x))
        states = dict(zip(self.variables, best.tolist(), strict=False))
        labels = {name: self._states[name][state] for name, state in states.items()}
        return FactorAssignment(states, labels, self._normalised(totals))

    def sample_paths(self, x: Observed, n: int, seed: Seed = None) -> Integers:
        """(n, variables) state numbers drawn from P(variables | x)."""
        with self._by_name():
            draws = self._forest.draws(self._logs(x), require_count(n, "n"), generator(seed))
        return draws[:, : len(self.variables)]

    def __repr__(self) -> str:
        return f"FactorTree: {counted(len(self.variables), 'variable')}, {listing(self.variables)}"

    def _span(self, name: Hashable) -> slice:
        node = self._nodes[name]
        return slice(*self._forest.firsts[node : node + 2])

    def _normalised(self, totals: Floats) -> float:
        return float(totals.sum()) - self.log_partition

    def _logs(self, x: Observed) -> Floats:
        if not isinstance(x, Mapping | None):
            raise ValueError(f"x must be a dict by variable, or None; got a {type(x).__name__}")
        logs = np.zeros(self._forest.firsts[-1])
        for name, seen in (x or {}).items():
            if name not in self._states:
                raise ValueError(f"x names {name!r}, which is not among {listing(self.variables)}")
            logs[self._span(name)] += _evidence(seen, self._states[name], f"x[{name!r}]")
        return logs

    @contextmanager
    def _by_name(self) -> Iterator[None]:
        try:
            yield
        except ImpossibleTreeError as error:
            raise ImpossibleTreeError(error.tree, self.variables[error.node]) from None


def _read_tables(factors: Any) -> dict[Names, Floats]:
    if not isinstance(factors, Mapping) or not factors:
        raise ValueError("factors must be a dict of tables, such as {('a', 'b'): [[1, 2], [3, 4]]}")
    tables = {}
    for key, value in factors.items():
        argument = f"factors[{key!r}]"
        scope = distinct(key if isinstance(key, tuple) else [key], f"the key of {argument}")
        if not scope or any(isinstance(name, tuple) for name in scope):
            raise ValueError(f"the key of {argument} must be a name, or a flat tuple of names")
        if scope in tables:
            raise ValueError(f"factors has two tables for {scope[0]!r}; multiply them into one")
        table = tables[scope] = floats(value, argument)
        fits = table.ndim == len(scope) and table.size > 0
        require_shape(fits, table, argument, f"({', '.join(f'states of {v}' for v in scope)})")
        require(table >= 0, table, argument, "weights cannot be negative (nor logarithms)")
    return tables


def _read_states(tables: dict[Names, Floats], given: Any) -> dict[Hashable, Names]:
    if not isinstance(given, Mapping):
        raise ValueError("states must be a dict with a list of names for any of the variables")
    names: dict[Hashable, Names] = {}
    for scope, table in tables.items():
        for name, size in zip(scope, table.shape, strict=True):
            if name not in names:
                names[name] = distinct(given.get(name, range(size)), f"states[{name!r}]")
            if size != len(names[name]):
                source = "states" if name in given else "an earlier table"
                raise ValueError(
                    f"the table for {listing(scope)} gives {name!r} {counted(size, 'state')}, but "
                    f"{source} gives it {len(names[name])}; put the axes in the order of the key"
                )
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"states names {listing(unknown)}, which no factor has")
    return names


def _edges(tables: dict[Names, Floats]) -> Iterator[tuple[Names, Floats]]:
    """Each pair of neighbouring nodes, and the weights between their states.

    A table of one axis leads to a leaf with a single state. One of three or more becomes a node
    with a state for each entry, which its edges force to agree with the variables.
    """
    for scope, table in tables.items():
        if table.ndim == 1:
            yield (scope, scope[0]), table[None]
        elif table.ndim == 2:
            yield scope, table
        else:
            needed = 48 * table.size * sum(table.shape)
            require_memory(needed, f"the table for {listing(scope)}", "split it into smaller ones")
            for axis, states in enumerate(np.unravel_index(np.arange(table.size), table.shape)):
                agrees = np.equal.outer(states, np.arange(table.shape[axis]))
                yield (scope, scope[axis]), agrees * (1.0 if axis else table.reshape(-1, 1))


def _evidence(seen: Any, states: Names, argument: str) -> Floats:
    """The log-likelihood of each state of one variable."""
    if isinstance(seen, Hashable) and is_missing(seen):
        return np.zeros(len(states))
    if isinstance(seen, Hashable) and seen in states:
        return np.where(np.arange(len(states)) == states.index(seen), 0.0, -np.inf)
    logs = as_array(seen, argument)
    if logs.shape != (len(states),) or logs.dtype.kind not in "iuf":
        raise ValueError(
            f"{argument} is {seen!r}, but must be one of {listing(states)}, "
            "or a list with a log-likelihood for each"
        )
    if np.isnan(logs).all():
        return np.zeros(len(states))
    require(logs < np.inf, logs, argument, "a log-likelihood must be finite or -inf")
    return logs
