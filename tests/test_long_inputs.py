"""Long text and keys take quicker ways in than short ones, and must give the same answers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback import columns, grouping

ROWS = 3 * columns.FEW_ROWS
WORDS = ["cat", "dog", "dogs", "é", ""]
MOVES = [[0.8, 0.2], [0.3, 0.7]]
PROBS = [[0.4, 0.3, 0.1, 0.1, 0.1], [0.1, 0.1, 0.2, 0.3, 0.3]]
SYMBOLS = fb.HMM([0.6, 0.4], MOVES, fb.Categorical(PROBS, WORDS))
NUMBERS = fb.HMM([0.6, 0.4], MOVES, fb.Gaussian([0, 2], [1, 1]))
TEXT = {
    "objects": lambda cells: np.array(cells, object),
    "list": list,
    "pandas": pd.Series,
    "pandas objects": lambda cells: pd.Series(cells, dtype=object),
    "pandas nullable": lambda cells: pd.Series(cells, dtype="string"),
    "pandas categories": lambda cells: pd.Series(cells, dtype="category"),
    "pandas Arrow dictionary": lambda cells: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(cells).dictionary_encode())
    ),
    "Polars": pl.Series,
    "Polars categories": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "Polars enum": lambda cells: pl.Series(cells, dtype=pl.Enum(sorted(set(cells) - {None}))),
}


@pytest.fixture(autouse=True)
def several_parts(monkeypatch):
    monkeypatch.setattr(columns, "_CODED_AT_ONCE", 2500)


def drawn(count):
    return np.random.default_rng(count).integers(count, size=ROWS)


@pytest.mark.parametrize("kind", TEXT)
def test_words_with_gaps_read_as_their_places(kind):
    places = drawn(6)
    words = TEXT[kind]([[*WORDS, None][place] for place in places])
    expected = SYMBOLS.smooth(np.where(places == 5, np.nan, places)).probs
    assert_array_equal(SYMBOLS.smooth(words).probs, expected)


@pytest.mark.parametrize("dtype", ["U4", ">U4", "T"])
def test_an_array_of_text_reads_as_its_places(dtype):
    words = np.array(WORDS, dtype)[drawn(5)]
    assert SYMBOLS.log_likelihood(words[::-1]) == SYMBOLS.log_likelihood(drawn(5)[::-1])


@pytest.mark.parametrize("kind", TEXT)
def test_the_first_unknown_word_is_named(kind):
    cells = ["cat"] * ROWS
    cells[4321], cells[5000] = "cow", "ant"
    with pytest.raises(ValueError, match="holds 'cow' at row 4321"):
        SYMBOLS.smooth(TEXT[kind](cells))


@pytest.mark.parametrize("stranger", [-999, ["a"]])
def test_an_object_among_a_pandas_columns_words_is_named(stranger):
    cells = ["cat"] * 2500 + [stranger] * 2500
    with pytest.raises(ValueError, match="at row 2500"):
        SYMBOLS.smooth(pd.Series(cells))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_words_and_numbers_by_interleaved_keys(library):
    model = fb.HMM([0.6, 0.4], MOVES, {"size": NUMBERS.emissions, "word": SYMBOLS.emissions})
    sizes, keys = drawn(4) / 2, drawn(7).astype(str).tolist()
    frame = library.DataFrame({"word": [WORDS[n] for n in drawn(5)], "id": keys, "size": sizes})
    expected = model.smooth(np.column_stack([sizes, drawn(5)]), by=drawn(7)).probs
    assert_array_equal(model.smooth(frame, by="id").probs, expected)
    with pytest.raises(ValueError, match="the model needs real numbers"):
        NUMBERS.smooth(frame["word"])


@pytest.mark.parametrize("kind", TEXT)
@pytest.mark.parametrize("keys", [drawn(2500), np.sort(drawn(2500))[::-1], np.sort(drawn(9))])
def test_keys_of_text_group_as_a_dict_would(kind, keys):
    names, x, rows = [f"k{key}" for key in keys], drawn(3) * 1.0, {}
    for row, name in enumerate(names):
        rows.setdefault(name, []).append(row)
    found, expected = NUMBERS.smooth(x, by=TEXT[kind](names)), [x[own] for own in rows.values()]
    assert_allclose(found.log_likelihoods, NUMBERS.smooth(expected).log_likelihoods, rtol=1e-12)
    assert found._sequences.keys == list(rows)
    names[4000] = None
    with pytest.raises(ValueError, match="by is missing at row 4000"):
        NUMBERS.smooth(x, by=TEXT[kind](names))


@given(st.integers(1, 3000), st.integers(1, 3), st.sampled_from(["i2", "i8", "f8", "U5", "M8[ns]"]))
def test_several_columns_of_keys_group_as_tuples(count, width, dtype):
    keys = np.random.default_rng(count).integers(count, size=(width, ROWS))
    rows = {}
    for row, key in enumerate(zip(*keys, strict=True)):
        rows.setdefault(key, []).append(row)
    found = grouping.groups_of(list(keys.astype(dtype)))
    assert_array_equal(found.lengths, list(map(len, rows.values())))
    order = np.arange(ROWS) if found.order is None else found.order
    assert_array_equal(order, np.concatenate(list(rows.values())))


def test_a_frame_of_results_shares_no_memory_with_them():
    beliefs = NUMBERS.smooth(pd.Series(drawn(3) * 1.0))
    assert not np.may_share_memory(beliefs.to_frame().to_numpy(), beliefs.probs)
