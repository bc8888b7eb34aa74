import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import forback as fb
from tests.battery import PROBABILITY, random_model
from tests.oracles.log_space import forward_backward

START, MOVES = [0.6, 0.4], np.array([[0.9, 0.1], [0.3, 0.7]])
LEVELS = np.array([1e-6, 0.05, 0.5, 0.95])


def forecast_of(family, steps=3):
    model = fb.HMM(START, MOVES, family)
    return model.forecast(model.sample(4, seed=0)[0], steps)


@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("ends", [False, True])
def test_a_forecast_is_filtering_over_missing_steps(steps, varies, ends):
    rng = np.random.default_rng(0)
    model = random_model(rng, 3, steps=5 + steps if varies else None, ends=ends)
    logs = np.vstack([rng.normal(size=(5, 3)), np.zeros((steps, 3))])
    expected = forward_backward(model.start, model.transitions, None, logs).filtered[5:]
    assert_allclose(model.forecast(logs[:5], steps).probs, expected, **PROBABILITY)


def test_a_distant_forecast_is_stationary():
    probs = forecast_of(fb.Poisson([1, 5]), 50_000).probs
    assert_allclose(probs[1:], probs[:-1] @ MOVES, **PROBABILITY)
    assert_allclose(probs[-1], [0.75, 0.25], **PROBABILITY)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_each_sequence_has_its_own_forecast(frame):
    model = fb.HMM(START, MOVES, fb.Poisson([1, 5]), states=["calm", "busy"])
    both = model.forecast(frame({"id": ["q", "p", "q"], "x": [0, 7, 1]}), 3, by="id")
    alone = [model.forecast(x, 3) for x in ([0, 1], [7])]
    assert_allclose(both.probs, [each.probs for each in alone], **PROBABILITY)
    assert_array_equal(both.quantile(0.9), [each.quantile(0.9) for each in alone])
    table = both.to_frame()
    assert isinstance(table, frame)
    assert list(table.columns) == ["sequence", "step", "calm", "busy"]
    assert (list(table["sequence"]), list(table["step"])) == (list("qqqppp"), [1, 2, 3] * 2)
    assert_array_equal(table["busy"], both.probs[:, :, 1].ravel())
    assert list(alone[0].to_frame().columns) == ["calm", "busy"]


def test_a_sequence_that_must_end_has_no_forecast():
    model = fb.HMM([1, 0], [[0, 1], [0, 0]], end=[0, 1])
    assert model.forecast([[0, 0]], 1).probs.tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="certain to end before 2 more steps"):
        model.forecast([[0, 0]], 2)


@pytest.mark.parametrize("means", [[-1, 4], [[-1], [4]], [[-1, 1e6], [4, 1e6 + 3]]])
def test_gaussian_quantiles_invert_the_mixture(means):
    means = np.array(means, float)
    forecast = forecast_of(fb.Gaussian(means, np.full(means.shape, 4)))
    assert_allclose(forecast.mean(), forecast.probs @ means, rtol=1e-14)
    assert forecast.quantile(0.5).shape == forecast.mean().shape
    found = forecast.quantile(LEVELS).reshape(4, 3, 1, -1)
    shares = stats.norm.cdf(found, means.reshape(2, -1), 2) * forecast.probs[:, :, None]
    assert_allclose(shares.sum(axis=2) / LEVELS[:, None, None], 1, rtol=1e-8)


@pytest.mark.parametrize("rates", [[0, 3], [4, 700]])
def test_poisson_quantiles_are_counts(rates):
    forecast = forecast_of(fb.Poisson(rates))
    reached = stats.poisson.cdf(np.arange(1000)[:, None], rates) @ forecast.probs.T
    assert_array_equal(forecast.quantile(LEVELS), (reached >= LEVELS[:, None, None]).argmax(axis=1))


def test_symbols_are_forecast():
    probs = np.array([[0.5, 0.25, 0.25], [0, 0.1, 0.9]])
    forecast = forecast_of(fb.Categorical(probs, [10, -2, 3]))
    assert_allclose(forecast.symbol_probs, forecast.probs @ probs, rtol=1e-14)
    assert_allclose(forecast.mean(), forecast.symbol_probs @ [10, -2, 3], rtol=1e-14)
    assert_allclose(forecast.mean({1: 1, 0: 0}), forecast.probs[:, 1], rtol=1e-14)
    assert not hasattr(forecast_of(fb.Poisson([1, 2])), "symbol_probs")


def test_a_quantile_on_a_step_is_the_lower_symbol():
    model = fb.HMM([1], [[1]], fb.Categorical([[0.1, 0.7, 0.2]], [-2, 3, 10]))
    assert model.forecast([3], 1).quantile([0.1, 0.8, 0.81])[:, 0].tolist() == [-2, 3, 10]
