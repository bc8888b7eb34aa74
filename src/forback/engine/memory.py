"""Reusable scratch space, and the refusal of results that cannot fit."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64
_LARGEST_KEPT = 128 << 20
_ALWAYS_FITS = 64 << 20
_idle: list["Scratch"] = []


class Scratch:
    """Aligned arrays that live until the `with` block ends.

    Buffers are reused, because the page faults of fresh memory cost as much as a sweep.
    """

    def __init__(self, size: int) -> None:
        self._buffer = _aligned_bytes(size)
        self._used = 0

    @staticmethod
    def borrow() -> "Scratch":
        try:
            return _idle.pop()
        except IndexError:
            return Scratch(0)

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        offset, size = self._used, math.prod(shape) * dtype.itemsize
        self._used += size + -size % _CACHE_LINE
        if self._used > len(self._buffer):
            return np.ndarray(shape, dtype, _aligned_bytes(size))
        return np.ndarray(shape, dtype, self._buffer, offset)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        needed, self._used = self._used, 0
        outgrown = len(self._buffer) < needed <= _LARGEST_KEPT
        _idle.append(Scratch(needed + needed // 4) if outgrown else self)


def _aligned_bytes(size: int) -> NDArray[np.uint8]:
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % _CACHE_LINE :][:size]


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
