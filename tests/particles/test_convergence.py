import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from forback.particles import ParticleModel
from forback.particles.filtering import systematic
from tests.oracles.enumeration import enumerate_paths

START = np.array([0.6, 0.4, 0.0])
MOVES = np.array([[0.7, 0.3, 0.0], [0.1, 0.6, 0.3], [0.25, 0.05, 0.7]])
EMITS = np.array([[0.8, 0.15, 0.05], [0.2, 0.7, 0.1], [0.0, 0.3, 0.7]])
SEEN = [0, 2, None, 1, 2, 0, 1]
METHODS = ["metropolis", "exact"]


def log(p):
    with np.errstate(divide="ignore"):
        return np.log(p)


def pick(rows, rng):
    return (rng.random((len(rows), 1)) >= rows.cumsum(axis=1)[:, :-1]).sum(axis=1)


def hmm(start=START, moves=MOVES, emits=EMITS, guided=False):
    def propose(before, seen, t, rng):
        odds = moves[before] * emits[:, seen]
        odds /= odds.sum(axis=1, keepdims=True)
        after = pick(odds, rng)
        return after, log(odds[np.arange(len(after)), after])

    return ParticleModel(
        lambda n, rng: rng.choice(len(start), n, p=start),
        lambda before, t, rng: pick(moves[before], rng),
        lambda states, seen, t: log(emits[:, seen])[states],
        lambda before, after, t: log(moves)[before, after],
        propose=propose if guided else None,
    )


def enumerated(start=START, moves=MOVES, emits=EMITS, x=SEEN):
    logs = [np.zeros(len(start)) if seen is None else log(emits[:, seen]) for seen in x]
    return enumerate_paths(start, moves, None, np.array(logs))


EXACT = enumerated()


def test_errors_fall_as_the_root_of_the_particles():
    def errors(n):
        runs = [hmm().smooth(SEEN, n, seed) for seed in range(12)]
        misses = (
            [run.log_likelihood - EXACT.log_likelihood for run in runs],
            [run.filtered.probs(3) - EXACT.filtered for run in runs],
            [run.probs(3) - EXACT.smoothed for run in runs],
        )
        return np.array([np.mean(np.square(miss)) ** 0.5 for miss in misses])

    few, many = errors(200), errors(20_000)
    assert (many < few / 5).all()
    assert (many < [0.05, 0.01, 0.01]).all()


@pytest.mark.parametrize("resample_below", [0, 0.5, 1])
@pytest.mark.parametrize("guided", [False, True])
def test_paths_have_the_exact_pair_probabilities(resample_below, guided):
    run = hmm(guided=guided).smooth(SEEN, 100_000, 0, paths=40_000, resample_below=resample_below)
    codes = 3 * run.paths[:, :-1] + run.paths[:, 1:]
    pairs = np.array([np.bincount(step, minlength=9) for step in codes.T]) / len(codes)
    assert_allclose(pairs.reshape(-1, 3, 3), EXACT.pairs, atol=0.015)
    assert not pairs[EXACT.pairs.reshape(-1, 9) == 0].any()
    assert run.log_likelihood == pytest.approx(EXACT.log_likelihood, abs=0.03)
    assert (run.filtered.resampled[1:] == (run.filtered.ess[:-1] < resample_below * 100_000)).all()


def test_exact_paths_follow_the_backward_weights_of_their_particles():
    run = hmm().smooth(SEEN, 600, 0, paths=100_000, method="exact")
    filtered, expected = run.filtered.probs(3), run.filtered.probs(3)
    for t in range(len(SEEN) - 2, -1, -1):
        expected[t] *= MOVES @ (expected[t + 1] / (filtered[t] @ MOVES))
    assert_allclose(run.probs(3), expected, atol=0.005)


def test_the_likelihood_is_unbiased_with_few_particles():
    model, rng = hmm(), np.random.default_rng(0)
    ratios = np.exp(
        [model.log_likelihood(SEEN, 8, rng) - EXACT.log_likelihood for _ in range(2000)]
    )
    assert ratios.mean() == pytest.approx(1, abs=3 * ratios.std() / len(ratios) ** 0.5)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 3), st.integers(1, 5))
def test_random_hmms_agree_with_enumeration(seed, states, steps):
    rng = np.random.default_rng(seed)
    start, *moves = rng.dirichlet(np.ones(states), states + 1)
    parts, x = (start, np.array(moves), rng.dirichlet([3, 3], states)), rng.integers(2, size=steps)
    run, exact = hmm(*parts).smooth(x, 20_000, seed), enumerated(*parts, x)
    assert run.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.03)
    assert_allclose(run.filtered.probs(states), exact.filtered, atol=0.02)
    assert_allclose(run.probs(states), exact.smoothed, atol=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_a_drifting_walk_agrees_with_dense_linear_algebra(method):
    """The drift depends on t, so this checks which step each function is told."""
    steps = np.arange(40)
    prior, drifted = np.minimum.outer(steps, steps) + 1.0, steps.cumsum()
    x = np.random.default_rng(0).multivariate_normal(drifted, prior + np.eye(40), method="cholesky")
    gain = prior @ np.linalg.inv(prior + np.eye(40))
    run = ParticleModel(
        lambda n, rng: rng.normal(size=(n, 1)),
        lambda before, t, rng: rng.normal(before + t),
        lambda states, seen, t: -((states[:, 0] - x[t]) ** 2) / 2,
        lambda before, after, t: -((after - before - t)[:, 0] ** 2) / 2,
    ).smooth(x, 1000, 0, method=method)
    assert np.abs(run.mean()[:, 0] - drifted - gain @ (x - drifted)).mean() < 0.05
    assert np.abs(run.variance()[:, 0] - np.diag(prior - gain @ prior)).mean() < 0.05
    assert run.ess[0] > 200  # tracing ancestors alone would leave a handful


@given(st.lists(st.sampled_from([0, 1e-300, 0.1, 1, 7]), max_size=20), st.integers(1, 50))
def test_resampling_rounds_each_share_up_or_down(weights, n):
    weights = np.array([0, *weights, 1, 0])
    chosen = systematic(weights, n, np.random.default_rng(n))
    counts = np.bincount(chosen, minlength=len(weights))
    assert len(chosen) == n
    assert (np.abs(counts - n * weights / weights.sum()) < 1).all()
    assert not counts[weights == 0].any()
