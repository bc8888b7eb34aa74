import numpy as np
import pytest
from numpy.testing import assert_allclose

import forback as fb

PROBS = np.array([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]])
LOGS = np.vstack([np.log(PROBS.T), [0, 0]])
GAP = 3


@pytest.mark.parametrize(
    ("symbols", "missing", "x", "places"),
    [
        (None, (), [2, 0, 1.0, np.nan], [2, 0, 1, GAP]),
        (None, [-1], np.array([2, -1, 0]), [2, GAP, 0]),
        ([1, 2, 3], (), np.array([3, 1, np.nan, 2]), [2, 0, GAP, 1]),
        ([2, 0, 1], (), np.array([0, 1, 2]), [1, 2, 0]),
        ([0.5, -1, "other"], (), [-1, "other", 0.5], [1, 2, 0]),
        ("xyz", (), np.array([2, 0]), [2, 0]),
        ("123", (), np.array([1, 2]), [0, 1]),
        ("123", (), "31", [2, 0]),
        (["00", "01", "10"], (), np.array([2, 1]), [2, 1]),
        ("ACG", "N-", "GN-A", [2, GAP, GAP, 0]),
        ("ACG", {"N"}, b"GNA", [2, GAP, 0]),
        ("ACG", ["NA"], ["G", "NA", "A"], [2, GAP, 0]),
        ("ACG", [""], np.array(["G", "", "A"]), [2, GAP, 0]),
        (b"ACG", (), [b"G", "A"], [2, 0]),
        ("é中😀", (), "😀é中", [2, 0, 1]),
        (["a", "cat", "sat"], "<unk>", ["sat", "<unk>", "a"], [2, GAP, 0]),
        (["a", "cat", "sat"], (), np.array([b"cat", b"a"]), [1, 0]),
    ],
)
def test_observations_find_their_symbols(symbols, missing, x, places):
    family = fb.Categorical(PROBS, symbols, missing=missing)
    assert_allclose(family.log_likelihoods(x), LOGS[places], rtol=1e-15)


def test_a_large_alphabet_of_letters_is_not_truncated():
    letters = [chr(0x4E00 + i) for i in range(300)]
    probs = np.arange(1, 301) / 45150
    logs = fb.Categorical([probs], letters).log_likelihoods("".join(letters))
    assert_allclose(logs[:, 0], np.log(probs), rtol=1e-14)


@pytest.mark.parametrize("symbols", ["ACG", ["a", "cat", "sat"], [7, 5, 6], [1, "1", 2.5]])
def test_samples_are_symbols_that_the_family_reads_back(symbols):
    family = fb.Categorical(np.eye(3), symbols)
    drawn = family.sample(np.array([2, 0, 1]), np.random.default_rng(0))
    assert drawn.tolist() == [symbols[2], symbols[0], symbols[1]]
    assert family.log_likelihoods(drawn).argmax(axis=1).tolist() == [2, 0, 1]
