"""Permutations of a frame. Place i of an interleaved frame holds bit interleaver[i]."""

import numpy as np
from numpy.typing import ArrayLike

from forback.coding.frames import read_frames
from forback.engine.arithmetic import Integers
from forback.engine.memory import require_memory
from forback.parameters import require, require_count, require_shape


def qpp_interleaver(size: int, f1: int, f2: int) -> Integers:
    """(size,): the quadratic permutation polynomial, (f1 i + f2 i^2) mod size."""
    size = require_count(size, "size")
    f1, f2 = require_count(f1, "f1", 0), require_count(f2, "f2", 0)
    require_memory(32 * size, "the interleaver", "use shorter frames")
    places = np.arange(size)
    order = (f1 % size + f2 % size * places) % size * places % size
    if not np.bincount(order, minlength=size).all():
        raise ValueError(
            f"f1={f1} and f2={f2} do not permute {size:,} places. It is enough that f1 shares no "
            "factor with the size, and that every prime factor of the size divides f2"
        )
    return order


def read_permutation(value: ArrayLike) -> Integers:
    if np.isscalar(value):
        raise ValueError(
            f"interleaver is {value!r}, but must be a permutation, such as "
            "np.random.default_rng(0).permutation(size)"
        )
    array = read_frames(value, "interleaver")
    require_shape(array.ndim == 1, array, "interleaver", "(size,)")
    rule = f"it must hold each whole number from 0 to {len(array) - 1} once"
    require(np.isin(array, np.arange(len(array))), array, "interleaver", rule)
    order = array.astype(np.int64)
    require(np.bincount(order)[order] == 1, array, "interleaver", rule)
    return order
