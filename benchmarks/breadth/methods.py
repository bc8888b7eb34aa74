"""Every verb, family and transition form on arrays, beside the fastest peer that is right."""

import contextlib
import itertools
import math
import warnings
from functools import partial

import numpy as np
from scipy import sparse

import forback as fb
from benchmarks.breadth import cases, rivals, verbs
from benchmarks.breadth.ranking import Cell
from benchmarks.timing import in_turns

_PEERS_WORK = 6_000_000  # T * K * K; their time a step only grows with more
_MOST_VALUES = 130_000_000  # in a result, or in the per-step matrices
_SAMPLED, _ENGINES_WORK = 3000, 6_000_000
_STATES = 5, 7, 12


def cells(steps, chosen):
    for arguments, names in _plan():
        family, form, states, shape, gaps = arguments
        label = f"{family}{' with gaps' * gaps}, {form}, K={states}, {shape}"
        if not (names := [verb for verb in names if chosen(f"{verb}: {label}")]):
            continue
        rows = min(steps, _MOST_VALUES // states ** (1 + (form in ("per-step", "covariates"))))
        case = cases.make(family, form, states, shape, rows, gaps)
        for verb in (verb for verb in names if verbs.applies(verb, case)):
            yield _measure(case, verb)


def _plan():
    """Each axis is covered whole, while the others take turns."""
    for form, shape in itertools.product(cases.FORMS, cases.SHAPES):
        states = {"sparse": 90, "per-step": 3, "covariates": 3}.get(
            form, 6 if shape == "one" else 11
        )
        if shape != "skewed" or form == "dense":
            yield ("gaussian", form, states, shape, False), verbs.VERBS
    turns = itertools.cycle(
        zip(_STATES * 2, ["one"] * 3 + ["short", "skewed", "short"], strict=True)
    )
    for family, (states, shape) in zip(cases.families(2), turns, strict=False):
        yield (family, "dense", states, shape, False), verbs.OF_FAMILIES
        yield (family, "dense", 5, "one", True), ("smooth", "fit")


def _measure(case, verb):
    def ours(case):
        return partial(verbs.VERBS[verb], case.model, case.x, **case.options)

    runs, part = (
        {"": (ours(case), len(case.x))},
        case.head(_PEERS_WORK // len(case.model.states) ** 2),
    )
    if verb == "sample":  # hmmlearn draws one step at a time
        part = part.head(_SAMPLED)
    with warnings.catch_warnings(action="ignore"):
        expected = ours(part)()
        for peer in rivals.PEERS:
            with contextlib.suppress(ValueError):  # hmmlearn refuses a state that it has emptied
                if (call := peer(part, verb)) and _agrees(verb, part, expected, call()):
                    runs[peer.__name__] = call, len(part.x)
    if len(runs) == 1:
        runs["engine"] = _engine(case.head(_ENGINES_WORK // len(case.model.states)))
    times = in_turns([call for call, _ in runs.values()], 2)
    own, *others = (time / rows for time, (_, rows) in zip(times, runs.values(), strict=True))
    best = int(np.argmin(others))
    return Cell(f"{verb}: {case.name}", len(case.x), own, others[best], list(runs)[1 + best])


def _engine(case):
    """Smoothing from given log-likelihoods, on a fixed chain with as many states and moves."""
    model, states = case.model, len(case.model.states)
    fixed = getattr(model.transitions, "ndim", 0) == 2
    moves = model.transitions if fixed else 0.85 * np.eye(states) + 0.15 / states
    logs = np.random.default_rng(0).normal(size=(len(case.x), states))
    plain = fb.HMM(model.start, moves, end=model.end)
    return partial(
        plain.smooth, logs, lengths=case.lengths if len(case.lengths) > 1 else None
    ), len(logs)


def _agrees(verb, case, ours, theirs):
    """Padding pulls on dynamax's paths and counts, so those need only be near."""
    if verb == "log_likelihood":
        return math.isclose(ours, theirs, rel_tol=1e-9)
    if verb == "viterbi":
        return (ours == theirs).mean() > 0.9
    if verb == "expected_transitions":
        ours = ours.toarray() if sparse.issparse(ours) else ours
        return np.allclose(ours, theirs, atol=1e-6) or (
            len(case.lengths) > 1 and np.isfinite(theirs).all()
        )
    ours = np.concatenate(ours) if "stream" in verb else ours
    if verb == "lagged stream":
        return np.allclose(ours[: -verbs.LAG], theirs[verbs.LAG :], atol=1e-6)
    return verb in ("fit", "sample", "sample_paths") or np.allclose(
        ours, theirs, rtol=1e-9, atol=1e-6
    )
