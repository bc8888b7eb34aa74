"""Long left-to-right chains are solved by upper bounds, which must be tight or be dropped."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forback as fb
from forback.engine import inference
from tests.battery import CROSSINGS, check_all_verbs, seams_every


def left_to_right(states, pace, end=None):
    moves = (1 - pace) * np.eye(states) + pace * np.eye(states, k=1)
    moves[-1, -1] = 1 - (end or 0)
    return fb.HMM(np.eye(states)[0], moves, end=end and end * np.eye(states)[-1])


def favouring(states, *runs):
    """For each (state, steps, nats), so many steps that favour that state by so much."""
    return np.concatenate([np.tile(nats * np.eye(states)[k], (n, 1)) for k, n, nats in runs])


@pytest.fixture
def kept():
    """Whether each attempt at a bound was kept."""
    outcomes, by_bounds = [], inference._by_bounds

    def record(*arguments):
        totals = by_bounds(*arguments)
        outcomes.append(totals is not None)
        return totals

    with mock.patch.object(inference, "_by_bounds", record):
        yield outcomes


@pytest.mark.parametrize("states", [3, 11])
@pytest.mark.parametrize("end", [None, 0.001])
def test_bounds_are_tight_on_data_that_fits(states, end, kept):
    logs = favouring(states, *((k, 20_000 // states, 2) for k in range(states)))
    logs += np.random.default_rng(0).normal(size=logs.shape)
    check_all_verbs(left_to_right(states, 0.001, end), logs)
    assert kept[-2:] == [True, True]


@pytest.mark.parametrize("nats", [400, 500, 3000])
def test_a_state_left_far_behind_can_come_back(nats, kept):
    """Both sweeps lose sight of state 0 before they reach the stretch that needs it."""
    logs = favouring(2, (1, 5000, nats / 5000), (0, 10_000, 2), (1, 5000, nats / 5000))
    model = left_to_right(2, 0.001)
    check_all_verbs(model, logs)
    assert model.smooth(logs).probs[:14_000, 0].min() > 0.999
    assert not kept[-1]


def test_raising_does_not_make_an_impossible_sequence_possible():
    logs = np.zeros((20_000, 2))
    logs[7000, 0] = logs[15_000, 1] = -np.inf
    model = left_to_right(2, 0.001)
    assert model.log_likelihood(logs) == -np.inf
    check_all_verbs(model, logs)


@settings(max_examples=100)
@given(st.integers(0, 2**32), st.integers(2, 10), st.sampled_from([*CROSSINGS]))
def test_any_runs_of_evidence_agree_with_the_reference(seed, states, crossing):
    rng = np.random.default_rng(seed)
    order = np.sort(rng.integers(states, size=8))
    order[rng.integers(8)] = rng.integers(states)
    logs = favouring(states, *((k, rng.integers(1, 25), rng.uniform(0, 60)) for k in order))
    with seams_every(int(rng.integers(2, 30)), crossing):
        check_all_verbs(left_to_right(states, 0.1), logs + rng.normal(size=logs.shape))


@pytest.mark.parametrize("states", [33, 50])
def test_the_padding_after_the_last_state_is_not_raised(states):
    logs = np.random.default_rng(0).normal(size=(2194, states)) / 2
    check_all_verbs(left_to_right(states, 0.01), logs)

    start = np.r_[0.9, 0.1, np.zeros(states - 2)]
    logs = np.tile(np.where(start, 0.0, -10), (20_000, 1))
    logs[np.arange(5000, 5400), 2 + np.arange(400) % (states - 2)] = 8
    assert fb.HMM(start, np.eye(states)).smooth(logs).probs[:, 0] == pytest.approx(0.9, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("falls", [(-1000, -700), (-np.inf, -np.inf)])
def test_viterbi_sees_a_raised_state_on_a_seam(seed, falls):
    logs = np.random.default_rng(seed).normal(size=(400, 2)) * 3
    logs[199, 1], logs[200, 0] = falls
    with seams_every(100, "transfer"):
        check_all_verbs(fb.HMM([0.5, 0.5], np.eye(2)), logs)
