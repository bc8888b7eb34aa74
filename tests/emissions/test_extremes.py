"""Densities where SciPy loses digits, the edges of each range, and what lies beyond them."""

import itertools
import math
import re
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import forback as fb
from forback.emissions.special import stirling_errors

TAU = Decimal("6.283185307179586476925286766559005768394")
SIZES = [5e-324, 1e-300, 1e-10, 1, 1e10, 1e300, 1.7e308]
COUNTS = [0, 1, 1e4, 1e300, 1.7e308]


def log_gamma(z):
    """Stirling's series, 200 places further up."""
    far = z + 200
    series = 1 / (12 * far) - 1 / (360 * far**3) + 1 / (1260 * far**5)
    return (
        far * far.ln()
        - far
        + (TAU / far).ln() / 2
        + series
        - math.prod(z + i for i in range(200)).ln()
    )


def multinomial(counts, probs):
    powers = (x * p.ln() - log_gamma(x + 1) for x, p in zip(counts, probs, strict=True))
    return log_gamma(sum(counts) + 1) + sum(powers)


def binomial(x, prob, trials):
    return multinomial([x, trials - x], [prob, 1 - prob])


def negative_binomial(x, mean, size):
    return binomial(x, mean / (mean + size), x + size) + (size / (x + size)).ln()


def gamma(x, mean, shape):
    return shape * (shape * x / mean).ln() - x.ln() - shape * x / mean - log_gamma(shape)


def student_t(x, mean, scale, dof):
    height = log_gamma((dof + 1) / 2) - log_gamma(dof / 2) - (dof * TAU / 2).ln() / 2 - scale.ln()
    return height - (dof + 1) / 2 * (1 + ((x - mean) / scale) ** 2 / dof).ln()


@pytest.mark.parametrize(
    ("family", "reference", "parameters", "x"),
    [
        (fb.Binomial, binomial, (0.3, 10**12), [0, 7, 3e11, 3e11 + 1e6, 4e11, 1e12]),
        (fb.Binomial, binomial, (1 - 1e-12, 10**13), [1e13, 1e13 - 10, 1e13 - 30]),
        (fb.NegativeBinomial, negative_binomial, (1e12, 1e14), [0, 1, 1e12, 1e12 + 2e6, 2e12]),
        (fb.NegativeBinomial, negative_binomial, (3, 1e15), [0, 1, 3, 8, 1000]),
        (fb.NegativeBinomial, negative_binomial, (1e9, 1e-6), [0, 1, 7, 1e9, 1e17]),
        (fb.Gamma, gamma, (1e9, 1e18), [1e9, 1e9 + 1.5, 1.2e9, 1.3e9]),
        (fb.Gamma, gamma, (1e-50, 1e-3), [5e-324, 1e-200, 1e-50, 1]),
        (fb.StudentT, student_t, (1e12, 2, 1e15), [1e12, 1e12 + 0.25, 1e12 - 9, 0]),
        (fb.StudentT, student_t, (0, 1e-3, 0.01), [0, 1e-9, 1, -1e300]),
    ],
)
def test_huge_terms_do_not_cancel(family, reference, parameters, x):
    with localcontext(prec=50):
        expected = [float(reference(*map(Decimal, (value, *parameters)))) for value in x]
    logs = family(*([value] for value in parameters)).log_likelihoods(x)
    assert_allclose(logs[:, 0], expected, rtol=1e-10)


@pytest.mark.parametrize("trials", [10, 4095, 4096, 10**12])
def test_a_multinomial_row_has_its_own_total_even_if_partly_missing(trials):
    probs = [0.125, 0.375, 0.5]
    row = np.random.default_rng(0).multinomial(trials, probs).tolist()
    with localcontext(prec=50):
        counts, chances = list(map(Decimal, row)), list(map(Decimal, probs))
        expected = (
            multinomial(counts, chances),
            binomial(counts[0], Decimal(1) / 4, sum(counts[:2])),
        )
    x = np.array([row, [*row[:2], np.nan], [row[0], np.nan, np.nan], [0, 0, 0]])
    logs = fb.Multinomial([probs]).log_likelihoods(x)
    assert_allclose(logs[:, 0], [*map(float, expected), 0, 0], rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("concentration", [0, 1e-9, 19.9, 20, 1e3, 1e16])
def test_von_mises_keeps_its_digits_at_any_concentration(concentration):
    x = 1 + np.array([0, 1e-8, -1e-3, 2, -3.1, 5])
    height = -np.log(math.tau * special.i0e(concentration))
    logs = fb.VonMises([1], [concentration]).log_likelihoods(x)
    assert_allclose(logs[:, 0], height - 2 * concentration * np.sin((x - 1) / 2) ** 2, rtol=1e-12)


def test_the_stirling_error_and_its_derivatives_agree_with_scipy():
    z = np.array([1e-6, 0.3, 1, 2.5, 7.99, 8, 30])
    expected = [
        special.gammaln(z) - (z - 0.5) * np.log(z) + z - math.log(math.tau) / 2,
        special.digamma(z) - np.log(z) + 0.5 / z,
        special.polygamma(1, z) - 1 / z - 0.5 / z**2,
    ]
    assert_allclose(stirling_errors(z), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("family", "grids", "x"),
    [
        (fb.Poisson, [[0, *SIZES]], COUNTS),
        (fb.NegativeBinomial, [[0, *SIZES], SIZES], COUNTS),
        (fb.Exponential, [[0, *SIZES]], [0, *SIZES]),
        (fb.Gamma, [SIZES, SIZES, [0, 0.5, 1]], [0, *SIZES]),
        (fb.LogNormal, [[0, 700, -1e308], SIZES], SIZES),
        (fb.StudentT, [[0, -1.7e308], SIZES[1:-1], SIZES[2:-2]], [0, *SIZES]),
        (fb.VonMises, [[0, 1], [0, *SIZES]], [0, 1e-310, 1, 12]),
    ],
)
def test_a_usable_value_always_gets_a_number_or_minus_infinity(family, grids, x):
    with np.errstate(over="ignore"):
        states = family(*np.array(list(itertools.product(*grids))).T)
    assert (states.log_likelihoods(x) < np.inf).all()


@pytest.mark.parametrize(
    ("family", "x", "certain"),
    [
        (fb.Bernoulli([0, 1]), [False, True], [[1, 0], [0, 1]]),
        (fb.Binomial([0, 1], 50), [0, 20, 50], [[1, 0], [0, 0], [0, 1]]),
        (fb.NegativeBinomial([0], [2]), [0, 1, 1e6], [[1], [0], [0]]),
        (fb.Exponential([0]), [0, 1], [[0], [0]]),
        (fb.Gamma([1], [2], [1]), [0, 1], [[1], [0]]),
        (fb.Gamma([1], [0.5], [0]), [0], [[0]]),
        (
            fb.Multinomial([[0, 0, 1]]),
            np.array([[0, 0, 5], [0, 0, 1e9], [0, 1, 5], [0, 0, np.nan], [1e9, 0, np.nan]]),
            [[1], [1], [0], [1], [0]],
        ),
    ],
)
def test_zeros_in_parameters_are_exact(family, x, certain):
    assert_array_equal(family.log_likelihoods(x), np.where(certain, 0, -np.inf))


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (fb.Bernoulli([0.3]), stats.bernoulli(0.3)),
        (fb.Binomial([0.3], 40), stats.binom(40, 0.3)),
        (fb.NegativeBinomial([12], [3]), stats.nbinom(3, 0.2)),
        (fb.NegativeBinomial([4], [1e15]), stats.poisson(4)),
        (fb.Exponential([4]), stats.expon(scale=0.25)),
        (fb.Gamma([6], [3]), stats.gamma(3, scale=2)),
        (fb.LogNormal([1], [4]), stats.lognorm(2, scale=math.e)),
        (fb.StudentT([1], [2], [3]), stats.t(3, 1, 2)),
        (fb.VonMises([0], [2]), stats.vonmises(2)),
    ],
)
def test_forecasts_have_scipys_means_and_quantiles(family, law):
    forecast, levels = fb.HMM([1], [[1]], family).forecast([1], 1), [0.01, 0.4, 0.95]
    assert_allclose(forecast.mean(), law.mean(), atol=1e-12)
    assert_allclose(forecast.quantile(levels)[:, 0], law.ppf(levels), rtol=1e-9)


def test_angles_are_the_same_after_a_whole_turn():
    family = fb.VonMises([-np.pi, 0.1, 5], [1, 2, 3])
    assert family.means.tolist() == [np.pi, 0.1, 5 - math.tau]
    model, x = fb.HMM(np.full(3, 1 / 3), np.eye(3), family), np.array([-3, -0.5, 2])
    assert_allclose(model.log_likelihood(x % math.tau), model.log_likelihood(x))
    assert_allclose(model.pseudo_residuals(x % math.tau), model.pseudo_residuals(x))


def test_multinomial_residuals_are_given_each_rows_total():
    model = fb.HMM([1], [[1]], fb.Multinomial([[0.2, 0.3, 0.5]]))
    residuals = model.pseudo_residuals(np.array([[0, 4, 3], [2, 1, np.nan]]))
    law = stats.binom([[7], [3]], [[0.2, 0.3], [0.4, 0.6]])
    counts = np.array([[0, 4], [2, 1]])
    assert_allclose(residuals[:, :2], stats.norm.ppf(law.cdf(counts) - law.pmf(counts) / 2))
    assert np.isnan(residuals[1, 2])


@pytest.mark.parametrize(
    ("family", "bad", "cure"),
    [
        (fb.Bernoulli([0.5]), [2, -1, 0.5], "0 or 1"),
        (fb.Binomial([0.5], 7), [8, -1, 0.5], "from 0 to trials=7"),
        (fb.Multinomial([[0.5, 0.5]]), [-1, 0.5], "whole numbers"),
        (fb.NegativeBinomial([1], [1]), [-1, 0.5], "whole numbers"),
        (fb.Exponential([1]), [-1e-9], "not negative"),
        (fb.Gamma([1], [1]), [0, -1], "zero_probs"),
        (fb.Gamma([1], [1], [0.5]), [-1], "positive"),
        (fb.LogNormal([0], [1]), [0, -1], "Gamma can take zeros"),
        (fb.StudentT([0], [1], [1]), [], "finite"),
        (fb.VonMises([0], [1]), [90, -13], "np.radians"),
    ],
)
def test_an_unusable_observation_is_named(family, bad, cure):
    for value in *bad, np.inf, -np.inf:
        x = np.ones((5, family.columns))
        x[3, -1] = value
        with pytest.raises(ValueError, match=f"row 3.*{cure}"):
            fb.HMM([1], [[1]], family).log_likelihood(x)


@pytest.mark.parametrize(
    ("family", "arguments", "message"),
    [
        (fb.Bernoulli, ([0.5, 1.5],), "probs[1] is 1.5, but a probability must be from 0 to 1"),
        (fb.Binomial, ([-0.1], 3), "probs[0] is -0.1"),
        (fb.Binomial, ([0.5], 2.5), "trials is 2.5, but it must be a whole number"),
        (fb.Binomial, ([0.5], [3, 4]), "one for each column"),
        (fb.Multinomial, ([[0.5, 0.2]],), "probs[0] sums to 0.7"),
        (fb.Multinomial, ([0.5, 0.5],), "must have shape (K, D)"),
        (fb.Multinomial, ([[0.5, 0.5]], [3, 4]), "trials has shape (2,)"),
        (fb.NegativeBinomial, ([-1], [1]), "means[0] is -1.0"),
        (fb.NegativeBinomial, ([1], [0]), "sizes[0] is 0.0"),
        (fb.Exponential, ([[1, -1]],), "rates[0, 1] is -1.0"),
        (fb.Gamma, ([0], [1]), "means[0] is 0.0"),
        (fb.Gamma, ([1], [0]), "shapes[0] is 0.0"),
        (fb.Gamma, ([1], [1], [2]), "zero_probs[0] is 2.0"),
        (fb.Gamma, ([1, 2], [1]), "shapes has shape (1,), but must have shape (2,), like means"),
        (fb.LogNormal, ([0], [0]), "log_variances[0] is 0.0"),
        (fb.StudentT, ([0], [0], [1]), "scales[0] is 0.0"),
        (fb.StudentT, ([0], [1], [-1]), "dofs[0] is -1.0"),
        (fb.StudentT, ([0], [1e300], [1e300]), "range of a float"),
        (fb.VonMises, ([0], [-1]), "concentrations[0] is -1.0"),
    ],
)
def test_a_bad_parameter_is_named(family, arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        family(*arguments)


def test_a_multinomial_asks_for_trials_to_simulate():
    with pytest.raises(ValueError, match="pass trials="):
        fb.HMM([1], [[1]], fb.Multinomial([[0.5, 0.5]])).sample(3)
