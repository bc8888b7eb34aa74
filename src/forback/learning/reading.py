"""Read what `fit` is given. With no model yet, the data itself must say what shape it has."""

import statistics
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.display import counted
from forback.emissions.alphabet import Alphabet, find_symbols, is_letter
from forback.parameters import Names, distinct, listing
from forback.sequences import Format, Sequences
from forback.values import Text, as_table, is_missing

_LONGEST_WORD = 24
_UNLABELLED = ("", -1)


def format_of(
    x: Any, divided: bool, others: Names, symbols: Any = None, argument: str = "x"
) -> Format:
    """`divided` says that lengths or keys were given, so that `x` is no list of sequences."""
    first = x[0] if isinstance(x, list | tuple) and len(x) else None
    if (table := as_table(x)) is not None or (
        first is not None and (table := as_table(first)) is not None
    ):
        if not hasattr(table, "columns"):
            named = isinstance(table.name, str) and table.name
            return Format(1, names=(table.name,) if named else None, argument=argument)
        names = tuple(name for name in table.columns if name not in others)
        if not names:
            raise ValueError(f"{argument} has no column of observations, only {listing(others)}")
        numbered = names == tuple(range(len(names)))
        return Format(
            len(names), names=None if numbered else names, others=others, argument=argument
        )
    if not isinstance(x, list | tuple):
        shape: Any = getattr(x, "shape", ())
        return Format(shape[-1] if len(shape) > 1 else 1, argument=argument)
    first = next((item for item in x if item is not None), None)
    if isinstance(first, Text):
        return Format(1, not divided and _are_spelt(x, symbols), argument=argument)
    if isinstance(first, list | tuple | np.ndarray) and len(first):
        return Format(_columns_in(x, first, divided), argument=argument)
    return Format(1, argument=argument)


def _columns_in(x: Any, first: Any, divided: bool) -> int:
    inner = next((item for item in first if item is not None), None)
    if isinstance(inner, list | tuple | np.ndarray):
        return len(inner)
    if any(hasattr(item, "__len__") and len(item) != len(first) for item in x):
        return 1
    if divided or isinstance(first, tuple):
        return len(first)
    if isinstance(first, np.ndarray) or isinstance(inner, Text) or 1 in (len(x), len(first)):
        return 1
    raise ValueError(
        f"x could be {len(x):,} sequences of {len(first):,} steps, or {len(x):,} steps of "
        f"{len(first):,} columns. Pass [np.array(s) for s in x] for the first, or np.array(x) for "
        "the second"
    )


def _are_spelt(strings: Any, symbols: Any) -> bool:
    """Whether each string is a sequence of letters, rather than one symbol."""
    if symbols is not None:
        return all(map(is_letter, distinct(symbols, "symbols")))
    some = [item for item in strings[:1000] if isinstance(item, Text)]
    if statistics.median(map(len, some)) > _LONGEST_WORD:
        return True
    if len(set(some)) > 0.9 * len(some) and len(some[0]) > 1:
        raise ValueError(
            f"x could be one sequence of {counted(len(strings), 'word')}, or as many sequences of "
            f"letters. Pass lengths=[{len(strings)}] for the first, or symbols=... for the second"
        )
    return False


def is_text(column: NDArray[Any]) -> bool:
    """Whether a column holds symbols, and not numbers with a stray word."""
    if column.dtype.kind not in "OSUT":
        return False
    some = [value for value in column.tolist() if not is_missing(value)]
    return 2 * sum(isinstance(v, Text) and (len(v) == 1 or not _is_numeral(v)) for v in some) > len(
        some
    )


def _is_numeral(text: Any) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def named_columns(given: Any, x: Any) -> Names:
    """The columns of `x` that an argument names, or none if it holds values of its own."""
    first = x[0] if isinstance(x, list | tuple) and len(x) else x
    columns = getattr(
        None if np.isscalar(first) or first is None else as_table(first), "columns", ()
    )
    names = [given] if np.isscalar(given) else given if isinstance(given, list | tuple) else []
    if len(columns) and len(names) <= len(columns) and all(isinstance(n, Hashable) for n in names):
        absent = [name for name in names if name not in columns]
        if not absent:
            return tuple(names)
        if all(isinstance(name, str) for name in names):
            raise ValueError(f"x has no column {listing(absent)}; it has {listing(list(columns))}")
    return ()


def read_states(states: Any) -> Names:
    if (
        isinstance(states, Integral)
        and not isinstance(states, bool)
        and 1 <= int(states) <= 1 << 16
    ):
        return tuple(range(int(states)))
    if (
        isinstance(states, Text | Mapping)
        or not hasattr(states, "__iter__")
        or not (names := distinct(states, "states"))
    ):
        raise ValueError(
            f"states must be a count from 1 to 65,536, or a list of names; got {states!r}"
        )
    return names


def with_gaps(labels: Any, sequences: Sequences) -> Any:
    """In a list with labels for each sequence, None stands for a sequence without any."""
    if not (isinstance(labels, list) and len(labels) == len(sequences.lengths)):
        return labels
    if len(labels) == sequences.lengths.sum():
        return labels
    pairs = zip(labels, sequences.lengths, strict=True)
    return [np.full(length, None) if own is None else own for own, length in pairs]


def label_format(given: Any, column: Names, sequences: Sequences) -> Format:
    lists = isinstance(given, list) and len(given) == len(sequences.lengths)
    spelt = lists and len(given) < sequences.lengths.sum()
    return Format(1, spelt, names=column or None, argument="labels")


def is_unlabelled(label: Any, states: Names) -> bool:
    return is_missing(label) or (label in _UNLABELLED and label not in states)


def name_states(
    labels: NDArray[Any], states: Names | None, renames: bool
) -> tuple[Alphabet, Names]:
    """What turns labels into states, and their names. It `renames` states that are just counted."""
    gaps = tuple(marker for marker in _UNLABELLED if marker not in (states or ()))
    try:
        found = find_symbols(labels, gaps, None)
    except ValueError:
        raise ValueError("labels are all missing; leave them out") from None
    if states is None and len(found) == 1:
        raise ValueError(
            f"labels name only {found[0]!r}, as -1 and '' mark unlabelled steps; pass states="
        )
    if states is None:
        states = found
    elif renames and states == tuple(range(len(states))) and not set(found) <= set(states):
        if len(found) > len(states):
            raise ValueError(f"labels name {listing(found)}, but states is {len(states)}")
        states = (*found, *(f"state {k}" for k in range(len(found), len(states))))
    alphabet = Alphabet(states, gaps, None)
    alphabet.rule = f"the states are {listing(states)}"
    return alphabet, states
