"""The log-likelihoods that a peer's user would write, with NumPy and SciPy or with JAX."""

import numpy as np
from scipy import special as scipy_special

import forback as fb

_LOG_2_PI = np.log(2 * np.pi)


def as_numbers(family, x):
    """No peer takes text. This is the quickest plain way to codes, and it is timed for them."""
    if x.dtype.kind not in "OU":
        return x
    import pandas as pd

    return pd.Index(family.symbols).get_indexer(x)


def log_likelihoods(xp, special, family, x, gaps):
    """(T, K). None of the peers can integrate out a correlated column, so those take no gaps."""
    if family is None:
        return xp.nan_to_num(x) if gaps else x
    if isinstance(family, fb.Categorical):
        table = xp.asarray(np.vstack([np.log(family.probs.T), np.zeros(family.n_states)]))
        return table[xp.nan_to_num(x, nan=-1).astype(int) if gaps else x]
    x = x.reshape(len(x), -1)
    if isinstance(family, fb.Independent):
        parts = enumerate(family.parts.values())
        return sum(log_likelihoods(xp, special, part, x[:, d], gaps) for d, part in parts)
    if isinstance(family, fb.GaussianMixture):
        columns = _normal(x[:, None, None], family.means, family.variances)
        columns = xp.nan_to_num(columns) if gaps else columns
        return special.logsumexp(columns.sum(axis=3) + np.log(family.weights), axis=2)
    if isinstance(family, fb.Multinomial):
        ways = special.gammaln(x.sum(axis=1) + 1.0) - special.gammaln(x + 1.0).sum(axis=1)
        return x @ np.log(family.probs.T) + ways[:, None]
    if isinstance(family, fb.LinearRegression):
        lags = family.lags
        past = xp.hstack([x[lags - n : -n] for n in range(1, lags + 1)])
        logs = _normal(x[lags:], family.intercepts + past @ family.slopes.T, family.variances)
        return xp.vstack([xp.zeros((lags, family.n_states)), xp.nan_to_num(logs) if gaps else logs])
    if getattr(family, "covariances", None) is not None:
        roots = np.linalg.cholesky(family.covariances)
        whitening, shape = np.linalg.inv(roots), family.means.shape
        z = x @ whitening.reshape(-1, shape[1]).T - np.matvec(whitening, family.means).ravel()
        heights = -np.linalg.slogdet(roots)[1] - shape[1] * _LOG_2_PI / 2
        return heights - (z * z).reshape(-1, *shape).sum(axis=2) / 2
    grids = (values.reshape(family.n_states, -1) for values in family.parameters.values())
    columns = _by_column(xp, special, family, x[:, None], *grids)
    columns = xp.nan_to_num(columns) if gaps else columns
    return columns[..., 0] if family.columns == 1 else columns.sum(axis=2)


def takes_gaps(family):
    return not isinstance(family, fb.Multinomial) and getattr(family, "covariances", None) is None


def _normal(x, means, variances):
    return -(np.log(variances) + _LOG_2_PI) / 2 + (x - means) ** 2 * (-0.5 / variances)


def _by_column(xp, special, family, x, a, b=None, c=None):
    gammaln, fixed = special.gammaln, scipy_special.gammaln
    match family:
        case fb.Gaussian():
            return _normal(x, a, b)
        case fb.LogNormal():
            return _normal(logs := xp.log(x), a, b) - logs
        case fb.Bernoulli():
            return x * np.log(a / (1 - a)) + np.log(1 - a)
        case fb.Binomial():
            ways = fixed(family.trials + 1) - gammaln(x + 1.0) - gammaln(family.trials + 1.0 - x)
            return ways + x * np.log(a / (1 - a)) + family.trials * np.log(1 - a)
        case fb.Poisson():
            return x * np.log(a) - a - gammaln(x + 1.0)
        case fb.NegativeBinomial():
            constant = b * np.log(b / (a + b)) - fixed(b)
            return gammaln(x + b) - gammaln(x + 1.0) + x * np.log(a / (a + b)) + constant
        case fb.Exponential():
            return np.log(a) - a * x
        case fb.Gamma():
            return (b - 1) * xp.log(x) - x * (b / a) + (b * np.log(b / a) - fixed(b))
        case fb.StudentT():
            height = fixed((c + 1) / 2) - fixed(c / 2) - np.log(c * np.pi) / 2 - np.log(b)
            return height - (c + 1) / 2 * xp.log1p((x - a) ** 2 * (1 / (b * b * c)))
        case fb.VonMises():
            return b * xp.cos(x - a) - np.log(2 * np.pi * scipy_special.i0(b))
    raise TypeError(family)
