"""A model's hidden chain: its states' names and its start, transition and end probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forback.engine.arithmetic import Floats
from forback.parameters import (
    Names,
    arranged,
    distinct,
    keys_within,
    listing,
    probabilities,
    require_shape,
    row_totals,
)
from forback.sparse import is_sparse, normalised, read_sparse
from forback.stationary import stationary


def infer_names(start: Any, transitions: Any, emissions: Any, end: Any) -> Names | None:
    """The states that the dicts among these arguments name, or None if there are no dicts."""
    if isinstance(transitions, Mapping):
        transitions = dict.fromkeys((*transitions, *keys_within(transitions.values())))
    elif isinstance(transitions, list | tuple) and (keys := keys_within(transitions)):
        if not set(keys) <= set(range(len(transitions))):
            raise ValueError("transitions names its columns but not its rows; add states=[...]")
        return tuple(range(len(transitions)))
    if getattr(emissions, "state_names", None):
        emissions = dict.fromkeys(emissions.state_names)
    given = [x for x in (start, transitions, emissions, end) if not isinstance(x, str | None)]
    orders = [distinct(x, "states") for x in given if isinstance(x, Mapping)]
    if not orders:
        return None
    names = max(orders, key=len)
    # Dicts may leave out zeros, so the transitions have the last word on the count.
    if isinstance(transitions, Mapping):
        count = len(names)
    else:
        moves = transitions if is_sparse(transitions) else probabilities(transitions, "transitions")
        count = (moves.shape or (0,))[-1]
    if all(type(name) is int and 0 <= name < count for name in names):
        return tuple(range(count))
    if len(names) != count:
        raise ValueError(
            f"the dicts name {listing(names)}, but transitions has {count} states; "
            "list them all, in order, as states=[...]"
        )
    for order in orders:
        if len(orders) < len(given) and order != names and set(order) == set(names):
            raise ValueError(
                f"the dicts list the states in two orders, {listing(names)} and {listing(order)}; "
                "say which one the arrays follow, as states=[...]"
            )
    return names


def read_transitions(
    transitions: Any, end: Any, names: Names | None
) -> tuple[Any, Floats | None, Names]:
    """The checked transitions and end probabilities, and the names, numbers if there were none."""
    if names is not None:
        transitions = arranged(transitions, "transitions", names, names)
        end = arranged(end, "end", names)
    sparse = is_sparse(transitions) and transitions.ndim == 2
    moves = read_sparse(transitions) if sparse else probabilities(transitions, "transitions")
    square = moves.ndim in (2, 3) and moves.shape[-1] == moves.shape[-2] > 0
    require_shape(square, moves, "transitions", "(K, K), or (T - 1, K, K) with a matrix a step")
    count = moves.shape[-1]
    names = tuple(range(count)) if names is None else names
    if len(names) != count:
        raise ValueError(f"states has {len(names)} names, but transitions has {count} states")
    stops = None if end is None else _vector(end, "end", count)
    if sparse:
        return *normalised(moves, stops, names), names
    if stops is None:
        moves /= row_totals(moves, "transitions", names)
        return moves, None, names

    rows = np.concatenate([moves, np.broadcast_to(stops[:, None], (*moves.shape[:-1], 1))], -1)
    totals = row_totals(rows, "transitions", names, note=" plus its end probability")
    if moves.ndim == 2:
        return moves / totals, stops / totals[:, 0], names
    # Every step shares the end probabilities, so the moves alone make up for rounding.
    moving = moves.sum(axis=-1, keepdims=True)
    rounded = (totals != 1) & (moving > 0)
    room = np.maximum(1 - stops[:, None], 0)
    return moves * np.divide(room, moving, np.ones_like(moving), where=rounded), stops, names


def read_start(start: Any, transitions: Floats, end: Floats | None, names: Names) -> Floats:
    if not isinstance(start, str):
        given = _vector(arranged(start, "start", names), "start", len(names))
        return given / row_totals(given, "start")
    if start != "stationary":
        raise ValueError(f'start must be probabilities or "stationary"; got {start!r}')
    if transitions.ndim == 3 or (end is not None and end.any()):
        cause = "transitions that vary" if transitions.ndim == 3 else "end probabilities"
        raise ValueError(f"start: a chain with {cause} is never stationary; give probabilities")
    return stationary(transitions, names)


def dwell_times(transitions: Any, end: Floats | None) -> Floats:
    sources, targets = transitions.nonzero()
    moving = transitions[sources, targets] * (sources != targets)  # 1 - stay would cancel
    leaving = np.bincount(sources, moving, transitions.shape[0])
    with np.errstate(divide="ignore"):
        return 1 / (leaving if end is None else leaving + end)


def _vector(value: Any, argument: str, count: int) -> Floats:
    vector = probabilities(value, argument)
    require_shape(vector.shape == (count,), vector, argument, f"({count},), an entry a state")
    return vector
