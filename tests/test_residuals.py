"""Pseudo-residuals and dwell times, against their definitions."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import forback as fb
from forback import residuals
from tests.battery import random_model
from tests.oracles.log_space import forward_backward

MEANS, PROBS = np.array([1.0, 4, 9]), np.array([[0.5, 0.5, 0], [0.1, 0.6, 0.3], [0.2, 0.1, 0.7]])
FAMILIES = {  # each with the middle of its cdf's jump at x
    "gaussian": (fb.Gaussian(MEANS, MEANS), lambda x: stats.norm.cdf(x, MEANS, MEANS**0.5)),
    "poisson": (
        fb.Poisson(MEANS),
        lambda x: stats.poisson.cdf(x, MEANS) - stats.poisson.pmf(x, MEANS) / 2,
    ),
    "categorical": (fb.Categorical(PROBS), lambda x: (PROBS.cumsum(1) - PROBS / 2)[:, int(x)]),
}


def by_definition(model, x, cdf, given):
    """Hide each observation in turn, and weigh the states by what is left."""
    found = np.full(len(x), np.nan)
    for t in np.flatnonzero(~np.isnan(x)):
        logs = model.emissions.log_likelihoods(x)
        logs[t] = 0
        answer = forward_backward(model.start, model.transitions, model.end, logs)
        weights = answer.filtered if given == "past" else answer.smoothed
        found[t] = stats.norm.ppf(weights[t] @ cdf(x[t]))
    return found


@pytest.mark.parametrize("given", ["past", "all"])
@pytest.mark.parametrize("kind", [{}, {"ends": True}, {"zeros": 0.4}, {"steps": 12}], ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_residuals_are_normal_quantiles_of_the_predictive_cdf(name, kind, given):
    (family, cdf), lengths = FAMILIES[name], [12] if "steps" in kind else [1, 7, 4]
    model = random_model(np.random.default_rng(1), 3, family, **kind)
    x = model.sample(lengths=lengths, seed=0)[0].astype(float)
    x[3] = np.nan
    parts = np.split(x, np.cumsum(lengths)[:-1])
    expected = np.concatenate([by_definition(model, part, cdf, given) for part in parts])
    assert_allclose(model.pseudo_residuals(x, lengths=lengths, given=given), expected, atol=1e-9)
    with mock.patch.object(residuals, "_VALUES_AT_ONCE", 12):  # as for long input
        assert_allclose(
            model.pseudo_residuals(x, lengths=lengths, given=given), expected, atol=1e-9
        )


@pytest.mark.parametrize("shares_trials", [False, True])
def test_counts_that_recur_in_several_columns_keep_their_own_cdfs(shares_trials):
    rng = np.random.default_rng(0)
    probs = rng.dirichlet(np.ones(4), 2)
    family = fb.Multinomial(probs) if shares_trials else fb.Poisson(9 * probs)
    x = rng.poisson(1.5, (300, 4)).astype(float)
    x[rng.random(x.shape) < 0.05] = np.nan
    if shares_trials:
        seen = (~np.isnan(x) @ probs.T)[:, None]
        law = stats.binom(np.nansum(x, axis=1)[:, None, None], probs.T / seen)
    else:
        law = stats.poisson(9 * probs.T)
    assert_allclose(family.cdf_of_encoded(x), law.cdf(x[:, :, None]), atol=1e-12)


def test_residuals_of_the_true_model_are_independent_and_standard():
    model = random_model(np.random.default_rng(2), 3, FAMILIES["gaussian"][0])
    residuals = model.pseudo_residuals(model.sample(40_000, seed=0)[0])
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert abs(np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) < 0.02


def test_residuals_keep_the_callers_order_and_stay_finite():
    model, x = fb.HMM([1], [[1]], fb.Gaussian([0], [1])), np.array([0.5, -1, 1e3, 2, -1e3])
    residuals = model.pseudo_residuals(x, by=[0, 1, 0, 1, 0])
    assert_allclose(residuals, np.clip(x, -8.21, 8.21), atol=1e-3)


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match="no emissions"):
        fb.HMM([1], [[1]]).pseudo_residuals(np.zeros((2, 1)))
    with pytest.raises(ValueError, match='"past" or "all"'):
        fb.HMM([1], [[1]], fb.Poisson([1])).pseudo_residuals([1], given="future")


def test_dwell_times_are_the_mean_lengths_of_visits():
    moves = [[0.8, 0.1, 0], [0, 1, 1e-20], [0, 0, 1]]
    assert_allclose(fb.HMM([1, 0, 0], moves, end=[0.1, 0, 0]).dwell_times(), [5, 1e20, np.inf])
    model = fb.HMM([1, 0], [[0.9, 0.1], [0.4, 0.6]])
    states = model.sample(100_000, seed=0)[1]
    visits = np.bincount(states[np.diff(states, prepend=-1) != 0])
    assert_allclose(model.dwell_times(), np.bincount(states) / visits, rtol=0.03)
