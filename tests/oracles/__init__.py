"""Slow, plain answers to check against. Nothing here imports forback."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Answer:
    log_likelihood: float
    impossible_at: int | None = None
    filtered: np.ndarray | None = None
    smoothed: np.ndarray | None = None
    pairs: np.ndarray | None = None
    best_score: float | None = None
    log_forward: np.ndarray | None = None
    log_backward: np.ndarray | None = None


def log_parameters(start, transitions, end, steps):
    """Logarithms of the start, of a matrix for each move, and of the end."""
    states = len(start)
    with np.errstate(divide="ignore"):
        moves = np.broadcast_to(np.log(transitions), (steps - 1, states, states))
        return np.log(start), moves, np.zeros(states) if end is None else np.log(end)


def path_score(start, transitions, end, logs, path):
    first, moves, last = log_parameters(start, transitions, end, len(logs))
    steps, path = np.arange(len(logs)), np.asarray(path)
    emitted = np.where(np.isnan(logs), 0, logs)[steps, path].sum()
    return first[path[0]] + moves[steps[:-1], path[:-1], path[1:]].sum() + emitted + last[path[-1]]
