"""Transitions that depend on covariates, against a matrix written out for each step."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import forback as fb
from forback.engine.derivatives import Derivatives
from forback.engine.expectations import expect
from forback.engine.solving import Solver
from tests.battery import LOGARITHM, PROBABILITY

START, RATES = [0.2, 0.5, 0.3], fb.Poisson([1, 4, 9])
INTERCEPTS = np.array([[0, -1, -np.inf], [-2, 0, -1], [0.5, -3, 0]])
SLOPES = np.random.default_rng(0).normal(size=(3, 3, 2))
LOGIT = fb.LogitTransitions(INTERCEPTS, SLOPES, ["heat", "wind"])
MODEL = fb.HMM(START, LOGIT, RATES)


def written_out(z, slopes=SLOPES):
    moves = softmax(INTERCEPTS + np.einsum("ijc,tc->tij", slopes, z[1:]), axis=2)
    return fb.HMM(START, moves, RATES)


def observe(rows):
    rng = np.random.default_rng(rows)
    return rng.poisson(4, rows), rng.normal(size=(rows, 2))


@pytest.mark.parametrize("lengths", [[1], [2], [1, 1], [25], [1, 9, 4, 2] * 6, [20_000]])
def test_the_covariates_of_a_row_drive_the_move_into_it(lengths):
    x, z = observe(sum(lengths))
    plain, model = written_out(z), pickle.loads(pickle.dumps(MODEL))
    z[np.cumsum(lengths) - lengths] = np.nan
    for verb, field in [("filter", "probs"), ("smooth", "probs"), ("viterbi", "log_probs")]:
        found = getattr(getattr(model, verb)(x, lengths=lengths, covariates=z), field)
        assert_allclose(found, getattr(getattr(plain, verb)(x, lengths=lengths), field), atol=1e-9)
    for verb in "log_likelihood", "expected_transitions", "pseudo_residuals":
        found = getattr(model, verb)(x, lengths=lengths, covariates=z)
        assert_allclose(found, getattr(plain, verb)(x, lengths=lengths), **LOGARITHM)
    drawn = model.sample(lengths=lengths, seed=0, covariates=z)
    assert_array_equal(drawn, plain.sample(lengths=lengths, seed=0))


@pytest.mark.parametrize("library", [pd, pl])
def test_covariates_come_from_frames_arrays_or_lists(library):
    (x, z), keys = observe(12), np.arange(12) % 2
    expected = sum(written_out(z[k::2]).log_likelihood(x[k::2]) for k in range(2))
    columns = {"wind": z[:, 1], "count": x, "heat": z[:, 0]}
    frame, bare = library.DataFrame(columns | {"id": keys}), library.DataFrame(columns)
    unnamed = fb.HMM(START, fb.LogitTransitions(INTERCEPTS, SLOPES), RATES)
    found = [
        MODEL.log_likelihood(frame, by="id"),
        MODEL.log_likelihood(frame, by="id", covariates=["heat", "wind"]),
        unnamed.log_likelihood(frame, by="id", covariates=["heat", "wind"]),
        MODEL.log_likelihood([bare[::2], bare[1::2]]),
        MODEL.log_likelihood(x, by=keys, covariates=frame),
        MODEL.log_likelihood(x, by=keys, covariates=z),
        MODEL.log_likelihood(x, by=keys, covariates=z.tolist()),
        MODEL.log_likelihood([x[::2], x[1::2]], covariates=[z[::2], z[1::2]]),
    ]
    assert_allclose(found, expected, **LOGARITHM)


@pytest.mark.parametrize(("rows", "steps"), [(1, 1), (1, 3), (2, 1), (9, 4)])
@pytest.mark.parametrize("count", [1, 2])
def test_a_forecast_follows_the_future_covariates(count, rows, steps):
    x, z = observe(rows + steps)
    x, z, slopes = x[:rows], z[:, :count], SLOPES[..., :count]
    model = fb.HMM(START, fb.LogitTransitions(INTERCEPTS, slopes.squeeze()), RATES)
    given = z[:, 0] if count == 1 else z
    found = model.forecast(x, steps, covariates=given[:rows], future=given[rows:].tolist())
    expected = written_out(z, slopes).filter(np.append(x, [np.nan] * steps)).probs[rows:]
    assert_allclose(found.probs, expected, **PROBABILITY)


@pytest.mark.parametrize("odds", [-300, -720, -2000])
def test_a_move_too_unlikely_for_a_double_still_counts(odds):
    model = fb.HMM([1, 0], fb.LogitTransitions([[0, 0], [0, 0]], [[0, 1], [0, 0]]))
    logs, z = np.array([[0, -np.inf], [-np.inf, 0]]), [0, odds]
    assert_allclose(model.log_likelihood(logs, covariates=z), odds, **LOGARITHM)
    for beam in None, np.inf:
        assert_allclose(model.viterbi(logs, covariates=z, beam=beam).log_prob, odds, **LOGARITHM)
    assert model.sample_paths(logs, 3, seed=0, covariates=z).tolist() == [[0, 1]] * 3
    assert model.sample(2, seed=0, covariates=z)[1].tolist() == [0, 0]
    assert_allclose(model.transitions.at(odds)[0], [1, np.exp(odds)], rtol=1e-9)
    for lag, size in (0, 2), (0, 1), (1, 2), (1, 1), (3, 1):
        stream, rows = model.stream(lag), []
        for t in range(0, 2, size):
            rows.append(stream.update(logs[t : t + size], covariates=z[t : t + size]))
            stream = model.stream(resume=stream.snapshot())
        assert_allclose(np.concatenate([*rows, stream.flush()]), np.eye(2), atol=1e-9)
        assert_allclose(stream.log_likelihood, odds, **LOGARITHM)


@pytest.mark.parametrize("lengths", [[70], [1, 40, 4, 2] * 6])
def test_the_sums_for_training_are_those_of_the_pairs(lengths):
    x, z = observe(sum(lengths))
    centres, scales = np.array([0.3, -1]), np.array([2, 0.5])
    derivatives, query = Derivatives(3, centres, scales), MODEL._reader.query(x, lengths, None, z)
    sums = expect(Solver(query.problem, both_ways=True), lambda *_: None, 0, derivatives).moves
    moves, twins = derivatives.unpacked(sums)
    pairs = MODEL.expected_transitions(x, lengths=lengths, covariates=z, per_step=True)
    design, probs = np.c_[np.ones(len(pairs)), (z[1:] - centres) / scales], LOGIT.at(z[1:])
    assert_allclose(moves, np.einsum("tij,ta->ija", pairs, design), atol=1e-9)
    parts = pairs.sum(axis=2), probs, probs, design, design
    assert_allclose(twins, np.einsum("ti,tij,tik,ta,tb->ijkab", *parts), atol=1e-9)


def test_matrices_stay_valid_at_any_covariates():
    matrices = LOGIT.at([[0, 0], [1e4, -1e4], [1e300, 1e300]])
    assert_allclose(matrices.sum(axis=2), 1)
    assert not matrices[:, 0, 2].any()
    assert_allclose(LOGIT.at([0, 0]), softmax(INTERCEPTS, axis=1))
    assert "transitions on 'heat', 'wind'" in repr(MODEL)


X, Z = observe(4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.smooth(X), "pass them as covariates=..., or as the columns 'heat'"),
        (lambda: MODEL.smooth(pd.DataFrame({"n": X, "heat": X})), "no column 'wind'"),
        (lambda: MODEL.smooth(X, covariates=Z[:3]), "covariates has 3 rows, but x has 4"),
        (lambda: MODEL.smooth(X, covariates=Z[:, 0]), r"covariates has shape \(4,\)"),
        (lambda: MODEL.smooth(X, covariates=Z * [1, np.nan]), "nan at row 1, column 'wind'"),
        (lambda: MODEL.smooth([X[:1], X[1:]], covariates=[Z[:3], Z[3:]]), r"covariates\[0\] has 3"),
        (lambda: MODEL.forecast(X, 2, covariates=Z), "future="),
        (lambda: MODEL.forecast(X, 2, covariates=Z, future=Z), "future has 4 rows, but steps is 2"),
        (lambda: MODEL.sample(4), "pass them as covariates="),
        (lambda: MODEL.dwell_times(), "need a fixed matrix"),
        (lambda: LOGIT.at([1.7e308, 1.7e308]), "overflow"),
        (lambda: fb.HMM(START, np.eye(3), RATES).smooth(X, covariates=Z), "depend on none"),
        (lambda: fb.HMM("stationary", LOGIT, RATES), "never stationary"),
        (lambda: fb.HMM(START, LOGIT, RATES, end=[0.1] * 3), "end cannot be combined"),
        (lambda: fb.LogitTransitions(INTERCEPTS - np.inf, SLOPES), "is all -inf"),
        (lambda: fb.LogitTransitions(INTERCEPTS, SLOPES[:2]), "slopes has shape"),
        (lambda: fb.LogitTransitions(INTERCEPTS, SLOPES, "heat"), "has 1 name,"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
