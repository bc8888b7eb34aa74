"""Choose the columns and the families of a fit, and say what was chosen."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forback.cli import guessing
from forback.cli.coding import Vocabulary
from forback.cli.datasets import Dataset
from forback.cli.matching import hint_at_sequences
from forback.cli.messages import say
from forback.cli.options import Source, names_in
from forback.cli.tabular import Selection
from forback.emissions.independent import columns_of
from forback.engine.arithmetic import Floats
from forback.io.tables import Table
from forback.learning.templates import family_named, with_regressors
from forback.parameters import listing

_ROWS_AT_ONCE = 1 << 20
_FEW_SYMBOLS = 50  # among more, two that look alike are no sign of a slip


class Wishes(NamedTuple):
    """What the options say, with columns by name."""

    source: Source
    family: str | None
    families: dict[str, str]
    covariates: list[str]
    labels: str | None
    regressors: list[str]

    @classmethod
    def read(cls, source: Source, emissions: Any, *others: Any) -> "Wishes":
        parts = [re.fullmatch(r"(?:(.*?)\s*[=:]\s*)?([^=:]*)", p) for p in names_in(emissions)]
        pairs = [(part[1], family_named(part[2]).__name__.lower()) for part in parts if part]
        plain = [family for column, family in pairs if not column]
        if len(plain) > 1 and len(plain) != len(source.columns):
            raise ValueError("give each column its family, as in --emissions a=gamma,b=poisson")
        named = dict(zip(source.columns, plain, strict=True)) if len(plain) > 1 else {}
        named |= {column: family for column, family in pairs if column}
        return cls(source, plain[0] if len(plain) == 1 else None, named, *others)

    @property
    def names(self) -> tuple[str, ...]:
        given = *self.source.columns, *self.families, *self.covariates, *self.regressors
        return *given, *(self.source.by or ()), *filter(None, [self.labels])


def read_table(
    table: Table, wishes: Wishes, options: dict[str, Any]
) -> tuple[Dataset, dict[str, Any], list[str]]:
    """The data, the arguments of `fit` that describe it, and the names of the columns `by`."""
    purposes, name_of = guessing.purposes(table), table.names.__getitem__
    by, covariates, regressors = (
        list(map(table.require, names))
        for names in (wishes.source.by or (), wishes.covariates, wishes.regressors)
    )
    labels = None if wishes.labels is None else table.require(wishes.labels)
    free = {k: p for k, p in purposes.items() if k not in (*by, *covariates, *regressors, labels)}
    regresses = bool(regressors or options.get("lags"))
    families = _families(table, wishes, _observed(table, wishes, free), options, regresses)
    emissions = _grouped({name_of(key): family for key, family in families.items()})
    extra = tuple(map(name_of, regressors))
    observed = list(map(table.require, columns_of(with_regressors(emissions, extra))))

    selection = Selection(table, purposes, observed, by, covariates, labels)
    texts = (key for key, family in families.items() if family == "categorical")
    vocabularies = {key: Vocabulary() for key in texts}
    selection.coders = {key: partial(_coded, table, key, v) for key, v in vocabularies.items()}
    if wishes.source.by is None:
        hint_at_sequences(selection)
    data = selection.dataset(wishes.source.reverse)
    symbols = {
        name_of(k): _sorted(v, data.x[:, observed.index(k)]) for k, v in vocabularies.items()
    }

    chosen: dict[str, Any] = {"emissions": emissions, "symbols": symbols, "regressors": extra}
    if len(emissions) == 1:
        chosen["columns"] = list(map(name_of, families))
        chosen |= {
            "emissions": next(iter(emissions.values())),
            "symbols": next(iter(symbols.values()), None),
        }
    return data, {name: value for name, value in chosen.items() if value}, list(map(name_of, by))


def _observed(table: Table, wishes: Wishes, free: dict[str, str]) -> list[str]:
    names = [*wishes.source.columns, *wishes.families]
    if wishes.source.columns or (names and wishes.family is None):
        return list(dict.fromkeys(map(table.require, names)))
    if not {"numbers", "text"} & set(free.values()):  # something must have been observed
        last = [key for key, purpose in free.items() if purpose not in ("empty", "a date")][-1:]
        free = free | dict.fromkeys(last, "numbers")
    worded = wishes.family == "categorical" or "numbers" not in free.values()
    keys = [k for k, p in free.items() if p == "numbers" or (worded and p == "text")]
    keys = list(dict.fromkeys([*keys, *map(table.require, names)]))
    if left := [f"{table.names[key]!r} ({free[key]})" for key in free if key not in keys]:
        say(f"Leaving out {', '.join(left)}; --columns chooses others.")
    if not keys:
        raise ValueError("has no column of observations; name one with --columns")
    return keys


def _families(
    table: Table, wishes: Wishes, keys: list[str], options: dict[str, Any], regresses: bool
) -> dict[str, str]:
    given = {table.require(name): family for name, family in wishes.families.items()}
    implied = {"components": "gaussianmixture", "trials": "binomial", "covariance": "gaussian"}
    implied_family = (
        "linearregression"
        if regresses
        else next((f for o, f in implied.items() if o in options), None)
    )
    guessed, found, reasons = guessing.families(table, keys), {}, []
    for key in keys:
        guess, reason = guessed[key]
        if implied_family and guess != "categorical":
            guess, reason = implied_family, "for the options given"
        found[key] = given.get(key) or wishes.family or guess
        told = key in given or wishes.family
        reasons.append(f"{table.names[key]!r} as {found[key]}" + ("" if told else f" ({reason})"))
    if not (wishes.family and wishes.source.columns) and len(given) < len(keys):
        advice = "" if wishes.family else "; --emissions chooses others"
        say(f"Modelling {', '.join(reasons)}{advice}.")
    return found


def _grouped(families: dict[str, str]) -> dict[Any, str]:
    """Columns of a family that can model them together share a key."""
    groups: dict[Any, list[str]] = {}
    for name, family in families.items():
        apart = family in ("categorical", "linearregression") or (
            len(set(families.values())) > 1
            and family not in ("gaussian", "gaussianmixture", "multinomial")
        )
        groups.setdefault((family, name if apart else None), []).append(name)
    return {tuple(n) if len(n) > 1 else n[0]: family for (family, _), n in groups.items()}


def _coded(table: Table, key: str, vocabulary: Vocabulary, batch: pl.DataFrame) -> Floats:
    return vocabulary(table.cells.words(batch[key]))


def _sorted(vocabulary: Vocabulary, codes: Floats) -> list[Any]:
    """The symbols in order: numbers if all are. `codes` become their places, or those numbers."""
    if len(vocabulary.codes) <= _FEW_SYMBOLS and (twins := vocabulary.lookalikes()):
        say(f"Note: {listing(twins)} count as two symbols.")
    words = pl.Series(list(vocabulary.codes), dtype=pl.String)
    numbers = words.str.replace(",", ".").cast(pl.Float64, strict=False)
    if numeric := not numbers.has_nulls() and numbers.is_finite().all():
        symbols: Any = [int(x) if x.is_integer() else x for x in numbers.unique().sort()]
    else:
        symbols = words.sort().to_list()
    new = np.append(numbers if numeric else words.rank("ordinal") - 1, np.nan)
    for first in range(0, len(codes), _ROWS_AT_ONCE):
        part = codes[first : first + _ROWS_AT_ONCE]
        part[:] = new[np.nan_to_num(part, nan=-1).astype(np.int64)]
    return symbols
