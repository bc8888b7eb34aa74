"""One battery for every family, with SciPy as the reference."""

import math
import pickle
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import forback as fb
from tests.battery import LOGARITHM, PROBABILITY, check_all_verbs, random_model

MEANS = np.array([[0.0, 1, -2], [3, -1, 0.5], [1, 4, 2]])
VARIANCES = np.array([[1.0, 2, 0.5], [0.3, 1, 4], [2, 0.7, 1.5]])
ROOTS = np.random.default_rng(0).normal(size=(3, 3, 3))
COVARIANCES = ROOTS @ ROOTS.mT + np.eye(3) / 4
RATES = np.array([[0.0, 2, 1030], [3, 0.1, 1000], [12, 5, 990]])
PROBS = np.array([[0.5, 0.3, 0.2, 0], [0.1, 0, 0.6, 0.3], [0.25, 0.35, 0.1, 0.3]])
CHANCES = np.array([[0.0, 0.3, 0.98], [0.4, 1, 0.5], [0.85, 0.6, 0.02]])
SHAPES = np.array([[0.4, 1, 7.9], [3, 8, 250], [40, 2.5, 19]])
TRIALS = 1, 12, 3000


def independent(logs):
    """From (T, K, D) for each column, with NaN where it is missing."""
    return np.nansum(logs, axis=2)


def normal(means, variances):
    scales = np.sqrt(variances)
    return lambda x: independent(stats.norm.logpdf(x[:, None], means, scales))


def poisson(rates):
    return lambda x: independent(stats.poisson.logpmf(x[:, None], rates))


def by_column(logpdf):
    """From a SciPy method whose parameters are (K, D)."""
    return lambda x: independent(logpdf(x[:, None]))


def gamma_with_zeros(x):
    with np.errstate(divide="ignore"):
        positive = stats.gamma.logpdf(np.where(x == 0, 1, x), SHAPES, scale=VARIANCES / SHAPES)
        return np.where(x == 0, np.log(CHANCES), np.log1p(-CHANCES) + positive)


def multinomial(x):
    """The counts that are present, given their total."""
    counts, probs = np.nan_to_num(x)[:, None], ~np.isnan(x)[:, None] * PROBS
    trials, seen = counts.sum(axis=2), probs.sum(axis=2)
    powers = special.xlogy(counts, probs).sum(axis=2) - trials * np.log(seen + (seen == 0))
    return special.gammaln(trials + 1) - special.gammaln(counts + 1).sum(axis=2) + powers


def joint_normal(x, means=MEANS, covariances=COVARIANCES):
    logs, present = np.zeros((len(x), len(means))), ~np.isnan(x)
    for seen in np.unique(present[present.any(axis=1)], axis=0):
        rows = (present == seen).all(axis=1)
        for k, (mean, matrix) in enumerate(zip(means, covariances, strict=True)):
            law = stats.multivariate_normal(mean[seen], matrix[np.ix_(seen, seen)])
            logs[rows, k] = law.logpdf(x[rows][:, seen])
    return logs


def categorical(x):
    laws = [stats.rv_discrete(values=(range(4), row)) for row in PROBS]
    return independent(np.stack([law.logpmf(x) for law in laws], axis=1))


class Laplace(fb.Emissions):
    def log_likelihoods(self, x):
        return stats.laplace.logpdf(x[:, None], MEANS[:, 0])

    def sample(self, states, rng):
        return rng.laplace(MEANS[states, 0])

    def mean(self):
        return MEANS[:, 0].tolist()

    def cdf(self, x):
        return stats.laplace.cdf(x[:, :, None], MEANS[:, 0])


FAMILIES = {
    "categorical": (fb.Categorical(PROBS), categorical),
    "gaussian": (fb.Gaussian(MEANS[:, 0], VARIANCES[:, 0]), normal(MEANS[:, :1], VARIANCES[:, :1])),
    "diagonal": (fb.Gaussian(MEANS, VARIANCES), normal(MEANS, VARIANCES)),
    "full": (fb.Gaussian(MEANS, covariances=COVARIANCES), joint_normal),
    "poisson": (fb.Poisson(RATES[:, 0]), poisson(RATES[:, :1])),
    "poisson columns": (fb.Poisson(RATES), poisson(RATES)),
    "bernoulli": (fb.Bernoulli(CHANCES), by_column(stats.bernoulli(CHANCES).logpmf)),
    "binomial": (fb.Binomial(CHANCES, TRIALS), by_column(stats.binom(TRIALS, CHANCES).logpmf)),
    "multinomial": (fb.Multinomial(PROBS, trials=9), multinomial),
    "negative binomial": (
        fb.NegativeBinomial(RATES, SHAPES),
        by_column(stats.nbinom(SHAPES, SHAPES / (SHAPES + RATES)).logpmf),
    ),
    "exponential": (fb.Exponential(SHAPES), by_column(stats.expon(scale=1 / SHAPES).logpdf)),
    "gamma": (
        fb.Gamma(VARIANCES[:, 0], SHAPES[:, 0]),
        by_column(stats.gamma(SHAPES[:, :1], scale=(VARIANCES / SHAPES)[:, :1]).logpdf),
    ),
    "gamma with zeros": (fb.Gamma(VARIANCES, SHAPES, CHANCES), by_column(gamma_with_zeros)),
    "log-normal": (
        fb.LogNormal(MEANS, VARIANCES),
        by_column(stats.lognorm(np.sqrt(VARIANCES), scale=np.exp(MEANS)).logpdf),
    ),
    "student t": (
        fb.StudentT(MEANS, VARIANCES, SHAPES + 2),
        by_column(stats.t(SHAPES + 2, MEANS, VARIANCES).logpdf),
    ),
    "von mises": (fb.VonMises(MEANS, SHAPES), by_column(stats.vonmises(SHAPES, MEANS).logpdf)),
    "own": (Laplace(), lambda x: independent(stats.laplace.logpdf(x[:, None], MEANS[:, :1]))),
}


def observe(family, steps, rng):
    x = family.sample(rng.integers(3, size=steps), rng).reshape(steps, -1)
    return np.where(rng.random(x.shape) < 0.15, np.nan, x)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("lengths", [[1], [30], [1, 9, 4, 2] * 6], ids=["step", "one", "batch"])
def test_every_verb_agrees_with_scipys_densities(name, lengths):
    (family, reference), rng = FAMILIES[name], np.random.default_rng(1)
    x = observe(family, sum(lengths), rng)
    check_all_verbs(random_model(rng, 3, family), x, lengths, reference(x))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_long_sequence_agrees_with_scipys_densities(name):
    (family, reference), rng = FAMILIES[name], np.random.default_rng(2)
    x, model = observe(family, 40_000, rng), random_model(rng, 3, family)
    smoothed = model.smooth(x)
    expected = fb.HMM(model.start, model.transitions).smooth(reference(x))
    assert_allclose(smoothed.probs, expected.probs, **PROBABILITY)
    assert_allclose(smoothed.log_likelihood, expected.log_likelihood, **LOGARITHM)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "own"])
def test_a_family_scores_alone_and_after_pickling(name):
    family, reference = FAMILIES[name]
    x = observe(family, 300, np.random.default_rng(3))
    assert_allclose(family.log_likelihoods(x), reference(x), **LOGARITHM)
    assert_array_equal(
        pickle.loads(pickle.dumps(family)).log_likelihoods(x), family.log_likelihoods(x)
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_samples_follow_the_mean_and_the_cdf(name):
    family, count = FAMILIES[name][0], 20_000
    drawn = family.sample(np.tile(range(3), count), np.random.default_rng(4)).reshape(count, 3, -1)
    errors = drawn - np.reshape(family.mean(), (3, -1))
    errors = np.sin(errors) if isinstance(family, fb.VonMises) else errors
    assert (np.abs(errors.mean(axis=0)) <= 4.5 * errors.std(axis=0) / math.sqrt(count)).all()
    points = drawn[:5].reshape(15, -1).astype(float)
    shares = (drawn <= points[:, None, None]).mean(axis=1)
    assert_allclose(family.cdf(points), shares.mT, atol=0.015)


def test_gaussian_samples_have_the_full_covariance():
    drawn = FAMILIES["full"][0].sample(np.tile(range(3), 50_000), np.random.default_rng(5))
    assert_allclose([np.cov(drawn[k::3].T) for k in range(3)], COVARIANCES, atol=0.03, rtol=0.03)


@pytest.mark.parametrize("columns", [1, 2, 4, 13])
def test_full_covariance_takes_any_number_of_columns(columns):
    rng = np.random.default_rng(columns)
    means, roots = rng.normal(size=(2, columns)), rng.normal(size=(2, columns, columns))
    covariances, x = roots @ roots.mT + np.eye(columns), rng.normal(size=(20, columns))
    x[3, 0] = np.nan
    logs = fb.Gaussian(means, covariances=covariances).log_likelihoods(x)
    assert_allclose(logs, joint_normal(x, means, covariances), **LOGARITHM)


@pytest.mark.parametrize("name", ["diagonal", "full"])
def test_columns_in_very_different_units_lose_no_accuracy(name):
    (family, reference), units = FAMILIES[name], np.array([1e-12, 1, 1e15])
    x = observe(family, 200, np.random.default_rng(6))
    spreads = {"variances": VARIANCES * units**2}
    if name == "full":
        spreads = {"covariances": COVARIANCES * np.outer(units, units)}
    logs = fb.Gaussian(MEANS * units, **spreads).log_likelihoods(x * units)
    assert_allclose(logs + (~np.isnan(x) @ np.log(units))[:, None], reference(x), atol=1e-10)


@pytest.mark.parametrize("spreads", [{"variances": [1, 4]}, {"covariances": [[[1]], [[4]]]}])
def test_a_large_offset_loses_no_accuracy(spreads):
    x = np.array([0.25, -1.5, 3])
    logs = fb.Gaussian([1e12, 1e12 + 2], **spreads).log_likelihoods(x + 1e12)
    assert_allclose(logs, stats.norm.logpdf(x[:, None], [0, 2], [1, 2]), **LOGARITHM)


@pytest.mark.parametrize("count", [1023, 1024, 5000, 10**6, 10**12])
def test_large_poisson_counts_keep_their_digits(count):
    """SciPy loses digits here, so the reference is Stirling's series in 50 of them."""
    rates = count * np.array([1e-3, 0.8, 0.83, 1 - 1e-6, 1, 1.2, 1.25, 50])
    with localcontext(prec=50):
        n = Decimal(count)
        factorial = n * n.ln() - n + (n * Decimal(math.tau)).ln() / 2 + 1 / (12 * n)
        factorial -= 1 / (360 * n**3)
        expected = [float(n * rate.ln() - rate - factorial) for rate in map(Decimal, rates)]
    assert_allclose(fb.Poisson(rates).log_likelihoods([count])[0], expected, rtol=1e-12)


def test_a_zero_rate_allows_only_zero():
    logs = fb.Poisson([0]).log_likelihoods([0, 1, 5000, None])
    assert logs[:, 0].tolist() == [0, -np.inf, -np.inf, 0]
