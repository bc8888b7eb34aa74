"""Sparse transitions in every verb and in training."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import forback as fb
from tests.battery import PROBABILITY, check_all_verbs, random_rows


def banded(states, offsets, rng):
    moves = sparse.diags_array(
        [rng.random(states - abs(d)) + 0.1 for d in offsets], offsets=offsets
    )
    return sparse.csr_array(moves / moves.sum(axis=1)[:, None])


def shapes(name, states, rng):
    if name == "scattered":
        return sparse.csr_array(random_rows(rng, (states, states), zeros=0.96, faint=0.1))
    moves = banded(states, {"band": [-9, -1, 0, 1, 2], "one way": [0, 1, 3]}.get(name, [0, 1]), rng)
    if name == "hub":
        (moves := moves.tolil())[-1] = np.full(states, 1 / states)
    return sparse.csr_array(moves)


@pytest.mark.parametrize("name", ["band", "one way", "hub", "scattered"])
@pytest.mark.parametrize(("states", "spread"), [(12, 3), (61, 1), (70, 200)])
@pytest.mark.parametrize("lengths", [[300], [9, 30, 1, 17, 25, 30, 2, 28, 11, 29]])
def test_every_verb(name, states, spread, lengths):
    rng = np.random.default_rng(states)
    end = rng.random(states) / 2 if states == 61 else None
    moves = shapes(name, states, rng) * (1 if end is None else 1 - end[:, None])
    model = fb.HMM(random_rows(rng, (states,), zeros=0.5), moves, end=end)
    check_all_verbs(model, rng.normal(size=(sum(lengths), states)) * spread, lengths)


@pytest.mark.parametrize("kind", [sparse.coo_matrix, sparse.csc_array, sparse.dok_array])
def test_a_sparse_model_acts_as_its_dense_twin(kind):
    rng = np.random.default_rng(0)
    moves, levels = banded(40, [-1, 0, 1], rng), fb.Gaussian(np.arange(40), np.ones(40))
    model, twin = (fb.HMM("stationary", m, levels) for m in (kind(moves), moves.toarray()))
    model = pickle.loads(pickle.dumps(model))
    assert sparse.issparse(model.transitions)
    assert "118 possible moves" in repr(model)
    x, states = model.sample(300, seed=0)
    assert_array_equal(states, twin.sample(300, seed=0)[1])
    for answer in (
        lambda m: m.start,
        lambda m: m.dwell_times(),
        lambda m: m.forecast(x, 3).probs,
        lambda m: m.pseudo_residuals(x),
        lambda m: m.stream(4).update(x),
    ):
        assert_allclose(answer(model), answer(twin), **PROBABILITY)


def test_paths_are_drawn_with_their_posterior_probabilities():
    rng = np.random.default_rng(1)
    model, logs = fb.HMM(np.full(40, 1 / 40), banded(40, [-2, 0, 1], rng)), rng.normal(size=(4, 40))
    shares = np.eye(40)[model.sample_paths(logs, 20_000, seed=0)].mean(axis=0)
    assert_allclose(shares, model.smooth(logs).probs, atol=0.012)


def test_the_stationary_start_of_a_long_ladder_keeps_its_tiny_tail():
    up, down = np.full(2999, 0.27), np.full(2999, 0.3)
    moves = sparse.diags_array([down, 1 - np.r_[up, 0] - np.r_[0, down], up], offsets=[-1, 0, 1])
    assert_allclose(fb.HMM("stationary", moves).start, 0.1 * 0.9 ** np.arange(3000), rtol=1e-9)


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
@pytest.mark.parametrize("options", [{}, {"end": True, "pseudocount": 0.5}])
def test_training_equals_that_on_a_whole_matrix(options, monkeypatch):
    rng = np.random.default_rng(2)
    moves, levels = banded(40, [-1, 0, 1], rng), fb.Gaussian(np.arange(40), np.full(40, 9.0))
    model = fb.HMM(np.full(40, 1 / 40), moves, levels)
    x, _ = model.sample(lengths=[50] * 80, seed=0)
    options = {"lengths": [50] * 80, "max_iter": 4, "tol": 0, "frozen": "emissions", **options}
    found = fb.fit(x, init=model, **options)
    monkeypatch.setattr(fb.engine.transitions, "_FEWEST_LISTED", 99)
    expected = fb.fit(x, init=fb.HMM(model.start, moves.toarray(), levels), **options)
    assert_allclose(found.history, expected.history, rtol=1e-12)
    assert_allclose(found.model.transitions.toarray(), expected.model.transitions, **PROBABILITY)
    assert found.n_parameters == expected.n_parameters


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_no_verb_makes_a_whole_matrix():
    states, rng = 30_000, np.random.default_rng(3)
    tracemalloc.start()
    levels = fb.Gaussian(np.arange(states), np.full(states, 4.0))
    model = fb.HMM(np.full(states, 1 / states), banded(states, [-1, 0, 1], rng), levels)
    x, path = model.sample(20, seed=0)
    assert np.abs(model.viterbi(x).states - path).max() < 6
    assert model.expected_transitions(x).sum() == pytest.approx(19)
    (
        model.sample_paths(x, 1),
        model.forecast(x, 2),
        model.stream(2).update(x),
        model.smooth(x, beam=9),
    )
    fit = fb.fit(x, init=model, frozen="emissions")
    assert fit.log_likelihood > model.log_likelihood(x)
    assert "dwell time" in fit.summary()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < states**2  # bytes


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0.5, 0.5], [-0.5, 1.5]], r"transitions\[1, 0\] is -0.5"),
        ([[0.5, np.nan], [0, 1]], r"transitions\[0, 1\] is nan"),
        ([[0.5, 0.5], [0, 0]], r"transitions\[1\] sums to 0"),
        ([[0.5, 0.5, 0], [0, 1, 0]], r"shape \(2, 3\)"),
    ],
)
def test_a_bad_entry_is_named(rows, message):
    with pytest.raises(ValueError, match=message):
        fb.HMM([0.5, 0.5], sparse.csr_array(rows))


@pytest.mark.parametrize(("half", "uphill"), [(2, 1e-200), (600, 0.1)])
def test_a_stationary_start_crosses_a_barrier_beyond_the_range_of_a_float(half, uphill):
    up, down = np.repeat([uphill, 0.5], half), np.repeat([0.5, uphill], half)
    moves = sparse.diags_array([down, 1 - np.r_[up, 0] - np.r_[0, down], up], offsets=[-1, 0, 1])
    order = np.r_[0, 2 * half, 1 : 2 * half]
    for given in (shuffled := moves.tocsr()[order][:, order]), shuffled.toarray():
        assert_allclose(fb.HMM("stationary", given).start[:2], 0.5 - uphill)


def test_a_walk_on_a_grid_has_a_stationary_start():
    line = banded(80, [-1, 0, 1], np.random.default_rng(0))
    expected = fb.HMM("stationary", line).start
    assert_allclose(
        fb.HMM("stationary", sparse.kron(line, line)).start, np.kron(expected, expected)
    )
