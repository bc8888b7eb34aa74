import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm

from forback import ImpossibleSequenceError
from forback.switching import JumpLinearSystem, SmoothingWarning
from tests.oracles.log_space import forward_backward
from tests.switching.oracles import enumerated, random_system, textbook

METHODS = ["gpb2", "imm"]
methods, seeds = st.sampled_from(METHODS), st.integers(0, 2**32)


def case(seed, modes, steps, singular=False):
    rng = np.random.default_rng(seed)
    columns = int(rng.integers(1, 4))
    size = int(rng.integers(columns + 1 if singular else 1, 10))
    system = random_system(rng, modes, size, columns, singular)
    model = JumpLinearSystem(**system)
    x, _, _ = model.sample(steps, rng)
    x[rng.random(x.shape) < 0.25] = np.nan
    return system, model, x


def assert_agrees(found, expected, rows=slice(None), atol=1e-9):
    assert_allclose(found.log_likelihood, expected[0], rtol=1e-10, atol=1e-12)
    for own, other in zip((found.probs, found.means, found.covariances), expected[1:], strict=True):
        assert_allclose(own[rows], other[rows], rtol=0, atol=atol)


@settings(max_examples=60)
@given(
    seeds, st.integers(1, 4), st.integers(1, 8), methods, st.sampled_from([None, "kim", "pooled"])
)
def test_the_textbook_recursions_agree(seed, modes, steps, method, gains):
    system, model, x = case(seed, modes, steps)
    found = model.smooth(x, method=method, gains=gains) if gains else model.filter(x, method=method)
    assert_agrees(found, textbook(system, x, method, gains))
    assert model.log_likelihood(x, method=method) == found.log_likelihood


@settings(max_examples=60)
@given(seeds, st.integers(1, 8), methods, st.booleans())
def test_one_mode_is_the_kalman_filter_and_smoother(seed, steps, method, singular):
    system, model, x = case(seed, 1, steps, singular)
    exact = enumerated(system, x)
    assert_agrees(model.smooth(x, method=method), exact)
    assert_agrees(model.smooth(x, method=method, gains="pooled"), exact)
    assert_agrees(model.filter(x, method=method), exact, rows=-1)


@settings(max_examples=40)
@given(seeds, st.integers(1, 4), st.integers(1, 2), st.booleans())
def test_gpb2_equals_enumeration_for_two_steps(seed, modes, steps, singular):
    system, model, x = case(seed, modes, steps, singular)
    assert_agrees(model.filter(x), enumerated(system, x), rows=-1)


@pytest.mark.parametrize("method", METHODS)
def test_modes_that_follow_from_the_first_are_exact(method):
    system, _, x = case(5, 3, 6)
    system["transitions"] = np.roll(np.eye(3), 1, axis=1)
    assert_agrees(JumpLinearSystem(**system).smooth(x, method=method), enumerated(system, x))


@pytest.mark.parametrize("method", METHODS)
def test_an_unseen_state_leaves_a_gaussian_hmm(method):
    system = random_system(np.random.default_rng(0), 3, 2, 2)
    model = JumpLinearSystem(**system | {"observation": np.zeros((2, 2))})
    x, _, _ = model.sample(200, seed=1)
    normals = map(multivariate_normal, model.observation_offsets, model.observation_noise)
    logs = np.transpose([normal.logpdf(x) for normal in normals])
    exact = forward_backward(model.start, model.transitions, None, logs)
    assert_allclose(model.log_likelihood(x, method=method), exact.log_likelihood, rtol=1e-12)
    assert_allclose(model.filter(x, method=method).probs, exact.filtered, atol=1e-12)
    assert_allclose(model.smooth(x, method=method).probs, exact.smoothed, atol=1e-12)


def test_kims_model_of_gnp(data):
    growth = np.diff(100 * np.log(np.loadtxt(data / "gnp_kim.csv", skiprows=1)))
    model = JumpLinearSystem(
        "stationary",
        [[0.442799, 1 - 0.442799], [1 - 0.950262, 0.950262]],
        dynamics=[[1.260842, -0.353435], [1, 0]],
        process_noise=np.diag([0.801414**2, 0]),
        observation=[[1, -1]],
        observation_noise=0,
        observation_offsets=[-1.291663, 0.945767],
    )
    found = model.filter(growth)
    assert found.log_scales[22:].sum() == pytest.approx(-178.915776, abs=5e-7)
    assert_allclose(found.means[22:25, 0], [4.3115, 4.7672, 4.6984], atol=5e-5)
    assert_allclose(model.smooth(growth).signal[:, 0], growth, atol=1e-10)


@settings(max_examples=40)
@given(seeds, st.integers(1, 3), methods, st.booleans())
def test_units_do_not_matter(seed, modes, method, singular):
    system, model, x = case(seed, modes, 6, singular)
    rng = np.random.default_rng(seed)
    outer, inner = (10 ** rng.uniform(-60, 60, n) for n in model.observation.shape[1:])
    factors = {
        "dynamics": np.outer(inner, 1 / inner),
        "process_noise": np.outer(inner, inner),
        "observation": np.outer(outer, 1 / inner),
        "observation_noise": np.outer(outer, outer),
        "initial_means": inner,
        "initial_covariances": np.outer(inner, inner),
        "state_offsets": inner,
        "observation_offsets": outer,
    }
    scaled = JumpLinearSystem(**{name: v * factors.get(name, 1) for name, v in system.items()})
    found, plain = scaled.smooth(x * outer, method=method), model.smooth(x, method=method)
    stretch = (~np.isnan(x) * np.log(outer)).sum()
    assert_allclose(found.log_likelihood + stretch, plain.log_likelihood, atol=1e-9)
    assert_allclose(found.probs, plain.probs, atol=1e-9)
    assert_allclose(found.means / inner, plain.means, atol=1e-9)
    assert_allclose(found.covariances / np.outer(inner, inner), plain.covariances, atol=1e-9)


def level(start=(1,), transitions=((1,),), **changes):
    parts = {"dynamics": 1, "process_noise": 0, "observation": 1, "observation_noise": 1}
    return JumpLinearSystem(start, transitions, **parts | {"initial_covariances": 1} | changes)


def test_a_vague_prior_costs_no_accuracy():
    x = 5 + 1e-4 * np.random.default_rng(0).normal(size=50)
    found = level(observation_noise=1e-8, initial_covariances=1e12).smooth(x)
    assert_allclose(found.means, x.mean(), rtol=1e-12)
    assert_allclose(found.covariances, 1e-8 / 50, rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_mode_comes_back_from_beyond_underflow(method):
    model = level([0.5, 0.5], np.eye(2), observation=0, observation_offsets=[0, 10])
    x = np.repeat([0.0, 10.0], [100, 101])
    assert model.filter(x, method=method).probs[99, 1] == 0
    assert_allclose(model.smooth(x, method=method).probs, [[0, 1]] * 201, atol=1e-15)


def test_an_unreachable_mode_stays_at_zero():
    found = level([1, 0], [[1, 0], [0.5, 0.5]], observation_offsets=[0, 50]).smooth([50.0, 50.0])
    assert_array_equal(found.probs, [[1, 0], [1, 0]])
    assert np.isnan(found.mode_means[:, 1]).all()
    assert_allclose(found.signal, 100 / 3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_a_column_that_repeats_another_adds_nothing(method, unit):
    system = random_system(np.random.default_rng(2), 2, 3, 2)
    model, copies = JumpLinearSystem(**system), np.array([[1, 0], [0, 1], [0.3 * unit, -7 * unit]])
    system["observation"] = copies @ model.observation
    system["observation_noise"] = copies @ model.observation_noise @ copies.T
    system["observation_offsets"] = model.observation_offsets @ copies.T
    x, _, _ = model.sample(300, seed=0)
    wider, plain = x @ copies.T, model.smooth(x, method=method)
    expected = plain.log_likelihood, plain.probs, plain.means, plain.covariances
    assert_agrees(JumpLinearSystem(**system).smooth(wider, method=method), expected)
    wider[40, 2] += 1e-5 * unit
    assert JumpLinearSystem(**system).log_likelihood(wider, method=method) == -np.inf
    with pytest.raises(ImpossibleSequenceError) as caught:
        JumpLinearSystem(**system).filter([wider[:30], wider], method=method)
    assert (caught.value.sequence, caught.value.step) == (1, 40)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0, 0.7, 1e6])
def test_a_constant_that_was_seen_exactly_stays_known(method, value):
    chain = [0.3, 0.7], [[0.9, 0.1], [0.4, 0.6]]
    model = level(*chain, observation=0.3, observation_noise=0, initial_means=0.77 + value)
    found = model.smooth(np.full(2000, value), method=method)
    assert found.log_likelihood == pytest.approx(norm(0.3 * (0.77 + value), 0.3).logpdf(value))
    assert_allclose(found.means, value / 0.3, rtol=1e-14)
    assert not found.covariances.any()


def test_a_system_without_noise_is_known_once_it_is_pinned_down():
    turn = [[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]]
    model = level(
        dynamics=turn,
        process_noise=np.zeros((2, 2)),
        observation=[[1, 0.4]],
        observation_noise=0,
        initial_covariances=np.eye(2),
    )
    x, _, states = model.sample(5000, seed=0)
    found = model.smooth(x)
    assert_allclose(found.means, states, atol=1e-11)
    assert not found.log_scales[2:].any()


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_prediction_outweighs_any_density(method):
    chain = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
    found = level(*chain, observation=0, observation_noise=[0, 1e-20]).filter(
        [0, 1e-10, 0], method=method
    )
    assert_array_equal(found.probs, [[1, 0], [0, 1], [1, 0]])
    assert_allclose(found.log_scales, np.log([0.5, 0.1 * norm(0, 1e-10).pdf(1e-10), 0.2]))


@pytest.mark.parametrize(
    "changes",
    [
        {"dynamics": 0.5, "state_offsets": 1},
        {
            "dynamics": [[0, 1], [0, 0]],
            "process_noise": np.outer([1, 0.3], [1, 0.3]),
            "observation": [[1, 0]],
            "observation_noise": 0,
            "initial_covariances": [[1.09, 0.3], [0.3, 0.09]],
        },
    ],
    ids=["decay", "moving average"],
)
def test_smoothing_survives_a_variance_that_dwindles_away(changes):
    model = level(**changes)
    x, _, _ = model.sample(100, seed=3)
    assert_agrees(model.smooth(x), enumerated(vars(model), x), atol=1e-6)


def tracker(quiet):
    push = np.outer([0.5, 1], [0.5, 1])
    return level(
        [1, 0],
        [[0.98, 0.02], [0.1, 0.9]],
        dynamics=[[1, 1], [0, 1]],
        process_noise=[quiet * push, 4 * push],
        observation=[[1, 0]],
        observation_noise=9,
        initial_covariances=100 * np.eye(2),
    )


def error(found, states):
    return np.mean((found.means - states) ** 2, axis=0) ** 0.5


def test_kims_gains_say_when_they_diverge():
    model = tracker(0.001)
    x, _, states = model.sample(500, seed=0)
    with pytest.warns(SmoothingWarning, match="diverges back from step") as caught:
        smoothed = model.smooth(x, gains="kim")
    assert caught[0].filename == __file__
    assert error(smoothed, states)[0] > 2 * error(model.filter(x), states)[0]


STICKY, RARE = ([0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]]), ([0.5, 0.5], [[0.97, 0.03]] * 2)
QUIET = {
    **{f"cruise {quiet}": tracker(quiet) for quiet in (0.1, 0.01, 0.001, 0)},
    "level shifts": level(*RARE, process_noise=[1e-6, 25]),
    "two drifts": level(*STICKY, dynamics=0.8, process_noise=1e-3, state_offsets=[-0.5, 0.5]),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", QUIET.values(), ids=QUIET)
def test_smoothing_beats_filtering_when_a_mode_is_quiet(model, method):
    x, _, states = model.sample(3000, seed=0)
    smoothed = model.smooth(x, method=method)
    assert (error(smoothed, states) < 0.9 * error(model.filter(x, method=method), states)).all()
    assert np.mean(np.abs(smoothed.means - states) < 2 * smoothed.deviations) > 0.85


def test_each_sequence_keeps_kims_gains_if_they_are_sound():
    model = tracker(0.001)
    x, _, _ = model.sample(500, seed=0)
    steady = x[:3]
    found = model.smooth([steady, x, steady])
    assert found.pooled.tolist() == [False, True, False]
    assert_array_equal(found.means[3:503], model.smooth(x, gains="pooled").means)
    assert_array_equal(found.covariances[503:], model.smooth(steady, gains="kim").covariances)


@pytest.mark.parametrize("method", METHODS)
def test_redundant_exact_columns_keep_rounding_from_growing(method):
    # By the first column alone, the second part of the state triples its error at each step.
    push = np.array([1, -3.1])
    model = level(
        dynamics=[[0.3, 1], [0, -0.1]],
        process_noise=np.outer(push, push),
        observation=[[1, 0], [0.7, 0.9]],
        observation_noise=np.zeros((2, 2)),
        initial_covariances=np.eye(2),
    )
    x, _, states = model.sample(2000, seed=0)
    x[5::7, 1] = np.nan
    found = model.filter(x, method=method)
    assert_allclose(found.means, states, atol=1e-12)
    shocks = states[1:, 0] - states[:-1] @ model.dynamics[0, 0]
    assert_allclose(found.log_scales[1:], norm.logpdf(shocks), atol=1e-10)
    rest = model.filter(x[40:], method=method, after=model.filter(x[:40], method=method))
    assert_array_equal(rest.means, found.means[40:])


def test_rounding_that_nothing_corrects_is_counted_as_doubt():
    # A moving average that cannot be inverted: its known start is lost within some 50 steps.
    model = level(
        dynamics=[[0, 1], [0, 0]],
        process_noise=np.outer([1, 2.1], [1, 2.1]),
        observation=[[1, 0]],
        observation_noise=0,
        initial_covariances=np.zeros((2, 2)),
    )
    x, _, states = model.sample(500, seed=0)
    found = model.filter(x)
    assert_allclose(found.covariances[100:, 1, 1], 2.1**2 - 1)
    assert error(found, states)[1] < 2


@settings(max_examples=100)
@given(seeds, st.integers(1, 3), methods)
def test_a_singular_system_explains_its_own_samples(seed, modes, method):
    rng = np.random.default_rng(seed)
    size, columns = rng.integers(2, 6, 2)
    system = random_system(rng, modes, size, columns)
    system["dynamics"] /= np.linalg.matrix_norm(system["dynamics"], ord=2, keepdims=True)
    push, noise = rng.normal(size=(modes, size, 1)), rng.normal(size=(modes, columns, columns - 2))
    system |= {"process_noise": push @ push.mT, "observation_noise": noise @ noise.mT}
    model = JumpLinearSystem(**system)
    x, modes, states = model.sample(300, rng)
    found = model.filter(x, method=method)
    assert_array_equal(found.modes[20:], modes[20:])
    assert_allclose(found.means[20:], states[20:], atol=1e-9)


def test_imm_agrees_with_filterpy():
    kalman = pytest.importorskip("filterpy.kalman")
    system = random_system(np.random.default_rng(4), 3, 4, 2)
    system["state_offsets"] *= 0
    system["observation_offsets"] *= 0
    model = JumpLinearSystem(**system)
    x, _, _ = model.sample(30, seed=0)
    x[0] = np.nan  # the peer's prior holds one step earlier
    found, filters = model.filter(x, method="imm"), [kalman.KalmanFilter(4, 2) for _ in range(3)]
    for k, one in enumerate(filters):
        one.x, one.P = system["initial_means"][k], system["initial_covariances"][k]
        one.F, one.Q = model.dynamics[k], model.process_noise[k]
        one.H, one.R = model.observation[k], model.observation_noise[k]
    peer = kalman.IMMEstimator(filters, model.start, model.transitions)
    for t in range(1, len(x)):
        peer.predict()
        peer.update(x[t])
        assert_allclose(found.probs[t], peer.mu, atol=1e-9)
        assert_allclose(found.mode_means[t], [one.x for one in filters], atol=1e-9)
        assert_allclose(found.mode_covariances[t], [one.P for one in filters], atol=1e-9)
