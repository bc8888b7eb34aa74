"""Raise a code's rate by leaving bits out. A pattern repeats along the frame, with 1 for "send"."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.coding.frames import read_bits, read_channel_llrs, require_length
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.parameters import require_count


def puncture(bits: ArrayLike, pattern: ArrayLike) -> Integers:
    """The code bits that are sent. A pattern of several rows has one for each output."""
    code_bits = read_bits(bits)
    return code_bits.compress(_sent(pattern, code_bits.shape[-1]), axis=-1)


def depuncture(llrs: ArrayLike, pattern: ArrayLike, length: int) -> Floats:
    """(..., length): the LLRs of the bits that were sent, and zeros for the rest."""
    given, length = read_channel_llrs(llrs), require_count(length, "length")
    size = 8 * length * max(given.size // given.shape[-1], 1)
    require_memory(size, "the whole frames", "check length, or pass fewer frames at a time")
    sent = _sent(pattern, length)
    require_length(given, int(sent.sum()), "llrs", f"which is what pattern keeps of {length:,}")
    whole = np.zeros((*given.shape[:-1], length))
    whole[..., sent] = given
    return whole


def _sent(pattern: ArrayLike, length: int) -> NDArray[np.bool_]:
    period = read_bits(pattern, "pattern")
    if period.ndim > 2 or not period.any():
        raise ValueError("pattern must be a row of 0 and 1, or a row for each output, with some 1")
    return np.tile(period.T.ravel() == 1, -(-length // period.size))[:length]
