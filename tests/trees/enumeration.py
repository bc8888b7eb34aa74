"""Every assignment of a few variables, scored one by one."""

import numpy as np
from scipy.special import logsumexp


def logs_of(weights):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(weights, float))


def scores(sizes, log_tables):
    """An axis for each variable. `log_tables` holds pairs of some variables and their table."""
    total = np.zeros(sizes)
    states = np.indices(sizes)
    for scope, table in log_tables:
        total += np.asarray(table)[tuple(states[v] for v in scope)]
    return total


def tree_scores(parents, start, transitions, logs):
    matrices = iter(transitions if np.ndim(transitions) == 3 else [transitions] * len(parents))
    tables = [((node,), np.nan_to_num(row, neginf=-np.inf)) for node, row in enumerate(logs)]
    for node, parent in enumerate(parents):
        scope, table = ((node,), start) if parent < 0 else ((parent, node), next(matrices))
        tables.append((scope, logs_of(table)))
    return scores([len(start)] * len(parents), tables)


def marginal(total, *variables):
    probs = np.exp(total - total.max())
    return np.einsum(probs / probs.sum(), range(total.ndim), variables)


def log_total(total):
    return logsumexp(total) if total.max() > -np.inf else -np.inf
