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

    The passes number the nodes breadth first, by their *rank*. However the caller numbered them, a
    node and its parent then both advance steadily through memory.
    """

    def __init__(
        self, parents: Integers, sizes: Integers, weights: Floats, places: Integers
    ) -> None:
        self.nodes, self.places, self.entries = len(parents), places, len(weights)
        self.firsts = np.r_[0, sizes.cumsum()]
        """Where each node's states begin, and then their count."""
        needed = 48 * int(self.firsts[-1]) + 32 * len(weights)
        require_memory(needed, "inference on this forest", "use fewer nodes or states")
        self._weights, self._widest = Weights(weights), int(sizes.max())
        order, self._tops = top_down(parents)
        self._order, self._ranks = order, np.empty(self.nodes + 1, np.int64)
        self._ranks[order], self._ranks[NO_PARENT] = np.arange(self.nodes), self.nodes

        self.trees = read_lengths(np.diff(self._tops, append=self.nodes))
        """Which nodes make up each tree."""
        if len(self._tops) > 1:
            owners = np.arange(len(self._tops)).repeat(self.trees.lengths)[self._ranks[:-1]]
            self.trees.order = np.argsort(owners, kind="stable")

        counts, above = np.r_[sizes[order], 1], self._ranks[parents[order]]
        firsts = counts.cumsum() - counts
        links = self._links = np.empty(self.nodes, passes.LINK)
        links["given"], links["first"], links["states"] = (
            self.firsts[order],
            firsts[:-1],
            counts[:-1],
        )
        links["parent"], links["above"], links["rows"] = above, firsts[above], counts[above]
        links["table"] = places[order]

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
        ranked, probs, pairs = np.zeros(len(inside)), np.empty(len(logs)), np.zeros(size)
        ranked[-1] = 1
        places = places[self._order] if len(places) else places
        passes.descend(self._links, tables, inside, ranked, places, pairs)
        passes.from_ranks(self._links, ranked, probs)
        return probs, pairs, totals

    def best(self, logs: Floats) -> tuple[Integers, Floats]:
        """The heaviest assignment, and the logarithm of its weight in each tree."""
        tables, inside, totals = self._ascend_if_possible(logs, MaxPlus)
        states = np.zeros(self.nodes + 1, np.int64)
        passes.trace_best(self._links, tables, inside, states)
        return states[self._ranks[:-1]], totals

    def draws(self, logs: Floats, count: int, rng: np.random.Generator) -> Integers:
        """(count, N) assignments, each drawn in proportion to its weight."""
        require_memory(16 * count * (self.nodes + 1), "the sample", "ask for fewer draws")
        tables, inside, _ = self._ascend_if_possible(logs, Wide)
        draws = np.zeros((count, self.nodes + 1), np.int64)
        passes.trace_random(self._links, tables, inside, rng.random((count, self.nodes)), draws)
        return draws.take(self._ranks[:-1], axis=1)

    def _ascend(self, logs: Floats, number: type[Number]) -> tuple[Numbers, Numbers, Floats]:
        tables, log_scales = self._weights.row(number)[0], np.empty(self.nodes)
        inside, message = (np.empty(n, number.dtype()) for n in (len(logs) + 1, self._widest))
        inside[-1:] = number.array(np.ones(1))
        passes.to_ranks(self._links, logs, ranked := np.empty(len(logs)))
        passes.weigh(self._links, ranked, inside, log_scales)
        passes.ascend(self._links, tables, inside, log_scales, message)
        with np.errstate(over="ignore"):
            totals = np.add.reduceat(log_scales, self._tops)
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

        members = np.sort(self._order[self._tops[tree] :][: self.trees.lengths[tree]])
        raise ImpossibleTreeError(
            tree, int(members[bisect_left(members, True, key=impossible_up_to)])
        )
