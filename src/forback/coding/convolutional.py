"""Convolutional codes that take one data bit a step."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from forback.coding.bcjr import Decoder
from forback.coding.frames import read_bits, read_channel_llrs, read_prior, require_flag
from forback.coding.polynomials import mirrored, read_list, read_octal, read_polynomial, written
from forback.coding.results import Decoded
from forback.coding.trellis import tapped
from forback.display import counted
from forback.engine.arithmetic import Floats, Integers
from forback.engine.compiling import kernel
from forback.engine.memory import require_memory
from forback.parameters import Immutable, require_count

_decoder = functools.lru_cache(16)(Decoder)


class ConvolutionalCode(Immutable):
    """The code whose output j is the data times feedforward[j] / feedback.

    Bit i of a polynomial is the coefficient of D^i. An output whose polynomial equals `feedback`
    is *systematic*: it is the data itself. The register starts at zero, and if the code is
    `terminated`, a tail of `memory` more steps returns it there.
    """

    feedforward: tuple[int, ...]
    feedback: int
    """1 for a feed-forward code."""
    terminated: bool
    memory: int
    """The highest degree. The trellis has 2**memory states."""

    def __init__(
        self, feedforward: ArrayLike, feedback: int | None = None, *, terminated: bool = True
    ) -> None:
        listed = enumerate(read_list(feedforward, "feedforward"))
        outputs = tuple(read_polynomial(value, f"feedforward[{j}]") for j, value in listed)
        divisor = 1 if feedback is None else read_polynomial(feedback, "feedback")
        if divisor % 2 == 0:
            raise ValueError(
                f"feedback is {written(divisor)}, but must have the term 1, so it must be odd. "
                "Bit i is the coefficient of D^i; check that the bits are not reversed"
            )
        self._set(
            feedforward=outputs,
            feedback=divisor,
            terminated=require_flag(terminated, "terminated"),
            memory=max(*outputs, divisor).bit_length() - 1,
        )

    @classmethod
    def from_octal(
        cls, feedforward: Sequence[str], feedback: str | None = None, *, terminated: bool = True
    ) -> Self:
        """From octal text whose *highest* bit is the coefficient of 1, as tables often have it.

        The longest polynomial sets the place of that bit.
        """
        listed = enumerate(read_list(feedforward, "feedforward"))
        outputs = [read_octal(text, f"feedforward[{j}]") for j, text in listed]
        divisor = 0 if feedback is None else read_octal(feedback, "feedback")
        length = max(*outputs, divisor).bit_length()
        return cls(
            [mirrored(output, length) for output in outputs],
            None if feedback is None else mirrored(divisor, length),
            terminated=terminated,
        )

    @property
    def outputs(self) -> int:
        """Code bits a step."""
        return len(self.feedforward)

    @property
    def tail(self) -> int:
        """Steps after the data."""
        return self.memory if self.terminated else 0

    def length(self, size: int) -> int:
        """The code bits in a frame of `size` data bits."""
        return (require_count(size, "size") + self.tail) * self.outputs

    def encode(self, bits: ArrayLike) -> Integers:
        """(..., N) data bits as (..., (N + tail) * outputs) code bits, step after step."""
        data = read_bits(bits)
        frames, length = data.reshape(-1, data.shape[-1]), self.length(data.shape[-1])
        require_memory(8 * len(frames) * length, "the code bits", "encode fewer frames at a time")
        out = np.empty((len(frames), length // self.outputs, self.outputs), np.int64)
        _encode(frames, tapped([*self.feedforward, self.feedback], self.memory), out)
        return out.reshape(*data.shape[:-1], length)

    def bcjr(
        self,
        llrs: ArrayLike,
        prior: ArrayLike | None = None,
        *,
        max_log: bool = False,
        coded: bool = False,
    ) -> Decoded:
        """log P(bit = 0 | all LLRs) / P(bit = 1 | all LLRs) for each of the (..., N) data bits.

        `llrs` are laid out as `encode` lays out its bits, and `prior` has one for each data bit.
        Zero or NaN says nothing of a bit, and an infinity makes it certain. `max_log` compares the
        best two codewords instead of summing over all. `coded` asks about the code bits too.
        It takes O(N 2**memory) time for a frame.
        """
        max_log, coded = require_flag(max_log, "max_log"), require_flag(coded, "coded")
        given = read_channel_llrs(llrs)
        batch, size = given.shape[:-1], self._size_of(given)
        steps, columns = given.reshape(-1, size + self.tail, self.outputs), self.feedforward
        if prior is not None:  # it is one more LLR of the data bit
            steps, columns = np.pad(steps, [(0, 0), (0, 0), (0, 1)]), (*columns, self.feedback)
            steps[:, :size, -1] = read_prior(prior, (*batch, size)).reshape(-1, size)
        decoder = _decoder(columns, self.feedback, self.memory, self.terminated)
        found = decoder.decode(steps, 1 + coded * self.outputs, max_log)
        posterior, extrinsic = found[:, 0, :, :size].reshape(2, *batch, size)
        if not coded:
            return Decoded(posterior, extrinsic)
        by_step = np.moveaxis(found[:, 1:], 1, -1).reshape(2, *given.shape)
        return Decoded(posterior, extrinsic, coded=Decoded(by_step[0], by_step[1]))

    def _size_of(self, llrs: Floats) -> int:
        """The data bits in each frame."""
        length, outputs = llrs.shape[-1], self.outputs
        if llrs.ndim == 2 and length == outputs and len(llrs) > 1:
            raise ValueError(
                f"llrs has shape {llrs.shape}, which could be one frame with a row for each step, "
                f"or {len(llrs):,} frames of one step. For the first pass llrs.ravel(), and for "
                "the second llrs[:, None]"
            )
        if length % outputs or length < self.length(1):
            raise ValueError(
                f"llrs has frames of {counted(length, 'value')}, but N data bits give "
                f"{outputs} * (N + {self.tail}), with N from 1 up. Put each frame along the last "
                "axis, with 0 for a punctured bit, and check `terminated`"
            )
        return length // outputs - self.tail

    def _key(self) -> tuple[Any, ...]:
        return self.feedforward, self.feedback, self.terminated

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConvolutionalCode) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        ending = "terminated" if self.terminated else "not terminated"
        states = counted(1 << self.memory, "state")
        lines = [f"ConvolutionalCode: rate 1/{self.outputs}, {states}, {ending}"]
        lines += [f"output {j}  {written(p)}" for j, p in enumerate(self.feedforward)]
        return "\n".join(lines + [f"feedback  {written(self.feedback)}"] * (self.feedback > 1))


@kernel
def _encode(bits: Integers, taps: Integers, out: Integers) -> None:
    """`taps` has a column for each output, then one for the feedback."""
    for frame in range(len(bits)):
        branch = 0
        for step in range(out.shape[1]):
            branch = (branch << 1) & (len(taps) - 1)
            if step < bits.shape[1]:  # the tail shifts zeros in
                branch |= bits[frame, step] ^ taps[branch, -1]
            for output in range(out.shape[2]):
                out[frame, step, output] = taps[branch, output]
