"""Inputs on which the usual algorithms go wrong, answered in 60-digit arithmetic."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import forback as fb
from forback.engine import planning, solving
from tests.battery import (
    COUNT,
    CROSSINGS,
    LOGARITHM,
    PROBABILITY,
    VERBS,
    check_all_verbs,
    seams_every,
)
from tests.hard_cases import every_case, every_short_case, load


def check_expected(model, logs, expect):
    if "impossible_at" in expect:
        assert model.log_likelihood(logs) == -np.inf
        for verb, arguments in VERBS.items():
            with pytest.raises(fb.ImpossibleSequenceError) as raised:
                getattr(model, verb)(logs, *arguments)
            assert (raised.value.sequence, raised.value.step) == (0, expect["impossible_at"])
        return
    assert_allclose(model.log_likelihood(logs), expect["log_likelihood"], **LOGARITHM)
    assert_allclose(model.viterbi(logs).log_prob, expect["viterbi_log_prob"], **LOGARITHM)
    assert_allclose(model.expected_transitions(logs), expect["expected_transitions"], **COUNT)
    for name, beliefs in ("posterior", model.smooth(logs)), ("filtered", model.filter(logs)):
        steps = [int(step) for step in expect[name]]
        assert_allclose(beliefs.probs[steps], list(expect[name].values()), **PROBABILITY)


@every_case
def test_case(path):
    check_expected(*load(path))


@every_case
@pytest.mark.parametrize("crossing", CROSSINGS)
def test_case_cut_into_many_pieces(path, crossing):
    model, logs, expect = load(path)
    with seams_every(1 + len(logs) // 70, crossing):
        check_expected(model, logs, expect)


@every_short_case
@pytest.mark.parametrize("on_seam", [False, True])
def test_case_deep_in_a_long_sequence(path, on_seam):
    model, trap, _ = load(path)
    logs = np.random.default_rng(0).normal(size=(20_000, len(model.states)))
    plans = []

    def record(*arguments, **options):
        plans.append(planning.make_plan(*arguments, **options))
        return plans[-1]

    with mock.patch.object(solving, "make_plan", record):
        model.log_likelihood(logs)
    firsts = plans[0].pieces.firsts
    assert len(firsts) > 2
    first = firsts[len(firsts) // 2] + (-(len(trap) // 2) if on_seam else 37)
    logs[first : first + len(trap)] = trap
    check_all_verbs(model, logs)


@every_short_case
def test_case_in_one_lane_of_a_batch(path):
    model, trap, _ = load(path)
    rng = np.random.default_rng(0)
    batch = [rng.normal(size=(len(trap) + extra, len(model.states))) for extra in range(11)]
    batch[4] = trap
    check_all_verbs(model, np.concatenate(batch), [len(logs) for logs in batch])
