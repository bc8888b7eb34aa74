"""Pruning, against exact inference on the states that it keeps."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from tests.battery import LOGARITHM, PROBABILITY, problems, random_model
from tests.oracles import path_score


@given(problems(states=9, steps=40, sequences=3))
def test_an_endless_beam_is_exact(problem):
    model, logs, lengths = problem
    if model.log_likelihood(logs, lengths=lengths) == -np.inf:
        with pytest.raises(fb.ImpossibleSequenceError):
            model.viterbi(logs, lengths=lengths, beam=np.inf)
        return
    for verb, name in (model.smooth, "probs"), (model.viterbi, "log_probs"):
        found, expected = verb(logs, lengths=lengths, beam=np.inf), verb(logs, lengths=lengths)
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-10, atol=1e-9)
        assert not found.pruning.discarded.any()


@pytest.mark.parametrize("best_path", [False, True])
@pytest.mark.parametrize("family", ["logs", "gaussian", "categorical"])
def test_it_reports_what_it_drops_and_is_exact_on_the_rest(best_path, family):
    rng = np.random.default_rng(0)
    symbols = fb.Categorical(rng.dirichlet(np.ones(6), 30))
    emissions = symbols if family == "categorical" else fb.Gaussian(np.arange(30), [9] * 30)
    model = random_model(rng, 30, emissions, zeros=0.7)
    x = model.sample(3000, seed=0)[0].astype(float)
    x[::17] = np.nan
    logs, plain = emissions.log_likelihoods(x), fb.HMM(model.start, model.transitions)
    model, x = (plain, logs.copy()) if family == "logs" else (model, x)
    weights, shares, counts = model.start, [], []
    for row in logs:
        weights = weights * np.exp(row)
        dropped = weights < weights.max() * np.exp(-3)
        shares.append(weights[dropped].sum() / weights.sum())
        counts.append((~dropped).sum())
        row[dropped] = -np.inf
        weights = (weights * ~dropped / weights.sum())[:, None] * model.transitions
        weights = weights.max(axis=0) if best_path else weights.sum(axis=0)

    found = (model.viterbi if best_path else model.smooth)(x, beam=3)
    assert_allclose(found.pruning.discarded, shares, **PROBABILITY)
    assert_array_equal(found.pruning.kept, counts)
    assert "The beam kept" in repr(found)
    if best_path:
        score = path_score(model.start, model.transitions, None, logs, found.states)
        assert_allclose([score, found.log_prob], plain.viterbi(logs).log_prob, **LOGARITHM)
    else:
        assert_allclose(found.probs, plain.smooth(logs).probs, **PROBABILITY)
        assert_allclose(found.log_likelihood, plain.log_likelihood(logs), **LOGARITHM)


def test_a_beam_that_loses_every_path_says_so():
    with pytest.raises(ValueError, match="widen it"):
        fb.HMM([0.5, 0.5], np.eye(2)).viterbi(np.array([[0, -9], [-np.inf, 0]]), beam=5)


@pytest.mark.parametrize(
    ("x", "beam", "message"),
    [([1, 2], -1, "beam must"), ([1, 2], "wide", "beam must"), ([1, 2.5], 4, "row 1")],
)
def test_bad_input_is_named(x, beam, message):
    with pytest.raises(ValueError, match=message):
        fb.HMM([0.5, 0.5], np.eye(2), fb.Poisson([1, 2])).smooth(x, beam=beam)
