"""Errors name the argument, the place and the cure."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import forback as fb
from tests.battery import VERBS

START, MOVES = [0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]]
NAMED = {"a": {"a": 0.9, "b": 0.1}, "b": {"a": 0.3, "b": 0.7}}
GIVEN = fb.HMM(START, MOVES)
ONE = fb.HMM(START, MOVES, fb.Gaussian([0, 3], [1, 2]))
TWO = fb.HMM(START, MOVES, fb.Gaussian([[0, 1], [3, 2]], covariances=[np.eye(2)] * 2))
COUNTS = fb.HMM(START, MOVES, fb.Poisson([1, 5]))
CODES = fb.HMM(START, MOVES, fb.Categorical(MOVES))
DNA = fb.HMM(START, MOVES, fb.Categorical([[0.5, 0.2, 0.3, 0], [0.1, 0.6, 0.3, 0]], "ACGT"))
VARYING = fb.HMM(START, [MOVES, MOVES], ONE.emissions)
FRAME = pd.DataFrame({"id": ["a", "b", "a"], "x": [1, 2, np.inf]})
DATES = np.array(["2024-01-01", "2024-01-02"], "M8[ns]")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": [0.2, 0.3, 0.5]}, r"start has shape \(3,\), but must have shape \(2,\)"),
        ({"start": [3, 1]}, "start sums to 4, but must sum to 1. Correct it or normalise"),
        ({"start": [1.5, -0.5]}, r"start\[1\] is -0.5, but probabilities cannot be negative"),
        ({"start": None}, "start is None"),
        ({"start": "uniform"}, 'start must be probabilities or "stationary"'),
        ({"start": {"c": 1}, "transitions": NAMED}, "start names 'c', which is not among 'a', 'b'"),
        ({"start": {"a": 1}}, r"list them all, in order, as states="),
        ({"start": {"b": 0.5, "a": 0.5}, "transitions": NAMED, "end": [0, 0]}, "two orders"),
        ({"transitions": [[0.5, 0.5]]}, r"transitions has shape \(1, 2\), but .* \(K, K\)"),
        ({"transitions": [[1], [0.5, 0.5]]}, "transitions must be .* rows of equal length"),
        ({"transitions": [[1, 0], [np.nan, 1]]}, r"transitions\[1, 0\] is nan, but .* finite"),
        ({"transitions": np.eye(2) * 1j}, "transitions must be real numbers"),
        ({"transitions": np.transpose(MOVES)}, r"transitions\[0\] sums to 1.2.* transpose it"),
        ({"transitions": [MOVES, [[1, 0], [0.5, 0.4]]]}, r"transitions\[1, 1\] sums to 0.9,"),
        ({"transitions": {"a": NAMED["a"]}}, r"transitions\['b'\] sums to 0,"),
        ({"transitions": list(NAMED.values())}, "transitions names its columns but not its rows"),
        ({"end": [0.1, 0]}, r"transitions\[0\] plus its end probability sums to 1.1"),
        ({"end": 0.1}, r"end has shape \(\), but must have shape \(2,\)"),
        ({"states": "abc"}, "states has 3 names, but transitions has 2"),
        ({"states": "aa"}, "states holds 'a' twice"),
        ({"states": {"a", "b"}}, "states must be a list of names, in order"),
        ({"emissions": fb.Poisson([1, 2, 3])}, "emissions has parameters for 3 states"),
        ({"emissions": fb.Poisson({"a": 1}), "states": "ab"}, "emissions has no entry for 'b'"),
        ({"emissions": fb.Poisson({"a": 1, "c": 2}), "states": "ab"}, "emissions names 'c'"),
        ({"start": "stationary", "transitions": np.eye(2)}, "start: .* 0 and 1 never reach"),
        ({"start": "stationary", "transitions": [MOVES]}, "start: .* transitions that vary"),
    ],
)
def test_a_bad_model(changes, message):
    with pytest.raises(ValueError, match=message):
        fb.HMM(**{"start": START, "transitions": MOVES} | changes)


def test_emissions_must_be_a_family():
    with pytest.raises(TypeError, match=r"emissions has type list.* Categorical\(probs\)"):
        fb.HMM(START, MOVES, MOVES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Categorical(START), r"probs has shape \(2,\), but .* \(states, symbols\)"),
        (lambda: fb.Categorical({"a": {"x": 0.5}}), r"probs\['a'\] sums to 0.5"),
        (lambda: fb.Categorical(MOVES, "xyz"), "symbols has 3 entries, but probs has 2"),
        (lambda: fb.Categorical(MOVES, ["x", None]), "symbols holds None"),
        (lambda: fb.Categorical(MOVES, [(0, 1), (1, 0)]), "symbols holds a tuple"),
        (lambda: fb.Categorical(MOVES, "xy", missing="y"), "with missing, holds 'y' twice"),
        (lambda: fb.Gaussian([0, 1]), "either variances or covariances"),
        (lambda: fb.Gaussian([0, np.inf], [1, 1]), r"means\[1\] is inf"),
        (lambda: fb.Gaussian([0, 1], [1, 0]), r"variances\[1\] is 0.0, but .* positive"),
        (lambda: fb.Gaussian({"a": 0, "b": 1}, {"a": 1}), "variances has no entry for 'b'"),
        (lambda: fb.Gaussian([[0, 1]], [np.eye(2)]), "pass full matrices as covariances="),
        (lambda: fb.Gaussian([[0, 1]], covariances=[MOVES]), r"covariances\[0, 0, 1\].* mirror"),
        (lambda: fb.Gaussian([[0, 1]], covariances=np.ones((1, 2, 2))), "not positive definite"),
        (lambda: fb.Poisson([1, -2]), r"rates\[1\] is -2.0, but a rate cannot be negative"),
        (lambda: fb.Poisson([]), r"rates has shape \(0,\)"),
        (lambda: ONE.forecast([1], 0), "steps must be a whole number from 1 up; got 0"),
        (lambda: ONE.forecast([1], 1).quantile(95), "q is 95.0, but .* between 0 and 1"),
        (lambda: DNA.forecast("A", 1).mean(), "use symbol_probs"),
        (lambda: GIVEN.forecast([[0, 0]], 1).mean(), "the model has no emissions"),
        (lambda: VARYING.forecast([1, 2, 3], 2), "3 steps and 2 steps ahead take 4 matrices"),
        (lambda: ONE.sample(2.5), "n must be a whole number"),
        (lambda: ONE.sample(5, lengths=[2, 2]), "lengths add up to 4, but n is 5"),
        (lambda: ONE.sample(5, seed=-1), "seed must be a whole number from 0 up"),
        (lambda: ONE.sample_paths([1], 2, seed="a"), "seed must be"),
        (lambda: VARYING.sample(9), "9 steps take 8 matrices"),
        (lambda: ONE.smooth([1]).mean([1, 2, 3]), r"values has shape \(3,\)"),
        (lambda: ONE.smooth([1]).mean({0: 1}), "values has no entry for 1"),
        (lambda: fb.set_threads(0), "threads must be a whole number from 1 up"),
    ],
)
def test_a_bad_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("model", "x", "options", "message"),
    [
        (ONE, [], {}, "x is empty"),
        (DNA, "", {}, "x is empty"),
        (ONE, FRAME[:0], {"by": "id"}, "x is empty"),
        (ONE, [[1, 2], []], {}, r"x\[1\] is empty"),
        (ONE, 3.5, {}, "x must be a sequence of observations; got 3.5"),
        (ONE, {"x": [1]}, {}, "x is a dict"),
        (TWO, np.zeros((2, 5)), {}, r"shape \(2, 5\), but the model takes 2 columns.* transpose"),
        (TWO, [[1, 2], [3]], {}, "x has rows of different lengths"),
        (TWO, [[[1, 2]], [[1, 2], [3]]], {}, r"x\[1\] has rows of different lengths"),
        (GIVEN, [0, 1, 1], {}, r"without emissions takes \(T, 2\) log-likelihoods"),
        (ONE, FRAME, {}, r"x has 2 columns \('id', 'x'\).* select"),
        (GIVEN, [[0, 0], [0, np.inf]], {}, "inf at row 1, column 1, but .* finite or -inf"),
        (GIVEN, [[0, 0], [np.nan, 0]], {}, "nan at row 1, column 0, but .* Use -inf"),
        (TWO, [[0, 0], [np.nan, -np.inf]], {}, "-inf at row 1, column 1, but .* finite"),
        (ONE, FRAME, {"by": "id"}, r"inf at row 2 \(step 1 of sequence 'a'\)"),
        (ONE, [1, "n/a"], {}, "'n/a' at row 1, but the model needs real numbers"),
        (ONE, [None, np.complex64(1j)], {}, "1j at row 1, but the model needs real numbers"),
        (ONE, DATES, {}, "2024-01-01.* at row 0, but the model needs real numbers"),
        (TWO, pd.DataFrame({"x": [1, 2], "t": DATES}), {}, "2024-01-01.* at row 0, column 1"),
        (TWO, pl.DataFrame({"x": [1, 2], "t": DATES - DATES}), {}, "needs real numbers"),
        (COUNTS, [1, -1], {}, "-1 at row 1, but .* whole numbers from 0 up"),
        (COUNTS, [1, 2.5], {}, "2.5 at row 1, but .* whole numbers from 0 up"),
        (DNA, "ACNG", {}, "'N' at row 2, but the symbols are 'A', 'C', 'G', 'T'.* missing="),
        (DNA, ["AC", "Gé"], {}, r"'é' at row 3 \(step 1 of sequence 1\)"),
        (DNA, pd.Series(["A", None, "CG"]), {}, "'CG' at row 2"),
        (CODES, [0, 2], {}, "2 at row 1, but the symbols are 0, 1"),
        (CODES, [0, -1], {}, "-1 at row 1"),
        (CODES, [0, 0.5], {}, "0.5 at row 1"),
        (CODES, [0, 2**62], {}, f"{2**62} at row 1"),
        (ONE, [1, 2, 3], {"lengths": [2, 2]}, "lengths add up to 4, but x has 3 rows"),
        (ONE, [1, 2, 3], {"lengths": [3, 0]}, r"lengths\[1\] is 0, .* leave out empty"),
        (ONE, [1, 2, 3], {"lengths": [-1, 4]}, r"lengths\[0\] is -1"),
        (ONE, [1, 2, 3], {"lengths": [1.5, 1.5]}, r"lengths\[0\] is 1.5"),
        (ONE, [1, 2, 3], {"lengths": [2**62] * 4 + [3]}, r"lengths\[0\] is"),
        (ONE, [1, 2, 3], {"lengths": 3}, "lengths must be a list"),
        (ONE, [1, 2, 3], {"lengths": [1, [2]]}, "lengths has rows"),
        (TWO, np.zeros((2, 3, 2)), {"lengths": [3, 1]}, r"If they are padded, pass \[steps"),
        (ONE, FRAME, {"by": "id", "lengths": [3]}, "pass only one of them"),
        (ONE, FRAME, {"by": "ID"}, "by='ID' is not among the columns of x: 'id', 'x'"),
        (ONE, [1, 2], {"by": "id"}, "x is not a data frame"),
        (ONE, [1, 2], {"by": [0]}, "by has shape .* a key for each of 2 rows"),
        (ONE, [1, 2], {"by": pd.array(["a", None])}, "by is missing at row 1"),
        (ONE, [1, 2], {"by": np.array([0, "NaT"], "M8[D]")}, "by is missing at row 1"),
        (VARYING, [1, 2], {}, "transitions has shape .* 2 steps take 1 matri"),
        (VARYING, [1, 2, 3], {"by": [0, 1, 0]}, "each sequence's rows must be together"),
    ],
)
def test_bad_observations_are_refused_by_every_verb(model, x, options, message):
    for verb, arguments in (VERBS | {"log_likelihood": ()}).items():
        with pytest.raises(ValueError, match=message):
            getattr(model, verb)(x, *arguments, **options)


@pytest.mark.parametrize("model", [ONE, COUNTS, CODES])
@pytest.mark.parametrize("lengths", [None, [100] * 500])
def test_a_bad_value_is_found_deep_in_the_data(model, lengths):
    x = np.zeros(50_000)
    x[41_234] = np.inf
    with pytest.raises(ValueError, match="x holds inf at row 41234"):
        model.log_likelihood(x, lengths=lengths)


def test_an_impossible_sequence_is_named():
    x, by = "AACTG", ["p", "q", "p", "q", "q"]
    assert DNA.log_likelihood(x, by=by) == -np.inf
    with pytest.raises(fb.ImpossibleSequenceError, match=r"sequence 1 \('q'\).* step 1") as raised:
        DNA.forecast(x, 1, by=by)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.sequence, copy.step, copy.key, str(copy)) == (1, 1, "q", str(raised.value))


ENDLESS = np.broadcast_to(0.0, 10**14)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ONE.smooth(ENDLESS),
        lambda: ONE.filter(ENDLESS),
        lambda: ONE.viterbi(ENDLESS),
        lambda: ONE.messages(ENDLESS),
        lambda: ONE.expected_transitions(ENDLESS, per_step=True),
        lambda: ONE.sample_paths([1, 2], 10**14),
        lambda: ONE.forecast([1, 2], 10**14),
        lambda: ONE.sample(10**20),
        lambda: ONE.sample(lengths=[10**14] * 2),
        lambda: fb.HMM([1], sparse.coo_array((10**12, 10**12))),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_at_once(call):
    with pytest.raises(MemoryError, match=r"would take .* GB, but this machine has .*; .* fewer"):
        call()
