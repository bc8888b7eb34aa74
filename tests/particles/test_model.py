import itertools
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from forback import ImpossibleSequenceError
from forback.particles import LostParticlesError, ParticleModel

X = [0.3, 2.0, -1.0]


def walk(**changes):
    functions = {
        "initial": lambda n, rng: rng.normal(size=n),
        "move": lambda before, t, rng: rng.normal(before),
        "log_observation": lambda states, seen, t: -((states - seen) ** 2) / 2,
        "log_transition": lambda before, after, t: -((after - before) ** 2) / 2,
    }
    return ParticleModel(**functions | changes)


def still(log_observation):
    """Particle i stays in state i."""
    return ParticleModel(
        lambda n, rng: np.arange(n), lambda before, t, rng: before, log_observation
    )


def test_summaries_of_known_weights():
    run = still(lambda states, seen, t: np.log(states + 1) - 1e6).filter([0], 4)
    assert_allclose(run.weights, [[0.1, 0.2, 0.3, 0.4]])
    assert_allclose([run.ess, run.mean(), run.variance()], [[1 / 0.3], [2], [1]])
    assert_allclose(run.probs(2, of=lambda states: states > 1), [[0.3, 0.7]])
    assert run.quantile([0.05, 0.5, 0.9]).tolist() == [[0], [2], [3]]
    assert run.log_likelihood == pytest.approx(np.log(2.5) - 1e6, abs=1e-8)
    assert "effective sample size is least at step 0: 3.3" in repr(run)
    with pytest.raises(ValueError, match="whole number from 0 to 2"):
        run.probs(3)
    with pytest.raises(ValueError, match="a row for each particle"):
        run.mean(np.sum)


def test_a_weight_comes_back_from_beyond_underflow():
    run = still(lambda states, seen, t: seen * states).filter([-2000, 2000], 2, resample_below=0)
    assert_allclose(run.weights, [[1, 0], [0.5, 0.5]])
    assert_allclose(run.ess, [1, 2])


def test_every_verb_gives_the_same_run_for_a_seed():
    model = walk()
    run = model.filter(X, 50, seed=3)
    assert model.log_likelihood(X, 50, seed=3) == run.log_likelihood
    assert_array_equal(model.smooth(X, 50, seed=3).filtered.particles, run.particles)
    assert_array_equal(model.smooth(X, 50, seed=3).paths, model.smooth(X, 50, seed=3).paths)
    endless = itertools.islice(model.steps(itertools.cycle(X), 50, seed=3), 3)
    assert_array_equal([cloud.particles for cloud in endless], run.particles)


@pytest.mark.parametrize(
    "x",
    [
        [1.0, None, 2.0],
        np.array([[1, np.nan], [np.nan, np.nan], [2, 3]]),
        [[1, None], [None, np.nan], []],
        np.ma.array([1, 5, 2], mask=[0, 1, 0]),
        np.array([(1, np.nan), (np.nan, np.nan), (2, 3)], "f8,f8"),
        pd.DataFrame({"a": pd.array([1, None, 2]), "b": [np.nan, np.nan, 1]}, index=[7, 8, 9]),
    ],
)
def test_only_a_wholly_missing_step_is_skipped(x):
    run = walk(log_observation=lambda states, seen, t: np.full(len(states), -1.0)).filter(x, 10, 0)
    assert_allclose(run.log_scales, [-1, 0, -1])


def test_a_move_may_work_in_place_or_widen_the_type():
    def in_place(before, t, rng):
        before += 0.5
        return before

    for first, move in (0.0, in_place), (0, lambda before, t, rng: before + 0.5):
        model = walk(initial=lambda n, rng, first=first: np.full(n, first), move=move)
        assert model.filter(X, 1).particles.tolist() == [[0], [0.5], [1]]
        assert [cloud.particles[0] for cloud in list(model.steps(X, 1))] == [0, 0.5, 1]


def test_losing_every_particle_names_the_step():
    model = still(lambda states, seen, t: np.where(states == seen, 0, -np.inf))
    assert model.log_likelihood([1, 1, 2], 5) == -np.inf
    with pytest.raises(ImpossibleSequenceError, match=r"step 2.*more particles") as caught:
        model.filter([1, 1, 2], 5)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.step) == (LostParticlesError, 2)


@pytest.mark.parametrize("method", ["metropolis", "exact"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"initial": lambda n, rng: 0.0}, r"initial returned shape \(\)"),
        ({"move": lambda x, t, rng: x[:, None]}, r"move returned shape \(10, 1\) at step 1"),
        ({"move": lambda x, t, rng: x * np.nan}, "move returned nan for particle 0 at step 1"),
        ({"log_observation": lambda x, seen, t: 0.0}, r"must return \(10,\) log densities"),
        ({"log_observation": lambda x, seen, t: x > 0}, "returned bool"),
        ({"log_observation": lambda x, seen, t: x + np.inf}, "returned inf for particle 0"),
        ({"log_observation": lambda x, seen, t: x.sort()}, "read-only"),
        ({"log_transition": lambda x, y, t: x * np.nan}, "log_transition returned nan"),
        ({"log_transition": lambda x, y, t: x - np.inf}, "rules out a move"),
        ({"log_transition": None}, "give the model log_transition"),
        ({"propose": lambda x, seen, t, rng: x}, "must return a pair"),
        ({"propose": lambda x, seen, t, rng: (x, x - np.inf)}, "density 0 to its own"),
        ({"propose": lambda *_: 0, "log_transition": None}, "propose needs log_transition"),
    ],
)
def test_a_faulty_function_is_named(changes, message, method):
    with pytest.raises(ValueError, match=message):
        walk(**changes).smooth(X, 10, 0, method=method)


@pytest.mark.parametrize("move", [None, lambda before, rng: before])
def test_a_wrong_signature_is_caught_at_once(move):
    with pytest.raises(TypeError, match=r"move must be a function of \(before, t, rng\)"):
        walk(move=move)


def test_a_nan_from_a_partly_missing_step_gets_a_hint():
    model = walk(log_observation=lambda states, seen, t: states + seen.sum())
    with pytest.raises(ValueError, match="partly missing"):
        model.filter(np.array([[1, np.nan]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": []}, "no steps"),
        ({"x": 3.0}, "no steps"),
        ({"x": {"a": 1}}, "x is a dict"),
        ({"particles": 0}, "particles must be"),
        ({"paths": 2.5}, "paths must be"),
        ({"resample_below": 500}, "share from 0 to 1"),
        ({"resample_below": np.nan}, "share from 0 to 1"),
        ({"method": "fast"}, "method must be"),
        ({"seed": "a"}, "seed must be"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        walk().smooth(**{"x": X} | options)


@pytest.mark.parametrize(
    "options", [{"particles": 10**13}, {"paths": 10**13}, {"x": np.broadcast_to(0.0, 10**10)}]
)
def test_a_result_too_large_for_memory_is_refused(options):
    with pytest.raises(MemoryError, match="use fewer particles"):
        walk().smooth(**{"x": X} | options)


def test_the_example_covers_the_truth(capsys):
    assert runpy.run_path(Path(__file__).parents[2] / "examples" / "particles.py")["coverage"] > 0.8
    assert "effective sample size" in capsys.readouterr().out


def test_gaps_mean_the_same_in_lists_and_in_a_frames_rows():
    def log_observation(states, seen, t):
        assert not np.isnan(seen).all()
        return -np.nansum((states[:, None] - np.asarray(seen)) ** 2, axis=1)

    model, rows = walk(log_observation=log_observation), [[1, 2], [None, 2], [None, None]]
    expected = model.log_likelihood(np.array(rows, float), seed=0)
    assert model.log_likelihood(rows, seed=0) == expected
    streamed = (row for _, row in pd.DataFrame(rows).iterrows())
    assert model.log_likelihood(streamed, seed=0) == expected


def test_an_empty_iterator_is_refused_like_an_empty_list():
    with pytest.raises(ValueError, match="no steps"):
        walk().log_likelihood(iter([]))
