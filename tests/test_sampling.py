from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import forback as fb
from forback.engine import drawing
from tests.battery import problems, random_model
from tests.oracles.enumeration import scored_paths

DRAWS = 20_000
MODEL = fb.HMM([0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]], fb.Gaussian([0, 10], [1, 4]))


def assert_follows(paths, model, logs):
    """Each path's share is within five standard errors of its probability."""
    transitions, shape = model.transitions, (len(model.states),) * len(logs)
    moves = transitions[: len(logs) - 1] if transitions.ndim == 3 else transitions
    exact = softmax(scored_paths(model.start, moves, model.end, logs)[1])
    counts = np.bincount(np.ravel_multi_index(paths.T, shape), minlength=len(exact))
    assert not counts[exact == 0].any()
    assert (np.abs(counts - DRAWS * exact) <= 5 * np.sqrt(DRAWS * exact) + 1).all()


@pytest.mark.parametrize("ends", [False, True])
def test_samples_follow_the_chain(ends):
    model = random_model(np.random.default_rng(1), 3, ends=ends, zeros=0.2)
    observations, states = model.sample(lengths=[3] * DRAWS, seed=0)
    assert observations is None
    assert_follows(states.reshape(DRAWS, 3), model, np.zeros((3, 3)))


@pytest.mark.parametrize("kind", [{}, {"ends": True}, {"steps": 4}, {"zeros": 0.3}])
def test_paths_follow_the_posterior(kind):
    rng = np.random.default_rng(2)
    model, logs = random_model(rng, 3, **kind), rng.normal(size=(4, 3))
    assert_follows(model.sample_paths(logs, DRAWS, seed=0), model, logs)


@given(problems(states=6, steps=80, sequences=3), st.integers(2, 9), st.sampled_from([1, 3, 11]))
def test_paths_drawn_in_pieces_are_those_drawn_whole(problem, piece, count):
    model, logs, lengths = problem
    if model.log_likelihood(logs, lengths=lengths) > -np.inf:
        whole = model.sample_paths(logs, count, seed=0, lengths=lengths)
        with mock.patch.multiple(drawing, _LONGEST_PIECE=piece, _STEPS_AT_ONCE=40):
            assert_array_equal(model.sample_paths(logs, count, seed=0, lengths=lengths), whole)


def test_samples_follow_per_step_transitions():
    stay, turn = np.eye(3), np.roll(np.eye(3), 1, axis=1)
    model = fb.HMM([1, 0, 0], [turn, stay, turn, turn])
    assert model.sample(5, seed=0)[1].tolist() == [0, 1, 1, 2, 0]
    assert model.sample(lengths=[2, 3], seed=0)[1].tolist() == [0, 1, 0, 1, 2]


def test_observations_come_from_their_states():
    x, states = MODEL.sample(DRAWS, seed=0)
    assert x.shape == states.shape == (DRAWS,)
    found = [(x[states == k].mean(), x[states == k].std()) for k in range(2)]
    assert_allclose(found, [(0, 1), (10, 2)], atol=0.1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed: MODEL.sample(50, seed=seed),
        lambda seed: MODEL.sample_paths([None] * 50, 3, seed=seed),
    ],
)
def test_the_seed_decides_the_draw(draw):
    assert_array_equal(draw(7), draw(7))
    assert_array_equal(draw(7), draw(np.random.default_rng(7)))
    assert not np.array_equal(draw(7), draw(8))


def test_a_length_that_the_end_rules_out_is_refused():
    model = fb.HMM([1, 0], [[0, 1], [0, 0]], end=[0, 1])
    assert model.sample(2)[1].tolist() == [0, 1]
    with pytest.raises(ValueError, match="cannot end after exactly 3 steps"):
        model.sample(3)
