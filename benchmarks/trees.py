"""Time against size, for trees of every shape."""

from functools import partial

import numpy as np

import forback as fb
from benchmarks.timing import in_turns
from forback.trees import Tree

_SIZES = 1000, 10_000, 100_000, 1_000_000
_STATES = 4


def report():
    rng = np.random.default_rng(0)
    start, *moves = rng.dirichlet(np.ones(_STATES), _STATES + 1)
    logs = rng.normal(size=(max(_SIZES), _STATES))
    _check(start, np.array(moves), logs)
    print(f"\n{f'trees, K={_STATES}, ns a node':<28}", *(f"{size:>10,}" for size in _SIZES))
    for name in _shapes(1):
        shapes = [_shapes(size)[name] for size in _SIZES]
        trees = [Tree(parents, start, moves) for parents in shapes]
        rows = {"build": [partial(Tree, parents, start, moves) for parents in shapes]}
        for verb in "smooth", "viterbi":
            rows[verb] = [partial(getattr(tree, verb), logs[: len(tree.parents)]) for tree in trees]
        for verb, calls in rows.items():
            costs = np.divide(in_turns(calls), _SIZES) * 1e9
            print(f"{f'{name}, {verb}':<28}", *(f"{cost:10.0f}" for cost in costs), flush=True)


def _shapes(size):
    rng, nodes = np.random.default_rng(size), np.arange(size)
    numbers, shuffled = rng.permutation(size), np.full(size, -1)
    shuffled[numbers[1:]] = numbers[:-1]
    return {
        "chain": nodes - 1,
        "star": np.minimum(nodes, 1) - 1,
        "binary": (nodes - 1) // 2,
        "random": np.r_[-1, rng.integers(nodes[1:])],
        "shuffled chain": shuffled,
    }


def _check(start, moves, logs):
    """A chain against `HMM`, and a star against its closed form."""
    shapes = _shapes(len(logs))
    found, expected = Tree(shapes["chain"], start, moves), fb.HMM(start, moves)
    np.testing.assert_allclose(found.smooth(logs).probs, expected.smooth(logs).probs, atol=1e-9)
    np.testing.assert_array_equal(found.viterbi(logs).states, expected.viterbi(logs).states)
    hub = np.log(start) + logs[0] + np.log(moves @ np.exp(logs[1:]).T).sum(axis=1)
    star = Tree(shapes["star"], start, moves).log_likelihood(logs)
    np.testing.assert_allclose(star, np.logaddexp.reduce(hub), rtol=1e-10)


if __name__ == "__main__":
    report()
