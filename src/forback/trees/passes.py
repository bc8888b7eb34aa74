"""The kernels: one pass up from the leaves, and three ways back down.

Nodes may differ in their number of states, so the states of all lie end to end in one array, and
so do the tables. Every root hangs from the *ground*, an extra last node with a single state, by a
table of one row. No kernel therefore treats roots apart.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.engine.arithmetic import (
    Floats,
    Integers,
    Numbers,
    exp,
    log,
    probability,
    reciprocal,
    tidy,
    zero,
)
from forback.engine.compiling import inlined, kernel

LINK = np.dtype(
    [(name, np.int64) for name in ("given", "first", "states", "parent", "above", "rows", "table")]
)
"""A node and the edge above it: where its states begin and their count, the same for its parent,
and where the (rows, states) table between them begins. In the caller's arrays, its states begin
at `given`."""

Links = NDArray[Any]
"""A `LINK` for each node by rank, so parents come before their children."""


@kernel
def to_ranks(links: Links, given: Floats, ranked: Floats) -> None:
    """In a loop that does nothing else, many cache misses are served at once."""
    for link in links:
        for k in range(link.states):
            ranked[link.first + k] = given[link.given + k]


@kernel
def from_ranks(links: Links, ranked: Floats, given: Floats) -> None:
    for link in links:
        for k in range(link.states):
            given[link.given + k] = ranked[link.first + k]


@kernel
def weigh(links: Links, logs: Floats, inside: Numbers, log_scales: Floats) -> None:
    """Turn each node's log-likelihoods into weights of at most 1, and the factor taken out."""
    for node, link in enumerate(links):
        peak = -math.inf
        for k in range(link.first, link.first + link.states):
            peak = max(peak, logs[k])
        log_scales[node] = peak = peak if peak > -math.inf else 0.0
        for k in range(link.first, link.first + link.states):
            inside[k] = exp(logs[k] - peak, inside[k])


@kernel
def ascend(
    links: Links, tables: Numbers, inside: Numbers, log_scales: Floats, message: Numbers
) -> None:
    """Multiply each node's message into its parent. With max-plus numbers this is max-product.

    A node's part of `inside` ends up proportional to p(observations in its subtree | its state).
    What normalising takes out goes to `log_scales`, whose sum over a tree is its log-likelihood.
    """
    for node in range(len(links) - 1, -1, -1):
        link, total = links[node], zero(message[0])
        for i in range(link.rows):
            message[i] = _row_total(link, i, tables, inside)
            total += message[i]
        log_scales[node] += log(total)
        scale = reciprocal(total)
        for i in range(link.rows):
            inside[link.above + i] = tidy(inside[link.above + i] * message[i] * scale)


@kernel
def descend(
    links: Links, tables: Numbers, inside: Numbers, probs: Floats, places: Integers, pairs: Floats
) -> None:
    """Add each node's posterior to `probs`, which holds the ground's 1 and otherwise zeros.

    Given its parent's state, a node depends on its own subtree alone. So no product over siblings
    is needed, and a node with a million children costs no more than a million nodes.

    If there are `places`, each edge's joint posterior is added to `pairs` from its node's place.
    """
    for node, link in enumerate(links):
        total = 0.0
        for i in range(link.rows):
            given = probs[link.above + i]
            if given > 0:
                scale = reciprocal(_row_total(link, i, tables, inside))
                for j in range(link.states):
                    joint = given * probability(_onward(link, i, j, tables, inside) * scale)
                    probs[link.first + j] += joint
                    total += joint
                    if len(places):
                        pairs[places[node] + i * link.states + j] += joint
        for j in range(link.states):  # or rounding would build up with depth
            probs[link.first + j] /= total


@kernel
def trace_best(links: Links, tables: Numbers, inside: Numbers, states: Integers) -> None:
    """Give each node its best state, given its parent's. `states` starts as zeros."""
    for node, link in enumerate(links):
        best = -math.inf
        for j in range(link.states):
            score = log(_onward(link, states[link.parent], j, tables, inside))
            if score > best:
                states[node], best = j, score


@kernel
def trace_random(
    links: Links, tables: Numbers, inside: Numbers, uniforms: Floats, draws: Integers
) -> None:
    """Draw each node's state given its parent's, for every row of `draws`, which start as zeros."""
    for n, states in enumerate(draws):
        for node, link in enumerate(links):
            i, remaining = states[link.parent], uniforms[n, node]
            scale = reciprocal(_row_total(link, i, tables, inside))
            for j in range(link.states):
                share = probability(_onward(link, i, j, tables, inside) * scale)
                if remaining >= 0 and share > 0:
                    states[node] = j
                remaining -= share


@inlined
def _onward(link: Any, i: int, j: int, tables: Numbers, inside: Numbers) -> Any:
    """The weight of a node's state j and all below it, if its parent is in state i."""
    return tables[link.table + i * link.states + j] * inside[link.first + j]


@inlined
def _row_total(link: Any, i: int, tables: Numbers, inside: Numbers) -> Any:
    total = _onward(link, i, 0, tables, inside)
    for j in range(1, link.states):
        total += _onward(link, i, j, tables, inside)
    return total
