"""Gaussian mixtures, against SciPy and plain NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

import forback as fb
from tests.battery import LOGARITHM, check_all_verbs, random_model
from tests.emissions.steps import completed_moments, stepped, weighted_fit

FORMS = "full", "diag", "spherical", "tied"
WEIGHTS = np.array([[0.2, 0.5, 0.3], [0.6, 0, 0.4]])
MEANS = np.random.default_rng(0).normal(scale=2, size=(2, 3, 2))
ROOTS = np.random.default_rng(1).normal(size=(2, 3, 2, 2))
FULL = fb.GaussianMixture(WEIGHTS, MEANS, covariances=ROOTS @ ROOTS.mT + np.eye(2) / 2)
FAMILIES = {form: FULL.reformed(form) for form in FORMS}
FAMILIES["one column"] = fb.GaussianMixture(WEIGHTS, MEANS[..., 0], FULL.variances[..., 0])


def matrices(family):
    diagonals = family.variances.reshape(*family.weights.shape, -1, 1) * np.eye(family.columns)
    return diagonals if family.covariances is None else family.covariances


def joint_logs(family, x):
    """(T, K, M): log p(component, x | state)."""
    logs, present = np.zeros((len(x), 2, 3)), ~np.isnan(x)
    for seen in np.unique(present[present.any(axis=1)], axis=0):
        rows = (present == seen).all(axis=1)
        for k, m in np.ndindex(2, 3):
            mean, matrix = family.means[k, m].reshape(-1), matrices(family)[k, m]
            law = stats.multivariate_normal(mean[seen], matrix[seen][:, seen])
            logs[rows, k, m] = law.logpdf(x[rows][:, seen])
    with np.errstate(divide="ignore"):
        return logs + np.log(family.weights)


def observe(family, rows, missing=0.15):
    rng = np.random.default_rng(2)
    x = family.sample(rng.integers(2, size=rows), rng).reshape(rows, -1)
    return np.where(rng.random(x.shape) < missing, np.nan, x), rng.dirichlet([1, 1], rows)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_verb_agrees_with_scipys_densities(name):
    family, lengths = FAMILIES[name], [1, 9, 4, 2] * 6
    x, _ = observe(family, sum(lengths))
    x[5] = 300  # every component's density underflows
    logs = logsumexp(joint_logs(family, x), axis=2)
    assert_allclose(pickle.loads(pickle.dumps(family)).log_likelihoods(x), logs, **LOGARITHM)
    check_all_verbs(random_model(np.random.default_rng(3), 2, family), x, lengths, logs)


def test_extreme_values_never_give_nan():
    family = FAMILIES["one column"]
    assert family.log_likelihoods([1e200, None]).tolist() == [[-np.inf] * 2, [0, 0]]
    with pytest.raises(ValueError, match="inf at row 1"):
        fb.HMM([1, 0], np.eye(2), family).smooth([0, np.inf])


@pytest.mark.parametrize("name", ["full", "one column"])
def test_samples_follow_the_mean_and_the_cdf(name):
    family = FAMILIES[name]
    drawn = family.sample(np.tile([0, 1], 20_000), np.random.default_rng(4)).reshape(20_000, 2, -1)
    assert_allclose(drawn.mean(axis=0), family.mean().reshape(2, -1), atol=0.06)
    points = drawn[:5].reshape(10, -1)
    assert_allclose(family.cdf(points), (drawn <= points[:, None, None]).mean(1).mT, atol=0.015)


@pytest.mark.parametrize("form", FORMS)
def test_a_step_is_the_textbook_one(form):
    family = FAMILIES[form]
    x, weights = observe(family, 300, 0.15 if form in ("full", "tied") else 0)
    shares = softmax(joint_logs(family, x), axis=2) * weights[..., None]
    shares[np.isnan(x).all(axis=1)] = 0
    new, counts = stepped(family, x, weights), shares.sum(axis=0)
    means, spreads = family.means.copy(), matrices(family).copy()
    for k, m in np.argwhere(WEIGHTS):
        moments = completed_moments(x, shares[:, k, m], means[k, m], spreads[k, m])
        means[k, m], spreads[k, m] = moments
    if form == "tied":
        spreads[:] = np.einsum("km,kmij->kij", new.weights, spreads)[:, None]
    elif form != "full":
        variances = spreads.diagonal(axis1=2, axis2=3)
        variances = variances if form == "diag" else variances.mean(axis=2, keepdims=True)
        spreads = variances[..., None] * np.eye(2)
    assert_allclose(new.weights, counts / counts.sum(axis=1, keepdims=True), rtol=1e-10)
    assert_allclose(new.means, means, atol=1e-10)
    assert_allclose(matrices(new), spreads, atol=1e-10)


@pytest.mark.parametrize("frozen", [(), ("weights",), ("means",)])
@pytest.mark.parametrize("name", FAMILIES)
def test_steps_with_gaps_never_fall(name, frozen):
    x, weights = observe(FAMILIES[name], 300)
    path = [stepped(FAMILIES[name], x, weights, steps, frozen) for steps in range(4)]
    assert (np.diff([weighted_fit(each, x, weights) for each in path]) > 0).all()
    for held in frozen:
        assert_array_equal(path[-1].parameters[held], path[0].parameters[held])


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_varied_components_part_within_a_narrow_state(form, columns):
    rng = np.random.default_rng(5)
    states, sides = rng.integers(2, size=(2, 400))
    x = (1000 * states + 6 * sides)[:, None] + rng.normal(size=(400, columns))
    weights = np.eye(2)[states]
    family = stepped(fb.GaussianMixture.template(x, 2, covariance=form), x, weights, 2)
    family = stepped(family.replaced(family.varied(rng)).rebuilt(), x, weights, 150)
    means = family.means.reshape(2, 2, -1).mean(axis=2)
    assert_allclose(np.sort(means), [[0, 6], [1000, 1006]], atol=0.4)


def test_parameters_may_come_by_state_and_print_by_component():
    family = fb.GaussianMixture(
        {"b": [0.5, 0.5], "a": [0.1, 0.9]}, {"a": [1, 2], "b": [3, 4]}, np.full((2, 2), 4)
    )
    model = fb.HMM([1, 0], np.eye(2), family, states="ab")
    assert repr(model).splitlines()[-3:-1] == [
        "   weight #0  weight #1  mean #0  mean #1  sd #0  sd #1",
        "a        0.1        0.9        1        2      2      2",
    ]
    tied = FAMILIES["tied"]
    assert repr(eval(f"fb.{tied!r}")) == repr(tied)
    assert len(tied.parameter_table(("u", "v"))[0]) == tied.parameter_table()[1].shape[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [0.5, 0.5]}, r"weights has shape \(2,\)"),
        ({"weights": WEIGHTS / 2}, r"weights\[0\] sums to 0.5"),
        ({"means": MEANS[:, :2]}, r"means has shape \(2, 2, 2\)"),
        ({"variances": -FULL.variances}, r"variances\[0, 0, 0\]"),
        ({"covariances": FULL.covariances}, "not both"),
        ({"variances": None, "covariances": np.ones((2, 3, 2, 2))}, r"covariances\[0, 0\] is not"),
        ({"covariance": "full"}, "goes with covariances"),
    ],
)
def test_bad_parameters_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        fb.GaussianMixture(**FAMILIES["diag"].parameters | change)


def base(rows=400, seed=0):
    """Two sticky states, each with two modes."""
    family = fb.GaussianMixture([[0.3, 0.7], [0.5, 0.5]], [[0, 5], [12, 17]], np.ones((2, 2)))
    return fb.HMM([0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]], family).sample(rows, seed)


def checked_fit(x, states=2, **options):
    fit = fb.fit(x, states, "mixture", **options)
    assert np.diff(fit.history).min(initial=0) > -1e-8
    assert_allclose(fit.model.log_likelihood(x, lengths=options.get("lengths")), fit.log_likelihood)
    return fit


@pytest.mark.parametrize("form", FORMS)
def test_fit_recovers_the_parameters(form):
    means = np.array([[[0, 0], [6, 3]], [[3, 8], [9, 9]]])
    truth = fb.GaussianMixture(
        [[0.3, 0.7], [0.6, 0.4]], means, covariances=FULL.covariances[:, :2] / 2
    )
    truth = truth.reformed(form)
    x, _ = fb.HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], truth).sample(3000, seed=0)
    x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan
    fit = checked_fit(x, covariance=form)
    found = fit.model.emissions
    order = np.arange(2)[:, None], found.means[..., 0].argsort(axis=1)
    assert_allclose(found.weights[order], truth.weights, atol=0.05)
    assert_allclose(found.means[order], means, atol=0.25)
    assert_allclose(matrices(found)[order], matrices(truth), atol=0.15, rtol=0.25)
    spreads = {"full": 12, "diag": 8, "spherical": 4, "tied": 6}[form]
    assert fit.aic / 2 + fit.log_likelihood == pytest.approx(1 + 2 + 2 + 8 + spreads)


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_fit_ignores_units_and_offsets(unit, offset):
    x, states = base()
    plain, moved = checked_fit(x), checked_fit(x * unit + offset)
    assert_array_equal(moved.model.viterbi(x * unit + offset).states, states)
    assert_allclose(moved.log_likelihood + len(x) * np.log(unit), plain.log_likelihood, atol=1e-3)


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
@pytest.mark.parametrize("form", FORMS)
def test_fit_survives_constant_and_collinear_columns(form):
    x, states = base()
    for padded in np.column_stack([x, np.full(400, 3.0)]), np.column_stack([x, 2 * x]):
        path = checked_fit(padded, covariance=form).model.viterbi(padded)
        assert (path.states == states).mean() > 0.98
    checked_fit(np.random.default_rng(0).normal(size=(8, 12)), covariance=form)


def test_fit_takes_gaps_and_whole_numbers():
    x, _ = base()
    hidden = np.random.default_rng(0).random(400) < 0.1
    masked = checked_fit(np.ma.array(np.where(hidden, -999, x), mask=hidden))
    assert masked.log_likelihood == checked_fit(np.where(hidden, np.nan, x)).log_likelihood
    whole = np.round(20_000 + 10 * x)
    totals = [checked_fit(whole.astype(kind)).log_likelihood for kind in ("i2", "f4", "i8")]
    assert_allclose(totals, checked_fit(whole).log_likelihood, rtol=1e-12)


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_fit_survives_outliers_repeats_and_single_steps():
    x, _ = base()
    checked_fit(np.append(x, 1e4), 3)
    checked_fit(x[:200], lengths=[1] * 200)
    two_values = checked_fit(5.0 * (x > 8), 4)
    assert 1e-3 < two_values.model.emissions.variances.min() < 25
    assert "spare" in str(two_values.summary())


def test_fit_reports_a_state_that_starts_far_away():
    family = fb.GaussianMixture([[0.5, 0.5]] * 2, [[0, 9], [500, 501]], np.ones((2, 2)))
    with pytest.warns(fb.FitWarning, match="State 1"):
        fit = fb.fit(base()[0], init=fb.HMM([0.5, 0.5], np.full((2, 2), 0.5), family))
    assert np.isfinite(fit.log_likelihood)
