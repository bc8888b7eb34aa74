"""Every way to pass the same observations gives the same answer."""

from collections import deque
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import forback as fb
from tests.battery import PROBABILITY
from tests.oracles.log_space import forward_backward

CHAIN = np.array([0.6, 0.4]), np.array([[0.9, 0.1], [0.3, 0.7]])
BASES = np.array([[0.4, 0.1, 0.2, 0.3], [0.1, 0.5, 0.3, 0.1]])
MEANS = np.array([[0, 1], [3, 2]])
ONE = fb.HMM(*CHAIN, fb.Gaussian(MEANS[:, 0], [1, 1]), states=["low", "high"])
TWO = fb.HMM(*CHAIN, fb.Gaussian(MEANS, np.ones((2, 2))), states=["low", "high"])
DNA = fb.HMM(*CHAIN, fb.Categorical(BASES, "ACGT"))
GIVEN = fb.HMM(*CHAIN, states=["low", "high"])

WHOLE, GAPPED, LETTERS = [1, 0, 4, 3], [1, None, 4, 3], ["G", None, "T", "A"]
ROWS = [[1, 2], [None, 0], [None, None], [3, 1]]
COLUMNS = {"a": [1, None, None, 3], "b": [2, 0, None, 1]}


def logs_of(model, steps):
    if model is DNA:
        return np.array([np.log(BASES[:, "ACGT".index(s)]) if s else [0, 0] for s in steps])
    rows = np.array(steps, float).reshape(len(steps), 1, -1)
    return np.nansum(stats.norm.logpdf(rows, MEANS[:, : rows.shape[2]]), axis=2)


def assert_reads(model, x, *sequences, **options):
    expected = [forward_backward(*CHAIN, None, logs_of(model, steps)) for steps in sequences]
    smoothed = model.smooth(x, **options)
    assert_allclose(smoothed.log_likelihoods, [e.log_likelihood for e in expected], rtol=1e-12)
    for probs, answer in zip(smoothed.split(), expected, strict=True):
        assert_allclose(probs, answer.smoothed, **PROBABILITY)


@pytest.mark.parametrize("dtype", [*"bBhIqQefdgO", ">i4", ">f8"])
def test_arrays_of_any_type(dtype):
    assert_reads(ONE, np.array(WHOLE, dtype), WHOLE)
    assert_reads(DNA, np.array([2, 0, 3], dtype), "GAT")


@pytest.mark.parametrize("repeats", [1, 500])
@pytest.mark.parametrize(
    "lay_out",
    [
        np.asfortranarray,
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: x.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
        lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
        lambda x: np.broadcast_to(x, x.shape),
    ],
    ids=["Fortran", "reversed", "strided", "unaligned", "read-only"],
)
def test_arrays_in_any_layout(lay_out, repeats):
    x = np.array(ROWS * repeats, float)
    assert_array_equal(TWO.smooth(lay_out(x)).probs, TWO.smooth(x).probs)


@pytest.mark.parametrize(
    "x",
    [
        GAPPED,
        tuple(GAPPED),
        deque(GAPPED),
        [np.float32(1), np.nan, Decimal(4), 3],
        [True, pd.NA, 4, 3],
        np.array(GAPPED, float)[:, None],
        np.ma.masked_equal([1, -999, 4, 3], -999),
        list(np.ma.masked_equal([1, -999, 4, 3], -999)),
        *(pd.Series(GAPPED, dtype=kind) for kind in [float, object, "Int8", "Float32", "category"]),
        pd.array(GAPPED, "Int64"),
        pd.DataFrame({"x": GAPPED}),
        *(pl.Series(GAPPED, dtype=kind) for kind in [pl.UInt8, pl.Float64, pl.Decimal(5, 2)]),
        pl.LazyFrame({"x": GAPPED}),
    ],
)
def test_numbers_with_a_gap(x):
    assert_reads(ONE, x, GAPPED)


@pytest.mark.parametrize(
    "x",
    [
        ROWS,
        [(1, 2), (np.nan, 0), None, np.array([3, 1])],
        np.ma.masked_invalid(np.array(ROWS, float)),
        list(np.ma.masked_equal([[1, 2], [9, 0], [9, 9], [3, 1]], 9)),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"a": "Int64", "b": object}),
        pl.DataFrame(COLUMNS),
        pl.Series(ROWS, dtype=pl.Array(pl.Float64, 2)),
    ],
)
def test_columns_with_gaps(x):
    assert_reads(TWO, x, ROWS)


@pytest.mark.parametrize(
    "x",
    [
        "GTA",
        b"GTA",
        bytearray(b"GTA"),
        ["G", "T", "A"],
        *(np.array(["G", "T", "A"], kind) for kind in ["S1", "U1", ">U1", "U5", "O", "T"]),
        np.array(list("GxTxA"))[::2],
    ],
)
def test_letters(x):
    assert_reads(DNA, x, "GTA")


@pytest.mark.parametrize(
    "x",
    [
        LETTERS,
        ["G", np.nan, "T", "A"],
        np.ma.masked_equal(list("GNTA"), "N"),
        *(pd.Series(LETTERS, dtype=kind) for kind in [object, "str", "string", "category"]),
        *(
            pl.Series(LETTERS, dtype=kind)
            for kind in [pl.String, pl.Categorical, pl.Enum([*"TGA"])]
        ),
    ],
)
def test_letters_with_a_gap(x):
    assert_reads(DNA, x, LETTERS)


def test_booleans_iterators_and_data_that_is_all_missing():
    assert_reads(ONE, np.array([True, False]), [1, 0])
    assert_reads(ONE, pd.Series([True, None], dtype="boolean"), [1, None])
    assert_reads(ONE, iter(WHOLE), WHOLE)
    assert_allclose(DNA.smooth(pl.Series([None, None])).probs, [[0.6, 0.4], [0.66, 0.34]])


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ([[1, None, 4], [3]], {}),
        ((np.array([1, np.nan, 4]), np.array([[3]])), {}),
        ([pd.Series([1, None, 4]), pl.DataFrame({"x": [3]})], {}),
        ({"a": [1, None, 4], "b": [3]}.values(), {}),
        (pd.Series([[1, None, 4], [3]]), {}),
        (pl.Series([[1, None, 4], [3]]), {}),
        (GAPPED, {"lengths": [3, 1]}),
        (GAPPED, {"lengths": np.array([3.0, 1.0])}),
        (GAPPED, {"lengths": pd.Series([3, 1], ["b", "a"], np.uint8)}),
        (GAPPED, {"by": ["z", "z", "z", "a"]}),
        (pd.Series(GAPPED), {"by": pd.Index([7, 7, 7, 2])}),
        (pd.DataFrame({"x": GAPPED, 0: pd.Categorical(list("zzza"))}), {"by": 0}),
        (pl.DataFrame({"id": list("zzaz"), "x": [1, None, 3, 4]}), {"by": "id"}),
        (pd.DataFrame({"i": [1] * 4, "x": [1, 3, None, 4], "j": [*"zazz"]}), {"by": ["i", "j"]}),
        (pl.DataFrame({"i": [2, 1, 2, 2], "x": [1, 3, None, 4], "j": [0] * 4}), {"by": ("i", "j")}),
    ],
)
def test_several_sequences(x, options):
    assert_reads(ONE, x, [1, None, 4], [3], **options)


@pytest.mark.parametrize("box", [list, tuple, np.array, pd.Series, pl.Series])
def test_several_strings(box):
    assert_reads(DNA, box(["GAT", "CC"]), "GAT", "CC")


def test_sequences_in_a_list_may_differ_in_form():
    assert_reads(DNA, ["GAT", b"C", LETTERS, np.array([3, 3])], "GAT", "C", LETTERS, "TT")
    frames = [pd.DataFrame(COLUMNS), pd.DataFrame(COLUMNS)[["b", "a"]]]
    assert_reads(TWO, frames, ROWS, ROWS)
    assert_reads(TWO, [[None, [3, 1]], ROWS], ROWS[2:], ROWS)


def test_a_third_axis_holds_sequences():
    assert_reads(TWO, np.array([ROWS, ROWS[::-1]], float), ROWS, ROWS[::-1])


def test_an_ambiguous_shape_shows_both_readings():
    with pytest.raises(ValueError, match=r"For 3 sequences of 5 steps.*one sequence of 3 steps"):
        ONE.smooth(np.zeros((3, 5)))
    with pytest.raises(ValueError, match=r"one sequence of 2 steps, or 2 sequences of one step"):
        ONE.smooth([[1], [4]])
    assert_reads(ONE, [[1], [4]], [1, 4], lengths=[2])
    assert_reads(ONE, [[1], [4]], [1], [4], lengths=[1, 1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_log_likelihood_columns_are_matched_to_states_by_name(frame):
    logs = logs_of(ONE, WHOLE)
    smoothed = GIVEN.smooth(frame({"high": logs[:, 1], "low": logs[:, 0]}))
    assert_allclose(smoothed.probs, ONE.smooth(WHOLE).probs, **PROBABILITY)


def test_results_for_interleaved_rows_are_in_the_callers_order():
    rng = np.random.default_rng(0)
    x, by = rng.normal(1.5, 2, size=60), rng.integers(5, size=60)
    verbs = [
        lambda x, **options: ONE.filter(x, **options).probs,
        lambda x, **options: ONE.smooth(x, **options).probs,
        lambda x, **options: ONE.viterbi(x, **options).states,
        lambda x, **options: ONE.messages(x, **options).log_forward,
        lambda x, **options: ONE.messages(x, **options).log_backward,
        lambda x, **options: ONE.messages(x, **options).log_scales,
    ]
    pairs = ONE.expected_transitions(x, by=by, per_step=True)
    for rows in (np.flatnonzero(by == key) for key in range(5)):
        for verb in verbs:
            assert_allclose(verb(x, by=by)[rows], verb(x[rows]), atol=1e-11)
        assert_allclose(pairs[rows[:-1]], ONE.expected_transitions(x[rows], per_step=True))
    high = x > 1.5
    assert_array_equal(ONE.sample_paths(np.where(high, 30, -30), 2, 0, by=by), [high, high])


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_dates_remain_dates_as_keys(unit):
    days = pd.to_datetime(["2024-03-02", "2024-03-01"]).as_unit(unit)
    frame = pd.DataFrame({"day": days, "x": [0, 3]})
    assert [run.sequence for run in ONE.viterbi(frame, by="day").segments()] == list(days)
    runs = ONE.viterbi(frame.assign(id="a"), by=["id", "day"]).segments()
    assert [run.sequence for run in runs] == [("a", day) for day in days]


def test_the_observations_are_left_unchanged():
    x = np.array([[0.0, -1], [np.nan, np.nan], [-np.inf, 2]])
    before = x.copy()
    GIVEN.smooth(x), GIVEN.viterbi(x), GIVEN.messages(x)
    assert_array_equal(x, before)
