import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb

START, MOVES = [0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]]
MODEL = fb.HMM(START, MOVES, fb.Gaussian([0, 10], [1, 2]), states=["low", "high"])
X = [0, 0, 10, 10, 0]


def test_beliefs_give_states_labels_and_least_squares_estimates():
    beliefs = MODEL.smooth([0, 4.3, 10])
    high = beliefs.probs[:, 1]
    assert beliefs.states.tolist() == [0, 1, 1]
    assert beliefs.labels.tolist() == ["low", "high", "high"]
    for values in [2, 5], {"high": 5, "low": 2}, pd.Series({"high": 5, "low": 2}):
        assert_allclose(beliefs.mean(values), 2 + 3 * high, rtol=1e-14)
    table = pd.DataFrame({"a": [5, 2], "b": [1, 0]}, ["high", "low"])
    assert_allclose(beliefs.mean(table), np.c_[2 + 3 * high, high], rtol=1e-14)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [(0, 2, 0, "low", 0), (2, 4, 1, "high", 0), (4, 5, 0, "low", 0)]),
        (
            {"lengths": [3, 2]},
            [(0, 2, 0, "low", 0), (2, 3, 1, "high", 0), (0, 1, 1, "high", 1), (1, 2, 0, "low", 1)],
        ),
        ({"by": list("qqppq")}, [(0, 3, 0, "low", "q"), (0, 2, 1, "high", "p")]),
    ],
)
def test_segments_stay_within_their_sequence(options, expected):
    assert MODEL.viterbi(X, **options).segments() == expected


def test_a_path_splits_by_sequence():
    parts = MODEL.viterbi(X, by=list("qppqq")).split()
    assert [part.tolist() for part in parts] == [[0, 1, 0], [0, 1]]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-01", periods=5, tz="UTC", name="day"),
        pd.Index([4, 4, 2, 9, 0]),
        pd.MultiIndex.from_arrays([list("aabbb"), range(5)], names=["id", "t"]),
    ],
)
def test_pandas_frames_keep_the_index_and_the_names(index):
    series = pd.Series(X, index)
    frame = series.to_frame("x").assign(key=list("qpqpq"))
    for x, by in (series, None), (frame, "key"), ([series.iloc[:2], series.iloc[2:]], None):
        beliefs = MODEL.smooth(x, by=by)
        expected = pd.DataFrame(beliefs.probs, index, ["low", "high"])
        pd.testing.assert_frame_equal(beliefs.to_frame(), expected, check_freq=False)
        path = MODEL.viterbi(x, by=by).to_frame()
        assert path.index.equals(index)
        assert path["label"].tolist() == ["low", "low", "high", "high", "low"]


@pytest.mark.parametrize("states", [["low", "high"], [7, 3], [0.5, 1.5], [False, True]])
@pytest.mark.parametrize("x", [pl.Series([0, 10]), pl.Series([[0, 10]])])
def test_polars_input_gives_polars_frames(states, x):
    model = fb.HMM(START, MOVES, MODEL.emissions, states=states)
    beliefs, path = model.smooth(x), model.viterbi(x).to_frame()
    assert beliefs.to_frame().columns == list(map(str, states))
    assert_array_equal(beliefs.to_frame(), beliefs.probs)
    assert path.equals(pl.DataFrame({"state": [0, 1], "label": states}))
    assert path["label"].dtype == pl.Series(states).dtype


def test_polars_frames_hold_compound_names_as_text():
    model = fb.HMM(START, MOVES, MODEL.emissions, states=["low", ("high", 1)])
    x, by = pl.DataFrame({"i": [1, 1], "j": ["a", "a"], "x": [0, 10]}), ["i", "j"]
    assert model.viterbi(x, by=by).to_frame()["label"].to_list() == ["low", "('high', 1)"]
    assert model.forecast(x, 1, by=by).to_frame()["sequence"].to_list() == ["(1, 'a')"]


def test_results_can_be_pickled():
    beliefs = MODEL.smooth(pd.Series(X, list("abcde")))
    assert pickle.loads(pickle.dumps(beliefs)).to_frame().equals(beliefs.to_frame())


def test_a_model_prints_as_tables():
    assert repr(MODEL).splitlines() == [
        "HMM: 2 states, Gaussian emissions",
        "      start  to low  to high",
        "low     0.6     0.9      0.1",
        "high    0.4     0.3      0.7",
        "",
        "      mean     sd",
        "low      0      1",
        "high    10  1.414",
    ]


def test_results_print_their_extent_and_values():
    model, x = fb.HMM(START, MOVES, states="ab"), np.log([[0.5, 0.25]])
    assert repr(model.smooth(x)).splitlines() == [
        "Beliefs: 1 step, log-likelihood -0.9162907319",
        "      a     b",
        "0  0.75  0.25",
    ]
    assert repr(model.viterbi([x, x])) == (
        "Path: 2 steps in 2 sequences, log-probability -2.407945609\n'a', 'a'"
    )
    assert repr(model.messages(x)) == "Messages: 1 step, 2 states, log-likelihood -0.9162907319"
    assert repr(model.forecast(x, 1)) == "Forecast: 1 step ahead\n      a     b\n1  0.75  0.25"


@pytest.mark.parametrize(
    "text",
    [
        "Poisson(rates=[1.5, 20])",
        "Gaussian(means=[0, 1], variances=[1e-09, 2])",
        "Gaussian(means=[[0, 1]], covariances=[[[2, 1], [1, 3]]])",
        "Categorical(probs=[[0.25, 0.75]], symbols=['A', 'C'], missing=['N'])",
    ],
)
def test_a_family_prints_as_the_call_that_makes_it(text):
    assert repr(eval(text, vars(fb))) == text


def test_large_things_print_briefly():
    rows = np.full((100, 100), 0.01)
    model = fb.HMM(rows[0], rows, fb.Categorical(rows))
    x = np.zeros(50, int)
    for thing in model, model.emissions, model.smooth(x), model.viterbi(x), model.forecast(x, 50):
        assert "..." in repr(thing)
        assert len(repr(thing)) < 2000
