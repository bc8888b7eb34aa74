import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forback as fb
from forback.trees import CycleError, FactorTree, ImpossibleTreeError, Tree, parents_of

START, MOVES = [0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]]
TREE = Tree([-1, 0, 0], START, MOVES)
COUNTS = Tree([-1, 0, 0], START, MOVES, fb.Poisson([1, 2]))
NET = FactorTree({("a", "b"): MOVES})
CUBE = np.ones((2, 2, 2))


@pytest.mark.parametrize(
    ("call", "cycle"),
    [
        (lambda: Tree([0], START, MOVES), {0}),
        (lambda: Tree([-1, 2, 3, 4, 2], START, MOVES), {2, 3, 4}),
        (lambda: Tree(np.roll(range(100_000), 1), START, MOVES), set(range(100_000))),
        (lambda: parents_of([(0, 1), (1, 0)]), {0, 1}),
        (lambda: FactorTree(dict.fromkeys(map(tuple, ["ab", "bc", "cd", "db"]), MOVES)), {*"bcd"}),
        (lambda: FactorTree({("a", "b", "c"): CUBE, ("c", "a"): MOVES}), {*"ac"}),
    ],
)
def test_a_cycle_is_named(call, cycle):
    with pytest.raises(CycleError, match="holds a cycle through") as raised:
        call()
    assert set(pickle.loads(pickle.dumps(raised.value)).cycle) == cycle
    assert len(str(raised.value)) < 200


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=6))
def test_edges_give_the_same_forest_or_a_true_cycle(edges):
    incidence = np.array([np.eye(7)[a] - np.eye(7)[b] for a, b in [(0, 0), *edges]])
    undirected = sorted(map(sorted, edges))
    if np.linalg.matrix_rank(incidence) == len(edges):
        parents = Tree(parents_of(edges, nodes=7), START, MOVES).parents.tolist()
        assert sorted(sorted(pair) for pair in enumerate(parents) if pair[1] >= 0) == undirected
        return
    with pytest.raises(CycleError) as raised:
        parents_of(edges)
    cycle = raised.value.cycle
    for pair in zip(cycle, cycle[1:] + cycle[:1], strict=True):
        assert sorted(pair) in undirected
        undirected.remove(sorted(pair))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tree([], START, MOVES), r"parents has shape \(0,\)"),
        (lambda: Tree([[0, 1]], START, MOVES), r"parents has shape \(1, 2\)"),
        (lambda: Tree([-1, 2], START, MOVES), r"parents\[1\] is 2.0, .* 0 to 1"),
        (lambda: Tree([-2, 0], START, MOVES), "a root has the parent -1"),
        (lambda: Tree([-1, 0.5], START, MOVES), "whole numbers"),
        (lambda: Tree([None, "a"], START, MOVES), "parents must be real numbers"),
        (lambda: Tree([-1, 0], START, np.transpose(MOVES)), "transpose it"),
        (lambda: Tree([-1, 0], START, [MOVES] * 2), "leave out those of the roots"),
        (lambda: TREE.smooth(np.zeros((4, 2))), "x has 4 rows, but parents has 3 nodes"),
        (lambda: TREE.smooth(np.zeros((3, 3))), r"x has shape \(3, 3\)"),
        (lambda: TREE.smooth(np.zeros((2, 3, 2))), "one at a time"),
        (lambda: TREE.smooth([[0, 0], [np.inf, 0], [0, 0]]), "inf at row 1"),
        (lambda: TREE.viterbi([[0, 0], [0, 0], [0, np.nan]]), "nan at row 2"),
        (lambda: TREE.sample_paths(np.zeros((3, 2)), 0), "n must be a whole number"),
        (lambda: COUNTS.smooth([1, -1, 0]), "-1.* at row 1"),
        (lambda: parents_of([0, 1, 2]), r"edges has shape \(3,\)"),
        (lambda: parents_of([(0, -1)]), r"edges\[0, 1\] is -1"),
        (lambda: parents_of([(0, 3)], nodes=3), r"edges\[0, 1\] is 3"),
        (lambda: parents_of([(0, 1e15)]), "number them from 0"),
        (lambda: parents_of([(0, 1)], roots=[0, 1]), "in one tree"),
        (lambda: parents_of([(0, 1)], roots=2), r"roots\[0\] is 2"),
        (lambda: FactorTree({}), "factors must be a dict"),
        (lambda: FactorTree({("a", "a"): MOVES}), "'a' twice"),
        (lambda: FactorTree({"a": START, ("a",): START}), "two tables for 'a'"),
        (lambda: FactorTree({"a": MOVES}), r"factors\['a'\] has shape \(2, 2\)"),
        (lambda: FactorTree({"a": [1, -1]}), "cannot be negative"),
        (lambda: FactorTree({"a": [1, 1, 1], ("a", "b"): MOVES}), "an earlier table gives it 3"),
        (lambda: FactorTree({"a": START}, states={"a": "xyz"}), "states gives it 3"),
        (lambda: FactorTree({"a": START}, states={"b": "xy"}), "which no factor has"),
        (lambda: FactorTree({"a": [0, 0]}), "every assignment the weight 0"),
        (lambda: NET.smooth({"c": 0}), "x names 'c'"),
        (lambda: NET.smooth({"a": 2}), "must be one of 0, 1"),
        (lambda: NET.smooth({"a": [0, np.inf]}), "finite or -inf"),
        (lambda: NET.smooth([0, 1]), "x must be a dict"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="fewer draws"):
        TREE.sample_paths(np.zeros((3, 2)), 10**13)


def test_the_first_observation_that_cannot_go_with_the_earlier_ones_is_named():
    forest = Tree([-1, 5, 5, 5, 0, -1], START, np.eye(2), fb.Categorical(np.eye(2)))
    x = [0, 1, None, 0, 0, None]
    assert forest.log_likelihood(x, per_tree=True) == pytest.approx([np.log(0.6), -np.inf])
    with pytest.raises(ImpossibleTreeError, match="at node 3 of tree 1") as raised:
        forest.sample_paths(x, 1)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.tree, copy.node) == (copy.sequence, copy.step) == (1, 3)
