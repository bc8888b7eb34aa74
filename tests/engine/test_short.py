"""A short sequence skips the planning, and must come out as if it had not."""

import gc
import weakref

import numpy as np
from hypothesis import given
from numpy.testing import assert_array_equal

import forback as fb
from tests.battery import planned, problems


def answers(model, x):
    if (total := model.log_likelihood(x)) == -np.inf:
        return [total]
    path = model.viterbi(x)
    return [total, model.filter(x).probs, model.smooth(x).probs, path.states, path.log_prob]


@given(problems(states=12, steps=60, sequences=1))
def test_it_gives_the_same_bits_whatever_came_before(problem):
    model, logs, _ = problem
    found = answers(model, logs)
    with planned():
        for own, usual in zip(found, answers(model, logs), strict=True):
            assert_array_equal(own, usual)


def test_results_are_the_callers_own_and_no_model_is_kept_alive():
    model = fb.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], fb.Gaussian([0, 2], [1, 1]))
    first, chain = model.smooth([0.1, 2.2]), weakref.ref(model._reader.chain)
    kept = first.probs.copy(), first.log_likelihood
    model.smooth([5.0, -1.0])
    assert_array_equal(first.probs, kept[0])
    assert first.log_likelihood == kept[1]
    del model
    gc.collect()
    assert chain() is None
