"""Users' bits and LLRs as checked arrays. The last axis is a frame, and any others a batch."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.parameters import require, require_shape


def read_frames(value: ArrayLike, argument: str) -> NDArray[Any]:
    """Real numbers in their own type, with NaN for None and for masked entries."""
    try:
        array = np.asanyarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"they are {array.dtype}")
        require_memory(8 * array.size, argument, "pass fewer frames at a time")
        if array.dtype == object or np.ma.is_masked(array):
            array = np.ma.filled(array.astype(float), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{argument} must be real numbers, in frames of equal length ({error})"
        ) from None
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(
            f"{argument} has shape {array.shape}, but must be a frame of one or more values, "
            "or a batch with a frame in each row"
        )
    return np.asarray(array)


def read_bits(value: ArrayLike, argument: str = "bits") -> Integers:
    array = read_frames(value, argument)
    require((array == 0) | (array == 1), array, argument, "every entry must be 0 or 1")
    return np.ascontiguousarray(array, np.int64)


def read_channel_llrs(value: ArrayLike) -> Floats:
    array = read_frames(value, "llrs")
    if array.dtype.kind == "i" and array.size and (array.min(), array.max()) == (0, 1):
        raise ValueError(
            "llrs holds only the integers 0 and 1, so it looks like bits. Pass LLRs, "
            "log P(0) / P(1), such as 4 * (1 - 2.0 * bits); if these are LLRs, pass them as floats"
        )
    return _as_llrs(array, "llrs")


def _as_llrs(array: NDArray[Any], argument: str) -> Floats:
    if array.dtype.kind in "bu":
        raise ValueError(
            f"{argument} has the type {array.dtype}, which cannot be negative, so it looks like "
            "bits. Pass LLRs, log P(0) / P(1), such as 4 * (1 - 2.0 * bits)"
        )
    return np.ascontiguousarray(array, float)


def read_prior(value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """An LLR for each data bit. One frame of them may serve a whole batch."""
    prior = _as_llrs(read_frames(value, "prior"), "prior")
    if prior.shape not in (shape, shape[-1:]):
        raise ValueError(
            f"prior has shape {prior.shape}, but must have shape {shape}: "
            "an LLR for each data bit, and none for the tail"
        )
    return np.broadcast_to(prior, shape)


def require_flag(value: Any, argument: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{argument} must be True or False; got {value!r}")
    return bool(value)


def require_length(frames: NDArray[Any], length: int, argument: str, note: str) -> None:
    require_shape(frames.shape[-1] == length, frames, argument, f"(..., {length}), {note}")
