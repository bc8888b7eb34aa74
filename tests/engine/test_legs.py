"""Bounded memory: legs, checkpoints and inversion."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback import encoding
from forback.engine import checkpoints, memory, rows
from tests.battery import (
    CROSSINGS,
    LOGARITHM,
    PROBABILITY,
    check_all_verbs,
    legs_of,
    problems,
    random_model,
    seams_every,
)
from tests.hard_cases import every_case, every_short_case, load

DNA = fb.HMM(
    [0.5, 0.5],
    [[0.99, 0.01], [0.02, 0.98]],
    fb.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.35, 0.45, 0.1]], "ACGT", missing="N"),
)


def bases(count):
    return np.frombuffer(b"ACGT", "S1")[
        np.random.default_rng(0).integers(4, size=count, dtype="u1")
    ]


def joined(blocks):
    firsts, parts = zip(*blocks, strict=True)
    assert list(firsts) == [0, *np.cumsum([len(part) for part in parts[:-1]])]
    return np.concatenate(parts)


def check_bounded_smoothing(model, x, lengths, size):
    if model.log_likelihood(x, lengths=lengths) == -np.inf:
        with pytest.raises(fb.ImpossibleSequenceError) as expected:
            model.smooth(x, lengths=lengths)
        with pytest.raises(fb.ImpossibleSequenceError, match=str(expected.value)):
            list(model.smooth_blocks(x, size, lengths=lengths))
        return
    expected = model.smooth(x, lengths=lengths)
    assert_allclose(
        joined(model.smooth_blocks(x, size, lengths=lengths)), expected.probs, **PROBABILITY
    )
    found = model.smooth(x, lengths=lengths, memory=size)
    assert_allclose(found.probs, expected.probs, **PROBABILITY)
    assert_allclose(found.log_likelihoods, expected.log_likelihoods, **LOGARITHM)


@settings(max_examples=50)
@given(
    problems(states=6, steps=40, sequences=4),
    st.integers(1, 25),
    st.integers(0, 4),
    st.sampled_from([*CROSSINGS]),
)
def test_legs_change_nothing(problem, length, slots, crossing):
    with legs_of(length, slots), seams_every(6, crossing):
        check_all_verbs(*problem)
        check_bounded_smoothing(*problem, 1 << 20)


@settings(max_examples=30)
@given(problems(states=4, steps=3000, sequences=2), st.sampled_from([5000, 100_000, 1 << 22]))
def test_a_budget_changes_nothing(problem, size):
    check_bounded_smoothing(*problem, size)


@every_case
def test_hard_case_in_legs(path):
    model, logs, _ = load(path)
    check_bounded_smoothing(model, logs, None, 32 * logs.shape[1] + len(logs) * 10)


@every_short_case
@pytest.mark.parametrize("gap", [0, 70])
def test_hard_case_just_past_a_leg(path, gap):
    """There a proof that the chain forgets must not overlook it."""
    model, trap, _ = load(path)
    logs = np.random.default_rng(0).normal(size=(6000, len(model.states)))
    logs[2000 + gap : 2000 + gap + len(trap)] = trap
    with legs_of(2000, 3):
        check_all_verbs(model, logs)
        check_bounded_smoothing(model, logs, None, 1 << 20)


@pytest.mark.parametrize(("slots", "most_sweeps"), [(64, 1), (6, 3), (1, 10), (0, 32)])
def test_fewer_checkpoints_cost_more_sweeps(slots, most_sweeps):
    model, logs = fb.HMM([0.5, 0.5], np.eye(2)), np.zeros((640, 2))
    with (
        legs_of(10, slots),
        mock.patch.object(checkpoints, "carry", wraps=checkpoints.carry) as carry,
    ):
        list(model.smooth_blocks(logs))
    swept = sum(call.args[1] - call.args[2] for call in carry.call_args_list) / len(logs)
    assert most_sweeps / 2 < swept <= most_sweeps


def peak_of(call):
    call()  # it compiles
    memory._idle.clear()
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("size", [300_000, 3_000_000, 20_000_000])
@pytest.mark.parametrize(("states", "spread"), [(2, 1), (5, 300), (40, 1)])
def test_blocks_stay_within_the_budget(size, states, spread):
    rng = np.random.default_rng(states)
    model = random_model(
        rng, states, fb.Gaussian(spread * np.arange(states), [1] * states), zeros=0.4
    )
    x = spread * states * rng.random(size // (5 * states))
    assert peak_of(lambda: sum(len(probs) for _, probs in model.smooth_blocks(x, size))) < size


def test_other_verbs_make_no_copy_of_a_long_input():
    x = bases(40_000_000)
    assert peak_of(lambda: DNA.log_likelihood(x)) < 25e6
    assert peak_of(lambda: fb.fit(x, init=DNA, max_iter=1, tol=0)) < 30e6


def test_memory_maps_go_in_and_out(tmp_path):
    bases(30_000).tofile(tmp_path / "bases")
    x = np.memmap(tmp_path / "bases", "S1", "r")
    for dtype in float, np.float32:
        out = np.lib.format.open_memmap(tmp_path / "probs.npy", "w+", dtype, (len(x), 2))
        assert DNA.smooth(x, out=out, memory=500_000).probs is out
        out.flush()
        expected = DNA.smooth(x.tobytes()).probs
        assert_allclose(np.load(tmp_path / "probs.npy"), expected, atol=np.finfo(dtype).eps * 1e3)


def test_out_follows_the_order_of_interleaved_rows():
    x, keys = bases(500), np.arange(500) % 3
    found = DNA.smooth(x, by=keys, out=np.empty((500, 2)), memory=9000)
    assert_allclose(found.probs, DNA.smooth(x, by=keys).probs, **PROBABILITY)


@pytest.fixture
def everything_on_demand():
    with (
        mock.patch.object(encoding, "MOST_AT_ONCE", 0),
        mock.patch.object(rows, "MOST_AT_ONCE", 0),
        legs_of(37, 2),
    ):
        yield


def test_rows_made_on_demand_give_the_same_fit(request):
    rng = np.random.default_rng(0)
    parts = {
        0: fb.LinearRegression([0, 3], [[0.5, 0.1], [0.2, 0]], [1, 2], lags=2),
        1: fb.Poisson([1, 4]),
    }
    model = fb.HMM([0.4, 0.6], fb.LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]]), parts)
    given = {"lengths": [38, 1, 2, 300, 159], "covariates": rng.standard_normal(500)}
    x, states = model.sample(seed=0, **given)
    labels = np.where(rng.random(500) < 0.1, states, -1)

    def answers():
        fit = fb.fit(x, init=model, labels=labels, max_iter=3, tol=0, **given)
        return [
            *fit.history,
            *fit.model.start,
            model.viterbi(x, **given).log_prob,
            fit.n_observations,
        ]

    expected = answers()
    request.getfixturevalue("everything_on_demand")
    assert_allclose(answers(), expected, rtol=1e-10)


@pytest.mark.usefixtures("everything_on_demand")
def test_a_bad_symbol_far_in_is_named():
    with pytest.raises(ValueError, match="'x' at row 300"):
        DNA.log_likelihood("ACGTN" * 60 + "x" + "A" * 50)


@settings(max_examples=60)
@given(problems(states=4, steps=150, sequences=2), st.sampled_from([0, 0.9, 0.999]))
def test_inversion_is_right_or_refuses(problem, stay):
    model, logs, lengths = problem
    if model.transitions.ndim == 2 and model.end is None:
        model = fb.HMM(
            model.start, stay * np.eye(len(model.start)) + (1 - stay) * model.transitions
        )
    if model.log_likelihood(logs, lengths=lengths) == -np.inf:
        return
    if model.transitions.ndim == 3 or np.linalg.cond(model.transitions) > 1e12:
        with pytest.raises(ValueError, match="cannot undo"):
            model.smooth(logs, lengths=lengths, method="inversion")
        return
    found, expected = (
        model.smooth(logs, lengths=lengths, method=m) for m in ("inversion", "checkpoints")
    )
    assert_allclose(found.probs, expected.probs, **PROBABILITY)
    assert_allclose(found.log_likelihoods, expected.log_likelihoods, **LOGARITHM)


def test_inversion_needs_no_restart_while_it_is_accurate():
    model = fb.HMM([0.3, 0.7], [[0.9999, 0.0001], [0.0002, 0.9998]])
    logs = np.random.default_rng(0).normal(size=(2000, 2)) / 100
    with mock.patch.object(checkpoints, "carry", wraps=checkpoints.carry) as carry:
        found = model.smooth(logs, method="inversion")
    assert carry.call_count == 1
    assert_allclose(found.probs, model.smooth(logs).probs, **PROBABILITY)


def test_small_integers_are_looked_up_like_large_ones():
    model = fb.HMM(DNA.start, DNA.transitions, fb.Categorical([[0.9, 0.1], [0.3, 0.7]], [-5, 7]))
    x = np.array([7, -5, -5, 7])
    assert_array_equal(model.smooth(x.astype(np.int8)).probs, model.smooth(x).probs)
    with pytest.raises(ValueError, match="251 at row 1"):
        model.smooth(x.astype(np.uint8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": 8}, "at least 64"),
        ({"memory": "1GB"}, "in bytes"),
        ({"out": np.empty((3, 2))}, r"shape \(4, 2\)"),
        ({"out": np.empty((4, 2), int)}, "floats"),
        ({"out": np.broadcast_to(0.0, (4, 2))}, "read-only"),
        ({"method": "island"}, "method must"),
        ({"beam": 5, "memory": 1000}, "cannot be combined"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        DNA.smooth("ACGT", **options)


def test_out_may_not_be_the_input():
    logs = np.zeros((5, 2))
    with pytest.raises(ValueError, match="overlaps"):
        fb.HMM(DNA.start, DNA.transitions).smooth(logs, out=logs)


def test_the_budget_also_holds_for_what_is_made_from_the_input():
    moves = fb.LogitTransitions(np.eye(8), np.ones((8, 8)))
    lagged = fb.LinearRegression(np.arange(8), np.zeros((8, 1)), np.ones(8), lags=1)
    model, x = fb.HMM(np.full(8, 1 / 8), moves, lagged), np.zeros(20_000)
    assert (
        peak_of(lambda: sum(1 for _ in model.smooth_blocks(x, 1e6, covariates=x))) < 1e6 + x.nbytes
    )


def test_the_budget_holds_through_a_crowd_of_short_sequences():
    x, lengths = bases(2_000_000), np.r_[np.ones(50_000, int), 1_950_000]
    peak = peak_of(lambda: sum(1 for _ in DNA.smooth_blocks(x, 4e6, lengths=lengths)))
    assert peak < 4e6 + 24 * len(lengths)
