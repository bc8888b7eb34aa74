"""Plain answers for a system given as a dict of stacked arrays. Nothing here imports forback."""

from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax


def random_system(rng, modes, size, columns, singular=False):
    """If `singular`, observations are exact, and the state has just enough noise to cover them."""

    def covariances(width, rank):
        roots = rng.normal(size=(modes, width, rank))
        return roots @ roots.mT

    transitions = rng.random((modes, modes)) * (rng.random((modes, modes)) < 0.8) + np.eye(modes)
    return {
        "start": rng.dirichlet(np.ones(modes)),
        "transitions": transitions / transitions.sum(axis=1, keepdims=True),
        "dynamics": rng.normal(size=(modes, size, size)) * 0.7 / size**0.5,
        "process_noise": covariances(size, columns + 1 if singular else size + 2),
        "observation": rng.normal(size=(modes, columns, size)),
        "observation_noise": covariances(columns, 0 if singular else columns + 2),
        "initial_means": rng.normal(size=(modes, size)),
        "initial_covariances": covariances(size, size + 2),
        "state_offsets": rng.normal(size=(modes, size)),
        "observation_offsets": rng.normal(size=(modes, columns)),
    }


def conditioned(mean, covariance, matrix, offset, noise, seen):
    """The log density of the entries of `seen` that are present, and the moments given them."""
    present = ~np.isnan(seen)
    matrix, noise = matrix[present], noise[np.ix_(present, present)]
    miss, spread = (seen - offset)[present] - matrix @ mean, matrix @ covariance @ matrix.T + noise
    gain = np.linalg.solve(spread, matrix @ covariance).T
    cost = np.linalg.slogdet(2 * np.pi * spread)[1] + miss @ np.linalg.solve(spread, miss)
    return -cost / 2, mean + gain @ miss, covariance - gain @ spread @ gain.T


def merged(weights, means, covariances):
    weights = np.asarray(weights) / np.sum(weights)
    mean = weights @ np.asarray(means)
    return mean, sum(
        w * (c + np.outer(m - mean, m - mean))
        for w, m, c in zip(weights, means, covariances, strict=True)
    )


def given_path(system, path, x):
    """Condition all the states at once, as one large normal vector."""
    path, size = list(path), system["dynamics"].shape[1]
    links = np.eye(len(path) * size).reshape(len(path), size, len(path), size)
    for t in range(1, len(path)):
        links[t, :, t - 1] = -system["dynamics"][path[t]]
    response = np.linalg.inv(links.reshape(len(path) * size, -1))
    pushes = np.concatenate([system["initial_means"][path[0]], *system["state_offsets"][path[1:]]])
    shocks = block_diag(system["initial_covariances"][path[0]], *system["process_noise"][path[1:]])
    return conditioned(
        response @ pushes,
        response @ shocks @ response.T,
        block_diag(*system["observation"][path]),
        system["observation_offsets"][path].ravel(),
        block_diag(*system["observation_noise"][path]),
        x.ravel(),
    )


def enumerated(system, x):
    """The exact log-likelihood, and smoothed probabilities, means and covariances."""
    modes, size = system["initial_means"].shape
    paths = np.array(list(product(range(modes), repeat=len(x))))
    priors = system["start"][paths[:, 0]]
    priors = priors * system["transitions"][paths[:, :-1], paths[:, 1:]].prod(axis=1)
    paths, priors = paths[priors > 0], priors[priors > 0]
    logs, means, covariances = zip(*(given_path(system, path, x) for path in paths), strict=True)
    weights = softmax(np.log(priors) + logs)
    mean, covariance = merged(weights, means, covariances)
    return (
        logsumexp(np.log(priors) + logs),
        np.array([np.bincount(step, weights, modes) for step in paths.T]),
        mean.reshape(-1, size),
        np.einsum("tatb->tab", covariance.reshape(len(x), size, len(x), size)),
    )


def textbook(system, x, method, gains):
    """The same four, by the approximate recursions in covariance form."""
    modes, moves = range(len(system["start"])), system["transitions"]

    def predict(k, mean, covariance):
        matrix = system["dynamics"][k]
        spread = matrix @ covariance @ matrix.T + system["process_noise"][k]
        return matrix @ mean + system["state_offsets"][k], spread

    total, history = 0.0, []
    for seen in x:
        row = []
        for k in modes:
            if not history:
                first = system["initial_means"][k], system["initial_covariances"][k]
                priors = [(system["start"][k], *first)]
            else:
                priors = [
                    (p * moves[i, k], *predict(k, *s)) for i, (p, *s) in enumerate(history[-1])
                ]
            sensor = [system[f"observation{part}"][k] for part in ("", "_offsets", "_noise")]
            parts = []
            for weight, *state in [_collapsed(priors)] if method == "imm" else priors:
                log, *state = conditioned(*state, *sensor, seen)
                parts.append((weight * np.exp(log), *state))
            row.append(_collapsed(parts))
        scale = sum(weight for weight, _, _ in row)
        total += np.log(scale)
        history.append([(weight / scale, *state) for weight, *state in row])

    for t in range(len(x) - 2, -1, -1) if gains else ():
        predicted = np.array([p for p, _, _ in history[t]]) @ moves
        pools = [
            _collapsed([(p * moves[j, k], *predict(k, *s)) for j, (p, *s) in enumerate(history[t])])
            for k in modes
        ]
        for j, (p, mean, covariance) in enumerate(history[t]):
            parts = []
            for k, (later_p, later_mean, later_covariance) in enumerate(history[t + 1]):
                ahead, spread = predict(k, mean, covariance)
                if gains == "pooled":
                    ahead, spread = pools[k][1], (spread + pools[k][2]) / 2
                gain = covariance @ system["dynamics"][k].T @ np.linalg.inv(spread)
                kept = np.eye(len(mean)) - gain @ system["dynamics"][k]
                added = gain @ (system["process_noise"][k] + later_covariance) @ gain.T
                weight = later_p * p * moves[j, k] / predicted[k]
                parts.append(
                    (weight, mean + gain @ (later_mean - ahead), kept @ covariance @ kept.T + added)
                )
            history[t][j] = _collapsed(parts)
    _, means, covariances = zip(*map(_collapsed, history), strict=True)
    probs = [[p for p, _, _ in row] for row in history]
    return total, np.array(probs), np.array(means), np.array(covariances)


def _collapsed(parts):
    weights, means, covariances = zip(*parts, strict=True)
    return sum(weights), *merged(weights, means, covariances)
