"""From the same parameters and settings, the numbers are hmmlearn's."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from forback import estimators
from forback.estimators.hooks import HOOKS
from tests.estimators.models import KINDS, MIX, build, draw_parameters, spreads

peer = pytest.importorskip("hmmlearn.hmm")
pytestmark = pytest.mark.filterwarnings("ignore::forback.FitWarning")

each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(filter(None, kind)))
sizes = {"states": st.integers(1, 3), "columns": st.integers(1, 3), "seed": st.integers(0, 10**6)}
LENGTHS = [140, 1, 99]


def draw_rows(kind, states, columns, rng):
    truth = build(estimators, kind, draw_parameters(kind, states, columns, rng))
    return truth.sample(sum(LENGTHS), rng)[0]


def flat_priors(kind, columns):
    """Where hmmlearn's defaults are not."""
    if kind == ("GMMHMM", "spherical"):
        return {"covars_prior": -(columns + 2) / 2}
    return {"covars_prior": 0.0} if kind[0] == "GaussianHMM" else {}


def draw_priors(kind, parameters, rng, scalar):
    def draw(low, high, shape):
        return rng.uniform(low, high, None if scalar else shape)

    (name, form), priors = kind, {}
    for group in "startprob", "transmat", "weights", "emissionprob":
        if f"{group}_" in parameters and (name, group) != ("MultinomialHMM", "emissionprob"):
            priors[f"{group}_prior"] = draw(0.98, 4, parameters[f"{group}_"].shape)
    if name == "PoissonHMM":
        shape = parameters["lambdas_"].shape
        return priors | {"lambdas_prior": draw(1, 9, shape), "lambdas_weight": draw(1, 5, shape)}
    if form is None:
        return priors
    shape, scale = parameters["covars_"].shape, parameters["covars_"] / 2
    priors |= {"means_prior": draw(-2, 2, parameters["means_"].shape)}
    if name == "GaussianHMM":
        if form == "spherical":
            scale = spreads("diag", shape, parameters["means_"].shape[1], rng)
        priors |= {"means_weight": rng.uniform(0, 3), "covars_weight": rng.uniform(0, 8)}
        return priors | {"covars_prior": 0.01 if scalar else scale}
    priors["means_weight"] = draw(0, 3, parameters["weights_"].shape)
    if form in ("full", "tied"):
        return priors | {"covars_prior": scale, "covars_weight": draw(-2, 5, shape[:-2])}
    return priors | {"covars_prior": draw(-1, 3, shape), "covars_weight": draw(0.1, 2, shape)}


def assert_same_parameters(ours, theirs, names):
    for name in names:
        expected = getattr(theirs, name)
        if name == "covars_" and isinstance(ours, estimators.GaussianHMM):
            # After a fit, it repeats each spherical matrix for every feature.
            expected = expected[:: len(expected) // ours.n_components]
        assert_allclose(getattr(ours, name), expected, rtol=1e-8, atol=1e-11, strict=True)


@each_kind
@settings(max_examples=8)
@given(**sizes)
def test_inference(kind, states, columns, seed):
    rng = np.random.default_rng(seed)
    X, parameters = (f(kind, states, columns, rng) for f in (draw_rows, draw_parameters))
    ours, theirs = (build(module, kind, parameters) for module in (estimators, peer))
    assert ours.score(X, LENGTHS) == pytest.approx(theirs.score(X, LENGTHS), rel=1e-11)
    assert_allclose(ours.predict_proba(X, LENGTHS), theirs.predict_proba(X, LENGTHS), atol=1e-10)
    assert_allclose(ours.filter_proba(X)[9], theirs.predict_proba(X[:10])[9], atol=1e-10)
    assert_allclose(ours.get_stationary_distribution(), theirs.get_stationary_distribution())
    for algorithm in "viterbi", "map":
        (score, path), expected = (m.decode(X, LENGTHS, algorithm) for m in (ours, theirs))
        assert score == pytest.approx(expected[0], rel=1e-10)
        if kind[0] not in ("CategoricalHMM", "MultinomialHMM", "PoissonHMM"):  # their paths can tie
            assert_array_equal(path, expected[1])
    uncounted = (
        (states - 1) * (MIX - 1) if kind[0] == "GMMHMM" else 0
    )  # all but one state's weights
    assert ours.aic(X) == pytest.approx(theirs.aic(X) + 2 * uncounted, rel=1e-11)
    assert ours.bic(X) == pytest.approx(theirs.bic(X) + np.log(len(X)) * uncounted, rel=1e-11)
    assert ours.n_features == theirs.n_features
    assert_same_parameters(ours, theirs, parameters)


@each_kind
@pytest.mark.parametrize("priors", ["flat", "scalars", "arrays"])
@settings(max_examples=5)
@given(held=st.sets(st.sampled_from("stmcwel"), max_size=2), **sizes)
def test_each_step_of_a_fit(kind, priors, held, states, columns, seed):
    rng = np.random.default_rng(seed)
    X, parameters = (f(kind, states, columns, rng) for f in (draw_rows, draw_parameters))
    chosen = flat_priors(kind, columns)
    if kind[0] == "GaussianHMM" and "m" in held:
        held = held | {"c"}  # hmmlearn's variances go astray
    if priors != "flat":
        chosen = draw_priors(kind, parameters, rng, scalar=priors == "scalars")
    learnt = "".join(sorted({name[0] for name in parameters} - held))
    chosen |= {"params": learnt, "init_params": "", "tol": -np.inf}
    for n_iter in 1, 3:
        ours, theirs = (
            build(module, kind, parameters, n_iter=n_iter, **chosen).fit(X, LENGTHS)
            for module in (estimators, peer)
        )
        assert_same_parameters(ours, theirs, parameters)
        assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-10)


@each_kind
def test_a_tolerance_stops_the_fit_at_the_same_step(kind):
    rng = np.random.default_rng(0)
    X, parameters = (f(kind, 2, 2, rng) for f in (draw_rows, draw_parameters))
    chosen = {"covars_prior": 0.01} if kind[0] == "GaussianHMM" else {}
    ours, theirs = (
        build(module, kind, parameters, init_params="", n_iter=500, tol=0.01, **chosen).fit(X)
        for module in (estimators, peer)
    )
    assert ours.monitor_.converged
    assert ours.monitor_.iter == theirs.monitor_.iter < 500
    assert_same_parameters(ours, theirs, parameters)


@pytest.mark.parametrize("kind", KINDS[:8], ids="-".join)
def test_spreads_about_held_means_maximise_the_likelihood(kind):
    rng = np.random.default_rng(0)
    X, parameters = (f(kind, 2, 3, rng) for f in (draw_rows, draw_parameters))
    model = build(estimators, kind, parameters, init_params="", params="c", tol=1e-9).fit(X)
    best, spreads = model.score(X), model.covars_
    for factor in 0.999, 1.001:
        model.covars_ = spreads * factor
        assert model.score(X) < best


def test_a_prior_on_the_variances_takes_the_place_of_the_floor():
    X = np.repeat([0.0, 1.0, 0.0], 30)[:, None]
    kind = "GaussianHMM", "diag"
    parameters = draw_parameters(kind, 2, 1, np.random.default_rng(0))
    parameters["means_"] = np.array([[0.0], [1.0]])
    chosen = {"init_params": "", "covars_prior": 0.01, "n_iter": 20, "tol": -np.inf}
    ours, theirs = (build(m, kind, parameters, **chosen).fit(X) for m in (estimators, peer))
    assert ours.covars_.max() < 1e-3
    assert_same_parameters(ours, theirs, parameters)


@pytest.mark.parametrize("name", sorted({name for name, _ in KINDS}))
def test_the_interface_is_the_same_but_for_the_listed_defaults(name):
    ours, theirs = getattr(estimators, name), getattr(peer, name)
    for method in dir(theirs):
        if not method.startswith("_") and callable(getattr(theirs, method)):
            own, other = (inspect.signature(getattr(c, method)).parameters for c in (ours, theirs))
            assert list(own) == list(other)
    own, other = (inspect.signature(kind).parameters.values() for kind in (ours, theirs))
    assert [(p.name, p.kind) for p in own] == [(p.name, p.kind) for p in other]
    changed = {a.name for a, b in zip(own, other, strict=True) if a.default != b.default}
    assert changed <= {"n_iter", "tol", "min_covar", "covars_prior"}
    absent = set(dir(theirs)) - set(dir(ours)) - {"__slotnames__"}
    assert absent <= HOOKS
