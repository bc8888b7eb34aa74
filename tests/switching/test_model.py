import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback.switching import JumpLinearSystem
from tests.switching.oracles import random_system

SYSTEM = random_system(np.random.default_rng(1), 2, 3, 2)
MODEL = JumpLinearSystem(**SYSTEM)
STATIONARY = {"start": "stationary", "initial_means": None, "initial_covariances": None}


def test_simulations_have_the_moments_that_the_filter_predicts():
    x, modes, states = MODEL.sample(lengths=[3] * 100_000, seed=0)
    predicted = MODEL.filter(np.full((3, 2), np.nan))
    assert predicted.log_likelihood == pytest.approx(0, abs=1e-14)
    for t in range(3):
        assert_allclose(modes[t::3].mean(), predicted.probs[t, 1], atol=0.01)
        assert_allclose(states[t::3].mean(axis=0), predicted.means[t], atol=0.05)
        assert_allclose(np.cov(states[t::3].T), predicted.covariances[t], atol=0.2)
        assert_allclose(x[t::3].mean(axis=0), predicted.signal[t], atol=0.1)
    noise = (x - states @ MODEL.observation[1].T)[modes == 1]
    assert_allclose(np.cov(noise.T), MODEL.observation_noise[1], atol=0.1)


def test_a_stationary_start_does_not_move():
    ahead = JumpLinearSystem(**SYSTEM | STATIONARY).filter(np.full((4, 2), np.nan))
    for values in ahead.probs, ahead.mode_means, ahead.mode_covariances:
        assert_allclose(values[-1], values[0], rtol=1e-12)


def test_sequences_are_separate_whatever_the_threads():
    lengths = [1, 3000, 2, 2500, 700]
    x, _, _ = MODEL.sample(lengths=lengths, seed=0)
    assert_array_equal(x, MODEL.sample(lengths=lengths, seed=0)[0])
    alone = [MODEL.smooth(part) for part in np.split(x, np.cumsum(lengths)[:-1])]
    try:
        for threads in 1, 3:
            fb.set_threads(threads)
            together = MODEL.smooth(x, lengths=lengths)
            assert_array_equal(together.means, np.concatenate([one.means for one in alone]))
            totals = MODEL.log_likelihood(x, lengths=lengths, per_sequence=True)
            assert_array_equal(totals, [one.log_likelihood for one in alone])
    finally:
        fb.set_threads(None)


def test_a_frame_keeps_its_order_and_index():
    x, _, _ = MODEL.sample(6, seed=0)
    frame = pd.DataFrame(x, index=list("uvwxyz")).assign(who=list("ababab"))
    found, second = MODEL.smooth(frame, by="who"), MODEL.smooth(x[1::2])
    for name in "probs", "means", "covariances", "log_scales", "mode_means", "mode_covariances":
        assert_array_equal(getattr(found, name)[1::2], getattr(second, name))
    assert found.to_frame().loc["v", "sd 2"] == second.covariances[0, 2, 2] ** 0.5
    assert repr(found).startswith("Smoothed after GPB2: 6 steps in 2 sequences, log-likelihood -")


@pytest.mark.parametrize("method", ["gpb2", "imm"])
def test_filtering_goes_on_with_the_same_bits(method):
    x, _, _ = MODEL.sample(20, seed=0)
    whole, first = MODEL.filter(x, method=method), MODEL.filter(x[:7], method=method)
    rest = MODEL.filter(x[7:], method=method, after=first)
    assert_array_equal(rest.means, whole.means[7:])
    assert_array_equal(rest.log_scales, whole.log_scales[7:])


def test_modes_by_name_and_numbers_without_brackets():
    model = JumpLinearSystem(
        {"calm": 1},
        {"calm": {"calm": 0.9, "wild": 0.1}, "wild": {"wild": 1}},
        dynamics=1,
        process_noise={"wild": 100, "calm": 0.01},
        observation=1,
        observation_noise=[0.1, 0.2],
        initial_covariances=1,
    )
    assert model.process_noise.tolist() == [[[0.01]], [[100]]]
    assert model.filter([0, None, 0.1, 30]).labels.tolist() == ["calm"] * 3 + ["wild"]
    assert "2 modes, a state of 1 number, 1 observed column" in repr(model)


def test_a_model_is_immutable_and_pickles():
    copy, x = pickle.loads(pickle.dumps(MODEL)), np.ones((3, 2), np.float32)
    assert copy.log_likelihood(x) == MODEL.log_likelihood(x)
    with pytest.raises(AttributeError, match="immutable"):
        copy.dynamics = 1
    with pytest.raises(ValueError, match="read-only"):
        copy.dynamics[0] = 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"process_noise": 1.9 * np.eye(3) - 0.9}, r"process_noise\[0\] is indefinite"),
        ({"observation_noise": [[1, 0], [0, -1e-30]]}, r"noise\[0, 1, 1\].*cannot be negative"),
        ({"observation_noise": [[1, 1e-20], [1e-20, 0]]}, r"noise\[0, 0, 1\].*product of its"),
        ({"observation_noise": [[1, 0.5], [0, 1]]}, "must equal its transpose"),
        ({"observation_noise": [1, 1]}, r"observation_noise has shape \(2,\)"),
        ({"observation_noise": None}, "observation_noise is None"),
        ({"observation": np.ones((3, 2))}, r"observation has shape \(3, 2\)"),
        ({"dynamics": np.ones((3, 3, 3))}, r"must have shape \(2, 3, 3\)"),
        ({"dynamics": np.ones((0, 0))}, "at least one of each"),
        ({"dynamics": np.full((3, 3), np.nan)}, r"dynamics\[0, 0\] is nan"),
        ({"dynamics": {0: np.eye(3)}}, "dynamics has no entry for 1"),
        ({"observation_offsets": {0: 1, 1: 2}}, "observation_offsets has shape"),
        ({"transitions": [[0.5, 0.6], [0.5, 0.5]]}, r"transitions\[0\] sums to 1.1"),
        ({"transitions": [np.eye(2)] * 3}, r"must have shape \(K, K\)"),
        ({"modes": "abc"}, "modes has 3 names"),
        ({"initial_covariances": None}, "give initial_covariances"),
        (STATIONARY | {"dynamics": np.eye(3)}, "never stationary"),
        (STATIONARY | {"dynamics": 2 * np.eye(3)}, "never stationary"),
    ],
)
def test_a_bad_system_is_explained(changes, message):
    with pytest.raises(ValueError, match=message):
        JumpLinearSystem(**SYSTEM | changes)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[0, 1], [2, np.inf]], {}, "inf at row 1, column 1"),
        ([[0, "a"]], {}, "real numbers"),
        (np.ones((2, 5)), {}, "transpose it"),
        (np.ones((0, 2)), {}, "empty"),
        (np.ones((3, 2)), {"lengths": [2, 2]}, "lengths add up to 4"),
        (np.ones((3, 2)), {"method": "exact"}, "method must be"),
        (np.ones((3, 2)), {"gains": "best"}, "gains must be"),
    ],
)
def test_bad_observations_are_explained(x, options, message):
    with pytest.raises(ValueError, match=message):
        MODEL.smooth(x, **options)


def test_only_a_like_result_can_be_continued():
    x, other = np.ones((2, 2)), JumpLinearSystem(**random_system(np.random.default_rng(0), 2, 1, 2))
    with pytest.raises(ValueError, match="other numbers of modes or dimensions"):
        MODEL.filter(x, after=other.filter(x))
    with pytest.raises(ValueError, match="one sequence"):
        MODEL.filter([x, x], after=MODEL.filter(x))
    with pytest.raises(TypeError, match="what filter returned"):
        MODEL.filter(x, after=x)


def test_overflow_is_an_error():
    model = JumpLinearSystem(**SYSTEM | {"dynamics": 10 * np.eye(3)})
    x = np.full((400, 2), np.nan)
    with pytest.raises(OverflowError, match=r"at step 15\d "):
        model.filter(x)
    x[-1] = 0
    with pytest.raises(OverflowError, match="at step"):
        model.log_likelihood(x)
    with pytest.raises(OverflowError, match="at row"):
        model.sample(400, seed=0)


def test_a_sample_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="fewer steps"):
        MODEL.sample(10**14)


def test_the_example_beats_the_raw_readings(capsys):
    errors = runpy.run_path(Path(__file__).parents[2] / "examples" / "switching.py")["errors"]
    assert errors["smoothed"] < errors["IMM"] < errors["readings"]
    assert "P(manoeuvring)" in capsys.readouterr().out
