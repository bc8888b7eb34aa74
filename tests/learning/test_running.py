"""How a fit runs: seeds, threads, memory, progress, interruption and bad arguments."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback.learning import progress
from tests.learning.samples import TRUTH, X, checked


class Waits(fb.Emissions):
    links = {"rates": fb.links.Positive()}  # noqa: RUF012

    def __init__(self, rates):
        self.rates = np.asarray(rates, float)

    def log_likelihoods(self, x):
        return np.log(self.rates) - np.outer(x, self.rates)

    def statistics(self, x, weights):
        return weights.sum(axis=0), x @ weights

    def estimates(self, totals):
        return {"rates": totals[0] / totals[1]}


def test_an_own_family_trains_like_a_built_in_one():
    x, _ = fb.HMM(TRUTH.start, TRUTH.transitions, fb.Exponential([8, 0.5])).sample(600, seed=0)
    x[::9] = np.nan
    own, built_in = checked(x, emissions=Waits([1, 2]), states=2), fb.fit(x, 2, "exponential")
    assert isinstance(own.model.emissions, Waits)
    assert_allclose(own.log_likelihood, built_in.log_likelihood, atol=1e-4)
    errors = (np.sort(fit.standard_errors()["rates"]) for fit in (own, built_in))
    assert_allclose(*errors, rtol=1e-2)


@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_degenerate_columns_leave_positive_definite_covariances(covariance):
    wide = np.random.default_rng(0).standard_normal((8, 12))
    for x in np.column_stack([X, 2 * X + 1]), np.column_stack([X, np.ones(400)]), wide:
        fit = checked(x, 2, covariance=covariance)
        assert (np.linalg.eigvalsh(fit.model.emissions.covariances) > 0).all()
        if len(x) == len(X):
            assert_array_equal(fit.model.viterbi(x).states, fb.fit(X, 2).model.viterbi(X).states)


def test_the_result_does_not_depend_on_the_threads():
    x, _ = TRUTH.sample(60_000, seed=1)
    expected = fb.fit(x, 2).history
    fb.set_threads(1)
    try:
        assert_array_equal(fb.fit(x, 2).history, expected)
    finally:
        fb.set_threads(None)


def test_memory_does_not_grow_with_the_sequences():
    def peak(sequences):
        x, lengths = np.resize(X, 20 * sequences), np.full(sequences, 20)
        tracemalloc.start()
        fb.fit(x, init=TRUTH, lengths=lengths, max_iter=1, tol=0)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    peak(100_000)
    assert peak(400_000) - peak(100_000) < 30 * 300_000  # each one's first row, length and score


def test_a_long_fit_shows_a_bar_only_if_wanted(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    fb.fit(X, 2)
    assert capsys.readouterr() == ("", "")
    fb.fit(X, 2, progress=True)
    assert "passes" in capsys.readouterr().err


def test_an_interrupt_ends_the_fit_at_once():
    calls = []

    class Interrupted(Waits):
        def statistics(self, x, weights):
            calls.append(len(x))
            if len(calls) == 40:
                raise KeyboardInterrupt
            return super().statistics(x, weights)

    with pytest.raises(KeyboardInterrupt):
        fb.fit(np.abs(X), 2, Interrupted([1, 2]))
    assert len(calls) == 40


FRAME = pd.DataFrame({"x": X, "gap": np.nan})


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {"states": None}, "needs states="),
        (X, {"states": 0}, "count from 1"),
        (X[:1], {}, "too few for 2 states"),
        (X, {"emissions": "gauss"}, "the families are"),
        (X, {"emissions": "poisson"}, "row 0"),
        (X, {"covariance": "round"}, "covariance"),
        (X, {"start": "flat"}, '"stationary"'),
        (X, {"transitions": "upward"}, '"left-to-right"'),
        (X, {"transitions": [[1, 1], [0, 0]]}, "allows no move"),
        (X, {"frozen": "means"}, "nothing gives them values"),
        (X, {"frozen": "transitions"}, "nothing gives them values"),
        (X, {"pseudocount": {"means": 5}}, "holds no probabilities"),
        (X, {"init": TRUTH, "n_starts": 5}, "leave out n_starts"),
        (X, {"init": TRUTH, "labels": ["low", "high"] * 200}, "the states are 0, 1"),
        (X, {"states": None, "labels": [-1, 1] * 200}, "labels name only 1"),
        (FRAME.assign(gap="none"), {}, "column 'gap' of x holds text"),
        (X, {"frozen": "rates"}, "not among"),
        (X, {"pseudocount": -1}, "from 0 up"),
        (X, {"tol": -1}, "tol must"),
        (X, {"labels": [0, 1]}, "labels has 2 rows"),
        (X, {"labels": ["a", "b", "c", "a"] * 100}, "but states is 2"),
        (X, {"covariates": np.full(400, np.nan)}, "finite covariates"),
        (X, {"init": TRUTH, "emissions": "poisson"}, "leave out emissions"),
        (np.append(X, np.inf), {}, "row 400"),
        (np.full(9, np.nan), {}, "every value is missing"),
        ([[1.0, 2, 3], [4, 5, 6]], {}, "could be 2 sequences"),
        (FRAME, {}, "column 'gap'"),
        (FRAME, {"columns": "y"}, "no column 'y'"),
    ],
)
def test_a_bad_argument_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        fb.fit(x, **{"states": 2, **options})


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="'n_iter'"):
        fb.fit(X, 2, n_iter=5)
