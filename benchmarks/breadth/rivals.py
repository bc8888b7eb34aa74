"""Each peer's quickest way to a verb on a case, or None if it has none.

A call returns what `verbs.py` does. It starts from the user's array and ends in one, but it leaves
out every check of the input, and any padding is done beforehand.
"""

import logging

import jax
import jax.numpy as jnp
import numpy as np
from deeptime.markov.hmm._hmm_bindings import util as deeptime_kernels
from dynamax.hidden_markov_model import inference as dynamax_kernels
from hmmlearn import _hmmc
from jax.scipy import special as jax_special
from scipy import sparse, special

import forback as fb
from benchmarks import steps
from benchmarks.breadth import densities, verbs

jax.config.update("jax_enable_x64", True)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)

_MOST_PADDING = 3


def _has_gaps(case):
    return case.x.dtype == object or (case.x.dtype == float and bool(np.isnan(case.x).any()))


def _usable(case):
    """No peer has end probabilities."""
    family = case.model.emissions
    lags = len(case.lengths) > 1 and family is not None and family.lags
    return (
        case.model.end is None
        and not lags
        and (densities.takes_gaps(family) or not _has_gaps(case))
    )


def _fixed_matrix(case):
    moves = case.model.transitions
    if not _usable(case) or getattr(moves, "ndim", 0) != 2:
        return None
    return moves.toarray() if sparse.issparse(moves) else moves.copy()


def _by_sequence(case, solve, verb, exponentiate):
    """A call that gives `solve` each sequence's evidence, and joins the answers."""
    family, gaps, stops = case.model.emissions, _has_gaps(case), case.lengths.cumsum()
    spans = list(map(slice, (stops - case.lengths).tolist(), stops.tolist()))
    table = (
        isinstance(family, fb.Categorical) and exponentiate and not gaps and family.probs.T.copy()
    )
    join = sum if verb in ("log_likelihood", "expected_transitions") else np.concatenate

    def call():
        x = densities.as_numbers(family, case.x)
        if table is not False:
            evidence = table.take(x, 0)
        else:
            evidence = densities.log_likelihoods(np, special, family, x, gaps)
            evidence = np.exp(evidence) if exponentiate else evidence
        return solve(evidence) if len(spans) == 1 else join([solve(evidence[s]) for s in spans])

    return call


def deeptime(case, verb):
    if (moves := _fixed_matrix(case)) is None:
        return None
    start, kernels = case.model.start.copy(), deeptime_kernels

    def solve(probs):
        if verb == "viterbi":
            return kernels.viterbi(moves, probs, start)
        total = kernels.forward(moves, probs, start, alpha := np.empty_like(probs))
        if verb in ("log_likelihood", "filter", "stream"):
            return total if verb == "log_likelihood" else alpha
        if verb == "sample_paths":
            draws = [kernels.sample_path(alpha, moves, len(alpha), n) for n in range(verbs.PATHS)]
            return np.transpose(draws)
        kernels.backward(moves, probs, beta := np.empty_like(probs))
        if verb == "smooth":
            kernels.state_probabilities(alpha, beta, out := np.empty_like(probs))
        else:
            kernels.transition_counts(alpha, beta, moves, probs, out := np.zeros_like(moves))
        return out

    offered = "filter", "stream", "sample_paths", "expected_transitions", *verbs.COMMON[:3]
    return _by_sequence(case, solve, verb, exponentiate=True) if verb in offered else None


def hmmlearn(case, verb):
    """Its kernels in logarithms, and its estimators."""
    if (moves := _fixed_matrix(case)) is None:
        return None
    start = case.model.start.copy()

    def solve(logs):
        if verb == "viterbi":
            return _hmmc.viterbi(start, moves, logs)[1]
        _hmmc.backward_log(start, moves, logs)
        return _hmmc.forward_log(start, moves, logs)[1]

    if verb in ("viterbi", "messages"):
        return _by_sequence(case, solve, verb, exponentiate=False)
    if verb not in ("fit", "sample") or _has_gaps(case) or case.model.emissions is None:
        return None
    peer, initial = steps.hmmlearn_model(case.model, n_iter=verbs.STEPS, tol=-np.inf) or (None, {})

    def fit():
        for name, values in initial.items():
            setattr(peer, name, values)
        x = densities.as_numbers(case.model.emissions, case.x)
        return peer.fit(x.reshape(len(x), -1), case.lengths)

    if peer is not None:
        peer._init = lambda *_: None  # a mixture's would run k-means, and then not use it
    return peer and (fit if verb == "fit" else lambda: peer.sample(len(case.x), 0))


def dynamax(case, verb):
    model, lengths, gaps = case.model, case.lengths, _has_gaps(case)
    family, moves, batch = model.emissions, model.transitions, len(lengths) > 1
    offered = "filter", "stream", "sample_paths", "expected_transitions", *verbs.COMMON[:3]
    wasteful = lengths.max() * len(lengths) > _MOST_PADDING * len(case.x)
    if not _usable(case) or wasteful or verb not in offered + ("lagged stream",) * (not batch):
        return None
    live = np.arange(lengths.max()) < lengths[:, None]
    rows = np.minimum(
        (lengths.cumsum() - lengths)[:, None] + np.arange(lengths.max()), len(case.x) - 1
    )
    per_step = getattr(moves, "ndim", 0) == 3
    fixed = None if per_step or case.covariates is not None else _fixed_matrix(case)

    def one(x, varying, live):
        logs = densities.log_likelihoods(jnp, jax_special, family, x, gaps)
        logs = logs if live is None else jnp.where(live[:, None], logs, 0)
        matrices = varying if fixed is None else jnp.asarray(fixed)
        if case.covariates is not None:
            odds = jnp.einsum("ijc,tc->tij", moves.slopes, varying[1:]) + moves.intercepts
            matrices = jax.nn.softmax(odds)
        return _dynamax_verb(verb, (jnp.asarray(model.start), matrices, logs), live)

    varying = moves if per_step else case.covariates
    if batch and varying is not None:
        varying = varying[np.minimum(rows[:, :-1], len(moves) - 1) if per_step else rows]
    varying, mask = jax.device_put((varying, live if batch else None))
    compiled, text = jax.jit(jax.vmap(one) if batch else one), case.x.dtype.kind in "OU"
    padded = case.x[rows] if batch and not text else case.x

    def call():
        x = densities.as_numbers(family, padded)
        result = np.asarray(compiled(x[rows] if batch and text else x, varying, mask))
        if verb in ("log_likelihood", "expected_transitions"):
            return result.sum(axis=0) if batch else result
        return result[live] if batch else result

    return call


def _dynamax_verb(verb, chain, live):
    if verb == "viterbi":
        return dynamax_kernels.hmm_posterior_mode(*chain)
    if verb == "sample_paths":
        keys = jax.random.split(jax.random.key(0), verbs.PATHS)
        return jax.vmap(lambda key: dynamax_kernels.hmm_posterior_sample(key, *chain)[1])(keys).T
    if verb == "lagged stream":
        return dynamax_kernels.hmm_fixed_lag_smoother(*chain, verbs.LAG + 1).smoothed_probs[:, 0]
    if verb in ("log_likelihood", "filter", "stream"):
        found = dynamax_kernels.hmm_filter(*chain)
        return found.marginal_loglik if verb == "log_likelihood" else found.filtered_probs
    found = dynamax_kernels.hmm_smoother(*chain)
    if verb == "smooth":
        return found.smoothed_probs
    return found.trans_probs.sum(axis=0) if chain[1].ndim == 3 else found.trans_probs


PEERS = deeptime, dynamax, hmmlearn
