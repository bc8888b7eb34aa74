"""One battery of fits for every family. Any warning that a test does not expect fails it."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback.engine.lanes import Lanes

STICKY = [[0.95, 0.05], [0.07, 0.93]]

# Two states in rising order, and two columns where the family takes any number.
TRUTHS = {
    "bernoulli": fb.Bernoulli([[0.1, 0.7], [0.9, 0.2]]),
    "binomial": fb.Binomial([[0.2, 0.7], [0.7, 0.5]], trials=12),
    "categorical": fb.Categorical([[0.7, 0.2, 0.1], [0.1, 0.15, 0.75]]),
    "exponential": fb.Exponential([[20, 1], [0.5, 3]]),
    "gamma": fb.Gamma([[1, 5], [9, 3]], [[2, 0.7], [6, 3]]),
    "gamma with zeros": fb.Gamma([[1, 5], [9, 3]], [[2, 0.7], [6, 3]], [[0.3, 0], [0.1, 0]]),
    "gaussian": fb.Gaussian([[1, 3], [5, 2]], [[1, 2], [0.7, 0.5]]),
    "lognormal": fb.LogNormal([[1, 3], [5, 2]], [[1, 2], [0.7, 0.5]]),
    "multinomial": fb.Multinomial([[0.1, 0.3, 0.6], [0.6, 0.25, 0.15]], trials=10),
    "negativebinomial": fb.NegativeBinomial([[3, 9], [40, 5]], [[2, 0.8], [7, 3]]),
    "poisson": fb.Poisson([[2, 9], [12, 5]]),
    "studentt": fb.StudentT([[1, 3], [8, 2]], [[1, 2], [0.7, 0.5]], [[3, 2], [4, 2.5]]),
    "vonmises": fb.VonMises([[-1, 3], [2, -2]], [[5, 1], [9, 3]]),
}
OPTIONS = {"binomial": {"trials": 12}, "gaussian": {"covariance": "diag"}}
JOINT = ["categorical", "multinomial"]
COLUMNWISE = [name for name in TRUTHS if name not in JOINT]
SCALABLE = ["exponential", "gamma", "gamma with zeros", "gaussian", "lognormal", "studentt"]
WITH_SPREADS = ["gamma", "gaussian", "lognormal", "studentt", "vonmises"]

every_family = pytest.mark.parametrize("name", TRUTHS)
notes_allowed = pytest.mark.filterwarnings("ignore::forback.FitWarning")


def truth(name, columns=1):
    family = TRUTHS[name]
    return family if name in JOINT or columns == 2 else family.rebuilt(lambda rows: rows[:, 0])


def simulate(name, steps=400, columns=1):
    x, _ = fb.HMM([0.5, 0.5], STICKY, truth(name, columns)).sample(steps, seed=1)
    return x.astype(float)


def checked(fit, x, lengths=None):
    """What must hold for any fit."""
    assert all(np.isfinite(values).all() for values in fit.model.emissions.parameters.values())
    assert_allclose(fit.model.transitions.sum(axis=1), 1)
    assert_allclose(
        fit.model.log_likelihood(x, lengths=lengths), fit.log_likelihood, rtol=1e-9, atol=1e-9
    )
    assert (np.diff(fit.history) >= -1e-8).all()
    return fit


def fitted(name, x, states=2, **options):
    options = {**OPTIONS.get(name, {}), "n_starts": 4, **options}
    return checked(fb.fit(x, states, name.split()[0], **options), x, options.get("lengths"))


@functools.cache
def base(name):
    x = simulate(name)
    return x, fitted(name, x)


def assert_same_path(fit, x, name):
    base_x, base_fit = base(name)
    assert_array_equal(fit.model.viterbi(x).states, base_fit.model.viterbi(base_x).states)


@pytest.mark.parametrize(
    ("name", "columns"), [(n, 1) for n in TRUTHS] + [(n, 2) for n in COLUMNWISE]
)
def test_a_family_recovers_its_parameters_through_gaps(name, columns):
    x = simulate(name, 6000, columns)
    x[np.random.default_rng(2).random(x.shape) < 0.1] = np.nan
    fit = fitted(name, x)
    assert fit.converged
    assert_allclose(fit.model.transitions, STICKY, atol=0.02)
    found, errors = fit.model.emissions.parameters, fit.standard_errors()
    assert found.keys() == truth(name).parameters.keys()
    for parameter, values in truth(name, columns).parameters.items():
        assert_allclose(found[parameter], values, rtol=0.25)
        assert (np.abs(found[parameter] - values) <= 4 * np.nan_to_num(errors[parameter])).all()


@pytest.mark.parametrize(
    ("name", "frozen"),
    [(n, p) for n in TRUTHS for p in (None, *TRUTHS[n].parameter_names)],
)
def test_estimates_climb_to_the_weighted_maximum_whatever_is_frozen(name, frozen):
    """With no loop around them to shorten a bad step."""
    rng, x = np.random.default_rng(3), simulate(name, 300, columns=2).reshape(300, -1)
    x[rng.random(x.shape) < 0.1] = np.nan
    weights = rng.random((300, 2)) * (0.01 + truth(name, 2).log_likelihoods(x).argsort(axis=1))
    family = type(truth(name)).template(x, 2, **OPTIONS.get(name, {}))
    links = {p: replace(link, frozen=p == frozen) for p, link in family.links(x).items()}
    start = family.parameters

    def objective(parameters):
        return (weights * family.replaced(parameters).log_likelihoods(x)).sum()

    with np.errstate(all="ignore"):
        history = [objective(start)]
        for _ in range(80):
            totals = np.zeros(family.totals_size)
            family.add_statistics(x.view(Lanes.dtype()), weights.view(Lanes.dtype()), totals)
            family = family.replaced(family.estimates(totals, links))
            history.append(objective(family.parameters))
        assert (np.diff(history) >= -1e-9).all()
        for parameter, values in family.parameters.items():
            if parameter == frozen:
                assert_array_equal(values, start[parameter])
                continue
            link = links[parameter]
            for nudge in np.vstack([np.eye(values.size), -np.eye(values.size)]) * 1e-4:
                near = link.from_reals(link.to_reals(values) + nudge.reshape(values.shape))
                assert (
                    objective(family.parameters | {parameter: link.clipped(near)})
                    <= history[-1] + 1e-10
                )


@pytest.mark.parametrize("name", SCALABLE)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_does_not_matter(name, unit):
    x, expected = base(name)
    fit = fitted(name, x * unit)
    assert_same_path(fit, x * unit, name)
    shift = np.count_nonzero(x) * np.log(unit)
    assert_allclose(fit.log_likelihood + shift, expected.log_likelihood, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "offset"), [("gaussian", 1e9), ("studentt", 1e9), ("vonmises", 2 * np.pi)]
)
def test_the_offset_does_not_matter(name, offset):
    x, expected = base(name)
    fit = fitted(name, x + offset)
    assert_same_path(fit, x + offset, name)
    assert_allclose(fit.log_likelihood, expected.log_likelihood, atol=1e-4)


@pytest.mark.parametrize("name", ["gamma", "lognormal"])
def test_a_spread_far_below_the_level_is_found(name):
    x, expected = base("gaussian")
    fit = fitted(name, x + 1e9)
    assert_same_path(fit, x + 1e9, "gaussian")
    assert_allclose(fit.log_likelihood, expected.log_likelihood, atol=1e-3)


@pytest.mark.parametrize("concentration", [0.5, 30, 1e4, 1e12])
def test_a_mean_direction_may_lie_on_the_cut(concentration):
    x = fb.VonMises([np.pi], [concentration]).sample(np.zeros(4000, int), np.random.default_rng(4))
    found = fitted("vonmises", x, 1).model.emissions
    assert -np.pi < found.means[0] <= np.pi
    assert_allclose(np.abs(found.means), np.pi, atol=0.1 / np.sqrt(concentration))
    assert_allclose(found.concentrations, concentration, rtol=0.1)


@pytest.mark.parametrize(("name", "spread"), [("gaussian", "sds"), ("studentt", "scales")])
def test_calm_and_wild_returns_are_told_apart(name, spread):
    x, _ = fb.HMM([0.5, 0.5], STICKY, fb.Gaussian([0, 0], [0.002**2, 0.008**2])).sample(
        2000, seed=5
    )
    assert_allclose(np.sort(fitted(name, x).estimates()[spread]), [0.002, 0.008], rtol=0.1)


@notes_allowed
@pytest.mark.parametrize(
    "name", [n for n in TRUTHS if n not in ("bernoulli", "categorical", "vonmises")]
)
def test_the_type_and_the_layout_of_an_array_do_not_matter(name):
    x = 20_000 + np.round(100 * simulate("gaussian", 200, columns=2))
    options = {"trials": 30_000} if name == "binomial" else {}
    read_only = x.copy()
    read_only.flags.writeable = False
    forms = [x.astype(kind) for kind in (np.int16, np.float32, np.int64)]
    forms += [x.repeat(2, axis=0)[::2], np.asfortranarray(x), read_only]
    expected = fitted(name, x, n_starts=1, **options).log_likelihood
    for form in forms:
        assert_allclose(
            fitted(name, form, n_starts=1, **options).log_likelihood, expected, rtol=1e-9
        )


@pytest.mark.parametrize(
    ("name", "constant"),
    [(n, 1) for n in COLUMNWISE]
    + [(n, 0) for n in ("exponential", "gamma", "negativebinomial", "poisson")],
)
def test_a_constant_column_changes_no_path(name, constant):
    x = np.column_stack([base(name)[0], np.full(400, constant)])
    assert_same_path(fitted(name, x), x, name)


@notes_allowed
@pytest.mark.parametrize("name", COLUMNWISE)
def test_columns_may_repeat_and_outnumber_the_rows(name):
    fitted(name, np.tile(simulate(name, 60).reshape(6, 10), 2))


@notes_allowed
@pytest.mark.parametrize("name", [*SCALABLE, "negativebinomial", "poisson"])
def test_a_wild_last_value_leaves_a_valid_model(name):
    fitted(name, np.append(base(name)[0], 1e4), 3)


@every_family
def test_states_beyond_the_distinct_values_are_reported(name):
    x = base(name)[0]
    pair = np.unique(x, axis=0)[[0, -1]]
    with pytest.warns(fb.FitWarning) as notes:
        fit = fitted(name, pair[np.arange(200) // 25 % 2], 4)
    assert any("fewer states" in str(note.message) for note in notes)
    if name in WITH_SPREADS:  # no density is sharper than the gap between the values warrants
        assert fit.model.emissions.log_likelihoods(pair).max() < 3 - np.log(np.abs(pair).min())


@notes_allowed
@pytest.mark.parametrize("name", [*WITH_SPREADS, "exponential"])
def test_no_state_collapses_onto_a_repeated_value(name):
    x = base(name)[0].copy()
    x[::40] = 0 if name == "exponential" else x[1]
    assert not any("narrow" in note for note in fitted(name, x, n_starts=None).notes)


@pytest.mark.parametrize(
    ("name", "far"),
    [
        ("binomial", {"probs": 1 - 1e-12}),
        ("exponential", {"rates": 1e-300}),
        ("gamma", {"means": 500, "shapes": 1e3}),
        ("gaussian", {"means": 500}),
        ("lognormal", {"log_means": 500}),
        ("negativebinomial", {"means": 1e6, "sizes": 1e3}),
        ("poisson", {"rates": 500}),
        ("studentt", {"means": 500, "dofs": 1e3}),
    ],
)
def test_a_state_far_from_all_data_is_reported(name, far):
    family, x = truth(name), base(name)[0]
    x = np.minimum(x, 10) if name == "binomial" else x
    moved = {p: np.array([getattr(family, p)[0], value], float) for p, value in far.items()}
    init = fb.HMM([0.5, 0.5], STICKY, family.replaced(family.parameters | moved).rebuilt())
    with pytest.warns(fb.FitWarning, match="State 1 is empty"):
        checked(fb.fit(x, init=init, max_iter=1, tol=0), x)


@notes_allowed
@every_family
def test_left_to_right_stages_are_found(name):
    rng = np.random.default_rng(6)
    stages = [np.repeat([0, 1, 2], [*rng.integers(8, 20, 2), 1]) for _ in range(30)]
    path, lengths = np.concatenate(stages), list(map(len, stages))
    x = truth(name, 2).sample(path % 2, rng)
    model = fitted(name, x, 3, lengths=lengths, transitions="left-to-right", n_starts=None).model
    assert_array_equal(model.transitions[[0, 1, 2, 2], [2, 0, 0, 1]], 0)
    if name not in ("bernoulli", "categorical"):  # one symbol says too little of the last stage
        assert (model.viterbi(x, lengths=lengths).states == path).mean() > 0.85


@notes_allowed
@every_family
def test_sequences_of_one_step_give_a_mixture(name):
    x, lengths = base(name)[0][:200], [1] * 200
    fit = fitted(name, x, lengths=lengths)
    assert fit.log_likelihood >= fb.HMM([0.5, 0.5], STICKY, truth(name)).log_likelihood(
        x, lengths=lengths
    )


@every_family
def test_masked_values_carry_no_evidence(name):
    x = base(name)[0]
    hidden = np.random.default_rng(7).random(x.shape) < 0.1
    masked = np.ma.array(np.where(hidden, -999, x), mask=hidden)
    expected = fitted(name, np.where(hidden, np.nan, x)).log_likelihood
    assert fitted(name, masked).log_likelihood == expected


@every_family
def test_the_iteration_limit_is_reported(name):
    with pytest.warns(fb.FitWarning) as notes:
        assert not fitted(name, base(name)[0], max_iter=1).converged
    assert "max_iter=1" in str(notes[0].message)


def test_a_category_that_never_occurs_gets_no_probability():
    x = np.column_stack([base("multinomial")[0], np.zeros(400)])
    assert_array_equal(fitted("multinomial", x).model.emissions.probs[:, 3], 0)
    assert fitted("multinomial", x, pseudocount=1).model.emissions.probs.all()


def test_gamma_has_a_mass_at_zero_just_where_the_data_has_a_zero():
    x = simulate("gamma", 20_000, columns=2)
    assert fb.Gamma.template(x, 2).zero_probs is None
    x[12_347, 1] = 0
    zero_probs = fitted("gamma", x).model.emissions.zero_probs
    assert zero_probs.any(axis=0).tolist() == [False, True]


def test_light_tails_take_sizes_and_dofs_to_their_bounds():
    rng = np.random.default_rng(8)
    counts, levels = rng.binomial(20, 0.5, 500), rng.random(500)
    assert_allclose(fitted("negativebinomial", counts, 1).model.emissions.sizes, 1e6, rtol=0.99)
    assert_allclose(fitted("studentt", levels, 1).model.emissions.dofs, 1e3)


def test_a_multinomial_keeps_a_total_that_all_rows_share():
    x, fit = base("multinomial")
    assert fit.model.emissions.trials == 10
    assert fitted("multinomial", np.vstack([x, [1, 1, 1]])).model.emissions.trials is None


@pytest.mark.parametrize(
    ("name", "x", "message"),
    [
        ("binomial", [1, 2, 3], "pass trials="),
        ("multinomial", [1, 2, 3], "a column of counts for each category"),
        ("vonmises", [10.0, 200, 350], "row 1.*np.radians"),
        ("lognormal", [1.0, 0, 3], "row 1.*Gamma can take zeros"),
        ("gamma", [-1.0, -2, -3], "row 0.*positive"),
        ("exponential", [1.0, np.inf, 3], "row 1.*finite"),
        ("negativebinomial", [1, 2, 2.5], "row 2.*whole numbers"),
        ("bernoulli", [0, 1, 2], "row 2.*0 or 1"),
    ],
)
def test_data_that_does_not_suit_a_family_is_explained(name, x, message):
    with pytest.raises(ValueError, match=message):
        fb.fit(x, 2, name)
