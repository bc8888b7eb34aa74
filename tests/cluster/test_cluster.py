"""Partitioned data gives what the same data gives in one place."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback import cluster
from forback.learning.progress import Progress
from tests.battery import LOGARITHM, PROBABILITY, problems
from tests.oracles import path_score

MODEL = fb.HMM([0.3, 0.7], [[0.95, 0.05], [0.1, 0.9]], fb.Gaussian([0, 2], [1, 2]), states="ab")
X = MODEL.sample(30_000, seed=0)[0]
STEPS = {"max_iter": 3, "tol": 0}
notes_allowed = pytest.mark.filterwarnings("ignore::forback.FitWarning")


@pytest.fixture(scope="module")
def _workers():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(_workers):
    with _workers.as_current(), dask.config.set(scheduler=_workers):
        yield _workers


def assert_same_fit(found, expected):
    assert_allclose(found.history, expected.history, rtol=1e-11)
    assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-11)
    assert (found.n_observations, found.n_parameters) == (
        expected.n_observations,
        expected.n_parameters,
    )
    for name, values in expected.estimates().items():
        assert_allclose(found.estimates()[name], values, rtol=1e-9, atol=1e-9, err_msg=name)


@settings(max_examples=60)
@given(problems(states=4, steps=40, sequences=3), st.lists(st.integers(0, 25), max_size=6))
def test_any_cuts_give_the_exact_answer(problem, sizes):
    model, logs, lengths = problem
    if model.transitions.ndim == 3:
        return
    cuts = np.minimum(np.cumsum([0, *sizes, len(logs)]), len(logs))
    x = da.from_array(logs, (tuple(np.diff(cuts).tolist()), 2))
    totals = model.log_likelihood(logs, lengths=lengths, per_sequence=True)
    assert_allclose(
        cluster.log_likelihood(model, x, lengths=lengths, per_sequence=True), totals, **LOGARITHM
    )
    if totals.min() == -np.inf:
        with pytest.raises(fb.ImpossibleSequenceError) as expected:
            model.smooth(logs, lengths=lengths)
        for verb in cluster.smooth, cluster.viterbi:
            with pytest.raises(fb.ImpossibleSequenceError) as raised:
                verb(model, x, lengths=lengths)
            assert str(raised.value) == str(expected.value)
        return
    assert_allclose(
        cluster.smooth(model, x, lengths=lengths).probs,
        model.smooth(logs, lengths=lengths).probs,
        **PROBABILITY,
    )
    path, best = cluster.viterbi(model, x, lengths=lengths), model.viterbi(logs, lengths=lengths)
    parts = (np.split(rows, lengths.cumsum()[:-1]) for rows in (logs, path.states.compute()))
    scores = [
        path_score(model.start, model.transitions, model.end, *pair)
        for pair in zip(*parts, strict=True)
    ]
    assert_allclose([scores, path.log_probs], [best.log_probs] * 2, **LOGARITHM)


def test_tied_paths_join_up():
    cycle = fb.HMM([1 / 3] * 3, [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
    assert np.diff(cluster.viterbi(cycle, da.zeros((90, 3), chunks=7)).states.compute()).all()


def frame_of_everything():
    rng, count = np.random.default_rng(0), 9000
    states = MODEL.sample(count, seed=1)[1]
    frame = pd.DataFrame(
        {"id": np.repeat(list("pqrs"), [1, 4499, 3, 4497]), "heat": rng.normal(size=count)}
    )
    frame["step"] = rng.gamma(1 + 4 * states) * (np.arange(count) != 7777)
    frame["mood"] = np.where(
        np.arange(count) == 4321,
        "rare",
        np.where(rng.random(count) < 0.2 + 0.6 * states, "up", "down"),
    )
    frame["level"] = np.where(rng.random(count) < 0.1, np.nan, rng.normal(3 * states))
    frame["tag"] = np.where(rng.random(count) < 0.02, np.array(["rest", "roam"])[states], None)
    return frame.set_index(frame.index * 10)


@notes_allowed
@pytest.mark.parametrize("options", [{"covariates": "heat"}, {"labels": "tag", "end": True}])
def test_a_default_fit_is_the_local_one(options):
    frame = frame_of_everything()
    families = {"step": "gamma", "mood": "categorical", "level": "regression"}
    options = {"states": 2, "emissions": families, "lags": 2, "by": "id", "n_starts": 3, **options}
    spread = dd.from_pandas(frame, 1).repartition(divisions=[0, 10, 20, 30, 45_010, 60_000, 89_990])
    found, expected = cluster.fit(spread, **options), fb.fit(frame, **options)
    assert_same_fit(found, expected)
    for verb in "smooth", "viterbi":
        result = getattr(cluster, verb)(found.model, spread, by="id").to_frame().compute()
        local = getattr(expected.model, verb)(frame, by="id").to_frame()
        pd.testing.assert_frame_equal(result, local, atol=1e-9, check_dtype=False)


def test_select_compares_counts():
    assert cluster.select(da.from_array(X[:2000], 700), range(1, 3)).states == 2


@pytest.mark.parametrize("moves", [MODEL.transitions, [[1 - 1e-5, 1e-5], [0, 1]]])
def test_two_processes_give_the_local_results(client, moves):
    model, x = fb.HMM(MODEL.start, moves, MODEL.emissions), da.from_array(X, 7000)
    assert_allclose(cluster.log_likelihood(model, x), model.log_likelihood(X), **LOGARITHM)
    assert_allclose(cluster.smooth(model, x).probs, model.smooth(X).probs, **PROBABILITY)
    assert_array_equal(cluster.viterbi(model, x).states, model.viterbi(X).states)
    assert_same_fit(cluster.fit(x, init=model, **STEPS), fb.fit(X, init=model, **STEPS))


def test_a_fit_outlives_a_worker(client, monkeypatch):
    pids, passes = client.run(os.getpid), []

    def kill_one(_):
        passes.append(True)
        if len(passes) == 2:
            holder = max(held := client.has_what(), key=lambda worker: len(held[worker]))
            os.kill(pids[holder], signal.SIGKILL)

    expected = fb.fit(X, init=MODEL, **STEPS)
    monkeypatch.setattr(Progress, "tick", kill_one)
    assert_same_fit(cluster.fit(dd.from_array(X, 4000), init=MODEL, **STEPS), expected)
    assert set(client.run(os.getpid).values()) != set(pids.values())


SCATTERED = dd.from_pandas(pd.DataFrame({"id": list("aabbaa"), "x": X[:6]}), npartitions=3)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (SCATTERED, {"by": "id"}, "'a' are scattered"),
        (SCATTERED, {"by": "who"}, "not among the columns"),
        (da.zeros(9, chunks=4), {"lengths": [4, 4]}, "add up to 8"),
        (da.from_array(np.array([0, 1, np.inf, 2]), 2), {}, "partition 1, x holds inf at row 0"),
        (
            da.from_array(np.array([0, 1, 2, np.inf, 3]), 3),
            {"lengths": [1, 3, 1]},
            "step 2 of sequence 1",
        ),
        (da.zeros(0), {}, "empty"),
        (da.from_array(np.array([0, 1, 2, np.inf]), 2), {}, "in partition 1, x holds inf at row 1"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        cluster.smooth(MODEL, x, **options)


def test_data_in_memory_is_sent_to_the_local_verbs():
    with pytest.raises(TypeError, match="own methods"):
        cluster.smooth(MODEL, X)


@notes_allowed
def test_residuals_keep_the_order_of_interleaved_rows():
    frame = pd.DataFrame({0: [1, 2, 1, 2, 3, 3, 3, 3], "y": X[:8]})
    options = {"init": MODEL, "by": 0, "frozen": "emissions", **STEPS}
    found = cluster.fit(dd.from_pandas(frame, npartitions=2), **options)
    assert_allclose(found.pseudo_residuals(), fb.fit(frame, **options).pseudo_residuals())
