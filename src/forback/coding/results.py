"""What decoding returns, or raises."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forback.display import Block, Displayed, Table, counted
from forback.engine.arithmetic import Floats, Integers
from forback.errors import ImpossibleSequenceError


@dataclass(repr=False, eq=False)
class Decoded(Displayed):
    """LLRs, log P(0) / P(1), with a frame along the last axis. As an array it is `posterior`."""

    posterior: Floats
    """Given every LLR of the frame."""
    extrinsic: Floats
    """Given all but the bit's own: for a data bit, its prior and its systematic outputs."""
    coded: "Decoded | None" = field(default=None, kw_only=True)
    """The same for the code bits, if they were asked for."""

    @cached_property
    def bits(self) -> Integers:
        """The likelier value of each bit, or 0 for a tie."""
        return (self.posterior < 0).astype(np.int64)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.posterior, dtype, copy=copy)

    def _blocks(self) -> list[Block]:
        size = self.posterior.shape[-1]
        frames = self.posterior.size // size
        heading = f"{type(self).__name__}: {counted(frames, 'frame')} of {counted(size, 'bit')}"
        if not frames:
            return [heading]
        first = (0,) * (self.posterior.ndim - 1)
        values = np.c_[self.posterior[first] < 0, self.posterior[first], self.extrinsic[first]]
        columns, title = ["bit", "posterior", "extrinsic"], "The first frame" * (frames > 1)
        return [heading, Table(range(size), columns, values, title=title)]


@dataclass(repr=False, eq=False)
class TurboDecoded(Decoded):
    """Its LLRs are estimates, as the two decoders' opinions are not independent."""

    iterations: Integers
    """How many each frame took."""


class ImpossibleFrameError(ImpossibleSequenceError):
    """No codeword agrees with a frame's infinite LLRs. `sequence` counts the frames in C order."""

    def __str__(self) -> str:
        return (
            f"frame {self.sequence} is impossible: by step {self.step}, no codeword agrees with "
            "all its infinite LLRs. Check their signs (+inf means 0), or make them finite. "
            "Finite ones count as infinite where their sum passes 1e308"
        )
