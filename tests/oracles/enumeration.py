"""The definitions themselves: sums over every path."""

from itertools import product

import numpy as np
from scipy.special import logsumexp

from tests.oracles import Answer, path_score


def scored_paths(start, transitions, end, logs):
    paths = np.array(list(product(range(len(start)), repeat=len(logs))))
    return paths, np.array([path_score(start, transitions, end, logs, path) for path in paths])


def enumerate_paths(start, transitions, end, logs):
    steps, states = logs.shape
    filtered = np.zeros((steps, states))
    for t in range(steps):
        so_far = transitions[:t] if np.ndim(transitions) == 3 else transitions
        paths, scores = scored_paths(start, so_far, None, logs[: t + 1])
        if scores.max() == -np.inf:
            return Answer(-np.inf, t)
        np.add.at(filtered[t], paths[:, t], _shares(scores))

    paths, scores = scored_paths(start, transitions, end, logs)
    if scores.max() == -np.inf:
        return Answer(-np.inf, steps - 1)
    smoothed, pairs = np.zeros((steps, states)), np.zeros((steps - 1, states, states))
    for path, share in zip(paths, _shares(scores), strict=True):
        smoothed[np.arange(steps), path] += share
        pairs[np.arange(steps - 1), path[:-1], path[1:]] += share
    return Answer(logsumexp(scores), None, filtered, smoothed, pairs, scores.max())


def _shares(scores):
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()
