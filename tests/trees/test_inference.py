import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import logsumexp, softmax

import forback as fb
from forback.trees import ImpossibleTreeError, Tree, parents_of
from tests.battery import COUNT, LOGARITHM, PROBABILITY
from tests.hard_cases import every_case, load
from tests.trees.enumeration import log_total, logs_of, marginal, tree_scores

START = np.array([0.5, 0.3, 0.2])
MOVES = np.array([[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.3, 0.0, 0.7]])
PARENTS = [2, 2, -1, 0]


def renumbered(parents, numbers):
    moved = np.empty_like(parents)
    moved[numbers] = np.where(parents < 0, -1, numbers[parents])
    return moved


def distributions(rng, *shape):
    weights = rng.random(shape) * rng.choice([0, 1e-300, 1, 1, 1], shape)
    weights[..., 0] += weights.max(axis=-1) < 1e-3
    return weights / weights.sum(axis=-1, keepdims=True)


@settings(max_examples=200)
@given(st.integers(1, 6), st.integers(1, 3), st.booleans(), st.integers(0, 2**32))
def test_a_forest_equals_enumeration(nodes, states, per_edge, seed):
    rng = np.random.default_rng(seed)
    parents = renumbered(rng.integers(-1, np.arange(nodes)), rng.permutation(nodes))
    children = np.flatnonzero(parents >= 0)
    start = distributions(rng, states)
    moves = distributions(rng, *[len(children)] * per_edge, states, states)
    logs = rng.normal(size=(nodes, states)) * rng.choice([1, 1, 900], (nodes, 1))
    logs[rng.random(logs.shape) < 0.1] = -np.inf
    logs[rng.random(nodes) < 0.2] = np.nan
    tree, total = Tree(parents, start, moves), tree_scores(parents, start, moves, logs)

    assert_allclose(tree.log_likelihood(logs), log_total(total), **LOGARITHM)
    if log_total(total) == -np.inf:
        for verb in tree.smooth, tree.viterbi, tree.expected_transitions:
            with pytest.raises(ImpossibleTreeError):
                verb(logs)
        return
    probs, best = tree.smooth(logs).probs, tree.viterbi(logs)
    assert_allclose(probs, [marginal(total, node) for node in range(nodes)], **PROBABILITY)
    for node, state in np.ndindex(probs.shape):
        assert probs[node, state] == 0 or total.take(state, node).max() > -np.inf
    assert_allclose([best.log_prob, total[tuple(best.states)]], total.max(), **LOGARITHM)
    pairs = np.reshape([marginal(total, parents[c], c) for c in children], (-1, states, states))
    assert_allclose(tree.expected_transitions(logs, per_edge=True), pairs, **PROBABILITY)
    assert_allclose(tree.expected_transitions(logs), pairs.sum(axis=0), **COUNT)
    assert np.isfinite(total[tuple(tree.sample_paths(logs, 20, seed=0).T)]).all()


@every_case
def test_a_hard_case_laid_out_as_a_chain(path):
    model, logs, expect = load(path)
    moves, states = model.transitions, len(model.states)
    if model.end is not None:  # stopping is one more state, which only an extra last node shows
        moves = np.block([[moves, model.end[:, None]], [np.zeros(states), 1]])
        logs = np.r_[np.c_[logs, np.full(len(logs), -np.inf)], [logs_of(moves[-1])]]
    tree = Tree(np.arange(len(logs)) - 1, np.r_[model.start, 0][: len(moves)], moves)
    if "impossible_at" in expect:
        assert tree.log_likelihood(logs) == -np.inf
        for verb in tree.smooth, tree.viterbi, tree.expected_transitions:
            with pytest.raises(fb.ImpossibleSequenceError) as raised:
                verb(logs)
            assert raised.value.node == expect["impossible_at"] + ("to_end" in path.stem)
        return
    assert_allclose(tree.log_likelihood(logs), expect["log_likelihood"], **LOGARITHM)
    assert_allclose(tree.viterbi(logs).log_prob, expect["viterbi_log_prob"], **LOGARITHM)
    counts = tree.expected_transitions(logs)[:states, :states]
    assert_allclose(counts, expect["expected_transitions"], **COUNT)
    probs = tree.smooth(logs).probs[list(map(int, expect["posterior"])), :states]
    assert_allclose(probs, list(expect["posterior"].values()), **PROBABILITY)


@pytest.mark.parametrize(
    "family",
    [
        fb.Gaussian([0, 2, 5], [1, 2, 1]),
        fb.Gaussian([[0, 1], [2, 0], [1, 1]], [[1, 2], [1, 1], [3, 1]]),
        fb.Poisson([1, 4, 9]),
        fb.Categorical([[0.9, 0.1, 0], [0.2, 0.5, 0.3], [0.1, 0.1, 0.8]]),
    ],
)
@pytest.mark.parametrize("form", ["shared", "sparse", "per edge"])
def test_a_chain_equals_the_hidden_markov_model(family, form):
    nodes, rng = 30_000, np.random.default_rng(0)
    moves = {"shared": MOVES, "sparse": sparse.csr_array(MOVES)}.get(form)
    moves = rng.dirichlet(np.ones(3), (nodes - 1, 3)) if moves is None else moves
    model, tree = fb.HMM(START, moves, family), Tree(np.arange(nodes) - 1, START, moves, family)
    x = tree.sample(seed=0)[0].astype(float)
    x[rng.random(x.shape) < 0.1] = np.nan
    assert_allclose(tree.smooth(x).probs, model.smooth(x).probs, **PROBABILITY)
    assert_allclose(tree.log_likelihood(x), model.log_likelihood(x), **LOGARITHM)
    assert_allclose(tree.viterbi(x).log_prob, model.viterbi(x).log_prob, **LOGARITHM)
    pairs = tree.expected_transitions(x, per_edge=True)
    assert_allclose(pairs, model.expected_transitions(x, per_step=True), **PROBABILITY)


def test_a_shuffled_chain_of_a_million_nodes():
    rng = np.random.default_rng(0)
    logs, numbers = rng.normal(size=(10**6, 3)), rng.permutation(10**6)
    tree = Tree(renumbered(np.arange(10**6) - 1, numbers), START, MOVES)
    found, expected = tree.smooth(logs), fb.HMM(START, MOVES).smooth(logs[numbers])
    assert_allclose(found.probs[numbers], expected.probs, **PROBABILITY)
    assert_allclose(found.log_likelihood, expected.log_likelihood, **LOGARITHM)


def test_a_star_of_a_million_nodes_whose_hub_comes_back_from_far_below_underflow():
    moves, half = np.array([[0.9, 0.1], [0.1, 0.9]]), 500_000
    logs = np.log([[0.5, 0.5], [0.8, 0.2], [0.2, 0.8]]).repeat([1, half, half], axis=0)
    tree = Tree(np.r_[-1, np.zeros(2 * half)], [0.3, 0.7], moves)
    found = tree.smooth(logs)
    assert_allclose(found.probs[0], [0.3, 0.7], **PROBABILITY)
    assert_allclose(found.probs[1], [0.3, 0.7] @ softmax(np.log(moves) + logs[1], 1), **PROBABILITY)
    assert_allclose(found.log_likelihood, np.log(0.5) + half * np.log(0.74 * 0.26), **LOGARITHM)
    assert tree.viterbi(logs).states[0] == 1


def test_each_tree_of_a_forest_has_its_own_results():
    logs = np.random.default_rng(0).normal(size=(5, 3))
    forest = Tree([3, None, 1, np.nan, 0], START, MOVES)
    chains = fb.HMM(START, MOVES).smooth([logs[[1, 2]], logs[[3, 0, 4]]])
    assert_array_equal(forest.roots, [1, 3])
    assert_allclose(forest.log_likelihood(logs, per_tree=True), chains.log_likelihoods, **LOGARITHM)
    assert_allclose(forest.smooth(logs).split()[0], chains.split()[0], **PROBABILITY)
    assert_allclose(forest.smooth(logs).split()[1], chains.split()[1][[1, 0, 2]], **PROBABILITY)


def test_a_reversible_tree_has_one_likelihood_from_every_root():
    edges, moves = [(0, 4), (4, 1), (5, 4), (2, 5), (5, 3)], 0.05 + 0.8 * np.eye(4)
    bases, seen = fb.Categorical(np.eye(4), "ACGT", missing="?"), "ACCG??"
    logs = logs_of([[base in (letter, "?") for letter in "ACGT"] for base in seen])
    expected = logsumexp(tree_scores([-1, 4, 5, 5, 0, 4], [0.25] * 4, moves, logs))
    for root in range(6):
        tree = Tree(parents_of(edges, roots=root), "stationary", moves, bases)
        assert_array_equal(tree.roots, [root])
        assert_allclose(tree.log_likelihood(seen), expected, **LOGARITHM)


def test_draws_follow_the_posterior_and_the_seed():
    tree, logs = Tree(PARENTS, START, MOVES), np.random.default_rng(0).normal(size=(4, 3)) / 2
    draws = tree.sample_paths(logs, 100_000, seed=1)
    counts = np.bincount(np.ravel_multi_index(draws.T, [3] * 4), minlength=81)
    expected = softmax(tree_scores(PARENTS, START, MOVES, logs)).ravel() * len(draws)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.001
    assert_array_equal(draws, tree.sample_paths(logs, 100_000, seed=1))


def test_a_sample_follows_the_model():
    parents = (np.arange(100_000) - 1) // 2
    x, states = Tree(parents, START, MOVES, fb.Poisson([1, 4, 9])).sample(seed=0)
    counts = np.bincount(3 * states[parents[1:]] + states[1:]).reshape(3, 3)
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), MOVES, atol=0.01)
    assert_allclose(np.bincount(states, x) / np.bincount(states), [1, 4, 9], rtol=0.02)


def test_names_and_the_index_are_kept_and_printed():
    moves = {"on": {"on": 0.9, "off": 0.1}, "off": {"off": 1}}
    tree = Tree([-1, 0, 0], {"on": 1}, moves, fb.Gaussian([5, 0], [1, 1]), columns=["light"])
    frame = pd.DataFrame({"age": 1, "light": [None, 5.2, 0.1]}, ["mother", "left", "right"])
    assert tree.viterbi(frame).labels.tolist() == ["on", "on", "off"]
    assert tree.smooth(frame).to_frame().loc["mother"].to_dict() == {"on": 1, "off": 0}
    assert repr(tree).startswith("Tree: 3 nodes, 2 states, Gaussian emissions\n")
    assert repr(tree.smooth(frame)).startswith("Marginals: 3 nodes, log-likelihood -4.")
    assert repr(tree.viterbi(frame)).endswith("\n'on', 'on', 'off'")


def test_a_tree_is_immutable_and_pickles():
    parents, logs = np.array(PARENTS), np.log(MOVES[[0, 1, 1, 0]])
    tree = Tree(parents, START, MOVES)
    expected, parents[0] = tree.log_likelihood(logs), 99
    for model in tree, pickle.loads(pickle.dumps(tree)):
        assert model.log_likelihood(logs) == expected
        with pytest.raises(ValueError, match="read-only"):
            model.parents[0] = 1
        with pytest.raises(AttributeError, match="immutable"):
            model.start = START


def test_the_example_prints_its_answer(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "trees.py")
    assert "P(burglary | both call) = 0.284" in capsys.readouterr().out
