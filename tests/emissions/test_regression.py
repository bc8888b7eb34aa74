"""Regression on regressors and lags, against SciPy and weighted least squares."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import forback as fb
from tests.battery import LOGARITHM, check_all_verbs, random_model
from tests.emissions.steps import stepped, weighted_fit

MOVES = [[0.95, 0.05], [0.1, 0.9]]
MIXED = fb.LinearRegression([1, -2], [[0.5, 0.3, -0.2], [-1, 0.8, 0.1]], [1, 3], lags=2)
AUTO = fb.LinearRegression([1, -2], [[0.5, 0.2], [-0.4, 0.1]], [0.25, 1], lags=2)


def lagged(x, lengths, lags):
    steps = np.concatenate([np.arange(length) for length in lengths])
    past = (np.where(steps >= lag, np.roll(x[:, 0], lag), np.nan) for lag in range(1, lags + 1))
    return np.column_stack([x, *past])


def laws(family, rows):
    return stats.norm(family.intercepts + rows[:, 1:] @ family.slopes.T, family.variances**0.5)


def problem(rows=200, noise=1.0):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(rows, 2)) @ [[1, 0.5], [0, 1]] + [2, -1]
    y = 3 + z @ [2, -1] + noise * rng.normal(size=rows)
    return np.column_stack([y, z]), rng.dirichlet([1, 1], rows)


def least_squares(design, y, weights):
    best = np.linalg.lstsq(design * weights[:, None] ** 0.5, y * weights**0.5)[0]
    return best, np.average((y - design @ best) ** 2, weights=weights)


@pytest.mark.parametrize("lengths", [[1], [2], [40], [1, 9, 4, 2, 1, 1] * 5])
def test_every_verb_agrees_with_scipys_densities(lengths):
    rng = np.random.default_rng(1)
    x = np.where(rng.random((sum(lengths), 2)) < 0.1, np.nan, rng.normal(size=(sum(lengths), 2)))
    rows = lagged(x, lengths, 2)
    logs = np.nan_to_num(laws(MIXED, rows).logpdf(rows[:, :1]))
    check_all_verbs(random_model(rng, 2, pickle.loads(pickle.dumps(MIXED))), x, lengths, logs)
    assert_allclose(MIXED.cdf_of_encoded(rows)[:, 0], laws(MIXED, rows).cdf(rows[:, :1]))


def test_lags_follow_interleaved_sequences():
    model, x = fb.HMM([0.5, 0.5], MOVES, AUTO), np.arange(12.0) % 5
    found = model.log_likelihood(x, by=np.arange(12) % 2)
    assert_allclose(found, model.log_likelihood([x[::2], x[1::2]]), **LOGARITHM)


def test_extreme_values_never_give_nan():
    family = fb.LinearRegression([0], [[10, -10]], [1])
    assert family.log_likelihoods(np.array([[0, 1e308, 1e308]])) == -np.inf
    with pytest.raises(ValueError, match="-inf at row 1, column 0, but a response"):
        fb.HMM([1, 0], MOVES, MIXED).smooth(np.array([[0, 1], [-np.inf, np.nan], [0, 0]]))


@pytest.mark.parametrize("frozen", [(), ("intercepts",), ("slopes",), ("intercepts", "slopes")])
def test_a_step_is_weighted_least_squares_on_what_is_free(frozen):
    x, weights = problem()
    x[[7, 20], [0, 2]] = np.nan
    family = fb.LinearRegression([1, -2], [[0.5, 0.3, -0.2], [-1, 0.8, 0.1]], [1, 3], lags=1)
    new, rows = stepped(family, x, weights, frozen=frozen), lagged(x, [len(x)], 1)
    whole = ~np.isnan(rows).any(axis=1)
    y, design = rows[whole, 0], np.column_stack([np.ones(whole.sum()), rows[whole, 1:]])
    free = np.repeat(["intercepts" not in frozen, "slopes" not in frozen], [1, 3])
    for k, line in enumerate(np.column_stack([family.intercepts, family.slopes])):
        rest = y - design[:, ~free] @ line[~free]
        line[free], variance = least_squares(design[:, free], rest, weights[whole, k])
        assert_allclose([new.intercepts[k], *new.slopes[k]], line, rtol=1e-9)
        assert_allclose(new.variances[k], variance, rtol=1e-9)


def test_a_tied_variance_is_pooled_and_an_empty_state_keeps_its_line():
    x, weights = problem()
    free, tied = (fb.LinearRegression.template(x, 2, covariance=form) for form in ("diag", "tied"))
    pooled = stepped(free, x, weights).variances @ weights.mean(axis=0)
    assert_allclose(stepped(tied, x, weights).variances, [pooled] * 2)
    alone = stepped(tied, x, weights * [1, 0])
    assert (alone.intercepts[1], *alone.slopes[1]) == (tied.intercepts[1], 0, 0)
    assert_allclose(alone.variances, stepped(free, x, weights).variances[0])
    assert MIXED.reformed("tied").variances.tolist() == [2, 2]


@pytest.mark.parametrize("offsets", [0, [1e9, 0, 0], [0, 1e9, -1e9], 1e9])
@pytest.mark.parametrize("units", [1, [1e-6, 1e6, 1e-12]])
def test_a_step_follows_units_and_offsets(units, offsets):
    (x, weights), units = problem(), np.ones(3) * units
    family = fb.LinearRegression.template(x, 2, lags=1)
    moved = (x + offsets) * units
    found = stepped(fb.LinearRegression.template(moved, 2, lags=1).rebuilt(), moved, weights)
    expected = stepped(family, x, weights)
    assert_allclose(found.slopes * np.roll(units, -1) / units[0], expected.slopes, atol=1e-6)
    assert_allclose(found.variances / units[0] ** 2, expected.variances, rtol=1e-6)


@pytest.mark.parametrize("noise", [1e-5, 1e-9, 0])
def test_a_near_perfect_fit_keeps_its_digits(noise):
    x, weights = problem(noise=noise)
    path = [stepped(fb.LinearRegression.template(x, 2), x, weights, steps) for steps in range(5)]
    assert (np.diff([weighted_fit(each, x, weights) for each in path]) > -1e-3).all()
    unit = stepped(path[0], *problem()).variances
    assert_allclose(path[-1].variances, unit * noise**2, rtol=1e-4, atol=0 if noise else 1e-18)


@pytest.mark.parametrize("frozen", [(), ("intercepts",)])
def test_collinear_and_constant_regressors_change_nothing(frozen):
    x, weights = problem()
    padded = np.column_stack([x, 3 * x[:, 1] - x[:, 2], np.full(len(x), 0.1), np.zeros(len(x))])
    best = weighted_fit(stepped(fb.LinearRegression.template(x, 2), x, weights), x, weights)
    for steps in 1, 20:
        family = stepped(fb.LinearRegression.template(padded, 2), padded, weights, steps, frozen)
        assert_allclose(weighted_fit(family, padded, weights), best, rtol=1e-9)
        assert np.abs(family.slopes).max() < 100


def test_an_autoregression_is_simulated_afresh_in_each_sequence():
    lengths = [30] * 300
    y, states = fb.HMM([1, 0], MOVES, AUTO).sample(lengths=lengths, seed=0)
    rows = lagged(y[:, None], lengths, 2)
    levels = np.choose(states, laws(AUTO, rows).cdf(y[:, None]).T)
    assert stats.kstest(levels[~np.isnan(levels)], "uniform").pvalue > 0.01
    assert abs(np.corrcoef(y[29:-1:30], y[30::30])[0, 1]) < 0.15
    assert_allclose(y[::30].mean(), 1 / 0.3, atol=0.1)


def test_what_cannot_be_exact_is_refused():
    forecast = fb.HMM([1, 0], MOVES, AUTO).forecast([1.0, 2, 3], 2)
    assert_array_equal(forecast.probs.shape, (2, 2))
    for ask in forecast.mean, lambda: forecast.quantile(0.5):
        with pytest.raises(ValueError, match="only the states can be forecast"):
            ask()
    with pytest.raises(ValueError, match="does not describe its regressors"):
        fb.HMM([1, 0], MOVES, MIXED).sample(5)
    with pytest.raises(ValueError, match="explode"):
        fb.HMM([1], [[1]], fb.LinearRegression([0], [2], [1], lags=1)).sample(2000, seed=0)


def test_slopes_print_under_their_names():
    heading = repr(fb.HMM([1, 0], MOVES, MIXED, columns=["y", "rain"])).splitlines()[-3]
    assert " ".join(heading.split()) == "intercept slope rain lag 1 lag 2 sd"
    assert repr(MIXED).endswith("variances=[1, 3], lags=2)")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lags": 4}, r"slopes has shape \(2, 3\), but must have shape \(2, regressors \+ 4 lags"),
        ({"lags": 1.5}, "lags must be a whole number"),
        ({"slopes": 1}, r"slopes has shape \(\)"),
        ({"variances": [1, 0]}, r"variances\[1\] is 0"),
        ({"covariance": "shared"}, "covariance must be"),
    ],
)
def test_bad_parameters_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        fb.LinearRegression(**MIXED.parameters | change)


def checked_fit(x, states=2, **options):
    fit = fb.fit(x, states, "regression", **options)
    assert np.diff(fit.history).min(initial=0) > -1e-8
    assert_allclose(fit.model.log_likelihood(x, lengths=options.get("lengths")), fit.log_likelihood)
    return fit


def crossing(rows=400):
    """Regimes that differ only in slope."""
    rng = np.random.default_rng(0)
    states, z = fb.HMM([0.5, 0.5], MOVES).sample(rows, rng)[1], rng.normal(size=rows)
    return np.column_stack([(2 * states - 1) * z + 0.3 * rng.normal(size=rows), z])


def test_fit_recovers_an_autoregression():
    y, _ = fb.HMM([1, 0], MOVES, AUTO).sample(lengths=[100] * 40, seed=0)
    found = checked_fit(y, lags=2, lengths=[100] * 40).model.emissions
    for name, values in AUTO.parameters.items():
        assert_allclose(found.parameters[name][::-1], values, atol=0.08)


def test_fit_finds_regimes_that_differ_only_in_slope():
    frame = pd.DataFrame(crossing(), columns=["y", "z"])[["z", "y"]]
    frame.loc[::10, "z"] = np.nan
    fit = checked_fit(frame, regressors=["z"])
    assert_allclose(np.sort(fit.model.emissions.slopes.ravel()), [-1, 1], atol=0.06)
    assert "slope z" in str(fit.summary())


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_fit_ignores_units_and_offsets(unit, offset):
    y, _ = fb.HMM([1, 0], MOVES, AUTO).sample(400, seed=0)
    other = y * unit + offset
    plain, moved = checked_fit(y, lags=2), checked_fit(other, lags=2)
    assert_array_equal(moved.model.viterbi(other).states, plain.model.viterbi(y).states)
    assert_allclose(moved.log_likelihood + 398 * np.log(unit), plain.log_likelihood, atol=1e-3)
    tied = fb.HMM([0.5, 0.5], MOVES, moved.model.emissions.reformed("tied").rebuilt())
    refitted = fb.fit(other, init=tied, covariance="diag")
    assert_allclose(refitted.log_likelihood, moved.log_likelihood, atol=1e-3)


def test_fit_ignores_constant_and_collinear_regressors_and_the_type_of_number():
    x = np.round(20_000 + 100 * crossing())
    others = [np.column_stack([x, np.full(400, 3.0), 2 * x[:, 1]]), x.astype("i2"), x.astype("f4")]
    totals = [checked_fit(other).log_likelihood for other in others]
    assert_allclose(totals, checked_fit(x).log_likelihood, atol=1e-3)


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_fit_survives_outliers_repeats_and_few_rows():
    x = crossing()
    checked_fit(np.vstack([x, [1e4, 0]]), 3)
    checked_fit(x[:200], lengths=[1] * 200)
    two_values = checked_fit(5.0 * (x[:, 0] > 0), 4, lags=1).model.emissions
    assert 1e-3 < two_values.variances.min() < 25
    assert fb.fit(np.random.default_rng(0).normal(size=(8, 12)), 2, "regression").log_likelihood > 0


def test_fit_needs_something_to_regress_on():
    with pytest.raises(ValueError, match="regressors beside its response, or lags=1"):
        fb.fit(crossing()[:, 0], 2, "regression")


def test_the_federal_funds_rate_has_the_published_slopes(data):
    rate = pd.read_csv(data / "fedfunds.csv")["fedfunds"]
    fit = checked_fit(rate, lags=1, covariance="tied", start="stationary")
    assert fit.log_likelihood == pytest.approx(-264.71069, abs=1e-3)
    assert_allclose(fit.model.emissions.slopes[:, 0], [0.7631, 1.0612], atol=2e-4)
