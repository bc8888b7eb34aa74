"""Data that the tests of `fit` share, and what must hold for any fit."""

import numpy as np
from numpy.testing import assert_allclose

import forback as fb

TRUTH = fb.HMM([0.5, 0.5], [[0.95, 0.05], [0.08, 0.92]], fb.Gaussian([0, 4], [1, 1]))
X, STATES = TRUTH.sample(400, seed=0)


def checked(x, *arguments, **options):
    fit = fb.fit(x, *arguments, **options)
    given = {name: options[name] for name in options.keys() & {"lengths", "by", "covariates"}}
    assert_allclose(fit.model.log_likelihood(x, **given), fit.log_likelihood, rtol=1e-9, atol=1e-9)
    assert (np.diff(fit.history) >= -1e-8).all()
    return fit
