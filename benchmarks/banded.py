"""Smoothing with thousands of states, each of which leads to five."""

from functools import partial

import numpy as np
import torch
from pomegranate.distributions import Normal
from pomegranate.hmm import SparseHMM
from scipy import sparse

import forback as fb
from benchmarks import peers, workloads
from benchmarks.timing import in_turns

_OFFSETS = range(-2, 3)
_VALUES = 10_000_000  # rows times states
_DENSE_ROWS = 4  # the dense peers take a tenth of a second or more for each


def report(counts):
    print(f"\n{'banded smoothing, ns a non-zero':<32}", "      long      batch   long logs")
    for states in (counts := counts or (300, 1000, 3000, 10_000)):
        model, rows = _model(states), _VALUES // states
        lengths = np.full(rows // 50, 50)
        x, batch = model.sample(rows, seed=0)[0], model.sample(lengths=lengths, seed=0)[0]
        logs = np.random.default_rng(0).normal(size=(rows, states))
        calls = [
            partial(model.smooth, x),
            partial(model.smooth, batch, lengths=lengths),
            partial(fb.HMM(model.start, model.transitions).smooth, logs),
        ]
        costs = (time * 1e9 / rows / model.transitions.nnz for time in in_turns(calls))
        print(f"K={states:<30}", *(f"{cost:10.2f}" for cost in costs), flush=True)
    _report_peers(model, x)


def _model(states):
    rng = np.random.default_rng(states)
    moves = sparse.diags_array(
        [rng.random(states - abs(d)) + 0.1 for d in _OFFSETS], offsets=_OFFSETS
    )
    levels = fb.Gaussian(np.arange(states), np.full(states, 25.0))
    return fb.HMM(np.full(states, 1 / states), moves / moves.sum(axis=1)[:, None], levels)


def _report_peers(model, x):
    dense = fb.HMM(model.start, model.transitions.toarray(), model.emissions)
    head = workloads.Workload(dense, x[:_DENSE_ROWS], np.array([_DENSE_ROWS]))
    contenders = {"forback": (partial(model.smooth, x), lambda found: found.probs, x)}
    contenders["pomegranate, float32"] = *_pomegranate(model, x), x
    for name in "hmmlearn", "dynamax", "deeptime":
        contenders[name] = *getattr(peers, name)(head, "smooth"), head.x
    times = in_turns([call for call, _, _ in contenders.values()], rounds=2)
    print(f"{len(model.states):,} states: us a step, the ratio, and the largest error")
    for (name, (call, answer, rows)), time in zip(contenders.items(), times, strict=True):
        error = np.abs(answer(call()) - model.smooth(rows).probs).max()
        ratio = time / len(rows) / (times[0] / len(x))
        print(f"{name:<24} {time * 1e6 / len(rows):12,.0f} {ratio:8.1f}x {error:8.0e}", flush=True)


def _pomegranate(model, x):
    """Its messages are float32 whatever it is given. Even ends change no posterior."""
    family, moves = model.emissions, model.transitions.tocoo()
    pairs = zip(family.means.tolist(), family.variances.tolist(), strict=True)
    nodes = [Normal([mean], [variance], covariance_type="diag") for mean, variance in pairs]
    triples = zip(moves.row.tolist(), moves.col.tolist(), moves.data.tolist(), strict=True)
    edges = [(nodes[i], nodes[j], weight) for i, j, weight in triples]
    peer = SparseHMM(nodes, edges, model.start.tolist(), model.start.tolist(), check_data=False)
    rows = torch.tensor(x, dtype=torch.float32)[None, :, None]
    return partial(peer.predict_proba, rows), lambda probs: probs[0].numpy()
