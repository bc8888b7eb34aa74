"""Models and data to time. All data is drawn from the model that is then run on it."""

from dataclasses import dataclass, replace

import numpy as np

import forback as fb

SHAPES = "long", "batch"
ORDINARY = "logs", "categorical", "gaussian"
HARD = "left-to-right", "barely-forgets", "separated"
SYMBOLS = 20


@dataclass
class Workload:
    model: fb.HMM
    x: np.ndarray
    lengths: np.ndarray

    def head(self, steps):
        """About the first `steps` rows: part of a lone sequence, or whole ones of a batch."""
        if len(self.lengths) == 1:
            lengths = np.minimum(self.lengths, steps)
        else:
            lengths = self.lengths[: max(np.searchsorted(self.lengths.cumsum(), steps), 1)]
        return replace(self, x=self.x[: lengths.sum()], lengths=lengths)


def make(kind, states, shape, steps=None):
    rng = np.random.default_rng(states)
    steps = steps or min(1_000_000, 4_000_000 // states)
    lengths = _lengths(shape, steps, rng)
    start, transitions = _chain(kind, states, lengths.mean(), rng)
    if kind == "categorical":
        emissions = fb.Categorical(rng.dirichlet(np.ones(SYMBOLS), states))
    else:
        spacing = {"separated": 40, "barely-forgets": 0.1 / states}.get(kind, min(2, 10 / states))
        spacing = 2 if kind == "left-to-right" else spacing
        emissions = fb.Gaussian(spacing * np.arange(states), rng.uniform(0.99, 1.01, states))
    model = fb.HMM(start, transitions, emissions)
    x, _ = model.sample(lengths=lengths, seed=rng)
    if kind in ("categorical", "gaussian"):
        return Workload(model, x, lengths)
    return Workload(fb.HMM(start, transitions), emissions.log_likelihoods(x), lengths)


def drawn(emissions, shape, steps):
    """Data from any family, on an ordinary chain."""
    rng = np.random.default_rng(emissions.n_states)
    lengths = _lengths(shape, steps, rng)
    model = fb.HMM(*_chain("ordinary", emissions.n_states, lengths.mean(), rng), emissions)
    return Workload(model, model.sample(lengths=lengths, seed=rng)[0], lengths)


def _lengths(shape, steps, rng):
    return np.array([steps]) if shape == "long" else rng.integers(100, 301, max(steps // 200, 32))


def _chain(kind, states, length, rng):
    stay, mixing = np.eye(states), rng.dirichlet(np.ones(states), states)
    if kind == "left-to-right":
        onward = np.eye(states, k=1)
        onward[-1, -1] = 1
        pace = min(states / length, 0.5)
        return stay[0], (1 - pace) * stay + pace * onward
    if kind == "separated":
        mixing *= (rng.random((states, states)) < 0.3) | (np.roll(stay, 1, axis=1) > 0)
        mixing[np.arange(states), np.arange(states) - 1] *= states <= 2
        mixing /= mixing.sum(axis=1, keepdims=True)
    switching = 1e-6 if kind == "barely-forgets" else 0.2
    return np.full(states, 1 / states), (1 - switching) * stay + switching * mixing
