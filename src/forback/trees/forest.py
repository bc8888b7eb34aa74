"""Inference on a forest with a table of weights above each node. Arrays in, arrays out."""

from bisect import bisect_left

import numpy as np

from forback.engine.arithmetic import Floats, Integers, MaxPlus, Number, Numbers, Wide
from forback.engine.memory import require_memory
from forback.engine.problem import Weights
from forback.sequences import read_lengths
from forback.trees import passes
from forback.trees.errors import ImpossibleTreeError
from forback.trees.shapes import NO_PARENT, top_down

_NO_PLACES = np.empty(0, np.int64)


class Forest:
    """Node n has sizes[n] states, and its table begins at weights[places[n]].

    A table has a row for each state of the parent, or one row above a root. Nodes may share one.
    Methods take `logs`, the log-likelihoods of every node's states end to end, without NaN or +inf.
    """

    def __init__(
        self, parents: Integers, sizes: Integers, weights: Floats, places: Integers
    ) -> None:
        self.nodes, self.places, self.entries = len(parents), places, len(weights)
        self.firsts = np.r_[0, sizes.cumsum()]
        """Where each node's states begin, and then the ground's."""
        needed = 32 * (int(self.firsts[-1]) + len(weights))
        require_memory(needed, "inference on this forest", "use fewer nodes or states")
        order, roots = top_down(parents)
        self._owners = (np.cumsum(parents == NO_PARENT) - 1)[roots]
        self.trees = read_lengths(np.bincount(self._owners))
        """Which nodes make up each tree."""
        if len(self.trees.lengths) > 1:
            self.trees.order = np.argsort(self._owners, kind="stable")
        self._weights, self._widest = Weights(weights), int(sizes.max())
        above = parents[order] % (self.nodes + 1)  # a root's parent is the ground
        links = self._links = np.empty(self.nodes, passes.LINK)
        links["node"], links["first"], links["states"] = order, self.firsts[order], sizes[order]
        links["parent"], links["above"] = above, self.firsts[above]
        links["rows"], links["table"] = np.r_[sizes, 1][above], places[order]

    def log_totals(self, logs: Floats) -> Floats:
        """For each tree, the logarithm of the summed weight of all its assignments."""
        return self._ascend(logs, Wide)[2]

    def marginals(
        self, logs: Floats, places: Integers = _NO_PLACES, size: int = 0
    ) -> tuple[Floats, Floats, Floats]:
        """Each state's posterior, the edges' joint posteriors, and `log_totals`.

        Each edge's is added at its lower node's entry of `places`, in an array of this `size`.
        """
        require_memory(8 * size, "the result", "use fewer nodes or states")
        tables, inside, totals = self._ascend_if_possible(logs, Wide)
        probs, pairs = np.zeros(len(inside)), np.zeros(size)
        probs[-1] = 1
        passes.descend(self._links, tables, inside, probs, places, pairs)
        return probs[:-1], pairs, totals

    def best(self, logs: Floats) -> tuple[Integers, Floats]:
        """The heaviest assignment, and the logarithm of its weight in each tree."""
        tables, inside, totals = self._ascend_if_possible(logs, MaxPlus)
        states = np.zeros(self.nodes + 1, np.int64)
        passes.trace_best(self._links, tables, inside, states)
        return states[:-1], totals

    def draws(self, logs: Floats, count: int, rng: np.random.Generator) -> Integers:
        """(count, N) assignments, each drawn in proportion to its weight."""
        require_memory(16 * count * (self.nodes + 1), "the sample", "ask for fewer draws")
        tables, inside, _ = self._ascend_if_possible(logs, Wide)
        draws = np.zeros((count, self.nodes + 1), np.int64)
        passes.trace_random(self._links, tables, inside, rng.random((count, self.nodes)), draws)
        return draws[:, :-1]

    def _ascend(self, logs: Floats, number: type[Number]) -> tuple[Numbers, Numbers, Floats]:
        tables, log_scales = self._weights.row(number)[0], np.empty(self.nodes)
        inside, message = (np.empty(n, number.dtype()) for n in (len(logs) + 1, self._widest))
        inside[-1:] = number.array(np.ones(1))
        passes.weigh(self.firsts, logs, inside, log_scales)
        passes.ascend(self._links, tables, inside, log_scales, message)
        with np.errstate(over="ignore"):
            totals = np.add.reduceat(self.trees.grouped(log_scales), self.trees.firsts)
        return tables, inside, totals

    def _ascend_if_possible(
        self, logs: Floats, number: type[Number]
    ) -> tuple[Numbers, Numbers, Floats]:
        tables, inside, totals = self._ascend(logs, number)
        if totals[tree := int(totals.argmin())] > -np.inf:
            return tables, inside, totals

        def impossible_up_to(node: int) -> bool:
            seen = logs.copy()
            seen[self.firsts[node + 1] :] = 0
            return bool(self._ascend(seen, number)[2][tree] == -np.inf)

        members = np.flatnonzero(self._owners == tree)
        raise ImpossibleTreeError(
            tree, int(members[bisect_left(members, True, key=impossible_up_to)])
        )
