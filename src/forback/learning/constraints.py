"""What the caller of `fit` holds fixed: patterns of zeros, frozen groups and pseudo-counts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from forback.emissions.family import Links
from forback.engine.arithmetic import Floats
from forback.engine.memory import require_memory
from forback.links import Distribution, Probability
from forback.parameters import Names, arranged, labelled, listing, probabilities, require_shape
from forback.sparse import is_sparse, read_sparse

_CHAIN = "start", "transitions", "end"


def read_pattern(transitions: Any, names: Names) -> tuple[Floats, Any]:
    """An even start, and weights for the moves, with zeros wherever the pattern has them."""
    count = len(names)
    start = np.ones(count)
    if not is_sparse(transitions):
        require_memory(24 * count * count, f"fitting {count:,} states", "use fewer")
    if not isinstance(transitions, str):
        if is_sparse(transitions):
            moves = read_sparse(transitions)
        else:
            given = arranged(labelled(transitions), "transitions", names, names)
            moves = probabilities(given, "transitions")
        require_shape(moves.shape == (count, count), moves, "transitions", f"{count, count}")
        if not (leaves := moves.sum(axis=1) > 0).all():
            raise ValueError(f"transitions[{names[leaves.argmin()]!r}] allows no move; allow one")
    elif transitions == "free":
        moves = np.ones((count, count))
    elif transitions.replace("_", "-") == "left-to-right":
        start, moves = np.eye(count)[0], np.eye(count) + np.eye(count, k=1)
    else:
        raise ValueError(
            'transitions must be "free", "left-to-right" or a matrix with zeros for the moves that '
            f"cannot happen; got {transitions!r}"
        )
    return start / start.sum(), moves


def constrained(links: Links, frozen: Iterable[str], pseudocount: Any) -> Links:
    links = dict(links)
    for group in frozen:
        for name in _members(group, links, "frozen"):
            links[name] = replace(links[name], frozen=True)
    counts = pseudocount if isinstance(pseudocount, Mapping) else dict.fromkeys(links, pseudocount)
    for group, count in counts.items():
        if not (isinstance(count, Real) and 0 <= float(count) < math.inf):
            raise ValueError(
                f"pseudocount must be a number from 0 up, or a dict of them; got {count!r}"
            )
        members = _members(group, links, "pseudocount") if count else []
        if members and counts is pseudocount and not any(_has_counts(n, links) for n in members):
            raise ValueError(f"pseudocount names {group!r}, which holds no probabilities")
        for name in members:
            links[name] = replace(
                links[name], pseudocount=0.0 if links[name].frozen else float(count)
            )
    return links


def _has_counts(name: str, links: Links) -> bool:
    return isinstance(links[name], Distribution | Probability) or name.startswith("transitions")


def _members(group: str, links: Links, argument: str) -> list[str]:
    """A group is "emissions", a parameter, or either part of a name such as "step.means"."""
    if group == "emissions":
        return [name for name in links if name.partition(".")[0] not in _CHAIN]
    if group == "transitions" and argument == "frozen":  # they fix the end, as rows sum to 1
        return [name for name in links if name.partition(".")[0] in _CHAIN[1:]]
    members = [name for name in links if group in (name, *name.rsplit(".", 1))]
    if not members:
        raise ValueError(
            f"{argument} names {group!r}, which is not among {listing(['emissions', *links], 99)}"
        )
    return members
