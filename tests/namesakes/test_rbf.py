import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from forback.namesakes import continuous_forward, hybrid_forward
from forback.namesakes.rbf import gain

either = pytest.mark.parametrize("fit", [hybrid_forward, continuous_forward])
seeds = st.integers(0, 2**32)


def responses(x, centres, widths):
    return np.exp(-0.5 * (((x[:, None] - centres) / widths) ** 2).sum(axis=2))


def error_of(columns, y):
    return ((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2).sum()


def samples(seed, count=40, inputs=2):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, inputs))
    return x, np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=count)


@given(seeds, st.integers(1, 3), st.integers(0, 3))
def test_the_gain_is_the_drop_in_a_fresh_fit_and_has_its_gradient(seed, inputs, chosen):
    (x, y), rng = samples(seed, inputs=inputs), np.random.default_rng(seed)
    columns = rng.random((len(x), chosen))
    basis = np.linalg.qr(columns)[0].T
    node = np.r_[x[0] + 0.1, rng.uniform(-0.5, 0.5, inputs)]

    def drop(node):
        added = responses(x, node[:inputs], np.exp(node[inputs:]))
        return error_of(columns, y) - error_of(np.c_[columns, added], y)

    found, gradient = gain(node, x, basis, y - basis @ y @ basis)
    differences = [(drop(node + h) - drop(node - h)) / 2e-5 for h in 1e-5 * np.eye(len(node))]
    assert_allclose(found, drop(node), rtol=1e-10, atol=1e-12)
    assert_allclose(gradient, differences, rtol=1e-6, atol=1e-8)


@settings(max_examples=20)
@given(seeds, st.booleans(), st.sampled_from([30, 300]))
def test_without_tuning_hybrid_is_greedy_selection(seed, intercept, count):
    x, y = samples(seed, count)
    pool, columns, picks = responses(x, x, [0.5, 0.9]), np.ones((count, int(intercept))), []
    for _ in range(4):
        picks.append(np.argmin([error_of(np.c_[columns, column], y) for column in pool.T]))
        columns = np.c_[columns, pool[:, picks[-1]]]
    network = hybrid_forward(x, y, 4, widths=[0.5, 0.9], intercept=intercept, tune=False)
    assert_allclose(network.centres, x[picks], atol=1e-12)
    weights = np.r_[[network.intercept] * intercept, network.weights]
    assert_allclose(weights, np.linalg.lstsq(columns, y)[0], rtol=1e-8)


@either
def test_one_node_fits_three_points_exactly(fit):
    network = fit([-1, 0, 1], [0.5, 1, 0.5], 3)
    assert_allclose(network.predict([-1, 0, 1]), [0.5, 1, 0.5], atol=1e-9)
    assert_allclose(network.widths, [[(2 * np.log(2)) ** -0.5]], rtol=1e-8)
    assert repr(network).startswith("RadialNetwork: 1 node, squared error")


@either
def test_a_node_is_found_between_the_samples_with_a_width_for_each_input(fit):
    x = samples(0, 200)[0]
    network = fit(x, 7 - 3 * responses(x, [0.3, -0.4], [0.5, 2])[:, 0], 1, intercept=True)
    found = np.r_[network.centres[0], network.widths[0], network.weights, network.intercept]
    assert_allclose(found, [0.3, -0.4, 0.5, 2, -3, 7], rtol=1e-6)


@either
@settings(max_examples=15)
@given(seeds, st.integers(1, 3))
def test_the_errors_are_those_of_least_squares_on_each_prefix(fit, seed, inputs):
    x, y = samples(seed, inputs=inputs)
    network = fit(x, y, 5)
    columns = responses(x, network.centres, network.widths)
    assert_allclose(network.errors, [error_of(columns[:, :m], y) for m in range(6)], rtol=1e-7)
    assert_allclose(((network.predict(x) - y) ** 2).sum(), network.errors[-1], rtol=1e-7)
    assert (np.diff(network.errors) < 0).all()


@either
def test_units_and_missing_rows_change_nothing(fit):
    x, y = samples(1)
    scale, expected = np.array([1e-30, 1e30]), fit(x, y, 2).predict(x)
    frame = pd.DataFrame(np.r_[(x + 5) * scale, [[np.nan, 0], [0, 0]]])
    found = fit(frame, [*1e100 * y, 3, None], 2).predict(frame[:-1])
    assert_allclose(found, np.r_[1e100 * expected, np.nan], atol=1e95)


@either
def test_detail_far_finer_than_the_spread_of_x_is_fitted(fit):
    x = np.linspace(0, 100, 400)
    assert np.std(fit(x, np.sin(x), 40).predict(x) - np.sin(x)) < 0.1


@either
def test_one_distant_sample_does_not_hide_the_rest(fit):
    x = np.r_[np.linspace(-4, 4, 100), 1e6]
    assert_allclose(fit(x, np.sinc(x), 10).predict(x), np.sinc(x), atol=0.05)


def test_a_frames_columns_are_matched_by_name():
    x, y = samples(0)
    frame = pd.DataFrame(x, columns=["a", "b"])
    network = continuous_forward(frame, y, 2)
    assert_array_equal(network.predict(frame[["b", "a"]]), network.predict(x))


@either
def test_growth_stops_when_nothing_is_left_to_gain(fit):
    assert_array_equal(fit([1, 2, 3], [0, 0, 0], 5).predict([4]), [0])
    assert_array_equal(fit([1], [2], 5, intercept=True).predict([4]), [2])
    repeated = fit([0, 0, 0, 0], [1, 2, 3, 6], 10**12)
    assert_allclose(repeated.weights, [3])
    x, y = samples(0)
    errors = fit(x, y, 30, tol=0.02).errors
    assert len(errors) < 20
    assert (-np.diff(errors) > 0.02 * errors[0]).all()


@either
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": []}, r"x has shape \(0,\)"),
        ({"x": [0, np.inf, 1]}, r"x\[1\] is inf"),
        ({"x": [0, "a", 1]}, "x holds 'a' at row 1"),
        ({"y": [1, 2]}, "a target for each row"),
        ({"y": np.ones((3, 2))}, "a target for each row"),
        ({"y": [None] * 3}, "every row has a missing value"),
        ({"nodes": 0}, "nodes must be a whole number"),
        ({"widths": 0}, "a width must be positive"),
        ({"widths": [1, 2]}, r"widths has shape \(2,\)"),
        ({"tol": -1}, "tol must be"),
    ],
)
def test_bad_input_is_explained(fit, change, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"x": [0, 1, 2], "y": [1, 2, 0], "nodes": 1} | change)


def test_predicting_needs_the_same_inputs():
    with pytest.raises(ValueError, match=r"must have shape \(N, 2\)"):
        hybrid_forward(*samples(0), 1).predict([1, 2])


def test_too_many_nodes_for_memory_are_refused():
    with pytest.raises(MemoryError, match="fewer nodes"):
        continuous_forward(np.arange(10**6), np.ones(10**6), 10**6)
