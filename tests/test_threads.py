import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import forback as fb
from tests.battery import random_model

STEPS = 120_000

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def new_model():
    return random_model(np.random.default_rng(0), 3, fb.Gaussian([0, 1, 3], [1, 2, 1]))


def answers(model, seed=0, lengths=None):
    """The bits of every verb's result, on enough data for several threads."""
    x = np.random.default_rng(seed).normal(1, 2, STEPS)
    results = [
        model.log_likelihood(x, lengths=lengths, per_sequence=True),
        model.filter(x, lengths=lengths).probs,
        model.smooth(x, lengths=lengths).probs,
        model.viterbi(x, lengths=lengths).states,
        model.messages(x, lengths=lengths).log_backward,
        model.expected_transitions(x, lengths=lengths),
        model.sample_paths(x, 2, seed, lengths=lengths),
        model.forecast(x, 2, lengths=lengths).probs,
    ]
    return [hash(result.tobytes()) for result in results]


@pytest.fixture(autouse=True)
def _two_threads():
    fb.set_threads(2)
    yield
    fb.set_threads(None)


@pytest.mark.parametrize("lengths", [None, [1, 499, 700] * 100], ids=["long", "batch"])
def test_the_number_of_threads_changes_no_bit(lengths):
    model, found = new_model(), []
    for threads in 1, 2, 7:
        fb.set_threads(threads)
        assert fb.get_threads() == threads
        found.append(answers(model, lengths=lengths))
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(("threads", "only_caller"), [(1, True), (2, False)])
def test_the_limit_decides_which_threads_work(threads, only_caller):
    workers, both = set(), threading.Event()

    class Watched(fb.Emissions):
        def log_likelihoods(self, x):
            workers.add(threading.get_ident())
            if len(workers) == threads:
                both.set()
            assert both.wait(60)
            return np.zeros((len(x), 3))

    fb.set_threads(threads)
    model = random_model(np.random.default_rng(0), 3, Watched())
    model.log_likelihood(np.zeros(STEPS), lengths=[100] * (STEPS // 100))
    assert (workers == {threading.get_ident()}) == only_caller


def test_callers_share_a_new_model():
    expected, shared = [answers(new_model(), seed) for seed in range(6)], new_model()
    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(answers, [shared] * 6, range(6))) == expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("busy", [False, True], ids=["idle pool", "busy pool"])
def test_a_forked_child_gets_the_same_answers(busy):
    model, stop = new_model(), threading.Event()
    expected = answers(model)

    def keep_busy():
        while busy and not stop.is_set():
            assert answers(model) == expected

    with ThreadPoolExecutor(1) as background:
        work = background.submit(keep_busy)
        try:
            with multiprocessing.get_context("fork").Pool(2) as children:
                calls = [children.apply_async(answers, [model]) for _ in range(2)]
                assert [call.get(timeout=120) for call in calls] == [expected] * 2
        finally:
            stop.set()
        work.result()
    assert answers(model) == expected
