"""Drive one family's training steps by hand, on rows with given weights."""

from dataclasses import replace

import numpy as np

from forback.engine.lanes import WIDTH, Lanes
from forback.sequences import read


def in_lanes(rows, filler):
    padded = np.vstack([rows, np.full((-len(rows) % WIDTH, rows.shape[1]), filler)])
    return padded.reshape(-1, WIDTH, rows.shape[1]).mT.copy().view(Lanes.dtype(WIDTH))[..., 0]


def stepped(family, x, weights, steps=1, frozen=()):
    rows = family.encode(*read(x, None, None, family.format)).astype(float)
    family = family.centred(rows)
    links = {n: replace(link, frozen=n in frozen) for n, link in family.links(rows).items()}
    with np.errstate(all="ignore"):
        for _ in range(steps):
            totals = np.zeros(family.totals_size)
            family.add_statistics(in_lanes(rows, np.nan), in_lanes(weights, 0.0), totals)
            family = family.replaced(family.estimates(totals, links))
    return family


def weighted_fit(family, x, weights):
    return (family.log_likelihoods(x) * weights).sum()


def completed_moments(x, weights, mean, covariance):
    """The textbook update of one normal law, with each gap filled by its conditional law."""
    filled, doubt = x.copy(), np.zeros(covariance.shape)
    weights = weights * ~np.isnan(x).all(axis=1)
    for row, weight in zip(filled, weights, strict=True):
        gaps, seen = np.isnan(row), ~np.isnan(row)
        slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, gaps]).T
        row[gaps] = mean[gaps] + slopes @ (row - mean)[seen]
        left = covariance[gaps][:, gaps] - slopes @ covariance[seen][:, gaps]
        doubt[np.ix_(gaps, gaps)] += weight * left
    scatter = np.cov(filled.T, aweights=weights, bias=True)
    return np.average(filled, 0, weights), scatter + doubt / weights.sum()
