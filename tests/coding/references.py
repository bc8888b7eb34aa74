"""Encoders and decoders that know nothing of forback."""

import itertools

import numpy as np


def coefficients(polynomial):
    return np.array([int(digit) for digit in reversed(f"{polynomial:b}")])


def memory_of(feedforward, feedback):
    return max(*feedforward, feedback).bit_length() - 1


def encode(bits, feedforward, feedback=1, terminated=True):
    """Long division by the feedback, then a product with each output's polynomial."""
    rest, divisor = np.append(bits, [0] * 16), coefficients(feedback)
    quotient = np.zeros(len(bits) + terminated * memory_of(feedforward, feedback), int)
    for i in range(len(bits)):
        quotient[i] = rest[i]
        rest[i : i + len(divisor)] ^= quotient[i] * divisor
    products = [np.convolve(quotient, coefficients(p))[: len(quotient)] for p in feedforward]
    return np.transpose(products).ravel() % 2


def log_weights(bits, llrs):
    """log P(each bit), up to a constant."""
    llrs = np.where(np.isnan(llrs), 0, llrs)
    return np.minimum(np.where(bits, -llrs, llrs), 0)


def enumerate_llrs(llrs, prior, feedforward, feedback=1, terminated=True, max_log=False):
    """Posterior and extrinsic LLRs of the data bits and then the code bits; None if impossible."""
    size, outputs = len(prior), len(feedforward)
    data = np.array(list(itertools.product([0, 1], repeat=size)))
    words = np.c_[data, [encode(bits, feedforward, feedback, terminated) for bits in data]]
    terms = log_weights(words, np.r_[prior, llrs])
    if terms.sum(axis=1).max() == -np.inf:
        return None
    systematic = np.flatnonzero(np.equal(feedforward, feedback))
    total = (np.maximum if max_log else np.logaddexp).reduce

    def llr(place, left_out):
        scores = np.delete(terms, left_out, axis=1).sum(axis=1)
        if_0, if_1 = (total(scores[words[:, place] == bit], initial=-np.inf) for bit in (0, 1))
        return if_0 - if_1

    own = [[i, *size + i * outputs + systematic] for i in range(size)]
    own += [[i] for i in range(size, words.shape[1])]
    return np.array([[llr(i, []), llr(i, its)] for i, its in enumerate(own)]).T


def log_map(llrs, feedforward, feedback=1, terminated=True, max_log=False, prior=None):
    """The textbook's BCJR in logarithms, for the posterior LLRs of (frames, length) LLRs."""
    memory = memory_of(feedforward, feedback)
    states, steps = 1 << memory, llrs.reshape(len(llrs), -1, len(feedforward)).swapaxes(0, 1)
    size, add = len(steps) - terminated * memory, np.maximum if max_log else np.logaddexp
    state, bit = np.divmod(np.arange(2 * states), 2)
    register = 2 * state + (bit ^ np.bitwise_count(2 * state & feedback) % 2)
    following, sent = register % states, np.bitwise_count(register[:, None] & feedforward) % 2
    arriving = following.argsort().reshape(states, 2)
    gamma = log_weights(sent, steps[:, :, None]).sum(axis=-1)
    if prior is not None:
        gamma[:size] += log_weights(bit, prior.T[..., None])

    alpha, beta = np.full((2, len(steps) + 1, len(llrs), states), -np.inf)
    alpha[0, :, 0] = beta[-1, :, : 1 if terminated else states] = 0
    for t, back in enumerate(reversed(range(len(steps)))):
        ahead = add.reduce((alpha[t][:, state] + gamma[t])[:, arriving], axis=-1)
        behind = add.reduce((beta[back + 1][:, following] + gamma[back]).reshape(-1, states, 2), -1)
        alpha[t + 1], beta[back] = (x - x.max(axis=1, keepdims=True) for x in (ahead, behind))
    joint = (alpha[:-1, :, state] + gamma + beta[1:, :, following])[:size]
    return (add.reduce(joint[..., bit == 0], -1) - add.reduce(joint[..., bit == 1], -1)).T
