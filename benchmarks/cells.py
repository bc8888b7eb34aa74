"""Time one verb on one workload in every library, after checking their answers."""

import math
import time
import warnings
from dataclasses import dataclass

import numpy as np

from benchmarks import peers
from benchmarks.timing import in_turns, quickest

VERBS = "smooth", "log_likelihood", "viterbi"
PEERS = "hmmlearn", "dynamax", "deeptime", "hmmlearn_log"
_MOST_SCALAR_WORK = 100_000_000  # T * K * K


@dataclass
class Cell:
    ours: float
    """Nanoseconds a step."""
    peers: dict[str, float | None]
    """The same for each peer; None where its answer is wrong."""

    @property
    def ratio(self):
        return min((t for t in self.peers.values() if t is not None), default=math.nan) / self.ours


def measure(work, verb, hard=False):
    runs = {"forback": (peers.forback(work, verb)[0], len(work.x))}
    for name in PEERS if hard else PEERS[:-1]:
        # These take a millisecond a step at 1,024 states, so they get the first rows only.
        scalar = not hard and (name != "dynamax" or len(work.lengths) == 1)
        part = work.head(_MOST_SCALAR_WORK // len(work.model.states) ** 2) if scalar else work
        call, answer = getattr(peers, name)(part, verb)
        if _agrees(part, verb, call, answer):
            runs[name] = call, len(part.x)
        elif not hard or name == "hmmlearn_log":
            raise AssertionError(f"{name} and forback disagree on {verb}")
    times = in_turns([call for call, _ in runs.values()])
    best = {name: time * 1e9 / runs[name][1] for name, time in zip(runs, times, strict=True)}
    return Cell(best["forback"], {name: best.get(name) for name in (PEERS if hard else PEERS[:-1])})


def _agrees(work, verb, call, answer):
    our_call, our_answer = peers.forback(work, verb)
    ours = our_answer(our_call())
    try:
        with warnings.catch_warnings(action="ignore"):
            theirs = answer(call())
    except ValueError:  # hmmlearn refuses when its scaling underflows
        return False
    if verb == "log_likelihood":
        return math.isclose(ours, theirs, rel_tol=1e-9)
    if verb == "smooth":
        return np.allclose(ours, theirs, rtol=0, atol=1e-6)
    theirs = np.where(theirs < 0, ours, theirs)
    return math.isclose(_score(work, ours), _score(work, theirs), rel_tol=1e-10)


def _score(work, path):
    """Paths may tie, so their probabilities are compared."""
    model = work.model
    logs = work.x if model.emissions is None else model.emissions.log_likelihoods(work.x)
    moves = model.transitions[np.roll(path, 1), path]
    firsts = work.lengths.cumsum() - work.lengths
    moves[firsts] = model.start[path[firsts]]
    with np.errstate(divide="ignore"):
        return np.log(moves).sum() + logs[np.arange(len(path)), path].sum()


def matrix_multiply_rate():
    """Floating-point operations a nanosecond, on all cores."""
    matrix = np.random.default_rng(0).random((2048, 2048))
    rate = 2 * len(matrix) ** 3 / (quickest(lambda: matrix @ matrix, 0.5) * 1e9)
    time.sleep(0.5)  # its threads spin for a while
    return rate
