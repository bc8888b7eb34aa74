"""A simulated channel, for measuring error rates."""

import math
from numbers import Real

from numpy.typing import ArrayLike

from forback.coding.frames import read_bits
from forback.engine.arithmetic import Floats
from forback.parameters import Seed, generator


def awgn_llrs(bits: ArrayLike, ebn0_db: float, rate: float, *, seed: Seed = None) -> Floats:
    """The LLRs of code bits that were sent as +1 for 0 and -1 for 1, through Gaussian noise.

    Its variance is 1 / (2 rate Eb/N0), where `rate` is the data bits for each bit that is sent.
    """
    if not (isinstance(ebn0_db, Real) and abs(ebn0_db) <= 300):
        raise ValueError(f"ebn0_db must be one number of decibels, within 300; got {ebn0_db!r}")
    if not (isinstance(rate, Real) and 0 < rate <= 1):
        raise ValueError(f"rate must be above 0 and at most 1, such as 1 / 2; got {rate!r}")
    sent, mean = read_bits(bits), 4 * rate * 10 ** (ebn0_db / 10)
    return generator(seed).normal(mean * (1 - 2 * sent), math.sqrt(2 * mean))
