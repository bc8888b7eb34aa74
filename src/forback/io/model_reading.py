"""Build a model from a model file's parsed JSON."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from forback import emissions
from forback.covariates import LogitTransitions
from forback.emissions import Categorical, Emissions
from forback.emissions.alphabet import is_letter
from forback.emissions.independent import names_in
from forback.io.model_values import (
    Axis,
    blaming,
    count,
    each,
    fields,
    flag,
    logarithm,
    name,
    names,
    number,
    numbers,
    refuse,
    shown,
    tag,
    text,
)
from forback.model import HMM
from forback.parameters import distinct

FORMAT, VERSION = "forback model", 1
FAMILIES: dict[str, type[Emissions]] = {
    word.lower(): getattr(emissions, word) for word in emissions.__all__ if word != "Emissions"
}

# These bound what a small file can demand.
_MOST_FILLED = 128 << 20  # bytes of tables that the file does not spell out
_BYTES_AN_ENTRY = 32  # while the table is built
_MOST_STATIONARY = 1000  # states; the time is cubic
_MOST_COLUMNS = 5000  # in independent parts; the time is quadratic

_Checks = dict[str, Callable[[Any, str], Any]]
_SETTINGS: _Checks = {
    "symbols": names,
    "missing": names,
    "unknown": name,
    "covariance": text,
    "lags": count,
    "trials": numbers,
}
_RECORD: _Checks = {
    "log_likelihood": number,
    "aic": number,
    "bic": number,
    "n_parameters": count,
    "n_observations": count,
    "converged": flag,
    "history": lambda value, key: each(value, key, logarithm),
    "notes": lambda value, key: each(value, key, text),
    "summary": lambda value, key: each(value, key, text),
}


class Saved(NamedTuple):
    model: HMM
    by: tuple[str, ...]
    """The columns that separated the training sequences."""
    record: dict[str, Any] | None
    """The fit's figures, if a fit was saved. They never affect the model."""


def saved_in(document: Any) -> Saved:
    # These come first, as another format or a later version may have any keys.
    if not isinstance(document, dict) or not document.keys() & {"format", "transitions"}:
        raise ValueError(f'this is not a model file, which begins {{"format": "{FORMAT}", ...')
    if document.get("format", FORMAT) != FORMAT:
        refuse(document["format"], "format", f'"{FORMAT}"')
    if (version := count(document.get("version", VERSION), "version", 1)) > VERSION:
        raise ValueError(
            f"version is {shown(version)}, but this forback reads up to version {VERSION}; "
            "upgrade forback"
        )
    if document.keys().isdisjoint({"format", "version"}):
        raise ValueError(f'the file must begin {{"format": "{FORMAT}", "version": {VERSION}, ...')
    required = "format", "version", "start", "transitions", "emissions"
    fields(document, "the file", required, ("end", "states", "columns", "by", "fit"))
    by, record = each(document.get("by", []), "by", text), None
    distinct(by, "by")
    if "fit" in document:
        given = fields(document["fit"], "fit", _RECORD)
        record = {word: check(given[word], f"fit.{word}") for word, check in _RECORD.items()}
    with np.errstate(all="ignore"):
        return Saved(_Builder(document).model(), tuple(by), record)


class _Builder:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self._states = Axis(document, "states")
        self._filled = self._columns = 0

    def model(self) -> HMM:
        given, states = self._document, self._states
        start = given["start"]
        if not isinstance(start, str):
            start = numbers(start, "start", states)
        elif start != "stationary":
            refuse(start, "start", 'probabilities or "stationary"')
        moves = self._transitions(given["transitions"])
        end = numbers(given["end"], "end", states) if "end" in given else None
        columns = names(given["columns"], "columns") if "columns" in given else None
        family = given["emissions"]
        family = None if family is None else self._family(family, "emissions")
        size = max(len(states.names), _rows(moves))
        self._fill(moves, size, states, "transitions")
        if start == "stationary" and size > _MOST_STATIONARY:
            raise ValueError(
                f'start can be "stationary" for at most {_MOST_STATIONARY:,} states; give '
                "probabilities"
            )
        listed = states.names if "states" in given else None
        return HMM(start, moves, family, end=end, states=listed, columns=columns)

    def _transitions(self, value: Any) -> Any:
        if not isinstance(value, dict) or self._is_by_state(value):
            return numbers(value, "transitions", self._states, self._states)
        if tag(value, "transitions", "kind", ["sparse", "logit"]) == "sparse":
            return self._sparse(fields(value, "transitions", ["kind", "moves"])["moves"])
        fields(value, "transitions", ["kind", "intercepts", "slopes"], ["covariates"])
        intercepts = numbers(value["intercepts"], "transitions.intercepts", check=logarithm)
        slopes, covariates = numbers(value["slopes"], "transitions.slopes"), value.get("covariates")
        covariates = None if covariates is None else names(covariates, "transitions.covariates")
        with blaming("transitions"):
            return LogitTransitions(intercepts, slopes, covariates)

    def _is_by_state(self, transitions: dict[str, Any]) -> bool:
        """A row is never text, so even a state that is called "kind" is told apart."""
        words = {"kind", "moves", "intercepts", "slopes", "covariates"}
        has_state = bool(transitions.keys() - words.difference(self._states.names))
        return has_state and not any(isinstance(row, str) for row in transitions.values())

    def _sparse(self, moves: Any) -> Any:
        from scipy.sparse import coo_array  # slow to import, and seldom needed

        if not (states := self._states.names):
            raise ValueError('sparse transitions need "states"; add the list of their names')
        places, size = {state: k for k, state in enumerate(states)}, len(states)
        probs: dict[int, float] = {}

        def place(state: Any, key: str) -> int:
            k = places.get(name(state, key))
            if k is None or isinstance(state, bool) != isinstance(states[k], bool):
                refuse(state, key, "one of states")
            return k

        def add(move: Any, key: str) -> None:
            if not isinstance(move, list) or len(move) != 3:
                refuse(move, key, "a list of three: [from, to, probability]")
            entry = place(move[0], f"{key}[0]") * size + place(move[1], f"{key}[1]")
            if entry in probs:
                raise ValueError(f"{key} repeats an earlier move; keep one")
            probs[entry] = number(move[2], f"{key}[2]")

        each(moves, "transitions.moves", add)
        ends = np.divmod(np.fromiter(probs, np.int64), size)
        return coo_array((np.fromiter(probs.values(), float), ends), (size, size))

    def _family(self, value: Any, key: str, *further: str) -> Emissions:
        family = FAMILIES[tag(value, key, "family", FAMILIES)]
        arguments = inspect.signature(family).parameters
        required = [
            word for word, argument in arguments.items() if argument.default is argument.empty
        ]
        optional = [word for word in arguments if word not in required]
        fields(value, key, ["family", *further, *required], optional)
        symbols, given = Axis(value, "symbols", f"{key}."), {}
        axes = (self._states, symbols) if family is Categorical else (self._states,)
        for word in filter(value.__contains__, arguments):
            check = self._parts if word == "parts" else _SETTINGS.get(word)
            entry, at = value[word], f"{key}.{word}"
            given[word] = check(entry, at) if check else numbers(entry, at, *axes)
        if family is Categorical:
            self._fill(given["probs"], _rows(given["probs"]), symbols, f"{key}.probs")
            letters = filter(is_letter, (*symbols.names, *given.get("missing", ())))
            self._spend(4 * max(map(ord, letters), default=0), key)  # their table of codes
        with blaming(key):
            return family(**given)

    def _parts(self, value: Any, key: str) -> dict[Hashable, Emissions]:
        parts: dict[Hashable, Emissions] = {}

        def add(part: Any, at: str) -> None:
            family, own = self._family(part, at, "columns"), part["columns"]
            own = (names if isinstance(own, list) else name)(own, f"{at}.columns")
            if own in parts:
                raise ValueError(f"{at}.columns repeats an earlier part's; keep one")
            parts[own] = family
            self._columns += max(len(names_in(own)), 1)
            if self._columns > _MOST_COLUMNS:
                raise ValueError(
                    f"{key} can name at most {_MOST_COLUMNS:,} columns; use one family for all"
                )

        if not each(value, key, add):
            refuse(value, key, "a list of one or more families")
        return parts

    def _fill(self, table: Any, rows: int, columns: Axis, key: str) -> None:
        """Allow for the zeros that a table's objects leave out."""
        if isinstance(table, dict) or (isinstance(table, list) and dict in map(type, table)):
            self._spend(_BYTES_AN_ENTRY * rows * len(columns.names), key)

    def _spend(self, size: int, key: str) -> None:
        self._filled += size
        if self._filled > _MOST_FILLED:
            raise ValueError(
                f"{key} would expand the model past {_MOST_FILLED >> 20} MiB; write its rows as "
                "lists, use fewer symbols, or make the transitions sparse"
            )


def _rows(table: Any) -> int:
    return len(table) if isinstance(table, list | dict) else 0
