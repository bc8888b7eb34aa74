"""Keep arrays and frames in memory while they are small, and in temporary files once not."""

import io
import math
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

MOST_IN_MEMORY = 512 << 20


def scratch_array(shape: tuple[int, ...], dtype: Any = float) -> NDArray[Any]:
    if math.prod(shape) * np.dtype(dtype).itemsize <= MOST_IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:  # the map outlives it
        return np.memmap(file, dtype, "w+", shape=shape)


class ArraySpool:
    """Rows that arrive in parts of one type and width."""

    def __init__(self) -> None:
        self._parts: list[NDArray[Any]] = []
        self._file: IO[bytes] | None = None
        self.rows = 0

    def add(self, part: NDArray[Any]) -> None:
        self._parts.append(part)
        self.rows, self._like = self.rows + len(part), part[:0].copy()
        if self._file or sum(part.nbytes for part in self._parts) > MOST_IN_MEMORY:
            self._file = self._file or _temporary_file(self)
            self._file.writelines(np.ascontiguousarray(part).data for part in self._parts)
            self._parts.clear()

    def whole(self) -> NDArray[Any]:
        if self._file is None:
            parts, self._parts = self._parts, []
            return np.concatenate(parts)
        with self._file as file:
            file.flush()
            shape = self.rows, *self._like.shape[1:]
            return np.asarray(np.memmap(file, self._like.dtype, "r+", shape=shape))


class FrameSpool:
    def __init__(self) -> None:
        self._parts: list[pl.DataFrame | int] = []
        self._file: IO[bytes] | None = None
        self._size = 0.0

    def add(self, frame: pl.DataFrame) -> None:
        self._size += frame.estimated_size() + 16 * frame.dtypes.count(pl.String()) * len(frame)
        if self._size <= MOST_IN_MEMORY:
            self._parts.append(frame)
        else:
            self._file = self._file or _temporary_file(self)
            self._parts.append(self._file.write(frame.write_ipc(None).getbuffer()))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        if file := self._file:
            file.seek(0)
        for part in self._parts:
            if isinstance(part, int) and file:
                yield pl.read_ipc(io.BytesIO(file.read(part)))
            elif isinstance(part, pl.DataFrame):
                yield part


def _temporary_file(owner: object) -> IO[bytes]:
    weakref.finalize(owner, (file := tempfile.TemporaryFile()).close)  # noqa: SIM115
    return file
