"""What training costs: one Baum-Welch step, whole default fits, and each family's step."""

import csv
import itertools
import logging
import math
import os
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from hmmlearn import hmm

import forback as fb
from benchmarks import steps, workloads
from benchmarks.timing import quickest

STATES = 3, 8, 32
KINDS = [
    ("diagonal", 1),
    ("diagonal", 13),
    ("full", 4),
    ("full", 13),
    ("mixture", 4),
    ("categorical", 1),
]
_ROUNDS = 2
_PEER_VALUES = 160_000  # rows times states; the peers would take minutes on all the rows
_SEEDS = 3


def report(states, shapes, rows=None):
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        _report_steps(states or STATES, shapes, rows)
        _report_fits(Path(os.environ.get("FORBACK_DATA", "../shared/data")))
        _report_families(rows)


def _report_steps(counts, shapes, rows):
    print(f"\n{'one Baum-Welch step, ns a row':<36}     forback     hmmlearn      dynamax   ratio")
    ratios = []
    for states, (kind, columns), shape in itertools.product(counts, KINDS, shapes):
        family = _family(kind, states, columns)
        work = workloads.drawn(family, shape, rows or _rows(states, columns))
        part = work.head(_PEER_VALUES // states)
        timers = steps.forback(work), steps.hmmlearn(part), steps.dynamax(part)
        ours, *peers = _best(timers)
        ratios.append(min(peers) / ours)
        print(
            f"K={states:<3} {kind:<12} D={columns:<3} {shape:<10}",
            *(f"{time:12,.1f}" for time in (ours, *peers)),
            f"{ratios[-1]:6.1f}x",
            flush=True,
        )
    print(f"least {min(ratios):.1f}x, geometric mean {geometric_mean(ratios):.1f}x")


def _rows(states, columns):
    return min(400_000, 2_000_000 // states) // (2 if columns > 4 else 1)


def _best(timers):
    """The timers take turns, so that a busy spell does not fall on one alone."""
    rounds = [[timer() for timer in timers] for _ in range(_ROUNDS)]
    return list(map(min, zip(*rounds, strict=True)))


def _family(kind, states, columns):
    rng = np.random.default_rng(states)
    if kind == "categorical":
        return fb.Categorical(rng.dirichlet(np.ones(workloads.SYMBOLS), states))
    shape = (states, 2, columns) if kind == "mixture" else (states, columns)
    means, variances = rng.normal(0, 2 / math.sqrt(columns), shape), rng.uniform(0.7, 1.3, shape)
    if kind == "mixture":
        return fb.GaussianMixture(rng.dirichlet([8, 8], states), means, variances)
    if kind == "diagonal":
        return fb.Gaussian(means, variances)
    roots = rng.normal(0, 0.5 / math.sqrt(columns), (*shape, columns))
    return fb.Gaussian(means, covariances=roots @ roots.mT + np.eye(columns))


def _report_fits(folder):
    if not folder.is_dir():
        print("\nwhole fits: skipped; set FORBACK_DATA to the folder of the real data sets")
        return
    genome = "".join((folder / "lambda_phage.fa").read_text().splitlines()[1:])
    bases = np.unique(list(genome), return_inverse=True)[1]
    returns = _column(folder / "sp500_daily.csv", "log_return_pct")
    counts = _column(folder / "earthquakes.csv", "count").astype(int)
    print(f"\nwhole fits, median of {_SEEDS} seeds: seconds, and the log-likelihood reached")
    for name, x, states, family, peer in [
        ("S&P 500", returns, 2, "gaussian", hmm.GaussianHMM),
        ("phage lambda", bases, 2, "categorical", hmm.CategoricalHMM),
        ("earthquakes", counts, 3, "poisson", hmm.PoissonHMM),
    ]:
        ours, theirs = _our_fits(x, states, family), _their_fits(x[:, None], states, peer)
        print(
            f"K={states} {name:<14} forback {ours[0]:6.3f} ({ours[1]:10.2f})",
            f"  one hmmlearn run {theirs[0]:6.3f} ({theirs[1]:10.2f}) {theirs[0] / ours[0]:6.1f}x",
            flush=True,
        )


def _column(path, name):
    with path.open() as lines:
        return np.array([float(row[name]) for row in csv.DictReader(lines) if row[name]])


def _our_fits(x, states, family):
    fb.fit(x, states, family)  # it compiles
    return _medians(lambda seed: fb.fit(x, states, family, seed=seed).log_likelihood)


def _their_fits(x, states, peer):
    def run(seed, implementation, most=1000):
        # By default it stops after ten steps, and its tolerance lets it stop on a plateau.
        model = peer(
            states, n_iter=most, tol=1e-4, random_state=seed, implementation=implementation
        )
        return model.fit(x).monitor_.history[-1]

    faster = min(("scaling", "log"), key=lambda name: quickest(lambda: run(0, name, 5), 0.3))
    return _medians(lambda seed: run(seed, faster))


def _medians(run):
    seconds, totals = [], []
    for seed in range(_SEEDS):
        began = time.perf_counter()
        totals.append(run(seed))
        seconds.append(time.perf_counter() - began)
    return median(seconds), median(totals)


def _report_families(rows):
    print("\neach family's step with 3 states, ns a row, beside a Gaussian of as many columns")
    for family in _families():
        pair = family, _family("diagonal", 3, family.columns)
        works = (workloads.drawn(each, "long", rows or _rows(3, 1)) for each in pair)
        own, gaussian = _best(list(map(steps.forback, works)))
        name = type(family).__name__
        print(f"{name:<20} D={family.columns} {own:8.1f} {own / gaussian:6.1f}x", flush=True)


def _families():
    sizes, shares = np.array([1.0, 4, 9]), np.array([0.1, 0.5, 0.9])
    return [
        fb.Bernoulli(shares),
        fb.Binomial(shares, 10),
        _family("categorical", 3, 1),
        fb.Exponential(sizes),
        fb.Gamma(sizes, sizes),
        _family("mixture", 3, 1),
        fb.LinearRegression(sizes, shares / 2, sizes, lags=1),
        fb.LogNormal(sizes, shares),
        fb.Multinomial(np.eye(3) * 0.4 + 0.2, trials=10),
        fb.NegativeBinomial(2 * sizes, sizes),
        fb.Poisson(sizes),
        fb.StudentT(sizes, [1, 1, 1], [4, 6, 8]),
        fb.VonMises([-2, 0, 2], sizes),
    ]
