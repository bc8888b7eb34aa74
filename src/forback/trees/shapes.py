"""Read the shape of a forest, from each node's parent or from edges, and refuse cycles."""

from typing import Any

import numpy as np

from forback.engine.arithmetic import Integers
from forback.engine.compiling import kernel
from forback.engine.memory import require_memory
from forback.parameters import floats, require, require_count, require_shape
from forback.trees.errors import CycleError
from forback.values import as_array

NO_PARENT = _NOBODY = -1
_MOST_NODES = 2**31 - 2  # SciPy's graphs count in 32 bits


def read_parents(parents: Any) -> Integers:
    given = as_array(parents, "parents")
    if given.dtype.kind in "fO":
        given = np.where(np.equal(given, np.array(None)) | (given != given), NO_PARENT, given)
    numbers = floats(given, "parents")
    require_shape(numbers.ndim == 1 and len(numbers) > 0, numbers, "parents", "(N,), from N = 1 up")
    return _node_numbers(numbers, "parents", len(numbers), roots_too=True)


def top_down(parents: Integers) -> tuple[Integers, Integers]:
    """The nodes tree by tree, each breadth first, and the place of each root among them."""
    order, tops = np.empty_like(parents), np.empty(np.sum(parents == NO_PARENT), np.int64)
    placed = _sort(parents, np.full((len(parents), 2), _NOBODY), order, tops)
    if placed < len(parents):  # the rest lie on a cycle or below one
        node, seen = int(np.delete(np.arange(len(parents)), order[:placed])[0]), set()
        while node not in seen:
            seen.add(node)
            node = parents.item(node)
        cycle = [node, *_ancestors(parents, node, stop=node)]
        raise CycleError("parents", cycle, "make one of them a root, with the parent -1")
    return order, tops


def parents_of(edges: Any, *, nodes: int | None = None, roots: Any = ()) -> Integers:
    """Each node's parent, or -1, in the forest with these (E, 2) undirected edges.

    Nodes count from 0 to the largest in `edges`, unless there are more `nodes`. A tree hangs from
    its node in `roots`, or else from its lowest.
    """
    ends, chosen = floats(edges, "edges"), floats(roots, "roots").ravel()
    ends = ends if ends.size else ends.reshape(0, 2)
    require_shape(ends.shape[1:] == (2,), ends, "edges", "(E, 2), a pair of nodes for each")
    count = int(ends.max(initial=0)) + 1 if nodes is None else require_count(nodes, "nodes")
    if count > _MOST_NODES:
        raise ValueError(f"a forest has at most {_MOST_NODES:,} nodes; number them from 0")
    require_memory(64 * count, f"{count:,} nodes", "number them from 0, without gaps")
    pairs = _node_numbers(ends, "edges", count)
    return hang(pairs, count, _node_numbers(chosen, "roots", count))[0]


def hang(edges: Integers, count: int, chosen: Integers) -> tuple[Integers, Integers]:
    """Each node's parent and each edge's lower end, with the `chosen` nodes among the roots."""
    from scipy.sparse import coo_array, csgraph  # only those who give edges pay for this import

    def graph(pairs: Integers, size: int) -> Any:
        return coo_array((np.ones(len(pairs)), tuple(pairs.T.astype(np.int32))), (size, size))

    trees = csgraph.connected_components(graph(edges, count), directed=False)[1]
    roots = np.unique(trees, return_index=True)[1]
    roots[trees[chosen]] = chosen
    for node in chosen[roots[trees[chosen]] != chosen][:1]:
        raise ValueError(
            f"roots holds {node} and {roots[trees[node]]}, which are in one tree; keep one of them"
        )
    # One search reaches every tree from an extra node above the roots.
    joined = graph(np.r_[edges, np.c_[np.full_like(roots, count), roots]], count + 1)
    above = csgraph.breadth_first_order(joined, count, directed=False)[1]
    parents = above[:count].astype(np.int64)
    parents[roots] = NO_PARENT

    lower, upper = np.where(parents[edges[:, 0]] == edges[:, 1], edges.T, edges.T[::-1])
    unused, repeated = parents[lower] != upper, np.bincount(lower)[lower] > 1
    for first, last in edges[unused if unused.any() else repeated][:1].tolist():
        raise CycleError("edges", _route(parents, first, last), "remove one of its edges")
    return parents, lower


def _node_numbers(numbers: Any, argument: str, count: int, roots_too: bool = False) -> Integers:
    least, note = (NO_PARENT, ", and a root has the parent -1") if roots_too else (0, "")
    known = (numbers >= least) & (numbers < count) & (numbers == np.floor(numbers))
    require(known, numbers, argument, f"the nodes are the whole numbers 0 to {count - 1}{note}")
    return numbers.astype(np.int64)


def _ancestors(parents: Integers, node: int, stop: int = NO_PARENT) -> list[int]:
    found = []
    while (node := parents.item(node)) != stop:
        found.append(node)
    return found


def _route(parents: Integers, first: int, last: int) -> list[int]:
    """The nodes on the way from one to another in their tree."""
    up, down = ([node, *_ancestors(parents, node)] for node in (first, last))
    shared = len(set(up) & set(down))
    return up[: len(up) - shared + 1] + down[: len(down) - shared][::-1]


@kernel
def _sort(parents: Integers, family: Integers, order: Integers, tops: Integers) -> int:
    """Fill `order`, and `tops` with each root's place in it. Count the nodes that have a root.

    `family` starts as `_NOBODY`, and gets each node's first child and next sibling.
    """
    for node in range(len(parents) - 1, -1, -1):
        parent = parents[node]
        if parent != NO_PARENT:
            family[node, 1], family[parent, 0] = family[parent, 0], node
    trees = placed = visited = 0
    for root in range(len(parents)):
        if parents[root] == NO_PARENT:
            order[placed], tops[trees] = root, placed
            placed, trees = placed + 1, trees + 1
            while visited < placed:
                child = family[order[visited], 0]
                while child != _NOBODY:
                    order[placed], placed, child = child, placed + 1, family[child, 1]
                visited += 1
    return placed
