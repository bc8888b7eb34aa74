"""What the estimators cost beside the native calls that they wrap."""

import itertools
import math
import warnings
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

import forback as fb
from benchmarks import workloads
from benchmarks.timing import in_turns
from forback import estimators

STATES = 3, 16
_COLUMNS, _TRIALS = 4, 20
_ROUNDS, _MANY = 4, 7


def report(counts, shapes, rows=None):
    verbs = "score", "predict_proba", "predict", "EM step"
    print(f"\n{'estimators, native ms and ratio':<34}", *(f"{verb:>15}" for verb in verbs))
    ratios = []
    for states, shape in itertools.product(counts or STATES, shapes):
        for name, (family, door) in _pairs(states).items():
            work = workloads.drawn(family, shape, rows or min(1_000_000, 4_000_000 // states))
            with warnings.catch_warnings(action="ignore"):
                times = _times(work, door)
            ratios += [ours / native for ours, native in times]
            cells = (f"{native * 1e3:9.1f}{ours / native:5.2f}x" for ours, native in times)
            print(f"K={states:<4} {name:<20} {shape:<6}", *cells, flush=True)
    print(f"most {max(ratios):.2f}x, geometric mean {math.exp(np.log(ratios).mean()):.2f}x")


def _times(work, door):
    """For each verb, the estimator's time and the native one."""
    model, X, lengths = work.model, work.x.reshape(len(work.x), -1), work.lengths

    def assigned(steps):
        estimator = door(init_params="", n_iter=steps, tol=0)
        estimator.startprob_, estimator.transmat_ = model.start, model.transitions
        return estimator

    def timed(ours, native):
        assert_allclose(ours(), native(), rtol=1e-8, atol=1e-12)
        return np.array(in_turns([ours, native], _ROUNDS))

    def fits(steps):
        settings = {"lengths": lengths, "init": model, "max_iter": steps, "tol": 0}
        ours, native = partial(assigned, steps), partial(fb.fit, X, **settings)
        # A mixture's second step differs by design, so only the chain's first one is compared.
        assert_allclose(assigned(1).fit(X, lengths).transmat_, native(max_iter=1).model.transitions)
        return np.array(in_turns([lambda: ours().fit(X, lengths), native], _ROUNDS))

    estimator = assigned(0)
    return [
        timed(
            lambda: estimator.score(X, lengths), lambda: model.log_likelihood(X, lengths=lengths)
        ),
        timed(
            lambda: estimator.predict_proba(X, lengths),
            lambda: model.smooth(X, lengths=lengths).probs,
        ),
        timed(
            lambda: estimator.predict(X, lengths), lambda: model.viterbi(X, lengths=lengths).states
        ),
        (fits(_MANY) - fits(1)) / (_MANY - 1),  # which leaves out the reading and the diagnosis
    ]


def _pairs(states):
    """Each family, and what makes an estimator with the same emissions."""
    rng = np.random.default_rng(states)
    means, variances = rng.normal(size=(2, states, 2, _COLUMNS))
    variances, weights = np.exp(variances / 5), rng.dirichlet([8, 8], states)
    centres, matrices = means[:, 0], variances[:, 0, None] * np.eye(_COLUMNS) + 0.2
    symbols, shares = (rng.dirichlet(np.ones(n), states) for n in (workloads.SYMBOLS, _COLUMNS))
    rates = np.exp(1 + centres)

    def door(kind, *arguments, **attributes):
        def make(**settings):
            estimator = kind(states, *arguments, **settings)
            for name, values in attributes.items():
                setattr(estimator, name, values)
            return estimator

        return make

    return {
        "gaussian": (
            fb.Gaussian(centres[:, 0], variances[:, 0, 0]),
            door(estimators.GaussianHMM, means_=centres[:, :1], covars_=variances[:, 0, :1]),
        ),
        "gaussian, full": (
            fb.Gaussian(centres, covariances=matrices),
            door(estimators.GaussianHMM, "full", means_=centres, covars_=matrices),
        ),
        "mixture": (
            fb.GaussianMixture(weights, means, variances),
            door(estimators.GMMHMM, 2, weights_=weights, means_=means, covars_=variances),
        ),
        "categorical": (
            fb.Categorical(symbols),
            door(estimators.CategoricalHMM, emissionprob_=symbols),
        ),
        "multinomial": (
            fb.Multinomial(shares, _TRIALS),
            door(estimators.MultinomialHMM, _TRIALS, emissionprob_=shares),
        ),
        "poisson": (fb.Poisson(rates), door(estimators.PoissonHMM, lambdas_=rates)),
    }
