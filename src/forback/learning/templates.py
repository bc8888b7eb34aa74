"""From the names of families to emissions of the right shape for some data."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from forback import emissions as package
from forback.emissions import Categorical, Emissions, Independent
from forback.emissions.family import Family
from forback.emissions.independent import columns_of, names_in
from forback.learning.rare import keeping_rare, lacks_rare
from forback.learning.reading import is_text
from forback.learning.source import Source
from forback.parameters import Names, listing
from forback.values import ObservationError

_ALIASES = {
    "normal": "gaussian",
    "mixture": "gaussianmixture",
    "gmm": "gaussianmixture",
    "t": "studentt",
    "regression": "linearregression",
}


def family_named(name: Any) -> type[Family]:
    kinds = (getattr(package, name) for name in package.__all__)
    known = {k.__name__.lower(): k for k in kinds if "template" in vars(k)}
    key = re.sub(r"[\W_]", "", str(getattr(name, "__name__", name)).lower())
    if (key := _ALIASES.get(key, key)) not in known:
        raise ValueError(
            f"emissions names {name!r}, but the families are {listing(list(known), 99)}"
        )
    return known[key]


def has_values(emissions: Any) -> bool:
    """Whether they hold a family with parameters, and not just names."""
    parts = list(emissions.values()) if isinstance(emissions, Mapping) else emissions
    return any(
        isinstance(p, Emissions) for p in (parts if isinstance(parts, list | tuple) else [parts])
    )


def with_regressors(emissions: Any, regressors: Names) -> Any:
    """A dict of families in which each regression has the regressors as further columns."""

    def regresses(kind: Any) -> bool:
        return not isinstance(kind, Emissions) and "lags" in _options_of(family_named(kind))

    if regressors and not any(map(regresses, emissions.values())):
        raise ValueError(
            'regressors go with emissions="regression"; for transitions use covariates'
        )
    return {
        (*names_in(key), *regressors) if regressors and regresses(kind) else key: kind
        for key, kind in emissions.items()
    }


def make_template(
    emissions: Any, source: Source, states: int, options: dict[str, Any], labelled: bool
) -> tuple[Emissions, list[Any]]:
    """`emissions` is a name or a family, or a dict of those by column, or None for the default.

    Also returns the keys of the parts whose unknown symbol no row holds, if all are `labelled`.
    """
    used: set[str] = set()
    unseen: list[Any] = []
    columns = source.expected.names or tuple(range(source.expected.columns))
    if emissions is None:
        emissions = _default_family(source, columns, options)

    def parts(key: Any, kind: Any) -> dict[Any, Emissions]:
        if isinstance(kind, Emissions):
            return {key: _reformed(kind, options, used)}
        family, own = family_named(kind), names_in(key)
        places = [columns.index(name) for name in own]
        chosen = {name: options[name] for name in options.keys() & _options_of(family)}
        used.update(chosen)
        if isinstance(chosen.get("symbols"), Mapping):
            chosen["symbols"] = chosen["symbols"].get(own[0])
        rows, values = source.telling(places, family.telling_rows)
        learns = family is Categorical and chosen.get("symbols") is None
        if learns and len(columns) > 1 and lacks_rare(values, chosen.get("unknown")):
            chosen["unknown"] = "missing"  # one option serves all columns, and some may be closed
        try:
            template = family.template(values, states, **chosen)
        except ObservationError as error:
            raise source.explained(error, rows, places) from None
        if template.columns != len(own):  # a family of one column at a time
            return {name: parts(name, kind)[name] for name in own}
        if labelled and learns and (kept := keeping_rare(template, values)):
            template = kept
            unseen.append(key)
        return {key: template}

    wanted = emissions if isinstance(emissions, Mapping) else {columns: emissions}
    found = {name: part for key, kind in wanted.items() for name, part in parts(key, kind).items()}
    if unused := sorted(options.keys() - used):
        raise TypeError(
            f"fit got {listing(unused)}, which is not an option of it or of these emissions"
        )
    if isinstance(emissions, Mapping) or len(found) > 1:
        assert columns_of(found) == columns
        return Independent(found), unseen
    return next(iter(found.values())), unseen


def _default_family(source: Source, columns: Names, options: dict[str, Any]) -> str:
    texts = list(map(is_text, source.telling(list(range(len(columns))), None)[1].T))
    if all(texts) or options.keys() & {"symbols", "missing", "unknown"}:
        return "categorical"
    if any(texts):
        raise ValueError(
            f"column {columns[texts.index(True)]!r} of x holds text, and others hold numbers; "
            'choose some as columns=, or give each a family as emissions={name: "categorical", ...}'
        )
    return "gaussian"


def _options_of(family: type[Family]) -> list[str]:
    return list(inspect.signature(family.template).parameters)[2:]


def _reformed(family: Any, options: dict[str, Any], used: set[str]) -> Emissions:
    if isinstance(family, Independent):
        return Independent({k: _reformed(part, options, used) for k, part in family.parts.items()})
    if "covariance" not in options or not hasattr(family, "reformed"):
        return family
    used.add("covariance")
    return family.reformed(options["covariance"])
