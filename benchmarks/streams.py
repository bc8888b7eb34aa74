"""What a stream's update costs, beside the same step in NumPy."""

from functools import partial

import numpy as np

import forback as fb
from benchmarks import workloads
from benchmarks.timing import in_turns

LAGS = 0, 1, 10, 100, 1000
_SINGLE, _CHUNK = 2000, 50_000


def report(counts):
    lags = "".join(f"{f'lag {lag}':>10}" for lag in LAGS)
    print(f"\n{'stream, ns a step':<28}{'NumPy':>10}{lags}")
    for states in counts or (2, 4, 16):
        for kind in workloads.ORDINARY:
            work = workloads.make(kind, states, "long", _CHUNK)
            streams = [work.model.stream(lag) for lag in LAGS]
            x = list(work.x[:_SINGLE]) if kind == "logs" else work.x[:_SINGLE].tolist()
            by_hand = partial(_by_hand(work.model), x)
            np.testing.assert_allclose(by_hand(), work.model.stream().update(np.array(x))[-1])
            calls = [by_hand, *(partial(_one_by_one, stream, x) for stream in streams)]
            _print(f"K={states:<3} {kind:<12} singly", in_turns(calls), _SINGLE)
        calls = [partial(stream.update, work.x) for stream in streams]
        _print(f"K={states:<3} {kind:<12} chunks", [np.nan, *in_turns(calls)], _CHUNK)


def _print(name, seconds, steps):
    print(f"{name:<28}", *(f"{time * 1e9 / steps:9,.0f}" for time in seconds), flush=True)


def _one_by_one(stream, x):
    for value in x:
        stream.update(value)


def _by_hand(model):
    """The scaled filter, with no checks and no likelihood."""
    family, moves = model.emissions, model.transitions
    if isinstance(family, fb.Categorical):
        evidence = family.probs.T.copy().__getitem__
    elif family is None:
        evidence = np.exp
    else:
        means, heights, widths = family.means, family.variances**-0.5, -0.5 / family.variances

        def evidence(x):
            return heights * np.exp((x - means) ** 2 * widths)

    def run(observations):
        predicted = model.start
        for x in observations:
            belief = predicted * evidence(x)
            belief /= belief.sum()
            predicted = belief @ moves
        return belief

    return run
