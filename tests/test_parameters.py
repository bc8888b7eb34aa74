import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import forback as fb
from tests.battery import check_all_verbs, random_model, random_rows

MOVES = np.array([[0.7, 0.3, 0], [0, 0.4, 0.6], [0.5, 0.25, 0.25]])
NAMED = {"a": {"b": 0.3, "a": 0.7}, "b": {"b": 0.4, "c": 0.6}, "c": [0.5, 0.25, 0.25]}
FRAME = pd.DataFrame(MOVES, list("abc"), list("abc"))


@pytest.mark.parametrize(
    "row",
    [
        [0.333] * 3,
        [0.33] * 3,
        [0.167] * 6,
        [0.667, 0.167, 0.167, 0],
        [0.998, 0.00123, 0.000456],
        np.float32([0.333] * 3),
        np.full(7, 1 / 7, np.float32),
    ],
)
def test_rounded_rows_are_renormalised(row):
    rows, exact = [row] * len(row), np.divide(row, np.sum(row, dtype=float), dtype=float)
    model = fb.HMM(row, rows, fb.Categorical(rows))
    for found in model.start, model.transitions[-1], model.emissions.probs[0]:
        assert_allclose(found, exact, rtol=1e-15)


@pytest.mark.parametrize(
    "row", [[0.3] * 3, [0.5, 0.49], [0.5, 0.499], [0.332] * 3, [0.99, 0], [1 / 3, 0.6661]]
)
def test_rows_that_rounding_cannot_explain_are_refused(row):
    with pytest.raises(ValueError, match=r"probs\[0\] sums to"):
        fb.Categorical([row])


@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 2)])
def test_the_end_is_renormalised_with_its_row(shape):
    model = fb.HMM([1, 0], np.full(shape, 0.333), end=[0.333, 0.333])
    assert_allclose(model.transitions.sum(axis=-1) + model.end, 1, rtol=1e-15)


@pytest.mark.parametrize(
    ("start", "transitions", "states"),
    [
        ({"b": 1}, NAMED, None),
        ({"a": 0, "b": 1, "c": 0}, MOVES, None),
        ({"b": 1}, dict(reversed(NAMED.items())), "abc"),
        ({"b": 1}, list(NAMED.values()), np.array(["a", "b", "c"])),
        ([0, 1, 0], FRAME[["c", "a", "b"]], None),
        (pd.Series({"b": 1}), {name: row[::-1] for name, row in FRAME.iterrows()}, None),
        ({"b": 1}, sparse.csr_array(MOVES), "abc"),
        ({"b": 1}, sparse.coo_matrix(MOVES), "abc"),
    ],
)
def test_every_form_of_a_chain_gives_the_same_arrays(start, transitions, states):
    model = fb.HMM(start, transitions, states=states)
    assert model.states == ("a", "b", "c")
    assert_array_equal(model.start, [0, 1, 0])
    assert_array_equal(model.transitions @ np.eye(3), MOVES)


@pytest.mark.parametrize(
    "transitions", [{1: {0: 1}, 0: {1: 0.2, 0: 0.8}}, [{1: 0.2, 0: 0.8}, {0: 1}]]
)
def test_numbered_dicts_keep_their_numbers(transitions):
    model = fb.HMM({1: 1}, transitions)
    assert (model.states, model.start.tolist()) == ((0, 1), [0, 1])
    assert model.transitions.tolist() == [[0.8, 0.2], [1, 0]]


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (fb.Categorical({"b": {"x": 1}, "a": {"y": 1}}), {"probs": [[0, 1], [1, 0]]}),
        (fb.Poisson({"b": 1, "a": 2}), {"rates": [2, 1]}),
        (fb.Poisson(pd.DataFrame([[1, 2], [3, 4]], ["b", "a"])), {"rates": [[3, 4], [1, 2]]}),
        (
            fb.Gaussian(pd.Series({"b": 1, "a": 2}), {"a": 3, "b": 4}),
            {"means": [2, 1], "variances": [3, 4]},
        ),
        (
            fb.Gaussian({"b": [1], "a": [2]}, covariances=[[[3]], [[4]]]),
            {"means": [[2], [1]], "covariances": [[[4]], [[3]]]},
        ),
    ],
)
def test_named_emissions_follow_the_models_order(family, expected):
    ordered = fb.HMM([1, 0], [[0.9, 0.1], [0.3, 0.7]], family, states="ab").emissions
    assert {name: getattr(ordered, name).tolist() for name in expected} == expected


@pytest.mark.parametrize("symbols", ["xy", [0, 1]])
def test_counted_shares_are_matched_by_symbol(symbols):
    x, y = symbols
    rows = [pd.Series(seen).value_counts(normalize=True) for seen in ([y, y, y, x], [x, x, x, y])]
    logs = fb.Categorical(rows).log_likelihoods([x])
    assert_allclose(np.exp(logs), [[0.25, 0.75]], rtol=1e-15)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_the_symbols(frame):
    probs = frame({"y": [0.9, 0.3], "x": [0.1, 0.7]})
    assert fb.Categorical(probs).symbols == ("y", "x")
    assert fb.Categorical(probs, "xy").probs.tolist() == [[0.1, 0.9], [0.7, 0.3]]


@pytest.mark.parametrize(
    ("transitions", "expected"),
    [
        ([[1]], [1]),
        ([[0.9, 0.1], [0.3, 0.7]], [0.75, 0.25]),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1 / 3] * 3),
        ([[0.5, 0.5, 0], [0, 0.9, 0.1], [0, 0.3, 0.7]], [0, 0.75, 0.25]),
        ([[1, 1e-200], [3e-200, 1]], [0.75, 0.25]),
        ([[1, 1e-30], [0.5, 0.5]], [1, 2e-30]),
    ],
)
def test_a_stationary_start(transitions, expected):
    assert_allclose(fb.HMM("stationary", transitions).start, expected, rtol=1e-14)


def test_a_stationary_start_of_many_states_is_left_unchanged_by_a_step():
    model = fb.HMM("stationary", random_rows(np.random.default_rng(0), (40, 40), zeros=0.5))
    assert_allclose(model.start @ model.transitions, model.start, rtol=1e-13)


@pytest.mark.parametrize("lengths", [[1], [12], [5, 1, 6]])
def test_per_step_transitions_run_across_the_rows(lengths):
    rng = np.random.default_rng(1)
    model = random_model(rng, 3, fb.Poisson([1, 4, 9]), steps=sum(lengths))
    x = rng.poisson(4, sum(lengths))
    check_all_verbs(model, x, lengths, model.emissions.log_likelihoods(x))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_gives_the_same_bits_and_is_immutable(clone):
    family = fb.Categorical([[0.333] * 3, [0.1, 0.2, 0.7]], "xyz", missing="?")
    model = fb.HMM([0.6, 0.4], [[0.333, 0.333], [0.1, 0.7]], family, end=[0.333, 0.2], states="ab")
    twin = clone(model)
    assert repr(twin) == repr(model)
    assert_array_equal(twin.smooth("zx?y").probs, model.smooth("zx?y").probs)
    for array in twin.start, twin.transitions, twin.end, twin.emissions.probs:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_attributes_cannot_change():
    model = fb.HMM([1], [[1]], fb.Poisson([2]))
    for owner, name in (model, "start"), (model, "startprob_"), (model.emissions, "rates"):
        with pytest.raises(AttributeError, match=f"immutable; build a new one with another {name}"):
            setattr(owner, name, [1])
        with pytest.raises(AttributeError, match="immutable"):
            delattr(owner, name)


@pytest.mark.parametrize("make", [fb.Categorical, fb.Poisson, lambda a: fb.Gaussian(a, a)])
def test_the_callers_arrays_are_neither_changed_nor_shared(make):
    start, rows = np.full(3, 0.333), np.array([[0.333] * 3, [0.2, 0.7, 0.1], [0.5, 0.1, 0.4]])
    model = fb.HMM(start, rows, make(rows))
    twin = copy.deepcopy(model)
    assert start[0] == rows[0, 0] == 0.333
    start[:], rows[:] = 0, 0
    x, _ = twin.sample(5, seed=0)
    assert model.log_likelihood(x) == twin.log_likelihood(x)
