"""Reusable scratch space, and the refusal of results that cannot fit."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64
_LARGEST_KEPT = 128 << 20
_MOST_REMEMBERED = 1024
_ALWAYS_FITS = 64 << 20
_idle: list["Scratch"] = []


class Scratch:
    """Aligned arrays that live until `give_back`.

    Buffers are reused, because the page faults of fresh memory cost as much as a sweep. So are
    the arrays within them, because making one costs as much as dozens of steps.
    """

    def __init__(self, size: int) -> None:
        self._buffer = aligned_empty((size,), np.dtype(np.uint8))
        self._used = 0
        self._arrays: dict[Any, tuple[NDArray[Any], int]] = {}

    @staticmethod
    def borrow() -> "Scratch":
        try:
            return _idle.pop()
        except IndexError:
            return Scratch(0)

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        key = self._used, shape, dtype
        if (known := self._arrays.get(key)) is None:
            size = math.prod(shape) * dtype.itemsize
            offset, self._used = self._used, self._used + size + -size % _CACHE_LINE
            if self._used > len(self._buffer):
                return aligned_empty(shape, dtype)
            if len(self._arrays) > _MOST_REMEMBERED:
                self._arrays.clear()
            known = self._arrays[key] = np.ndarray(shape, dtype, self._buffer, offset), self._used
        array, self._used = known
        return array

    def give_back(self) -> None:
        needed, self._used = self._used, 0
        outgrown = len(self._buffer) < needed <= _LARGEST_KEPT
        _idle.append(Scratch(needed + needed // 4) if outgrown else self)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Vector loads that straddle two cache lines take twice as long."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def require_memory(size: int, what: str, cure: str) -> None:
    """Raise `MemoryError` now, rather than be killed once `size` bytes are half written."""
    if size > _ALWAYS_FITS and size > (limit := _memory_limit()):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, but this machine has {limit / 1e9:,.1f} GB; "
            f"{cure}"
        )


def _memory_limit() -> float:
    limits = [math.inf]  # Windows has neither source, but refuses such an allocation itself
    with contextlib.suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
