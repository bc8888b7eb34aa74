import json
import pickle
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback.engine import online, windows
from tests.battery import LOGARITHM, PROBABILITY, problems, random_model
from tests.hard_cases import every_case, load
from tests.oracles.log_space import forward_backward

CHAIN = [0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]]
LEVELS = fb.HMM(*CHAIN, fb.Gaussian([0, 2], [1, 1]))
WORDS = fb.HMM(*CHAIN, fb.Categorical([[0.9, 0.1], [0.2, 0.8]], ["no", "yes"]))
X = LEVELS.sample(60, seed=0)[0]


def fed(stream, x, sizes):
    """The rows returned for chunks of these sizes in turn. A size of 0 means a bare observation."""
    rows, first = [], 0
    for size in np.resize(sizes, len(x)):
        if first < len(x):
            rows.append(stream.update(x[first : first + size] if size else x[first]))
            first += size or 1
    return np.concatenate(rows)


def prefix(model, logs, stop, ends=False):
    moves = model.transitions[: stop - 1] if model.transitions.ndim == 3 else model.transitions
    return forward_backward(model.start, moves, model.end if ends else None, logs[:stop])


@settings(max_examples=150)
@given(
    problems(states=10, steps=30, sequences=1),
    st.integers(0, 12),
    st.lists(st.integers(0, 14), min_size=1, max_size=3),
    st.booleans(),
)
def test_each_row_is_that_of_smoothing_a_prefix(problem, lag, sizes, by_products):
    model, logs, _ = problem
    with mock.patch.object(online, "products_pay", return_value=by_products and lag > 0):
        stream = model.stream(lag)
    whole = prefix(model, logs, len(logs), ends=True)
    if whole.impossible_at is not None:
        with pytest.raises(fb.ImpossibleSequenceError) as raised:
            np.r_[fed(stream, logs, sizes), stream.flush()]
        assert raised.value.step == whole.impossible_at
        return
    rows, open_ended = fed(stream, logs, sizes), prefix(model, logs, len(logs))
    assert len(rows) == max(len(logs) - lag, 0)
    for t, row in enumerate(rows):
        assert_allclose(row, prefix(model, logs, t + lag + 1).smoothed[t], **PROBABILITY)
    assert_allclose(stream.log_likelihood, open_ended.log_likelihood, **LOGARITHM)
    assert_allclose(stream.pending(), open_ended.smoothed[len(rows) :], **PROBABILITY)
    assert_allclose(stream.flush(), whole.smoothed[len(rows) :], **PROBABILITY)
    assert_allclose(stream.log_likelihood, whole.log_likelihood, rtol=1e-10, atol=1e-10)


@every_case
@pytest.mark.parametrize("lag", [0, 1, 7, 1000])
def test_hard_case(path, lag):
    model, logs, expect = load(path)
    stream, sizes = model.stream(lag), [0, 0, 0, 1 + len(logs) // 40]
    if "impossible_at" in expect:
        with pytest.raises(fb.ImpossibleSequenceError) as raised:
            np.r_[fed(stream, logs, sizes), stream.flush()]
        assert raised.value.step == expect["impossible_at"]
        return
    rows = fed(stream, logs, sizes)
    for t in (
        np.unique(np.linspace(0, len(rows) - 1, 12, dtype=int))
        if model.end is None and len(rows)
        else ()
    ):
        assert_allclose(rows[t], model.smooth(logs[: t + lag + 1]).probs[t], **PROBABILITY)
    assert_allclose(stream.flush(), model.smooth(logs).probs[len(rows) :], **PROBABILITY)
    assert_allclose(stream.log_likelihood, expect["log_likelihood"], **LOGARITHM)


@pytest.mark.parametrize("lag", [0, 3, 1000])
@pytest.mark.parametrize("moves", [[[0.5, 0.5], [0.5, 0.5]], [[1 - 1e-7, 1e-7], [0, 1]], CHAIN[1]])
def test_a_million_steps_neither_drift_nor_take_memory(lag, moves):
    model = fb.HMM([1, 0], moves, fb.Gaussian([0, 0.05], [1, 1]))
    x, stream = np.random.default_rng(0).standard_normal(1_000_000), model.stream(lag)
    for chunk in np.split(x[:-2000], 20):
        stream.update(chunk)
    fed(stream, x[-2000:-1000], [0])
    tracemalloc.start()
    for value in x[-1000:]:
        (row,) = stream.update(value)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 5000
    assert_allclose(row, model.smooth(x).probs[-1 - lag], **PROBABILITY)
    assert_allclose(stream.log_likelihood, model.log_likelihood(x), rtol=1e-13)


@pytest.mark.parametrize(("lag", "steps"), [(1, None), (5, None), (5, 500)])
def test_a_long_chunk_is_shared_among_threads_to_the_same_bits(lag, steps):
    rng = np.random.default_rng(lag)
    model, logs = random_model(rng, 3, steps=steps), rng.normal(size=(500, 3))
    expected = fed(model.stream(lag), logs, [3, 400])
    with mock.patch.object(windows, "_SHORTEST_PART", 1):
        assert_array_equal(fed(model.stream(lag), logs, [3, 400]), expected)
        assert_allclose(model.stream(lag).update(logs), expected, **PROBABILITY)


def test_the_umbrella_world_at_a_lag():
    model = fb.HMM(
        [0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], fb.Categorical([[0.9, 0.1], [0.2, 0.8]], "Un")
    )
    assert model.stream(2).update("UnUn")[1, 0] == pytest.approx(0.2259, abs=5e-5)
    assert model.stream(1).update("UUnU")[2, 0] == pytest.approx(0.2839, abs=5e-5)


def test_one_observation_comes_in_many_forms():
    expected = LEVELS.filter([2, None]).probs
    for two in (
        2,
        2.0,
        np.float32(2),
        np.int16(2),
        [2],
        (2,),
        np.array(2),
        np.array([[2]]),
        pl.Series([2]),
    ):
        for gap in None, np.nan, pd.NA, [None], np.ma.masked, np.ma.array([7], mask=True):
            stream = LEVELS.stream()
            assert_allclose(
                np.r_[stream.update(two), stream.update([]), stream.update(gap)], expected
            )
    for yes in "yes", ["yes"], np.array(["yes"]), np.array("yes"), 1:
        assert_allclose(WORDS.stream().update(yes), WORDS.filter(["yes"]).probs)


def test_a_row_of_several_columns_comes_by_place_or_by_name():
    model = fb.HMM(*CHAIN, {"mood": WORDS.emissions, "calls": fb.Poisson([1, 5])})
    named = {"calls": 3, "mood": "yes", "other": 0}
    for row in ("yes", 3), ["yes", 3], [("yes", 3)], named, pd.Series(named), pd.DataFrame([named]):
        assert_allclose(model.stream().update(row), model.filter([("yes", 3)]).probs)


def test_covariates_and_lags_carry_over_between_chunks():
    moves = fb.LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]], ["heat"])
    model = fb.HMM(
        [0.5, 0.5],
        moves,
        fb.LinearRegression([0, 2], [[0.5, 0.1], [0, 0]], [1, 1], lags=2),
        columns=["y"],
    )
    frame = pd.DataFrame({"y": X, "heat": np.r_[np.nan, X[:0:-1]]})
    stream = model.stream(3)
    stream.update(frame[:1]), stream.update(X[1], covariates=frame.heat[1])
    stream = model.stream(resume=json.loads(json.dumps(stream.snapshot())))
    stream.update(frame.iloc[2]), stream.update(X[3:9], covariates=frame.heat[3:9])
    rows = np.r_[stream.update(frame[9:])[-1:], stream.flush()]
    assert_allclose(rows, model.smooth(frame).probs[-4:], **PROBABILITY)
    ahead = {"steps": 2, "future": [0.5, -1]}
    assert_allclose(stream.forecast(**ahead).probs, model.forecast(frame, **ahead).probs)


def test_forecasts_follow_the_stream():
    stream = LEVELS.stream(5)
    assert_allclose(stream.forecast(1).probs, [LEVELS.start])
    stream.update(X)
    assert_allclose(stream.forecast(3).quantile(0.9), LEVELS.forecast(X, 3).quantile(0.9))


def test_a_stream_goes_on_after_a_flush_without_repeating_rows():
    stream, expected = LEVELS.stream(5), LEVELS.stream(5).update(X)
    assert len(stream.flush()) == 0
    assert len(np.r_[stream.update(X[:20]), stream.flush(), stream.flush()]) == 20
    assert_allclose(fed(stream, X[20:], [0, 3, 9]), expected[20:], **PROBABILITY)


def test_a_flush_ends_a_sequence_that_has_end_probabilities():
    stream = fb.HMM([1], [[0.5]], fb.Poisson([1]), end=[0.5]).stream()
    stream.update(1), stream.flush()
    with pytest.raises(ValueError, match="has ended"):
        stream.update(1)


@pytest.mark.parametrize("states", [3, 40])
@pytest.mark.parametrize(("lag", "steps"), [(0, 9), (4, 0), (4, 2), (4, 8), (7, 31)])
def test_a_resumed_stream_gives_the_same_bits(states, lag, steps):
    rng = np.random.default_rng(0)
    model, logs = random_model(rng, states, zeros=0.3), rng.normal(size=(60, states)) * 9
    (stream := model.stream(lag)).update(logs[:steps])
    saved = json.loads(json.dumps(stream.snapshot()))
    others = pickle.loads(pickle.dumps(stream)), model.stream(resume=saved)
    expected = fed(stream, logs[steps:], [0, 5])
    for other in others:
        assert_array_equal(fed(other, logs[steps:], [0, 5]), expected)
        assert other.log_likelihood == stream.log_likelihood


def test_a_snapshot_in_format_1_opens():
    saved = json.loads((Path(__file__).parent / "saved" / "stream_1.json").read_text())
    x = [0.1, 2.2, 1.9, None, -0.4, 0.3, 2.5]
    (row,) = LEVELS.stream(resume=saved).update(x[-1])
    assert_allclose(row, LEVELS.smooth(x).probs[-3], **PROBABILITY)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "later forback"),
        ({"states": ["a", "b"]}, "other states"),
        ({"lag": 9}, "has shape"),
        ({"message": [[-1, 0, 1, 0]]}, "no probability"),
        ({"steps": -3}, "count of steps"),
    ],
)
def test_a_snapshot_that_does_not_fit_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        LEVELS.stream(resume=LEVELS.stream(2).snapshot() | change)


@pytest.mark.parametrize("lag", [0, 2])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (2.5, "2.5 at row 0"),
        ([0, 0, -1], "-1 at row 2"),
        ("many", "real numbers"),
        (4, "at step 5"),
        ([0, 4, 0], "at step 6"),
        ([[0, 0], [0]], "several sequences"),
    ],
)
def test_an_error_leaves_the_stream_as_it_was(lag, bad, message):
    model = fb.HMM([1, 0], np.eye(2), fb.Poisson([0, 3]))
    stream, twin = model.stream(lag), model.stream(lag)
    stream.update([0] * 5), twin.update([0] * 5)
    with pytest.raises(ValueError, match=message):
        stream.update(bad)
    assert stream.snapshot() == twin.snapshot()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": [0, 3], "b": [0, 3]}, "as a data frame"),
        (pd.Series({"b": 3, "time": 0}), "no entry for 'a'"),
    ],
)
def test_a_named_row_is_never_read_by_position(row, message):
    model = fb.HMM(*CHAIN, fb.Gaussian([[0, 0], [3, 3]], np.ones((2, 2))), columns=["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.stream().update(row)


def test_a_row_has_its_covariates_beside_it():
    moves = fb.LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]], ["heat"])
    model, frame = (
        fb.HMM([0.5, 0.5], moves, LEVELS.emissions),
        pd.DataFrame({"heat": X[:2], "x": X[2:4]}),
    )
    stream = model.stream()
    rows = np.r_[stream.update(frame.iloc[0]), stream.update(dict(frame.iloc[1]))]
    assert_allclose(rows, model.filter(frame).probs)


def test_a_resumed_stream_gives_the_same_bits_on_long_chunks():
    """How a chunk is cut must not depend on chunks that the snapshot no longer holds."""
    rng = np.random.default_rng(0)
    model = fb.HMM([0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]])
    vague, clear = (scale * rng.normal(size=(100_000, 2)) for scale in (0.01, 2))
    stream = model.stream()
    stream.update(vague)
    resumed = model.stream(resume=stream.snapshot())
    assert np.array_equal(resumed.update(clear), stream.update(clear))
    assert resumed.log_likelihood == stream.log_likelihood
