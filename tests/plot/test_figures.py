import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse, stats

import forback as fb
from tests.plot.drawn import DRIVEN, LEVELS, MOVES, X, fills, lane, model_with, rendered, texts


class Laplace(fb.Emissions):
    def log_likelihoods(self, x):
        return -np.abs(x[:, None] - [0, 4]) - np.log(2)


FAMILIES = {
    "counts": fb.Poisson([0.3, 2]),
    "wide counts": fb.NegativeBinomial([30, 900], [2, 3]),
    "shares": fb.Multinomial([[0.2, 0.8], [0.6, 0.4]], 10),
    "outcomes": fb.Bernoulli([0.2, 0.9]),
    "symbols": fb.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], ["x", "y", "z"]),
    "zeros": fb.Gamma([1, 20], [0.5, 0.6], [0.3, 0.1]),
    "angles": fb.VonMises([3, 0], [2, 1]),
    "mixture": fb.GaussianMixture([[0.5, 0.5], [0.3, 0.7]], [[0, 4], [8, 12]], np.ones((2, 2))),
    "regression": fb.LinearRegression([0, 2], [0.5, 0.2], [1, 1], lags=1),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_true_model_matches_its_histogram_and_has_normal_residuals(name):
    model = model_with(FAMILIES[name])
    x, _ = model.sample(5000, seed=3)
    ax = fb.plot.densities(model, x).axes[0]
    if ax.lines:
        heights, edges, _ = ax.patches[0].get_data()
        width = np.log10 if ax.get_xscale() == "log" else np.asarray
        fitted = np.interp((edges[1:] + edges[:-1]) / 2, *ax.lines[-1].get_data())
        assert abs(heights - fitted) @ np.diff(width(edges)) < 0.15
    else:
        data, *stacks = ([bar.get_height() for bar in bars] for bars in ax.containers)
        assert_allclose(data, list(map(sum, stacks)), atol=0.02)
    normal, found = fb.plot.residuals(model, x).axes[1].lines[0].get_data()
    assert abs(found - normal)[abs(normal) < 2].max() < 0.15


@pytest.mark.parametrize(
    ("family", "law"),
    [(LEVELS.emissions, stats.norm(4, 2**0.5)), (Laplace(), stats.laplace(4))],
)
def test_a_density_is_weighted_by_the_share_of_its_state(family, law):
    model = model_with(family)
    at, heights = fb.plot.densities(model, X).axes[0].lines[1].get_data()
    assert_allclose(heights, model.smooth(X).probs[:, 1].mean() * law.pdf(at), atol=1e-4)


def test_residuals_are_the_models_own_up_to_the_limit():
    z = np.sin(np.arange(len(X)))
    figure = fb.plot.residuals(DRIVEN, X, lengths=[90, 110], covariates=z, limit=150)
    expected = DRIVEN.pseudo_residuals(X, lengths=[90, 110], covariates=z)[:150]
    assert_allclose(figure.axes[0].lines[0].get_ydata(), expected)
    assert_allclose(figure.axes[1].lines[0].get_ydata(), np.sort(expected))
    assert "the first 150 of 200 steps" in texts(figure)
    centred = expected - expected.mean()
    within = np.delete(centred[1:] * centred[:-1], 89).sum() / (centred @ centred)
    assert figure.axes[2].collections[0].get_segments()[0][1, 1] == pytest.approx(within)


def test_the_fan_has_the_quantiles_of_the_last_sequence():
    figure = fb.plot.forecast(LEVELS, X, 10, lengths=[170, 30], time=1800 + np.arange(200))
    (top, bottom), ahead = figure.axes, LEVELS.forecast(X[170:], 10)
    past, median, _ = top.lines
    assert_allclose(past.get_ydata(), X[170:])
    assert_allclose(median.get_xydata()[1:-1], np.c_[2000:2010, ahead.quantile(0.5)])
    assert fills(top)[0][:, 1].max() == pytest.approx(ahead.quantile(0.975).max())
    assert_allclose(lane(bottom, 0, np.arange(2000, 2010)), ahead.probs[:, 0])


def test_a_forecast_follows_transitions_that_vary():
    z, future = np.zeros(len(X)), [3.0, -3.0, 0.0]
    per_step = fb.HMM(DRIVEN.start, DRIVEN.transitions.at(np.r_[z[1:], future]), DRIVEN.emissions)
    expected = per_step.forecast(X, 3).probs[:, 1]
    driven = fb.plot.forecast(DRIVEN, X, 3, covariates=z, future=future)
    for figure in driven, fb.plot.forecast(per_step, X, 3):
        assert_allclose(lane(figure.axes[-1], 1, [200, 201, 202]), expected)


def test_the_graph_has_each_move_and_the_end():
    model = fb.HMM([1, 0], [[0.7, 0.3], [0, 0.9988]], end=[0, 0.0012], states=["on", "off"])
    labels = [text.get_text() for text in fb.plot.transitions(model).axes[0].texts]
    assert sorted(labels) == ["0.0012", "0.3", "0.7", "0.9988", "end", "off", "on"]


def test_varying_transitions_say_where_they_hold():
    assert {"at heat = 2", "0.73"} <= set(texts(fb.plot.transitions(DRIVEN, at=2)))
    per_step = fb.HMM([1, 0], [np.eye(2), [[0.2, 0.8], [0.6, 0.4]]])
    assert {"averaged over the steps", "0.4", "0.3"} <= set(texts(fb.plot.transitions(per_step)))


def test_many_states_give_a_matrix_that_keeps_rare_moves():
    moves = sparse.eye_array(1000, format="lil")
    moves[3, 3], moves[3, 900] = 0.99, 0.01
    figure = rendered(fb.plot.transitions(fb.HMM(np.full(1000, 0.001), moves)))
    cells = figure.axes[0].images[0].get_array()
    assert cells.shape == (250, 250)
    assert cells[0, 225] == pytest.approx(0.01)
    assert cells.count() == 251


def test_one_panel_figures_draw_in_the_callers_axes():
    figure, fit = Figure(), fb.fit(X, init=LEVELS, max_iter=4, tol=0)
    first, second, third = figure.subplots(3)
    assert fb.plot.convergence(fit, ax=first) is figure
    assert fb.plot.transitions(fit, kind="matrix", ax=second) is figure
    assert fb.plot.densities(fit, X, ax=third) is figure
    assert_allclose(first.lines[0].get_ydata(), fit.history)
    assert_allclose(second.images[0].get_array(), fit.model.transitions)


def test_what_cannot_be_drawn_is_explained():
    with pytest.raises(ValueError, match="no emissions"):
        fb.plot.densities(fb.HMM([1, 0], MOVES), np.zeros((3, 2)))
    with pytest.raises(ValueError, match="no cdf"):
        fb.plot.residuals(model_with(Laplace()), X)
    with pytest.raises(TypeError, match="pass the Fit"):
        fb.plot.convergence(LEVELS)
    with pytest.raises(TypeError, match="an HMM or a Fit"):
        fb.plot.states(X, LEVELS)
