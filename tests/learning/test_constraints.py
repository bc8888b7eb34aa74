"""Starts, ends, patterns, frozen groups, pseudo-counts and labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from tests.learning.samples import STATES, TRUTH, X, checked

WORDS = ["the", "dog", "runs", "the", "cat", "runs", "a", "dog", "the", "dog"]
TAGS = ["det", "noun", "verb", "det", "noun", "verb", "det", "noun", "det", "noun"]
SENTENCES = [3, 3, 2, 2]


def test_a_stationary_start_is_tied_to_the_transitions():
    fit = checked(X, 2, start="stationary")
    assert_allclose(fit.model.start @ fit.model.transitions, fit.model.start)
    assert fit.n_parameters == 6
    for nudge in np.array([[[1, -1], [0, 0]], [[0, 0], [1, -1]]]) * 1e-3:
        for moves in fit.model.transitions + nudge, fit.model.transitions - nudge:
            near = fb.HMM("stationary", moves, fit.model.emissions)
            assert near.log_likelihood(X) < fit.log_likelihood


def test_a_given_start_stays():
    fit = checked(X, 2, start=[0.3, 0.7])
    assert_array_equal(fit.model.start, [0.3, 0.7])
    assert fit.n_parameters == 6


def test_end_probabilities_are_learnt():
    x, lengths = np.r_[X[:300], np.full(30, 9.0) + X[STATES == 0][:30]], [11] * 30
    x = np.column_stack([x[:300].reshape(30, 10), x[300:]]).ravel()
    fit = checked(x, 3, lengths=lengths, end=True)
    assert_allclose(fit.model.end, [0, 0, 1], atol=0.01)
    assert_allclose(fit.model.transitions.sum(axis=1) + fit.model.end, 1)


def test_a_pattern_of_zeros_stays_and_is_not_counted():
    cycle = np.array([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.3, 0, 0.7]])
    x, _ = fb.HMM([1, 0, 0], cycle, fb.Gaussian([0, 8, 4], [1, 1, 1])).sample(1500, seed=1)
    fit = checked(x, 3, transitions=cycle > 0)
    assert_array_equal(fit.model.transitions == 0, cycle == 0)
    assert_allclose(np.sort(fit.model.transitions.diagonal()), [0.7, 0.8, 0.9], atol=0.05)
    assert fit.n_parameters == 2 + 3 + 6


@pytest.mark.parametrize(
    ("frozen", "kept", "count"),
    [
        ("start", ["start"], 6),
        ("transitions", ["transitions"], 5),
        ("means", ["means"], 5),
        ("emissions", ["means", "variances"], 3),
        (["start", "variances"], ["start", "variances"], 4),
    ],
)
def test_only_what_is_frozen_stays(frozen, kept, count):
    fit = checked(X, init=TRUTH, frozen=frozen)
    before = {"start": TRUTH.start, "transitions": TRUTH.transitions} | TRUTH.emissions.parameters
    assert [name for name, x in before.items() if (fit.estimates()[name] == x).all()] == kept
    assert fit.n_parameters == count


def test_a_model_without_emissions_learns_its_chain():
    logs = TRUTH.emissions.log_likelihoods(X)
    found = checked(logs, init=fb.HMM(TRUTH.start, TRUTH.transitions)).model
    assert found.emissions is None
    expected = fb.fit(X, init=TRUTH, frozen="emissions").model
    assert_allclose(found.transitions, expected.transitions, atol=1e-6)


def test_states_come_in_order_unless_they_were_given():
    for seed in range(4):
        assert np.diff(fb.fit(X, 2, seed=seed).model.emissions.means) > 0
    flipped = fb.HMM([0.5, 0.5], TRUTH.transitions, fb.Gaussian([4, 0], [1, 1]))
    assert np.diff(fb.fit(X, init=flipped).model.emissions.means) < 0


def test_full_labels_give_the_counts():
    fit = checked(WORDS, labels=TAGS, lengths=SENTENCES)
    assert fit.model.states == ("det", "noun", "verb")
    assert fit.model.emissions.symbols == ("a", "cat", "dog", "runs", "the")
    assert_allclose(fit.model.start, [1, 0, 0])
    assert_allclose(fit.model.transitions[:2], [[0, 1, 0], [0, 0, 1]])
    assert_allclose(fit.model.emissions.probs[:2], [[0.25, 0, 0, 0, 0.75], [0, 0.25, 0.75, 0, 0]])


def test_pseudocounts_add_to_the_counts_but_not_to_the_likelihood():
    fit = checked(WORDS, labels=TAGS, lengths=SENTENCES, pseudocount={"emissions": 1, "start": 2})
    assert_allclose(fit.model.start, [0.6, 0.2, 0.2])
    assert_allclose(fit.model.emissions.probs[0], np.array([2, 1, 1, 1, 4]) / 9)
    assert_allclose(fit.model.transitions[0], [0, 1, 0])


def test_labels_come_as_a_column_or_as_a_list_for_each_sequence():
    expected = fb.fit(WORDS, labels=TAGS, lengths=SENTENCES).model.emissions.probs
    frame = pd.DataFrame({"word": WORDS, "tag": TAGS, "id": np.repeat(range(4), SENTENCES)})
    assert_allclose(fb.fit(frame, labels="tag", by="id").model.emissions.probs, expected)
    words, tags = (
        [list(part[name]) for _, part in frame.groupby("id")] for name in ("word", "tag")
    )
    assert_allclose(fb.fit(words, labels=tags).model.emissions.probs, expected)


def test_a_few_labels_name_the_states():
    labels = [["low", "high"][k] if t % 40 == 0 else None for t, k in enumerate(STATES)]
    fit = checked(X, labels=labels)
    assert fit.model.states == ("high", "low")
    assert_allclose(fit.model.emissions.means, [4, 0], atol=0.25)


def test_a_state_without_labels_is_found():
    labels = np.where((STATES == 1) & (np.arange(400) < 100), 1, -1)
    assert_allclose(checked(X, 2, labels=labels).model.emissions.means, [0, 4], atol=0.25)


def test_a_symbol_that_never_occurs_keeps_its_place():
    fit = checked("AAAAAAAACCCCCCCC" * 10, 2, symbols="ACG")
    assert_array_equal(fit.model.emissions.probs[:, 2], 0)
    with pytest.raises(ValueError, match="'T' at row 1"):
        fit.model.smooth("AT")


def test_unknown_symbols_follow_the_declared_rule():
    options = {"labels": TAGS, "lengths": SENTENCES}
    skipping = fb.fit(WORDS, unknown="missing", **options).model
    assert skipping.log_likelihood(["the", "fox"]) == skipping.log_likelihood(["the", None])
    learning = fb.fit(WORDS, unknown="?", **options).model
    assert list(learning.viterbi(["one", "fox", "runs"]).labels) == ["det", "noun", "verb"]


@pytest.mark.parametrize("gap", [None, np.nan, "", -1])
def test_symbols_seen_once_are_pooled_unless_every_step_is_labelled(gap):
    options = {"labels": [gap, *TAGS[1:]], "lengths": SENTENCES, "unknown": "?"}
    assert fb.fit(WORDS, **options).model.emissions.symbols == ("dog", "runs", "the", "?")


def test_a_labelled_symbol_seen_once_counts_as_itself_and_as_the_unknown_one():
    family = fb.fit("aaabccde", labels=[0, 0, 0, 0, 1, 1, 1, 1], unknown="?").model.emissions
    assert family.symbols == tuple("abcde?")
    doubts = np.outer([1 / 3, 2 / 3], [0, 1, 0, 1, 1, 0]) / 4
    counts = np.array([[3, 1, 0, 0, 0, 1], [0, 0, 2, 1, 1, 2]]) + doubts
    assert_allclose(family.probs, counts / counts.sum(axis=1, keepdims=True), rtol=1e-12)


def test_a_column_without_rare_symbols_skips_new_ones():
    rows = np.array([list("aaabccde"), list("xxxyyyyx")]).T
    model = fb.fit(rows, labels=[0, 0, 0, 0, 1, 1, 1, 1], unknown="?").model
    assert [part.unknown for part in model.emissions.parts.values()] == ["?", "missing"]


def test_labelled_states_that_emit_alike_are_not_called_spare():
    assert fb.fit("aabaab" * 20, labels=[0, 1, 2, 0, 1, 2] * 20).notes == []


def test_covariate_effects_are_recovered_whatever_their_unit():
    moves = fb.LogitTransitions([[0, -2], [-1.5, 0]], [[0, 1.2], [-0.8, 0]])
    z = np.random.default_rng(2).standard_normal(4000)
    x, _ = fb.HMM([0.5, 0.5], moves, TRUTH.emissions).sample(4000, seed=3, covariates=z)
    fit = checked(x, 2, covariates=z)
    slopes, errors = (
        found["transitions.slopes"] for found in (fit.estimates(), fit.standard_errors())
    )
    assert (np.abs(slopes - moves.slopes) <= 3 * np.nan_to_num(errors)).all()
    rescaled = checked(x, 2, covariates=1e6 + 1e3 * z)
    assert_allclose(rescaled.log_likelihood, fit.log_likelihood, atol=1e-4)
    assert_allclose(rescaled.model.transitions.slopes * 1e3, slopes, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_states_follow_the_values_that_were_given(seed):
    fit = checked(X, ["high", "low"], fb.Gaussian([3, 1], [2, 2]), seed=seed)
    assert_allclose(fit.model.emissions.means, [4, 0], atol=0.25)


def test_labels_leave_a_mixtures_components_to_the_search():
    rng, states = np.random.default_rng(3), np.tile(np.repeat([0, 1], 50), 10)
    centres = rng.normal(size=(2, 3, 2)) * 6 + 30 * np.arange(2)[:, None, None]
    x = centres[states, rng.integers(3, size=1000)] + rng.normal(size=(1000, 2))
    labelled, free = (fb.fit(x, 2, "mixture", components=3, labels=k) for k in (states, None))
    assert_allclose(labelled.log_likelihood, free.log_likelihood, atol=0.01)


def test_a_sequence_may_lack_labels():
    fit = fb.fit([X[:100], X[100:]], labels=[STATES[:100], None])
    assert_allclose(fit.model.emissions.means, [0, 4], atol=0.25)


def test_words_are_symbols_though_some_are_numerals():
    words = ["I", "have", "10", "dogs"] * 10
    assert fb.fit(words, 1).model.emissions.symbols == ("10", "I", "dogs", "have")
    assert len(fb.fit(pd.DataFrame({"a": words, "b": words}), 1).model.emissions.parts) == 2
