"""Training under full covariance, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from tests.emissions.steps import completed_moments, stepped, weighted_fit


def problem(columns, missing, rows=600):
    rng = np.random.default_rng(columns)
    roots = rng.normal(size=(3, columns, columns))
    family = fb.Gaussian(
        rng.normal(size=(3, columns)), covariances=roots @ roots.mT + np.eye(columns)
    )
    x = family.sample(rng.integers(3, size=rows), rng)
    x[rng.random(x.shape) < missing] = np.nan
    return family, x, rng.dirichlet(np.ones(3), rows)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("columns", [1, 2, 3, 6])
def test_a_step_fills_gaps_with_their_conditional_law(columns, missing):
    family, x, weights = problem(columns, missing)
    new = stepped(family, x, weights)
    for k in range(3):
        mean, matrix = completed_moments(x, weights[:, k], family.means[k], family.covariances[k])
        assert_allclose(new.means[k], mean, atol=1e-12)
        assert_allclose(new.covariances[k], matrix, atol=1e-11)
    assert_array_equal(new.covariances, new.covariances.mT)


@pytest.mark.parametrize("frozen", [(), ("means",), ("covariances",)])
@pytest.mark.parametrize("form", ["full", "tied"])
def test_steps_with_gaps_never_fall(form, frozen):
    family, x, weights = problem(3, 0.4)
    path = [stepped(family.reformed(form), x, weights, steps, frozen) for steps in range(5)]
    assert (np.diff([weighted_fit(each, x, weights) for each in path]) > 0).all()
    for name in frozen:
        assert_array_equal(path[-1].parameters[name], path[0].parameters[name])
    assert (np.ptp(path[-1].covariances, axis=0).max() == 0) == (form == "tied")


def test_a_step_follows_units_and_offsets():
    (family, x, weights), units = problem(3, 0.3), np.array([1e-9, 1, 1e9])
    squares, offsets = np.outer(units, units), np.array([0, 1e9, 0])
    moved = fb.Gaussian(family.means * units + offsets, covariances=family.covariances * squares)
    found = stepped(moved, x * units + offsets, weights).covariances / squares
    assert_allclose(found, stepped(family, x, weights).covariances, atol=1e-6)


def test_collinear_columns_with_gaps_stay_usable():
    _, x, weights = problem(3, 0.2)
    x = np.column_stack([x, 2 * x[:, 0], np.full(len(x), 7.0)])
    path = [stepped(fb.Gaussian.template(x, 3), x, weights, steps) for steps in (1, 10, 60)]
    assert (np.diff([weighted_fit(each.rebuilt(), x, weights) for each in path]) > 0).all()


def test_an_empty_state_keeps_its_values():
    family, x, weights = problem(2, 0.3)
    new = stepped(family, x, weights * [1, 0, 1])
    for name, values in family.parameters.items():
        assert_array_equal(new.parameters[name][1], values[1])


def test_far_values_are_impossible_and_infinite_ones_are_refused():
    family, _, _ = problem(3, 0)
    far = np.array([[1e308, -1e308, 0], [1e308, np.nan, -1e308]])
    assert np.isneginf(family.log_likelihoods(far)).all()
    with pytest.raises(ValueError, match="inf at row 0, column 2"):
        fb.HMM([1, 0, 0], np.eye(3), family).smooth(np.array([[0, np.nan, np.inf]]))
