"""`forecast` and `sample`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forback.cli.coding import categoricals, families_of
from forback.cli.inputs import Inputs
from forback.cli.matching import covariate_names, matched
from forback.cli.messages import say
from forback.cli.results import probability_columns, state_column, table_of
from forback.cli.tabular import Selection
from forback.emissions import Categorical
from forback.engine.arithmetic import Floats
from forback.forecasts import Forecast
from forback.io import models
from forback.io.errors import about
from forback.io.opening import name_of, open_data
from forback.io.options import Options
from forback.io.tables import Table
from forback.io.writing import table_output
from forback.model import HMM
from forback.sequences import Sequences

_RANGE = {"low": 0.05, "high": 0.95}


def forecast(inputs: Inputs, steps: int, future: Path | None, output: Path | None) -> None:
    with table_output(output) as write:
        found = matched(inputs)
        ahead = _covariates(found.model, future, "--future FILE", inputs.source.options)
        steps = steps if ahead is None else len(ahead)
        parts: list[Floats] = []

        def forecast_part(_: slice, given: dict[str, Any]) -> None:
            parts.append(found.model.forecast(**given, steps=steps, future=ahead).probs)

        found.data.in_parts(forecast_part, None if ahead is None else 1)
        probs = np.concatenate(parts)
        count, probs = len(probs), probs.reshape(-1, probs.shape[-1])
        keys = found.data.keys_of(np.arange(count).repeat(steps))
        names = found.data.columns.get("x") or ["letter"]
        results = [pl.Series("steps_ahead", np.tile(np.arange(1, steps + 1), count))]
        results += probability_columns(found.model, probs)
        write(
            [table_of(keys, found.names, results + _observations(found.saved.model, names, probs))]
        )


def _observations(model: HMM, names: list[str], probs: Floats) -> list[pl.Series]:
    """Each column's mean and range or, if it holds symbols, their probabilities."""
    columns = []
    for family, places in families_of(model):
        own = [names[place] for place in places]
        if isinstance(family, Categorical):
            shares = zip(family.symbols, (probs @ family.probs).T, strict=True)
            columns += [pl.Series(f"p_{own[0]}_{symbol}", share) for symbol, share in shares]
            continue
        ahead = Forecast(probs, model.states, family, Sequences(np.zeros(1, int), np.ones(1, int)))
        found = {}
        with suppress(NotImplementedError, ValueError):  # as with a regression's
            found["mean"] = ahead.mean()
        with suppress(NotImplementedError, ValueError):
            found |= {name: ahead.quantile(level) for name, level in _RANGE.items()}
        if not found:
            say(f"Note: the model's family for {own[0]!r} forecasts only the states.")
        for d, name in enumerate(own):
            columns += [
                pl.Series(f"{name}_{n}", x.reshape(len(x), -1)[:, d]) for n, x in found.items()
            ]
    return columns


def sample(
    path: Path, covariates: Path | None, steps: int, count: int, seed: Any, output: Path | None
) -> None:
    with table_output(output) as write:
        saved = models.read(path)
        model, z = saved.model, _covariates(saved.model, covariates, "a table of them", Options())
        steps = steps if z is None else len(z)
        z = None if z is None else np.tile(z, (count, 1))
        x, states = model.sample(lengths=np.full(count, steps), seed=seed, covariates=z)
        sequence = saved.by[0] if len(saved.by) == 1 else "sequence"
        columns = [pl.Series(sequence, np.arange(1, count + 1).repeat(steps))] * (count > 1)
        columns += [pl.Series("t", np.tile(np.arange(1, steps + 1), count))]
        if x is not None:
            x = x.reshape(len(x), -1)
            names = model.columns or (
                [f"x{d + 1}" for d in range(x.shape[1])] if x.shape[1] > 1 else ["x"]
            )
            columns += [_cells(model, d, x[:, d]).alias(str(name)) for d, name in enumerate(names)]
        if z is not None:
            columns += map(pl.Series, covariate_names(model), z.T)
        write([table_of(pl.DataFrame(), {}, [*columns, state_column(model, states)])])


def _cells(model: HMM, column: int, values: Any) -> pl.Series:
    if values.dtype != object:
        return pl.Series(values)
    return pl.Series(
        list(map(str, values)) if column in categoricals(model) else values.tolist(), strict=False
    )


def _covariates(model: HMM, path: Path | None, way: str, options: Options) -> Floats | None:
    with about("the data" if path is None else name_of(path)):
        names = covariate_names(model)
    if bool(names) != (path is not None):
        raise ValueError(
            f"this model's transitions depend on covariates, so pass {way}, with a row a step"
            if names
            else f"this model has no covariates, so leave out {path}"
        )
    if path is None:
        return None
    with about(name_of(path)):
        table = open_data(path, Options(options.encoding, wanted=tuple(names)), say)
        if not isinstance(table, Table):
            raise ValueError("is no table")
        return Selection(table, {}, list(map(table.require, names)), []).dataset(False).x
