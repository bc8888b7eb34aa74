"""Different families on different columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from tests.battery import LOGARITHM, check_all_verbs
from tests.emissions.steps import stepped

CHAIN = [0.3, 0.7], [[0.9, 0.1], [0.25, 0.75]]
PARTS = {
    "mood": fb.Categorical([[0.7, 0.3, 0], [0.1, 0.5, 0.4]], ["calm", "busy", "wild"]),
    "calls": fb.Poisson([2, 7]),
    ("east", "north"): fb.Gaussian([[0, 1], [2, 0]], covariances=[[[1, 0.5], [0.5, 2]]] * 2),
    "level": fb.LinearRegression([0, 1], [0.5, -0.3], [1, 2], lags=1),
}
SALES = {("sales", "calls", "price"): fb.LinearRegression([0, 1], [[1, 2], [0, -1]], [9, 4])}
MODEL = fb.HMM(*CHAIN, PARTS | SALES)
NAMES = ["mood", "calls", "east", "north", "level", "sales", "price"]


def observe(rows=40):
    rng = np.random.default_rng(0)
    x = np.hstack([fb.HMM(*CHAIN, PARTS).sample(rows, rng)[0], rng.normal(size=(rows, 2))])
    x[rng.random(x.shape) < 0.1] = None
    return x


def own_columns(x, key):
    return x[:, [NAMES.index(name) for name in np.atleast_1d(key)]]


def summed_logs(x):
    return sum(part.log_likelihoods(own_columns(x, key)) for key, part in (PARTS | SALES).items())


def as_frame(library, x):
    columns = dict(zip(NAMES, x.T.tolist(), strict=True))
    return library.DataFrame({"note": ["-"] * len(x)} | dict(reversed(columns.items())))


FORMS = {
    "objects": lambda x: x,
    "rows": lambda x: list(map(tuple, x)),
    "pandas": lambda x: as_frame(pd, x),
    "nullable pandas": lambda x: as_frame(pd, x).convert_dtypes().astype({"mood": "category"}),
    "polars": lambda x: as_frame(pl, x),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_verb_adds_the_parts_log_likelihoods(form):
    x = observe()
    logs = np.vstack([summed_logs(part) for part in np.split(x, [1, 15])])
    check_all_verbs(pickle.loads(pickle.dumps(MODEL)), FORMS[form](x), [1, 14, 25], logs)


def test_a_long_sequence_adds_the_parts_log_likelihoods():
    x = observe(20_000)
    expected = fb.HMM(*CHAIN).log_likelihood(summed_logs(x))
    assert_allclose(MODEL.log_likelihood(as_frame(pl, x)), expected, **LOGARITHM)


def test_each_part_trains_as_it_would_alone():
    x, weights = observe(200), np.random.default_rng(1).dirichlet([1, 1], 200)
    together = stepped(MODEL.emissions, x, weights, 2)
    for key, part in (PARTS | SALES).items():
        for name, values in stepped(part, own_columns(x, key), weights, 2).parameters.items():
            assert_allclose(together[key].parameters[name], values, rtol=1e-12)


def test_parts_follow_the_order_of_the_states():
    parts = {"a": fb.Poisson({"on": 5, "off": 1}), "b": fb.Poisson({"off": 2, "on": 6})}
    model = fb.HMM(*CHAIN, parts, states=["off", "on"])
    assert model.emissions.mean().tolist() == [[1, 2], [5, 6]]


def test_numbered_columns_keep_their_places_in_samples_and_forecasts():
    pair, counts = PARTS["east", "north"], PARTS["calls"]
    model = fb.HMM(*CHAIN, {1: counts, (2, 0): pair})
    listed = fb.HMM(*CHAIN, fb.Independent([pair, counts]))
    x, _ = model.sample(30, seed=0)
    assert_array_equal(x[:, 1] % 1, 0)
    ours, theirs = model.forecast(x, 3), listed.forecast(x[:, [2, 0, 1]], 3)
    assert_allclose(ours.mean()[:, [2, 0, 1]], theirs.mean())
    assert_allclose(ours.quantile(0.9)[:, [2, 0, 1]], theirs.quantile(0.9))
    residuals = model.pseudo_residuals(x)
    assert_allclose(residuals[:, [2, 0, 1]], listed.pseudo_residuals(x[:, [2, 0, 1]]))


def test_a_lone_part_gives_arrays_of_the_plain_shape():
    model, plain = fb.HMM(*CHAIN, {"calls": PARTS["calls"]}), fb.HMM(*CHAIN, PARTS["calls"])
    x, _ = model.sample(5, seed=0)
    assert_array_equal(x, plain.sample(5, seed=0)[0], strict=True)
    assert_array_equal(model.forecast(x, 2).mean(), plain.forecast(x, 2).mean(), strict=True)


def test_residuals_have_a_column_for_each_random_one():
    x = observe()
    residuals = MODEL.pseudo_residuals(x)
    assert residuals.shape == (40, 6)
    assert_array_equal(np.isnan(residuals[:, :4]), pd.isna(x[:, :4]))


def test_lags_start_afresh_in_each_sampled_sequence():
    walk = fb.HMM([1], [[1]], {"y": fb.LinearRegression([1], [1], [1e-12], lags=1)})
    assert_allclose(walk.sample(lengths=[3, 2], seed=0)[0], [1, 2, 3, 1, 2], atol=1e-4)


def test_a_mixture_among_the_parts_is_varied():
    mixture = fb.GaussianMixture([[0.5, 0.5]] * 2, np.zeros((2, 2)), np.ones((2, 2)))
    family = fb.Independent({"calls": PARTS["calls"], "size": mixture})
    varied = family.replaced(family.varied(np.random.default_rng(0)))
    assert np.ptp(varied["size"].means, axis=1).all()
    assert_array_equal(varied["calls"].rates, [2, 7])


def test_headings_name_the_columns():
    headings, _ = MODEL.emissions.parameter_table()
    assert headings[2:5] == ["mood wild", "calls rate", "mean east"]
    assert headings[-4:] == [
        "sales intercept",
        "sales slope calls",
        "sales slope price",
        "sales sd",
    ]
    dotted = fb.HMM(*CHAIN, {"a": PARTS["calls"], "a.b": PARTS["calls"]})
    assert "a rate  a.b rate" in repr(dotted)
    assert repr(dotted.emissions).startswith("Independent({'a': Poisson(rates=[2, 7]), 'a.b'")


@pytest.mark.parametrize(
    ("column", "value", "rule"),
    [
        ("mood", "odd", "the symbols are"),
        ("calls", 1.5, "Poisson observations"),
        ("north", np.inf, "Gaussian observations"),
        ("east", "far", "the model needs real numbers"),
        ("price", np.inf, "a response or regressor"),
        ("level", np.inf, "a response or regressor"),
    ],
)
def test_a_bad_value_is_named_by_its_column(column, value, rule):
    x = observe()
    x[3, 0] = "wild"  # impossible in one state, which must not hide the fault
    x[3, NAMES.index(column)] = value
    with pytest.raises(ValueError, match=f"{value!r} at row 3, column '{column}', but {rule}"):
        MODEL.smooth(as_frame(pd, x))


def test_absent_columns_and_unanswerable_forecasts_are_explained():
    frame = as_frame(pd, observe())
    with pytest.raises(ValueError, match="no column 'price'"):
        MODEL.smooth(frame.drop(columns="price"))
    with pytest.raises(
        ValueError, match=r"'mood' holds symbols.*probs @ model.emissions\['mood'\]"
    ):
        MODEL.forecast(frame, 2).mean()


@pytest.mark.parametrize(
    ("parts", "error", "message"),
    [
        ({}, TypeError, "must be a family"),
        ({"a": "poisson"}, TypeError, "must be a family"),
        ({"a": PARTS["east", "north"]}, ValueError, "takes 2 columns"),
        ({("a", "b"): PARTS["calls"]}, ValueError, "takes 1 column,"),
        ({"a": PARTS["calls"], "b": fb.Poisson([1])}, ValueError, "'b'.* 1 state, but .* 2"),
        ({"b": PARTS["calls"], ("a", "b"): PARTS["east", "north"]}, ValueError, "'b' twice"),
        ({1: PARTS["calls"], "1": PARTS["calls"]}, ValueError, "'1' twice"),
    ],
)
def test_bad_parts_are_named(parts, error, message):
    with pytest.raises(error, match=message):
        fb.Independent(parts)


def test_columns_renames_what_the_parts_take_from_a_frame():
    parts = {"a": fb.Poisson([1, 5]), "b": fb.Poisson([9, 2])}
    frame = pd.DataFrame({"v": [1, 8], "u": [0, 3]})
    expected = fb.HMM(*CHAIN, parts).log_likelihood(frame[["u", "v"]].to_numpy())
    assert fb.HMM(*CHAIN, parts, columns=["u", "v"]).log_likelihood(frame) == expected
    assert "u rate  v rate" in repr(
        fb.HMM(*CHAIN, fb.Independent([*parts.values()]), columns=["u", "v"])
    )
