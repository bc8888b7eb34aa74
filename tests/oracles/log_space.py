"""The textbook recursions in logarithms, renormalised at every step."""

import math

import numpy as np

from tests.oracles import Answer, log_parameters

log_sum = np.logaddexp.reduce


def forward_backward(start, transitions, end, logs):
    logs = np.where(np.isnan(logs), 0.0, logs)
    peaks = np.where(np.isneginf(logs).all(axis=1), 0.0, logs.max(axis=1))
    logs, steps = logs - peaks[:, None], len(logs)
    first, moves, last = log_parameters(start, transitions, end, steps)

    alpha, scales = np.empty(logs.shape), np.empty(steps)
    best, best_scales = first, np.empty(steps)
    for t in range(steps):
        alpha[t] = logs[t] + (log_sum(alpha[t - 1, :, None] + moves[t - 1]) if t else first)
        best = logs[t] + ((best[:, None] + moves[t - 1]).max(axis=0) if t else first)
        scales[t], best_scales[t] = log_sum(alpha[t]), best.max()
        if scales[t] == -np.inf:
            return Answer(-np.inf, t)
        alpha[t] -= scales[t]
        best -= best_scales[t]
    ending = log_sum(alpha[-1] + last)
    if ending == -np.inf:
        return Answer(-np.inf, steps - 1)

    beta, beta_scales = np.tile(last, (steps, 1)), np.zeros(steps)
    for t in range(steps - 2, -1, -1):
        beta[t] = log_sum(moves[t] + logs[t + 1] + beta[t + 1], axis=1)
        beta_scales[t] = beta[t].max() + peaks[t + 1]
        beta[t] -= beta[t].max()

    pairs = alpha[:-1, :, None] + moves + (logs + beta)[1:, None, :]
    return Answer(
        log_likelihood=math.fsum([*scales, *peaks, ending]),
        filtered=np.exp(alpha),
        smoothed=_normalised(alpha + beta, 1),
        pairs=_normalised(pairs, (1, 2)),
        best_score=math.fsum([*best_scales, *peaks, (best + last).max()]),
        log_forward=alpha + np.cumsum(scales + peaks)[:, None],
        log_backward=beta + np.cumsum(beta_scales[::-1])[::-1, None],
    )


def _normalised(logs, axis):
    weights = np.exp(logs - logs.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)
