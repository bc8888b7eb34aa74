"""Each library's quickest way to each verb.

A contender takes a workload and a verb, and returns a call to time and a function that turns the
call's result into a plain answer: (T, K) probabilities, a log-likelihood or a path.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from deeptime.markov.hmm._hmm_bindings import util as deeptime_kernels
from dynamax.hidden_markov_model import inference as dynamax_kernels
from hmmlearn import base, hmm

import forback as fb

jax.config.update("jax_enable_x64", True)


def forback(work, verb):
    lengths = work.lengths if len(work.lengths) > 1 else None
    call = functools.partial(getattr(work.model, verb), work.x, lengths=lengths)
    field = {"smooth": "probs", "viterbi": "states"}.get(verb)
    return call, lambda result: getattr(result, field) if field else result


class _GivenLogs(base.BaseHMM):
    def _compute_log_likelihood(self, x):
        return x


def hmmlearn(work, verb, implementation="scaling"):
    model, family = work.model, work.model.emissions
    kinds = {fb.Categorical: hmm.CategoricalHMM, fb.Gaussian: hmm.GaussianHMM}
    peer = kinds.get(type(family), _GivenLogs)(len(model.states), implementation=implementation)
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    if isinstance(family, fb.Categorical):
        peer.emissionprob_ = family.probs
    elif isinstance(family, fb.Gaussian):
        peer.means_, peer.covars_ = family.means[:, None], family.variances[:, None]
    method = {"smooth": peer.predict_proba, "log_likelihood": peer.score, "viterbi": peer.predict}
    x = work.x.reshape(len(work.x), -1)
    return lambda: method[verb](x, work.lengths), lambda result: result


def hmmlearn_log(work, verb):
    return hmmlearn(work, verb, "log")


def deeptime(work, verb):
    """Its compiled kernels, called directly: its classes add work and offer no smoothing."""
    start, moves = work.model.start.copy(), work.model.transitions.copy()
    family, stops = work.model.emissions, work.lengths.cumsum()
    spans = [slice(stop - length, stop) for stop, length in zip(stops, work.lengths, strict=True)]
    by_symbol = family.probs.T.copy() if isinstance(family, fb.Categorical) else None

    def call():
        probs = (
            np.exp(_logs(np, family, work.x)) if by_symbol is None else by_symbol.take(work.x, 0)
        )
        if verb == "viterbi":
            return np.concatenate([deeptime_kernels.viterbi(moves, probs[s], start) for s in spans])
        alpha = np.empty_like(probs)
        total = sum(deeptime_kernels.forward(moves, probs[s], start, alpha[s]) for s in spans)
        if verb == "log_likelihood":
            return total
        beta = np.empty_like(probs)
        for span in spans:
            deeptime_kernels.backward(moves, probs[span], beta[span])
        deeptime_kernels.state_probabilities(alpha, beta, probs)
        return probs

    return call, lambda result: result


def dynamax(work, verb):
    """Jitted, with the data already on the device. A batch is padded and mapped."""
    live = np.arange(work.lengths.max()) < work.lengths[:, None]
    padded = np.zeros((*live.shape, *work.x.shape[1:]), work.x.dtype)
    padded[live] = work.x

    def one(start, moves, x, live):
        logs = _logs(jnp, work.model.emissions, x)
        logs = logs if live is None else jnp.where(live[:, None], logs, 0)
        if verb == "smooth":
            return dynamax_kernels.hmm_smoother(start, moves, logs).smoothed_probs
        if verb == "viterbi":
            return dynamax_kernels.hmm_posterior_mode(start, moves, logs)
        return dynamax_kernels.hmm_filter(start, moves, logs).marginal_loglik

    batch = len(work.lengths) > 1
    compiled = jax.jit(jax.vmap(one, (None, None, 0, 0)) if batch else one)
    data = (padded, live) if batch else (padded[0], None)
    arguments = jax.device_put((work.model.start, work.model.transitions, *data))

    def answer(result):
        result = np.asarray(result)
        if verb == "log_likelihood":
            return result.sum()
        if verb == "viterbi" and batch:  # padding pulls on a path's end, so check the unpadded
            result = np.where(live[:, -1:], result, -1)
        return result[live] if batch else result

    return lambda: compiled(*arguments).block_until_ready(), answer


def _logs(library, family, x):
    if family is None:
        return x
    if isinstance(family, fb.Categorical):
        return library.asarray(np.log(family.probs.T))[x]
    heights = -0.5 * np.log(2 * np.pi * family.variances)
    return heights + (x[:, None] - family.means) ** 2 * (-0.5 / family.variances)
