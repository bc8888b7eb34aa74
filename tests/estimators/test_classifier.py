import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from forback import estimators as hmm


def ramps():
    """Only the order of their values tells the classes apart."""
    rng, labels = np.random.default_rng(0), ["up", "down", "up"] * 6
    levels = ([0, 3] if label == "up" else [3, 0] for label in labels)
    return [rng.normal(np.repeat(pair, rng.integers(8, 15, 2))) for pair in levels], labels


def left_to_right():
    model = hmm.GaussianHMM(2, init_params="mc", random_state=0)
    model.startprob_, model.transmat_ = [1, 0], [[0.5, 0.5], [0, 1]]
    return model


def test_it_follows_bayes_rule_for_either_form_of_input():
    X, y = ramps()
    rows, lengths = np.concatenate(X), list(map(len, X))
    classifier = hmm.SequenceClassifier(left_to_right()).fit(rows, y, lengths)
    joint = np.log([1 / 3, 2 / 3]) + [[m.score(x) for m in classifier.estimators_] for x in X]
    expected = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
    assert_allclose(classifier.predict_log_proba(X), expected, atol=1e-9)
    assert_allclose(classifier.predict_proba(rows, lengths), np.exp(expected), atol=1e-9)
    assert_array_equal(classifier.predict(X), y)
    assert set(classifier.set_params(priors=[1, 0]).fit(X, y).predict(X)) == {"down"}


def test_cross_validation_keeps_assigned_parameters():
    classifier = hmm.SequenceClassifier(left_to_right())
    assert clone(classifier).estimator.transmat_ == classifier.estimator.transmat_
    assert_array_equal(cross_val_score(classifier, *ramps(), cv=2), 1)


def test_the_classes_share_an_alphabet():
    X, y = np.array([[0, 0, 1], [2, 2, 1]]), [7, 9]
    strict = hmm.SequenceClassifier(hmm.CategoricalHMM()).fit(X, y)
    assert_array_equal(strict.predict_proba(X), np.eye(2))
    with pytest.raises(ValueError, match="sequence 1 is impossible in every class"):
        strict.predict([[1], [0, 2, 2]])
    smoothed = strict.set_params(estimator__emissionprob_prior=1.1).fit(X, y)
    assert smoothed.predict([[0, 2, 2]]) == [9]


def stages(kind, count, **options):
    model, moves = kind(count, random_state=0, **options), np.eye(count) + np.eye(count, k=1)
    model.startprob_, model.transmat_ = np.eye(count)[0], moves / moves.sum(axis=1, keepdims=True)
    return model


@pytest.mark.parametrize(("start", "least"), [("assigned", 0.977), ("default", 0.97)])
def test_a_flat_start_recognises_spoken_digits(data, start, least):
    with np.load(data / "fsdd_mfcc.npz") as file:
        rows, lengths, digits, held = file["X"], file["lengths"], file["digit"], file["take"] < 5
    by_row, model = held.repeat(lengths), stages(hmm.GaussianHMM, 8, init_params="c")
    if start == "assigned":
        model.means_ = [rows[~by_row].mean(axis=0)] * 8
    classifier = hmm.SequenceClassifier(model).fit(rows[~by_row], digits[~held], lengths[~held])
    assert classifier.score(rows[by_row], digits[held], lengths=lengths[held]) > least


@pytest.mark.filterwarnings("ignore:States .* are alike")
@pytest.mark.parametrize("levels", [[0, 3, 1, 4], [0, 5, 0, 5]], ids=["flat start", "search"])
def test_long_stages_are_found(levels):
    rng = np.random.default_rng(0)
    X = [rng.normal(np.repeat(levels, rng.integers(30, 150, 4))) for _ in range(8)]
    model = stages(hmm.GaussianHMM, 4, init_params="mc").fit(np.concatenate(X), [*map(len, X)])
    assert_allclose(model.means_[:, 0], levels, atol=0.2)


def test_a_flat_start_leaves_a_mixtures_components_apart():
    rng = np.random.default_rng(0)
    X = rng.normal(np.tile(np.repeat([0, 10], 50), 8) + rng.choice([-3, 3], 800))
    model = stages(hmm.GMMHMM, 2, n_mix=2, init_params="mcw").fit(X, [100] * 8)
    assert_allclose(np.sort(model.means_[..., 0]), [[-3, 3], [7, 13]], atol=0.3)


def test_mistakes_are_named():
    classifier, (X, y) = hmm.SequenceClassifier(left_to_right()), ramps()
    with pytest.raises(NotFittedError):
        classifier.predict(X)
    with pytest.raises(ValueError, match="17 labels, but X has 18 sequences"):
        classifier.fit(X, y[1:])
    with pytest.raises(ValueError, match="come with lengths"):
        classifier.fit(np.concatenate(X), y)
    with pytest.raises(ValueError, match=r"priors has shape \(1,\)"):
        classifier.set_params(priors=[1]).fit(X, y)
