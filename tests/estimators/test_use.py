"""What programs do with an estimator, and what they get for a mistake."""

import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import forback as fb
from forback import estimators as hmm
from tests.estimators.models import FORMS, KINDS, build, draw_parameters, two_levels

each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(filter(None, kind)))
X, STATES = two_levels()


def assigned(kind=("GaussianHMM", "diag"), columns=2, **settings):
    parameters = draw_parameters(kind, 2, columns, np.random.default_rng(0))
    return build(hmm, kind, parameters, **settings)


@pytest.mark.parametrize("form", FORMS)
def test_parameters_can_be_assigned_in_any_order(form):
    parameters = draw_parameters(("GaussianHMM", form), 2, 2, np.random.default_rng(0))
    steps = {name: x.tolist() for name, x in parameters.items()} | {"covariance_type": form}
    scores = set()
    for order in itertools.permutations(steps):
        model = hmm.GaussianHMM(2)
        for name in order:
            setattr(model, name, steps[name])
        scores.add(model.score([[0.0, 1.0], [2.0, 0.5]]))
    assert len(scores) == 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_covars_take_what_they_give(form, columns):
    model = assigned(("GaussianHMM", form), columns)
    rows, matrices = model.sample(20, 0)[0], model.covars_.copy()
    score = model.score(rows)
    model.covars_ = matrices
    assert matrices.shape == (2, columns, columns)
    assert_array_equal(model.covars_, matrices)
    assert model.score(rows) == score


def test_edits_in_place_take_effect():
    model = assigned(("GaussianHMM", "full"))
    scores = [model.score([[0, 1]])]
    for array in model.means_, model.covars_:
        array[0] *= 2
        scores.append(model.score([[0, 1]]))
    assert len(set(scores)) == 3


@each_kind
@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_a_default_fit_beats_the_truth_and_can_be_copied(kind):
    truth = assigned(kind, random_state=0, tol=1e-3)
    rows = truth.sample(300)[0]
    with pytest.raises(NotFittedError, match="startprob_, transmat_"):
        clone(truth).predict(rows)
    model = clone(truth).fit(rows)
    assert model.monitor_.converged
    assert model.score(rows) > truth.score(rows)
    for other in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert other.score(rows) == model.score(rows)
        assert other.monitor_.history == model.monitor_.history


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e9)])
def test_defaults_reach_the_optimum_of_fit_in_any_units(scale, offset):
    model, best = hmm.GaussianHMM(2, random_state=0).fit(rows := X * scale + offset), fb.fit(X, 2)
    assert model.score(rows) + len(X) * np.log(scale) == pytest.approx(
        best.log_likelihood, abs=1e-3
    )
    assert_array_equal(model.predict(rows), best.model.viterbi(X).states)


def test_a_fit_that_is_cut_off_says_so():
    with pytest.warns(fb.FitWarning, match="not converged after n_iter=3"):
        model = assigned(columns=1, n_iter=3, init_params="").fit(X)
    assert (model.monitor_.iter, model.monitor_.converged) == (3, False)


def test_repeated_fits_go_on_from_each_other_or_begin_afresh(caplog):
    once, often = (assigned(columns=1, init_params="", tol=0, n_iter=n) for n in (4, 2))
    assert_array_equal(often.fit(X).fit(X).means_, once.fit(X).means_)
    assert (often.monitor_.iter, caplog.text) == (2, "")
    model = hmm.GaussianHMM(2, random_state=0).fit(X)
    assert_array_equal(model.means_.copy(), model.fit(X).means_)
    assert "startprob_, transmat_, means_, covars_ will be overwritten" in caplog.text
    assert model.set_params(n_components=1).fit(np.hstack([X, X**2])).means_.shape == (1, 2)


def test_later_settings_reach_the_monitor(capsys):
    model = assigned(columns=1, init_params="").set_params(tol=0, verbose=True)
    model.n_iter = 4
    first = model.score(X)
    lines = model.fit(X).monitor_.iter, capsys.readouterr().err.splitlines()
    assert (lines[0], len(lines[1])) == (4, 4)
    assert lines[1][0].split() == ["1", f"{first:.8f}", "+nan"]


def test_a_monitor_of_ones_own_decides_when_to_stop():
    class Third(hmm.ConvergenceMonitor):
        converged = property(lambda self: self.iter == 3)

    model = assigned(columns=1, init_params="")
    model.monitor_ = Third(1e-9, 100, False)
    assert len(model.fit(X).monitor_.history) == 3


def test_a_search_keeps_what_was_given():
    model = hmm.GaussianHMM(2, init_params="mc", params="tmc", random_state=0)
    model.startprob_, model.transmat_ = [1, 0], [[0.5, 0.5], [0, 1]]
    rows = np.r_[X[STATES == 1], X[STATES == 0]]
    assert_array_equal(
        copy.deepcopy(model).set_params(n_iter=0).fit(rows).transmat_, model.transmat_
    )
    model.fit(rows)
    assert (model.startprob_[1], model.transmat_[1, 0]) == (0, 0)
    assert_allclose(model.means_[:, 0], [4, 0], atol=0.3)


@pytest.mark.parametrize("params", ["tmc", "mc"])
def test_an_even_chain_that_is_not_learnt_leaves_the_states_in_order(params):
    for seed in range(6):
        model = hmm.GaussianHMM(2, params=params, random_state=seed).fit(X)
        assert_allclose(model.means_[:, 0], [0, 4], atol=0.3)


def test_lengths_may_be_a_column():
    model, column = assigned(columns=1), pd.DataFrame({"rows": [150, 250]})
    for lengths in column, column.to_numpy():
        assert model.score(X, lengths) == model.score(X, [150, 250])


def test_a_flat_step_is_explained():
    with pytest.raises(ValueError, match=r"single step as \[row\]"):
        assigned().predict([0.0, 1.0])


def test_a_property_of_a_subclass_keeps_its_own_error():
    class Own(hmm.GaussianHMM):
        levels = property(lambda self: self.means_[:, 0])

    with pytest.raises(AttributeError, match="means_"):
        _ = Own().levels


def test_given_means_keep_their_order():
    model = hmm.GaussianHMM(2, init_params="stc")
    model.means_ = [[3], [1]]
    assert_allclose(model.fit(X).means_[:, 0], [4, 0], atol=0.3)


@pytest.mark.parametrize("form", ["diag", "full"])
def test_priors_tell_the_states_apart(form):
    rows = np.hstack([X, two_levels(seed=1)[0] % 1])
    for centres in [[0, 0.5], [4, 0.5]], [[4, 0.5], [0, 0.5]]:
        model = hmm.GaussianHMM(2, form, means_prior=centres, means_weight=5, random_state=0)
        assert_allclose(model.fit(rows).means_, centres, atol=0.3)


@pytest.mark.parametrize("form", FORMS)
def test_min_covar_is_a_floor(form):
    rows = np.hstack([X, two_levels(seed=1)[0] % 1])
    model = hmm.GaussianHMM(2, form, min_covar=1.5, random_state=0).fit(rows)
    assert np.linalg.eigvalsh(model.covars_).min() == pytest.approx(1.5)


def test_gaps_flat_arrays_and_frames_are_read():
    gappy = np.where(np.arange(len(X))[:, None] % 10, X, np.nan)
    model = hmm.GaussianHMM(2, random_state=0).fit(gappy[:, 0], len(X))
    assert model.score(pd.DataFrame(gappy)) == model.to_hmm().log_likelihood(gappy)
    assert model.bic(gappy) - model.aic(gappy) == pytest.approx(7 * (np.log(360) - 2))


def test_samples_follow_the_seed_and_the_current_state():
    model = assigned(random_state=3)
    assert_array_equal(model.sample(9)[0], model.sample(9, 3)[0])
    shared = np.random.RandomState(0)
    assert not np.array_equal(model.sample(9, shared)[0], model.sample(9, shared)[0])
    assert {model.sample(2, seed, currstate=1)[1][0] for seed in range(20)} == {1}


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_the_alphabet_and_the_trials_come_from_the_data():
    symbols = hmm.CategoricalHMM(1).fit([[0], [2]])
    assert symbols.score([[0, 2, 2]]) == pytest.approx(3 * np.log(0.5))  # a lone row is a sequence
    assert [symbols.fit(rows).n_features for rows in ([[1], [0]], [[4], [0]])] == [3, 5]
    counts = hmm.MultinomialHMM(1).fit([[1, 4], [3, 2]])
    assert_array_equal(counts.sample(3)[0].sum(axis=1), 5)
    with pytest.raises(ValueError, match="set n_trials"):
        counts.fit([[1, 4], [3, 3]]).sample(3)


def test_pipelines_and_searches_take_an_estimator():
    pipeline = make_pipeline(StandardScaler(), hmm.GaussianHMM(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianhmm__n_components": [1, 2]}, cv=KFold(2)).fit(X)
    assert (search.predict(X) == STATES).mean() > 0.98


def test_private_hooks_are_refused():
    class Mixin:
        def _do_mstep(self, stats): ...

    for bases, body in [((), {"_compute_log_likelihood": len}), ((Mixin,), {})]:
        with pytest.raises(TypeError, match=r"never call.*forback\.Emissions"):
            type("Own", (*bases, hmm.GaussianHMM), body)
    with pytest.raises(TypeError, match="overrides _init"):
        assigned()._init = len
    with pytest.raises(AttributeError, match=r"to_hmm\(\)\.emissions"):
        assigned()._compute_log_likelihood(X)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"startprob_": [0.5, 0.4]}, "startprob_ sums to 0.9"),
        ({"transmat_": np.eye(3)}, r"transmat_ has shape \(3, 3\), but must have shape \(2, 2\)"),
        ({"means_": [0, 1]}, r"means_ has shape \(2,\).*\(2, n_features\)"),
        ({"covars_": [[1, 1], [1, -1]]}, r"covars_\[1, 1\] is -1"),
        ({"covars_": np.ones((2, 2, 2))}, "only the diagonal"),
        ({"covariance_type": "full"}, r"covariance_type='full' takes shape \(2, 2, 2\)"),
        ({"covariance_type": "tied", "covars_": np.ones((2, 2))}, "covars_ is not positive def"),
        ({"covariance_type": "diagonal"}, "covariance_type must be one of"),
        ({"algorithm": "beam"}, "algorithm must be one of"),
        ({"n_features": 3}, r"must have shape \(2, 3\)"),
    ],
)
def test_a_bad_parameter_is_named(changes, message):
    model = assigned()
    for name, value in changes.items():
        setattr(model, name, value)
    with pytest.raises(ValueError, match=message):
        model.predict([[0, 1]])


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (hmm.GaussianHMM(0), [X], "n_components must be"),
        (hmm.GaussianHMM(n_iter=1.5), [X], "n_iter must be"),
        (hmm.GaussianHMM(tol=None), [X], "tol must be"),
        (hmm.GaussianHMM(params="ste"), [X], "letters 'stmc'"),
        (hmm.GaussianHMM(implementation="fast"), [X], "implementation must be"),
        (hmm.GaussianHMM(random_state=-1), [X], "random_state must be"),
        (hmm.GaussianHMM(min_covar=-1), [X], "min_covar is -1"),
        (hmm.GaussianHMM(2, transmat_prior=np.ones(3)), [X], r"transmat_prior has shape \(3,\)"),
        (hmm.GaussianHMM(), [X, [100, 100]], "lengths add up to 200"),
        (hmm.GaussianHMM(), [np.zeros((2, 3, 1))], "end to end"),
        (hmm.GaussianHMM(), [[[1.0], [np.inf], [2.0]]], "inf at row 1"),
        (hmm.GaussianHMM(), [[[np.nan]] * 3], "every value is missing"),
        (hmm.GaussianHMM(), [[["a"], ["b"]]], "X holds 'a'"),
        (hmm.GaussianHMM(3), [X[:2]], "more than the rows"),
        (hmm.GMMHMM(n_mix=0), [X], "n_mix must be"),
        (hmm.CategoricalHMM(), [[[0], [-1]]], "X holds -1"),
        (hmm.CategoricalHMM(n_features=2), [[[0], [2]]], "X holds 2 at row 1"),
        (hmm.CategoricalHMM(), [np.eye(2)], r"takes \(n_samples, 1\)"),
        (hmm.MultinomialHMM(), [[[0], [2]]], "use CategoricalHMM"),
        (hmm.MultinomialHMM(n_trials=3), [[[1, 2], [2, 2]]], r"\[1\] is 4.0, but n_trials"),
        (hmm.PoissonHMM(), [[[1], [0.5]]], "0.5 at row 1"),
        (assigned(("PoissonHMM", None), 1, init_params=""), [[[1], [0.5]]], "0.5 at row 1"),
    ],
)
def test_a_bad_fit_is_explained_and_changes_nothing(model, arguments, message):
    before = set(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert set(vars(model)) == before


def test_an_impossible_sequence_has_no_path_and_no_fit():
    model = assigned(("CategoricalHMM", None), 1, init_params="")
    model.emissionprob_ = [[1, 0], [1, 0]]
    assert model.score([[0], [1]]) == -np.inf
    for verb in model.predict, model.predict_proba, model.fit:
        with pytest.raises(fb.ImpossibleSequenceError, match="step 1"):
            verb([[0], [1]])
