"""What a fit reports, and the choice among fits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from tests.learning.samples import X, checked

FIT = fb.fit(X, 2)


def test_one_state_has_the_textbook_errors_and_intervals():
    fit, sd = checked(X, 1), X.std()
    assert_allclose(fit.standard_errors()["means"], sd / 20, rtol=1e-3)
    assert_allclose(fit.standard_errors()["sds"], sd / 800**0.5, rtol=1e-3)
    lower, upper = fit.intervals(0.9)["means"]
    assert_allclose([*lower, *upper], X.mean() + np.array([-1, 1]) * 1.64485 * sd / 20, rtol=1e-3)


def test_intervals_stay_in_range_and_hold_the_estimate():
    (lower, upper), moves = FIT.intervals()["transitions"], FIT.model.transitions
    assert ((lower > 0) & (lower < moves) & (moves < upper) & (upper < 1)).all()
    assert np.isnan(FIT.standard_errors()["start"]).all()  # one sequence puts it at an edge


@pytest.mark.parametrize(
    ("covariance", "spreads"), [("full", 12), ("diag", 6), ("spherical", 2), ("tied", 6)]
)
def test_criteria_count_only_free_parameters(covariance, spreads):
    x = X[:, None] + np.random.default_rng(0).standard_normal((400, 3))
    x[:10] = np.nan
    fit, count = checked(x, 2, covariance=covariance), 1 + 2 + 6 + spreads
    assert fit.aic == pytest.approx(2 * count - 2 * fit.log_likelihood)
    assert fit.bic == pytest.approx(np.log(390) * count - 2 * fit.log_likelihood)


def test_select_finds_the_true_count():
    chosen = fb.select(X, range(1, 4))
    assert chosen.states == 2
    assert chosen[2].log_likelihood == FIT.log_likelihood
    assert list(chosen.to_frame()["states"]) == [1, 2, 3]
    assert "BIC favours 2 states" in repr(chosen)


def test_the_summary_tells_how_the_search_went():
    summary = FIT.summary()
    assert FIT.starts.agreed > 1
    assert f"{FIT.starts.agreed} agreed" in summary
    assert f"({FIT.standard_errors()['means'][0]:.3g})" in summary


def test_dwell_times_and_residuals_are_those_of_the_model():
    assert_allclose(FIT.dwell_times(), 1 / (1 - FIT.model.transitions.diagonal()))
    assert_array_equal(FIT.pseudo_residuals(), FIT.model.pseudo_residuals(X))


def test_a_fit_survives_pickling():
    assert pickle.loads(pickle.dumps(fb.fit(X, 2))).summary() == FIT.summary()


def test_errors_are_refused_once_the_data_has_changed():
    fit = fb.fit(x := X.copy(), 2)
    x *= 2
    with pytest.raises(ValueError, match="changed since the fit"):
        fit.standard_errors()


ON = np.tile(np.repeat([0, 1], [65, 35]), 4)


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
@pytest.mark.parametrize("family", ["gaussian", "studentt"])
def test_select_gives_no_credit_for_a_narrow_state_on_a_repeated_value(family):
    x = ON * np.random.default_rng(0).normal(100, 10, 400)
    assert fb.select(x, range(1, 5), family).states == 2


def test_a_state_that_is_held_wide_is_reported():
    with pytest.warns(fb.FitWarning, match="State 0 is held"):
        fb.fit(ON * np.random.default_rng(0).gamma(2, 3, 400), 2)


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_a_visit_lasts_at_least_one_step():
    assert np.nanmin(fb.fit(X[:30], 3).intervals()["dwell_times"][0]) >= 1


def test_a_reported_angle_is_the_models_even_if_training_went_round_the_circle():
    truth = fb.HMM([1], [[1]], fb.VonMises([-3], [4]))
    init = fb.HMM([1], [[1]], fb.VonMises([3], [4]))
    fit = fb.fit(truth.sample(500, seed=0)[0], init=init)
    assert fit.estimates()["means"] == fit.model.emissions.means == pytest.approx(-3, abs=0.1)
    assert fit.standard_errors()["means"] == pytest.approx(0.024, abs=0.003)
