"""Describe a model as the keys and values of its file."""

from collections.abc import Sequence
from typing import Any

from forback.covariates import LogitTransitions, column_names
from forback.emissions import Independent
from forback.io.model_reading import FAMILIES, FORMAT, VERSION
from forback.io.model_values import is_name
from forback.model import HMM
from forback.parameters import plain
from forback.sparse import is_sparse
from forback.values import is_missing


def document_of(model_or_fit: Any, by: Sequence[str]) -> dict[str, Any]:
    record = None if isinstance(model_or_fit, HMM) else _record(model_or_fit)
    model = model_or_fit if record is None else model_or_fit.model
    states, family = _names(model.states, "states"), model.emissions
    # Parts name their own columns. A second list would overrule an edit to them.
    implied = isinstance(family, Independent) and model.columns == family.format.names
    return {
        "format": FORMAT,
        "version": VERSION,
        "states": states,
        **_given(columns=None if implied else _names(model.columns, "columns")),
        **_given(by=_names(column_names(by, "by"), "by")),
        "start": model.start,
        "transitions": _transitions(model.transitions, states),
        **_given(end=model.end),
        "emissions": None if family is None else _family(family, "emissions"),
        **_given(fit=record),
    }


def _transitions(moves: Any, states: Any) -> Any:
    if isinstance(moves, LogitTransitions):
        named = _given(covariates=_names(moves.covariates, "transitions.covariates"))
        slopes = list(map(tuple, moves.slopes.tolist()))  # a line for each state, like intercepts
        return {"kind": "logit", **named, "intercepts": moves.intercepts, "slopes": slopes}
    if is_sparse(moves):
        listed = moves.tocoo()
        entries = zip(listed.row.tolist(), listed.col.tolist(), listed.data.tolist(), strict=True)
        return {"kind": "sparse", "moves": ((states[i], states[j], p) for i, j, p in entries)}
    if not len(moves):
        raise ValueError("transitions holds no matrix; give the model a (K, K) one")
    return moves


def _family(family: Any, key: str) -> dict[str, Any]:
    word: str = type(family).__name__.lower()
    if type(family) not in FAMILIES.values():
        raise ValueError(
            f"{key} is your own {type(family).__name__}, but a model file holds no code; save the "
            "chain alone, with emissions=None, and keep the family's parameters beside it"
        )
    if isinstance(family, Independent):
        parts = ((own, part, f"{key}[{own!r}]") for own, part in family.parts.items())
        listed = [{"columns": _names(own, at), **_family(part, at)} for own, part, at in parts]
        return {"family": word, "parts": listed}
    settings = {setting: getattr(family, setting) for setting in family.settings}
    if "missing" in settings:  # None and NaN mark a gap whether or not they are listed
        settings["missing"] = tuple(x for x in family.missing if not is_missing(x))
    settings = {setting: _names(x, f"{key}.{setting}") for setting, x in settings.items()}
    return {"family": word, **_given(**settings), **family.parameters}


def _record(fit: Any) -> dict[str, Any]:
    from forback.learning import Fit  # loading a model has no need of it

    if not isinstance(fit, Fit):
        raise TypeError(f"only an HMM or a Fit can be saved; got {type(fit).__name__}")
    figures = "log_likelihood", "aic", "bic", "n_parameters", "n_observations", "converged"
    record = {figure: plain(getattr(fit, figure)) for figure in figures}
    lines = fit.summary().split("\n")
    return record | {"history": fit.history, "notes": fit.notes, "summary": lines}


def _names(value: Any, key: str) -> Any:
    """A name, a tuple of them or None, if JSON can hold it."""
    if value is None:
        return None
    names = tuple(map(plain, value if isinstance(value, tuple) else [value]))
    for name in names:
        if not is_name(name):
            raise ValueError(
                f"{key} has the name {name!r}, which JSON cannot hold; rename it as Unicode text "
                "or a finite number"
            )
    return names if isinstance(value, tuple) else names[0]


def _given(**entries: Any) -> dict[str, Any]:
    """Those that are neither None nor ()."""
    return {k: x for k, x in entries.items() if (x if isinstance(x, tuple) else x is not None)}
