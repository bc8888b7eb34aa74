import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from forback.namesakes import DepartureCost, ServiceCost, optimal_schedule


def general_solver(arrivals, cost):
    """The whole problem at once, with each departure bounded by both terms of its maximum."""
    count = len(arrivals)

    def room(v):
        return np.r_[v[count:] - v[:count] - arrivals, np.diff(v[count:]) - v[1:count]]

    return minimize(
        lambda v: cost(v[:count], v[count:]).sum(),
        np.r_[np.ones(count), arrivals + np.arange(1, count + 1)],
        method="SLSQP",
        bounds=[(1e-2, None)] * count + [(None, None)] * count,
        constraints={"type": "ineq", "fun": room},
        options={"ftol": 1e-12, "maxiter": 500},
    )


@pytest.mark.parametrize("costs", [(), (lambda s: 1 / s, lambda x: x), (None, lambda x: x)])
@pytest.mark.parametrize(
    ("second", "services", "cost"),
    [(2, [1, 1], 6), (0.8, [0.8, 1], 4.85), (0.5, [0.5**0.5, 1], 2 + 8**0.5)],
)
def test_two_jobs(costs, second, services, cost):
    schedule = optimal_schedule([0, second], *costs)
    assert_allclose(schedule.services, services, rtol=1e-9)
    assert_allclose(schedule.cost, cost, rtol=1e-12)
    assert schedule.busy_periods == ([range(1), range(1, 2)] if second == 2 else [range(2)])


@settings(max_examples=60)
@given(st.integers(1, 8), st.sampled_from([0.2, 0.7, 2]), st.integers(0, 2**32))
def test_a_general_solver_finds_the_same_schedule(count, gap, seed):
    rng = np.random.default_rng(seed)
    arrivals = rng.exponential(gap, count).cumsum().round(1)
    quality, power, hurry, tardiness, allowed = rng.uniform(0.3, 2, (5, count))
    hurry, deadlines = hurry * (rng.random(count) < 0.7), arrivals + allowed

    def cost(s, x):
        return quality / s**power + hurry * x + tardiness * np.maximum(x - deadlines, 0) ** 2

    theta, psi = ServiceCost(quality, power), DepartureCost(hurry, deadlines, tardiness)
    found, expected = optimal_schedule(arrivals, theta, psi), general_solver(arrivals, cost)
    assert_allclose(found.starts + found.services, found.departures, rtol=1e-12)
    assert_allclose(found.cost, cost(found.services, found.departures).sum(), rtol=1e-12)
    assert_allclose(found.cost, expected.fun, rtol=1e-7)
    assert_allclose(found.services, expected.x[:count], atol=1e-4)


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_the_users_own_functions(seed):
    rng = np.random.default_rng(seed)
    arrivals = rng.exponential(0.7, 6).cumsum()
    due = arrivals + rng.uniform(0, 3, 6)
    psi = [lambda x, due=due: (x - due) ** 2 for due in due]
    found = optimal_schedule(arrivals, lambda s: -math.log(s), psi)
    expected = general_solver(arrivals, lambda s, x: (x - due) ** 2 - np.log(s))
    assert_allclose(found.cost, expected.fun, rtol=1e-7, atol=1e-7)
    assert_allclose(found.services, expected.x[:6], atol=1e-4)


@pytest.mark.parametrize("gap", [0.3, 0.9, 2])
def test_ten_thousand_jobs_meet_the_conditions_for_an_optimum(gap):
    """The worth of time to a job, 1 / s**2, is its own 1 plus that of the job that it delays."""
    arrivals = np.random.default_rng(0).exponential(gap, 10_000).cumsum()
    found = optimal_schedule(arrivals)
    worth, overlap = found.services**-2, found.departures - np.r_[arrivals[1:], np.inf]
    share = (worth - 1) / np.r_[worth[1:], 1]
    assert_allclose(found.starts + found.services, found.departures, rtol=1e-13)
    assert_allclose(share[overlap < 0], 0, atol=1e-9)
    assert_allclose(share[overlap > 0], 1, atol=1e-9)
    assert_allclose(share[overlap == 0], 0.5, atol=0.5 + 1e-9)
    assert set(np.sign(overlap)) == {-1, 0, 1}


def test_costs_that_span_six_orders_of_magnitude_meet_the_conditions_too():
    rng = np.random.default_rng(0)
    for _ in range(1000):
        arrivals = rng.exponential(10 ** rng.uniform(-2, 1), 30).cumsum()
        quality, hurry, tardiness = 10 ** rng.uniform(-3, 3, (3, 30))
        power, deadlines = rng.uniform(0.2, 5, 30), arrivals + 10 ** rng.uniform(-1, 1, 30)
        psi = DepartureCost(hurry, deadlines, tardiness)
        found = optimal_schedule(arrivals, ServiceCost(quality, power), psi)
        worth = quality * power * found.services ** (-power - 1)
        own = hurry + 2 * tardiness * np.maximum(found.departures - deadlines, 0)
        overlap, following = found.departures - np.r_[arrivals[1:], np.inf], np.r_[worth[1:], 0]
        least, most = own + following * (overlap > 0), own + following * (overlap >= 0)
        assert_allclose(worth, worth.clip(least, most), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_jobs_that_arrive_together_in_any_unit_of_time(unit):
    found = optimal_schedule(np.zeros(300), ServiceCost(unit), DepartureCost(1 / unit))
    assert_allclose(found.services, unit * np.arange(300, 0, -1) ** -0.5, rtol=1e-10)


def test_offsets_in_the_clock_or_the_costs_change_nothing():
    arrivals = np.random.default_rng(0).exponential(1, 200).cumsum()
    expected = optimal_schedule(arrivals).services
    assert_allclose(optimal_schedule(arrivals + 1.7e9).services, expected, atol=1e-6)
    offset = optimal_schedule(arrivals, lambda s: 1e4 + 1 / s, lambda x: 1e5 + x)
    assert_allclose(offset.services, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arrivals": [0, 2, 1]}, r"arrivals\[2\] is 1.0, before arrivals\[1\].*sort them"),
        ({"arrivals": []}, r"arrivals has shape \(0,\)"),
        ({"arrivals": [0, None]}, r"arrivals\[1\] is nan"),
        ({"arrivals": np.array([0, 1], "M8[s]")}, "subtract the first"),
        ({"arrivals": [1e17]}, "rounding of the clock"),
        ({"theta": ServiceCost([1, 0])}, r"theta.weights\[1\] is 0"),
        ({"theta": ServiceCost(power=-1)}, "theta.power"),
        ({"theta": ServiceCost([1, 1, 1])}, r"theta.weights has shape \(3,\)"),
        ({"theta": DepartureCost()}, "theta must be a ServiceCost"),
        ({"theta": [math.exp]}, "theta has 1 function"),
        ({"theta": math.sqrt}, "must be convex"),
        ({"theta": lambda s: -s}, "no best service time"),
        ({"theta": lambda s: math.exp(-s) / 2}, "on adding job 0, .*towards 0"),
        ({"theta": lambda s: 1 / s + s, "psi": lambda x: (x - 9) ** 2}, "theta rises"),
        ({"psi": DepartureCost(-1)}, "cannot be negative"),
        ({"psi": DepartureCost([1, 0])}, "nothing else makes that job hurry"),
        ({"psi": lambda x: -x}, "no best service time"),
        ({"psi": lambda x: 5 * max(x - 0.7, 0)}, "has a corner"),
        ({"psi": lambda x: math.nan}, r"for job 0, psi\(1\) is nan"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(ValueError, match=message):
        optimal_schedule(**{"arrivals": [0, 1]} | change)


def test_the_example_prints_its_answer(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "namesakes.py")
    shown = capsys.readouterr().out
    assert "RadialNetwork: 2 nodes" in shown
    assert "Schedule: 5 jobs in 2 busy periods" in shown


def test_a_cost_that_overflows_is_explained():
    with pytest.raises(ValueError, match=r"for job 0, psi\(1\) overflows; measure time"):
        optimal_schedule([0, 1e-3], psi=lambda x: math.exp(1000 * x))
