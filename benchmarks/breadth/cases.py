"""Models of every family and transition form, and data drawn from them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

import forback as fb

SHAPES = "one", "short", "skewed"
"""One sequence, many of 3 to 40 steps, or lengths that spread over three orders of magnitude."""
FORMS = "dense", "end", "left-to-right", "sparse", "per-step", "covariates"
WORDS = [f"word{n}" for n in range(300)]

_MISSING = 0.1


@dataclass
class Case:
    name: str
    model: fb.HMM
    x: np.ndarray
    lengths: np.ndarray
    covariates: np.ndarray | None = None

    @property
    def options(self):
        """What a method of the model takes beside x."""
        given = {"lengths": self.lengths} if len(self.lengths) > 1 else {}
        return given if self.covariates is None else given | {"covariates": self.covariates}

    def head(self, steps):
        """About the first `steps` rows, in whole sequences but for the last."""
        if steps >= len(self.x):
            return self
        lengths = np.diff(np.minimum(self.lengths.cumsum(), steps), prepend=0)
        model, z = self.model, None if self.covariates is None else self.covariates[:steps]
        if getattr(model.transitions, "ndim", 2) == 3:
            model = fb.HMM(model.start, model.transitions[: steps - 1], model.emissions)
        return replace(
            self, model=model, x=self.x[:steps], lengths=lengths[lengths > 0], covariates=z
        )


def families(states):
    rng = np.random.default_rng(states)

    def table(*shape, low=0.5, high=2.0):
        return rng.uniform(low, high, (states, *shape))

    def shares(count):
        return rng.dirichlet(np.ones(count), states)

    levels, roots = 1.5 * np.arange(1, states + 1), table(5, 5, low=-0.3, high=0.3)
    angles = fb.VonMises(np.linspace(-2.5, 2.5, states), 3 * table())
    return {
        "given logs": fb.Gaussian(levels, table()),
        "gaussian": fb.Gaussian(levels, table()),
        "diagonal": fb.Gaussian(table(6, low=-1), table(6)),
        "full": fb.Gaussian(table(5, low=-1), covariances=roots @ roots.mT + np.eye(5)),
        "mixture": fb.GaussianMixture(shares(3), table(3, 2, low=-3), table(3, 2)),
        "codes": fb.Categorical(shares(37)),
        "letters": fb.Categorical(shares(20), "ACDEFGHIKLMNPQRSTVWY"),
        "words": fb.Categorical(shares(len(WORDS)), WORDS),
        "bernoulli": fb.Bernoulli(table(4, low=0.05, high=0.95)),
        "binomial": fb.Binomial(levels / (levels[-1] + 1), 30),
        "multinomial": fb.Multinomial(shares(7), 25),
        "poisson": fb.Poisson(levels**1.5),
        "negativebinomial": fb.NegativeBinomial(levels**1.5, 5 * table()),
        "exponential": fb.Exponential(1 / levels**2),
        "gamma": fb.Gamma(levels, 6 * table()),
        "lognormal": fb.LogNormal(levels / 2, table() / 4),
        "studentt": fb.StudentT(levels, table(), 4 * table()),
        "vonmises": angles,
        "regression": fb.LinearRegression(levels, table(2, low=-0.3, high=0.3), table(), lags=2),
        "independent": fb.Independent([fb.Gamma(levels, 6 * table()), angles]),
    }


def make(family, form, states, shape, steps, gaps=False):
    rng, emissions = np.random.default_rng(steps), families(states)[family]
    lengths = _lengths(shape, steps, rng)
    start, moves, end = _chain(form, states, lengths, rng)
    z = rng.normal(size=(steps, 2)) if form == "covariates" else None
    model = fb.HMM(start, moves, emissions, end=end)
    x = model.sample(lengths=lengths, seed=rng, covariates=z)[0]
    if family == "given logs":
        model, x = fb.HMM(start, moves, end=end), emissions.log_likelihoods(x)
    if gaps:
        x = x.astype(float if x.dtype.kind in "if" else object)
        holes = rng.random(x.shape[: 1 if family == "given logs" else None]) < _MISSING
        x[holes] = None
    name = f"{family}{' with gaps' * gaps}, {form}, K={states}, {shape}"
    return Case(name, model, x, lengths, z)


def _lengths(shape, steps, rng):
    if shape == "one":
        return np.array([steps])
    count = steps // 3 + 1
    drawn = rng.integers(3, 41, count) if shape == "short" else rng.lognormal(5, 1.5, count) + 1
    lengths = np.diff(np.minimum(drawn.astype(int).cumsum(), steps), prepend=0)
    return lengths[lengths > 0]


def _chain(form, states, lengths, rng):
    start, stay = np.full(states, 1 / states), np.eye(states)
    moves = 0.85 * stay + 0.15 * rng.dirichlet(np.ones(states), states)
    if form == "end":
        end = rng.uniform(0.5, 1.5, states) / (2 + lengths.mean())
        return start, moves * (1 - end[:, None]), end
    if form == "left-to-right":
        onward, pace = np.eye(states, k=1), min(states / lengths.mean(), 0.5)
        onward[-1, -1] = 1
        return stay[0], (1 - pace) * stay + pace * onward, None
    if form == "sparse":
        moves *= (rng.random(moves.shape) < 3 / states) | (stay + np.roll(stay, 1, axis=1) > 0)
        return start, sparse.csr_array(moves / moves.sum(axis=1, keepdims=True)), None
    if form == "per-step":
        cycle = 0.85 * stay + 0.15 * rng.dirichlet(np.ones(states), (24, states))
        return start, cycle[np.arange(lengths.sum() - 1) % 24], None
    if form == "covariates":
        slopes = rng.normal(0, 0.4, (states, states, 2))
        return start, fb.LogitTransitions(np.log(moves), slopes), None
    return start, moves, None
