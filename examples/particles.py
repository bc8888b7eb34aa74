"""Stochastic volatility: recover the hidden log variance of some daily returns."""

import numpy as np

from forback.particles import ParticleModel

MEMORY, SHOCK = 0.97, 0.25


def initial(n, rng):
    return rng.normal(0, SHOCK / np.sqrt(1 - MEMORY**2), n)


def move(before, t, rng):
    return rng.normal(MEMORY * before, SHOCK)


def log_normal(x, log_variance):
    return -(np.log(2 * np.pi) + log_variance + x**2 * np.exp(-log_variance)) / 2


model = ParticleModel(
    initial,
    move,
    log_observation=lambda states, seen, t: log_normal(seen, states),
    log_transition=lambda before, after, t: log_normal(after - MEMORY * before, np.log(SHOCK**2)),
)

rng = np.random.default_rng(0)
truth = [initial(1, rng)[0]]
for t in range(1, 300):
    truth.append(move(truth[-1], t, rng))
returns = rng.normal(0, np.exp(np.array(truth) / 2))

smoothed = model.smooth(returns, particles=1000, seed=1)
print(smoothed.filtered, smoothed, sep="\n\n")

low, high = smoothed.quantile([0.05, 0.95])
coverage = np.mean((low < truth) & (truth < high))
print(f"\nThe 90% band holds the true state on {coverage:.0%} of the days")
