"""Random models, with zeros and extreme values, against the oracles."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import forback as fb
from forback.engine import seams, solving
from tests.battery import (
    CROSSINGS,
    LOGARITHM,
    PROBABILITY,
    check_all_verbs,
    problems,
    random_model,
    seams_every,
)
from tests.oracles.enumeration import enumerate_paths
from tests.oracles.log_space import forward_backward


@given(problems(states=3, steps=5, sequences=1))
def test_the_reference_agrees_with_enumeration(problem):
    model, logs, _ = problem
    arguments = model.start, model.transitions, model.end, logs
    reference, enumerated = forward_backward(*arguments), enumerate_paths(*arguments)
    assert reference.impossible_at == enumerated.impossible_at
    if enumerated.impossible_at is None:
        for name in "log_likelihood", "best_score":
            assert_allclose(getattr(reference, name), getattr(enumerated, name), **LOGARITHM)
        for name in "filtered", "smoothed", "pairs":
            assert_allclose(getattr(reference, name), getattr(enumerated, name), **PROBABILITY)


@given(problems(states=3, steps=4, sequences=6))
def test_agrees_with_enumeration(problem):
    check_all_verbs(*problem, oracle=enumerate_paths)


@settings(max_examples=200)
@given(problems(states=20, steps=40, sequences=20))
def test_agrees_with_the_reference(problem):
    check_all_verbs(*problem)


@settings(max_examples=300)
@given(problems(states=9, steps=90, sequences=4), st.integers(1, 9), st.sampled_from([*CROSSINGS]))
def test_seams_change_nothing(problem, piece, crossing):
    with seams_every(piece, crossing):
        check_all_verbs(*problem)


@settings(max_examples=12)
@given(problems(states=7, steps=20_000, sequences=2))
def test_long_sequences_agree_with_the_reference(problem):
    check_all_verbs(*problem)


@pytest.mark.parametrize("states", [31, 64, 130])
@pytest.mark.parametrize("zeros", [0, 0.97])
@pytest.mark.parametrize("lengths", [[400], [9, 30, 1, 17, 25, 30, 2, 28, 11, 29]])
def test_many_states(states, zeros, lengths):
    rng = np.random.default_rng(states)
    logs = rng.normal(size=(sum(lengths), states)) * 3
    check_all_verbs(random_model(rng, states, zeros=zeros), logs, lengths)


@pytest.mark.parametrize("crossing", CROSSINGS)
def test_tied_paths_still_join_up_across_seams(crossing):
    cycle = fb.HMM([1 / 3] * 3, [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
    with seams_every(5, crossing):
        check_all_verbs(cycle, np.zeros((203, 3)))


@pytest.mark.parametrize("crossing", CROSSINGS)
def test_a_seam_keeps_the_weight_lost_to_ending(crossing):
    """Every move leads to the same mix of states, so guesses differ only in their scale."""
    model = fb.HMM([0.5, 0.5], [[0.45, 0.45], [0.05, 0.05]], end=[0.1, 0.9])
    with seams_every(4, crossing):
        check_all_verbs(model, np.random.default_rng(0).normal(size=(50, 2)))


@pytest.mark.parametrize("crossing", CROSSINGS)
@pytest.mark.parametrize("last_step", range(10, 15))
def test_a_chain_that_must_end_near_a_seam_is_impossible_from_the_next_step(crossing, last_step):
    model = fb.HMM([1, 0], [[0.5, 0.5], [0, 0]], end=[0, 1])
    logs = np.zeros((40, 2))
    logs[last_step, 0] = -np.inf
    with seams_every(4, crossing):
        check_all_verbs(model, logs)


@pytest.mark.parametrize("crossing", CROSSINGS)
def test_counts_added_up_in_few_shares_are_the_same(crossing):
    rng = np.random.default_rng(0)
    model, logs = random_model(rng, 20), rng.normal(size=(6000, 20))
    few = mock.patch.multiple(solving, _MOST_SUMS=1, _FEWEST_SHARES=2)
    with few, seams_every(40, crossing):
        check_all_verbs(model, logs)


def test_mending_sweeps_each_piece_a_bounded_number_of_times():
    """The pilot sees only the stretches with data, where this chain forgets at once."""
    states, steps = 16, 200_000
    model = fb.HMM(np.full(states, 1 / states), np.eye(states) * (1 - 1e-7 * states) + 1e-7)
    logs, rng = np.zeros((steps, states)), np.random.default_rng(0)
    for first in range(0, steps, steps // 4):
        logs[first : first + 4000, 1:] = -5
    logs[::5000] = rng.normal(size=(steps // 5000, states))
    with mock.patch.object(seams, "run_blocks", wraps=seams.run_blocks) as sweeps:
        total = model.log_likelihood(logs)
    counts = [len(call.args[3]) for call in sweeps.call_args_list if len(call.args) > 3]
    assert 0 < sum(counts) <= 5 * len(sweeps.call_args.args[1].firsts)
    with seams_every(5000, "relay"):
        assert_allclose(total, model.log_likelihood(logs), **LOGARITHM)
