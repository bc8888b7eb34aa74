"""Check every verb against an oracle, and make models and plans to check."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import forback as fb
from forback.engine import inference, legs, planning, short, solving
from tests.oracles import path_score
from tests.oracles.log_space import forward_backward

PROBABILITY = {"atol": 1e-9, "rtol": 0, "equal_nan": False}
LOGARITHM = {"atol": 1e-12, "rtol": 1e-10, "equal_nan": False}
COUNT = {"atol": 1e-9, "rtol": 1e-9, "equal_nan": False}

VERBS = {
    "filter": (),
    "smooth": (),
    "viterbi": (),
    "messages": (),
    "expected_transitions": (),
    "sample_paths": (3,),
}


def check_all_verbs(model, x, lengths=None, logs=None, oracle=forward_backward):
    """`logs` are the log-likelihoods of `x`, if the model has emissions."""
    logs = np.asarray(x if logs is None else logs, float)
    stops = np.cumsum([len(logs)] if lengths is None else lengths)
    spans = [slice(first, stop) for first, stop in zip([0, *stops], stops, strict=False)]
    inputs = [(model.start, _moves(model, span), model.end, logs[span]) for span in spans]
    answers = [oracle(*arguments) for arguments in inputs]
    _compare(model, x, lengths, logs, spans, inputs, answers)
    if logs.size <= short._MOST_VALUES:
        with planned():
            _compare(model, x, lengths, logs, spans, inputs, answers)


def _compare(model, x, lengths, logs, spans, inputs, answers):
    totals = [answer.log_likelihood for answer in answers]
    assert_allclose(
        model.log_likelihood(x, lengths=lengths, per_sequence=True), totals, **LOGARITHM
    )

    if -np.inf in totals:
        sequence = totals.index(-np.inf)
        for verb, arguments in VERBS.items():
            with pytest.raises(fb.ImpossibleSequenceError) as raised:
                getattr(model, verb)(x, *arguments, lengths=lengths)
            assert (raised.value.sequence, raised.value.step) == (
                sequence,
                answers[sequence].impossible_at,
            )
        return

    filtered, smoothed = model.filter(x, lengths=lengths), model.smooth(x, lengths=lengths)
    path, messages = model.viterbi(x, lengths=lengths), model.messages(x, lengths=lengths)
    pairs = model.expected_transitions(x, lengths=lengths, per_step=True)
    drawn = model.sample_paths(x, 3, seed=0, lengths=lengths)
    for result in filtered, smoothed:
        assert_allclose(result.log_likelihoods, totals, **LOGARITHM)
    assert_allclose(path.log_probs, [answer.best_score for answer in answers], **LOGARITHM)
    counts = sum(answer.pairs.sum(axis=0) for answer in answers)
    assert_allclose(_dense(model.expected_transitions(x, lengths=lengths)), counts, **COUNT)
    assert len(pairs) == len(logs) - 1
    assert not pairs[[span.stop - 1 for span in spans[:-1]]].any()

    for span, arguments, answer in zip(spans, inputs, answers, strict=True):
        assert_allclose(filtered.probs[span], answer.filtered, **PROBABILITY)
        assert_allclose(smoothed.probs[span], answer.smoothed, **PROBABILITY)
        assert_allclose(pairs[span.start : span.stop - 1], answer.pairs, **PROBABILITY)
        assert_allclose(path_score(*arguments, path.states[span]), answer.best_score, **LOGARITHM)
        assert all(path_score(*arguments, states[span]) > -np.inf for states in drawn)
        if answer.log_forward is not None:
            assert_allclose(messages.log_forward[span], answer.log_forward, **COUNT)
            assert_allclose(messages.log_backward[span], answer.log_backward, **COUNT)
            so_far = np.logaddexp.reduce(answer.log_forward, axis=1)
            assert_allclose(messages.log_scales[span].cumsum(), so_far, **COUNT)
            assert not smoothed.probs[span][np.isneginf(answer.log_forward)].any()


def _dense(matrix):
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _moves(model, span):
    moves = _dense(model.transitions)
    return moves[span.start : span.stop - 1] if moves.ndim == 3 else moves


def random_rows(rng, shape, zeros=0.0, faint=0.0):
    """Rows that sum to 1, with a share of zeros and a share of entries down to 1e-320."""
    rows = rng.random(shape) ** 3 + 1e-3
    rows *= np.where(rng.random(shape) < faint, 10.0 ** -rng.uniform(0, 320, shape), 1)
    rows *= rng.random(shape) >= zeros
    np.put_along_axis(rows, rng.integers(shape[-1], size=(*shape[:-1], 1)), 1, axis=-1)
    return rows / rows.sum(axis=-1, keepdims=True)


def random_model(rng, states, emissions=None, *, steps=None, ends=False, **kinds):
    """With `steps`, the transitions vary from step to step."""
    shape = (states, states) if steps is None else (steps - 1, states, states)
    end = rng.random(states) * (rng.random(states) < 0.8) / 2 if ends else None
    moves = random_rows(rng, shape, **kinds) * (1 if end is None else 1 - end[:, None])
    return fb.HMM(random_rows(rng, (states,), **kinds), moves, emissions, end=end)


@st.composite
def problems(draw, states, steps, sequences):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states = draw(st.integers(1, states))
    lengths = rng.integers(1, draw(st.integers(1, steps)) + 1, draw(st.integers(1, sequences)))
    model = random_model(
        rng,
        states,
        steps=lengths.sum() if draw(st.integers(0, 3)) == 3 else None,
        ends=draw(st.booleans()),
        zeros=draw(st.sampled_from([0, 0.3, 0.9])),
        faint=draw(st.sampled_from([0, 0, 0.3])),
    )
    shape = lengths.sum(), states
    logs = rng.normal(size=shape) * draw(st.sampled_from([1, 0.01, 30, 120, 1000]))
    logs[rng.random(shape) < draw(st.sampled_from([0, 0.01]))] -= 900
    logs[rng.random(shape) < draw(st.sampled_from([0, 0, 0.01, 0.2]))] = -np.inf
    logs[rng.random(len(logs)) < draw(st.sampled_from([0, 0.3]))] = np.nan
    return model, logs, lengths


CROSSINGS = {
    "warm-up": (2, False),
    "warm-up, then transfer": (2, True),
    "relay": (None, False),
    "transfer": (None, True),
}


def planned():
    """Make the engine plan even for a few short sequences."""
    return mock.patch.object(short, "_MOST_VALUES", 0)


@contextlib.contextmanager
def seams_every(steps, crossing):
    """Make the engine cut even short sequences, and cross the seams in the given way."""

    def make_plan(problem):
        return planning.Plan(*planning.cut(problem, steps), *CROSSINGS[crossing])

    with (
        planned(),
        mock.patch.object(solving, "make_plan", make_plan),
        mock.patch.object(inference, "needs_cutting", return_value=True),
    ):
        yield


@contextlib.contextmanager
def legs_of(rows, slots):
    """Make the engine take even small problems so many rows at a time."""

    def budget(problem, memory=None):
        return legs.Budget(rows, slots, problem.room)

    with (
        planned(),
        mock.patch.multiple(legs.Budget, usual=budget, within=budget),
        mock.patch.multiple(legs, _SURELY_SMALL=0, _SHORTEST_CARRY=0),
    ):
        yield
