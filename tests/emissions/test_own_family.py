import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import forback as fb
from tests.battery import check_all_verbs

SCALES = np.array([1.0, 5.0])


def model_with(function, **members):
    own = type("Own", (fb.Emissions,), {"log_likelihoods": staticmethod(function), **members})
    return fb.HMM([0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]], own())


def waiting(x):
    return stats.expon.logpdf(x[:, None], scale=SCALES)


def test_it_sees_partly_missing_rows_but_not_wholly_missing_ones():
    def both(x):
        assert not np.isnan(x).all(axis=1).any()
        return np.nansum([waiting(x[:, 0]), waiting(x[:, 1])], axis=0)

    x = np.array([[1, 2], [np.nan, 7], [np.nan, np.nan], [0.5, np.nan]])
    check_all_verbs(model_with(both, columns=2), x, logs=np.insert(both(x[[0, 1, 3]]), 2, 0, 0))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_unusable_score_is_traced_to_its_observation(bad):
    model = model_with(lambda x: np.where(x[:, None] == 7, [0, bad], 0))
    with pytest.raises(ValueError, match=rf"7 at row 2, but Own.log_l.* {bad} in state 1"):
        model.smooth([1, 2, 7, 3])


def test_a_wrong_shape_is_not_broadcast():
    with pytest.raises(ValueError, match=r"Own.log_likelihoods returned shape \(\d+,\)"):
        model_with(lambda x: x).smooth([1, 2])


def test_optional_methods_are_named_when_needed():
    model = model_with(waiting)
    forecast = model.forecast([1], 2)
    calls = {"sample": lambda: model.sample(3), "mean": forecast.mean}
    for name, call in (calls | {"cdf": lambda: forecast.quantile(0.5)}).items():
        with pytest.raises(NotImplementedError, match=f"Own has no {name}"):
            call()


def test_the_cdf_of_one_column_may_leave_that_axis_out():
    model = model_with(waiting, cdf=lambda self, x: stats.expon.cdf(x, scale=SCALES))
    forecast = model.forecast([1, 9], 3)
    shares = stats.expon.cdf(forecast.quantile(0.8)[:, None], scale=SCALES)
    assert_allclose((shares * forecast.probs).sum(axis=1), 0.8, rtol=1e-12)


def test_an_override_that_models_would_ignore_is_refused():
    with pytest.raises(TypeError, match=r"ignore Tempered.log_likelihoods.*Subclass Emissions"):
        type("Tempered", (fb.Gaussian,), {"log_likelihoods": lambda self, x: 0})
