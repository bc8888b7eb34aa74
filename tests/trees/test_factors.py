import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from forback.trees import FactorTree, ImpossibleTreeError
from tests.battery import LOGARITHM, PROBABILITY
from tests.trees.enumeration import log_total, logs_of, marginal, scores


def random_factors(rng, sizes):
    """Each new scope shares at most one variable with those before it, so there is no cycle."""
    scopes, used = {(v,) for v in range(len(sizes)) if rng.random() < 0.4}, 0
    while used < len(sizes):
        new = range(used, min(used + rng.integers(1, 4), len(sizes)))
        shared = [rng.integers(used)] if used and rng.random() < 0.8 else []
        scopes.add(tuple(rng.permutation([*shared, *new]).tolist()))
        used = new.stop
    for scope in sorted(scopes, key=lambda scope: (len(scope) % 2, scope)):
        shape = [sizes[v] for v in scope]
        table = rng.random(shape) * rng.choice([0, 1e-200, 1e200, 1, 1, 1, 1, 1], shape)
        table.flat[0] += 0.1
        yield scope, table


@settings(max_examples=200)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.integers(0, 2**32))
def test_factors_equal_enumeration(sizes, seed):
    rng = np.random.default_rng(seed)
    factors, x = dict(random_factors(rng, sizes)), {}
    tables = [(scope, logs_of(table)) for scope, table in factors.items()]
    net, partition = FactorTree(factors), log_total(scores(sizes, tables))
    for v, size in enumerate(sizes):
        state, soft = int(rng.integers(size)), rng.normal(size=size)
        kinds = [(None, np.zeros(size)), (state, logs_of(np.eye(size)[state])), (soft, soft)]
        x[v], logs = kinds[rng.integers(3)]
        tables.append(((v,), logs))
    total = scores(sizes, tables)

    assert_allclose(net.log_partition, partition, **LOGARITHM)
    assert_allclose(net.log_likelihood(x) + partition, log_total(total), **LOGARITHM)
    if log_total(total) == -np.inf:
        with pytest.raises(ImpossibleTreeError) as raised:
            net.smooth(x)
        assert isinstance(x[raised.value.node], int)
        return
    found, best = net.smooth(x), net.viterbi(x)
    for v in range(len(sizes)):
        assert_allclose(found.probs[v], marginal(total, v), **PROBABILITY)
    for scope in (scope for scope in factors if len(scope) > 1):
        assert_allclose(found.joints[scope], marginal(total, *scope), **PROBABILITY)
    chosen = total[tuple(best.states[v] for v in range(len(sizes)))]
    assert_allclose([best.log_prob + partition, chosen], total.max(), **LOGARITHM)
    draws = net.sample_paths(x, 10, seed=0)[:, np.argsort(net.variables)]
    assert np.isfinite(total[tuple(draws.T)]).all()


def test_states_go_by_name():
    net = FactorTree(
        {"sky": [1, 3], ("sky", "grass"): [[0.9, 0.1], [0.1, 0.9]]},
        states={"sky": ["rain", "sun"], "grass": ["wet", "dry"]},
    )
    assert repr(net) == "FactorTree: 2 variables, 'sky', 'grass'"
    assert "\nsky: rain 0.75, sun 0.25\n" in repr(net.smooth({"grass": "wet"}))
    assert repr(net.viterbi({"grass": np.nan})).endswith("\nsky: sun\ngrass: dry")
    assert net.log_likelihood({"grass": "wet"}) == pytest.approx(np.log(0.3), rel=1e-12)
