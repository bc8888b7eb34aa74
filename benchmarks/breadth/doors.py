"""What other containers and the estimators cost beside the same call on a NumPy array."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import forback as fb
from benchmarks.breadth import cases, verbs
from benchmarks.breadth.ranking import Cell
from benchmarks.timing import in_turns
from forback import estimators

_STATES = 7


def cells(steps, chosen):
    for make in _numbers, _columns, _symbols, _mixed, _sequences, _estimators, _results:
        for name, door, array, rows in make(steps, chosen):
            door(), array()
            own, other = in_turns([door, array], 2)
            yield Cell(name, rows, own / rows, other / rows, "array")


def _each(case, containers, chosen):
    """`containers` make x, or x and the options that go with it."""
    for label, make in containers.items():
        if wanted := [verb for verb in verbs.COMMON if chosen(f"{verb}: {label}")]:
            x, options = made if isinstance(made := make(), tuple) else (made, case.options)
        for verb in wanted:
            run = partial(verbs.VERBS[verb], case.model)
            array = partial(run, case.x, **case.options)
            yield f"{verb}: {label}", partial(run, x, **options), array, len(case.x)


def _numbers(steps, chosen):
    case = cases.make("gaussian", "dense", _STATES, "one", steps, gaps=True)
    x = case.x
    containers = {
        "float32 array": lambda: x.astype(np.float32),
        "masked array": lambda: np.ma.masked_invalid(x),
        "list of floats": x.tolist,
        "pandas series": lambda: pd.Series(x),
        "pandas nullable series": lambda: pd.Series(x, dtype="Float64"),
        "Polars series with nulls": lambda: pl.Series(x, nan_to_null=True),
    }
    return _each(case, containers, chosen)


def _columns(steps, chosen):
    case = cases.make("diagonal", "dense", _STATES, "one", steps)
    columns = {f"c{d}": column.copy() for d, column in enumerate(case.x.T)}
    containers = {
        "Fortran array of 6 columns": lambda: np.asfortranarray(case.x),
        "pandas frame of 6 columns": lambda: pd.DataFrame(columns),
        "Polars frame of 6 columns": lambda: pl.DataFrame(columns),
    }
    return _each(case, containers, chosen)


def _symbols(steps, chosen):
    case = cases.make("words", "dense", _STATES, "one", steps)
    words = case.x
    containers = {
        "list of words": words.tolist,
        "pandas words": lambda: pd.Series(words),
        "pandas categories": lambda: pd.Series(words, dtype="category"),
        "Polars words": lambda: pl.Series(words),
        "Polars categories": lambda: pl.Series(words, dtype=pl.Categorical),
    }
    yield from _each(case, containers, chosen)
    case = cases.make("letters", "dense", _STATES, "one", steps)
    yield from _each(case, {"string": lambda: "".join(case.x.tolist())}, chosen)


def _mixed(steps, chosen):
    parts = cases.families(_STATES)
    chain = cases.make("words", "dense", _STATES, "one", steps)
    emissions = {"length": parts["gamma"], "word": parts["words"]}
    model = fb.HMM(chain.model.start, chain.model.transitions, emissions)
    amounts = np.random.default_rng(0).gamma(4, 1.5, steps)
    columns = {"length": amounts, "word": chain.x}
    plain = np.column_stack([amounts, pd.Index(cases.WORDS).get_indexer(chain.x)])
    containers = {
        "pandas frame of numbers and words": lambda: pd.DataFrame(columns),
        "Polars frame of numbers and words": lambda: pl.DataFrame(columns),
    }
    return _each(cases.Case("", model, plain, chain.lengths), containers, chosen)


def _sequences(steps, chosen):
    case = cases.make("gaussian", "dense", _STATES, "short", steps)
    x, lengths = case.x, case.lengths
    owners = np.arange(len(lengths)).repeat(lengths)
    names = np.char.add("track ", np.arange(len(lengths)).astype(str))
    by_time = np.argsort(np.arange(steps) - (lengths.cumsum() - lengths)[owners], kind="stable")

    def frame(kind, keys, order=slice(None)):
        return lambda: (kind({"id": keys[owners[order]], "x": x[order]}), {"by": "id"})

    containers = {"list of short arrays": lambda: (np.split(x, lengths.cumsum()[:-1]), {})}
    for (library, kind), (noun, keys) in itertools.product(
        {"pandas": pd.DataFrame, "Polars": pl.DataFrame}.items(),
        {"number": np.arange(len(lengths)), "name": names}.items(),
    ):
        containers[f"{library} frame by {noun}"] = frame(kind, keys)
    containers["pandas frame by number, interleaved"] = frame(
        pd.DataFrame, names.argsort(), by_time
    )
    return _each(case, containers, chosen)


def _estimators(steps, chosen):
    attributes = {
        "diagonal": (estimators.GaussianHMM, {"means_": "means", "covars_": "variances"}),
        "codes": (estimators.CategoricalHMM, {"emissionprob_": "probs"}),
    }
    methods = {"score": "log_likelihood", "predict_proba": "smooth", "predict": "viterbi"}
    for family, (kind, names) in attributes.items():
        if not chosen(kind.__name__):
            continue
        case = cases.make(family, "dense", _STATES, "skewed", steps)
        model, X, door = case.model, case.x.reshape(steps, -1), kind(_STATES)
        door.startprob_, door.transmat_ = model.start, model.transitions
        for name, own in names.items():
            setattr(door, name, getattr(model.emissions, own))
        for method, verb in methods.items():
            array = partial(verbs.VERBS[verb], model, X, **case.options)
            call = partial(getattr(door, method), X, case.options.get("lengths"))
            yield f"{method}: {kind.__name__}", call, array, steps


def _results(steps, chosen):
    case = cases.make("gaussian", "dense", _STATES, "one", steps)
    model = case.model
    model = fb.HMM(model.start, model.transitions, model.emissions, states="abcdefg")
    for kind, verb in itertools.product((pd.Series, pl.Series), (model.smooth, model.viterbi)):
        if chosen(name := f"{verb.__name__} and to_frame: {kind.__module__.split('.')[0]}"):
            x = kind(case.x)
            yield name, lambda verb=verb, x=x: verb(x).to_frame(), partial(verb, case.x), steps
    for name, verb, then in [
        ("smooth and states", model.smooth, lambda found: found.states),
        ("viterbi and labels", model.viterbi, lambda found: found.labels),
    ]:
        if chosen(name):
            yield name, lambda v=verb, then=then: then(v(case.x)), partial(verb, case.x), steps
