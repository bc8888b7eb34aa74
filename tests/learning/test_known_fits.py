"""Published optima of real data sets, which are not part of the project."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import forback as fb
from tests.learning.samples import checked

FIXED = {"start": "stationary"}
TIED = {**FIXED, "covariance": "tied"}
MOVEMENT = {"emissions": {"step": "gamma", "angle": "vonmises"}, "by": "ID"}
RESPONSES = {"emissions": {"rt": "gaussian", "corr": "bernoulli"}, "by": "series"}
COUNTS = {"columns": "count", "emissions": "poisson"}

OPTIMA = [
    ("earthquakes", 2, COUNTS | FIXED, -342.3183),
    ("earthquakes", 3, COUNTS | FIXED, -329.4603),
    ("earthquakes", 4, COUNTS | FIXED, -327.8316),
    ("earthquakes", 2, COUNTS, -341.8787),
    ("earthquakes", 3, COUNTS, -328.5275),
    ("earthquakes", 4, COUNTS, -326.2850),
    ("geyser", 2, {"columns": "waiting", **FIXED}, -1092.794),
    ("geyser", 3, {"columns": "waiting", **FIXED}, -1051.138),
    ("geyser", 2, {"columns": "waiting"}, -1092.3995),
    ("geyser", 3, {"columns": "waiting"}, -1050.3263),
    ("fedfunds", 2, {"columns": "fedfunds", **TIED}, -508.63592),
    ("fedfunds", 2, {"emissions": {"fedfunds": "regression"}, "lags": 1, **TIED}, -264.71069),
    ("sp500_daily", 2, {"columns": "log_return_pct", **FIXED}, -31516.82),
    ("sp500_daily", 2, {"columns": "log_return_pct"}, -31516.595),
    ("elk", 2, MOVEMENT, -1892.9746),
    ("elk", 2, MOVEMENT | {"covariates": ["dist_water_z"]}, -1884.7467),
    ("speed", 2, {"columns": "rt"}, -88.7306),
    ("speed", 2, RESPONSES, -296.1078),
    ("speed", 2, RESPONSES | {"covariates": ["Pacc"]}, -247.8915),
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("name", "states", "options", "optimum"), OPTIMA)
def test_a_default_fit_finds_the_optimum(data, name, states, options, optimum, seed):
    fit = checked(pd.read_csv(data / f"{name}.csv"), states, seed=seed, **options)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(optimum, abs=0.01)


def test_earthquakes_have_the_published_rates_and_favour_three_states(data):
    counts = pd.read_csv(data / "earthquakes.csv")["count"]
    chosen = fb.select(counts, range(1, 5), "poisson", criterion="aic", **FIXED)
    assert chosen.states == 3
    assert chosen.best.aic == pytest.approx(676.92, abs=0.01)
    assert_allclose(chosen.model.emissions.rates, [13.146, 19.721, 29.714], atol=0.01)


def test_interest_rates_have_statas_errors_and_probabilities(data):
    rates = pd.read_csv(data / "fedfunds.csv")["fedfunds"]
    stata = pd.read_csv(data / "fedfunds_stata_probs.csv")
    fit = fb.fit(rates, 2, **TIED)
    assert_allclose(fit.estimates()["means"], [3.70877, 9.556793], atol=1e-3)
    assert_allclose(fit.standard_errors()["means"], [0.1767, 0.3000], rtol=0.01)
    assert_allclose(fit.model.smooth(rates).probs[:, 0], stata["smoothed_low"], atol=1e-3)
    lagged = fb.fit(rates, 2, "regression", lags=1, **TIED)
    assert lagged.n_observations == 225
    assert_allclose(np.sort(lagged.estimates()["slopes"].ravel()), [0.7631, 1.0612], atol=1e-3)


def test_stock_returns_have_the_published_errors(data):
    fit = fb.fit(pd.read_csv(data / "sp500_daily.csv")["log_return_pct"], 2, **FIXED)
    order = fit.estimates()["sds"].argsort()
    assert_allclose(fit.estimates()["sds"][order], [0.6986, 2.2476], atol=1e-3)
    assert_allclose(fit.standard_errors()["sds"][order], [0.0052, 0.0299], rtol=0.02)


@pytest.mark.filterwarnings("ignore::forback.FitWarning")
def test_no_state_collapses_onto_the_geysers_repeated_duration(data):
    fit = checked(pd.read_csv(data / "geyser.csv")["duration"], 4)
    assert fit.estimates()["sds"].min() > 0.05


def test_phage_lambda_has_its_known_segments(data):
    genome = "".join((data / "lambda_phage.fa").read_text().splitlines()[1:])
    fit = checked(genome, 2)
    assert fit.log_likelihood == pytest.approx(-66678.0713, abs=0.01)
    starts = [segment.start for segment in fit.model.viterbi(genome).segments()]
    assert starts == [0, 176, 22499, 31224, 33186, 38365, 46493]


def test_plain_steps_follow_eisners_spreadsheet(data):
    diary = pd.read_csv(data / "eisner_icecream.csv")["ice_creams"]
    sheet = pd.read_csv(data / "eisner_iterations.csv", index_col="iteration")
    eaten = fb.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], [1, 2, 3])
    init = fb.HMM([0.5, 0.5], [[0.8, 0.1], [0.1, 0.8]], eaten, end=[0.1, 0.1])
    fit = fb.fit(diary, init=init, max_iter=10, tol=0)
    assert_allclose(np.exp(fit.history), sheet["p_data"][:11], rtol=1e-10)
    model = fit.model
    rows = np.column_stack([model.emissions.probs, model.transitions, model.end])
    assert_allclose([*model.start, *rows.ravel()], sheet.loc[10].iloc[1:], rtol=1e-9, atol=1e-14)


def test_a_tagger_learns_from_a_treebank(data):
    def read(name):
        sentences = (data / name).read_text(encoding="utf-8").strip().split("\n\n")
        rows = [
            (i, *line.split("\t"))
            for i, lines in enumerate(sentences)
            for line in lines.split("\n")
        ]
        return pd.DataFrame(rows, columns=["sentence", "word", "tag"])

    train, test = read("ewt_train.tsv"), read("ewt_test.tsv")
    fit = fb.fit(train, by="sentence", labels="tag", unknown="<unknown>", pseudocount=0.01)
    assert (fit.model.viterbi(test, by="sentence").labels == test["tag"]).mean() > 0.904
