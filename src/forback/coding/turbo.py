"""Two convolutional codes in parallel, whose decoders take turns."""

from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from forback.coding.convolutional import ConvolutionalCode
from forback.coding.frames import (
    read_bits,
    read_channel_llrs,
    read_prior,
    require_flag,
    require_length,
)
from forback.coding.interleavers import read_permutation
from forback.coding.lte import LTE_CODE, lte_interleaver
from forback.coding.results import ImpossibleFrameError, TurboDecoded
from forback.display import counted
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.parameters import Immutable, require_count


class TurboCode(Immutable):
    """One copy of `code` encodes the data, and another data[interleaver].

    For each data bit a frame has the bit, the first copy's parities and the second's. Then come
    all the outputs of the first copy's tail, and of the second's.
    """

    code: ConvolutionalCode
    interleaver: Integers
    size: int
    """Data bits in a frame."""
    length: int
    """Code bits in a frame."""
    _places: Integers
    """(2, code bits of one copy): where in the frame each lies."""

    def __init__(self, code: ConvolutionalCode, interleaver: ArrayLike) -> None:
        if not isinstance(code, ConvolutionalCode):
            raise ValueError(f"code must be a ConvolutionalCode; got {code!r}")
        repeats_data = code.feedback in code.feedforward[1:]
        if code.outputs < 2 or code.feedforward[0] != code.feedback or repeats_data:
            raise ValueError(
                "code must send the data as its first output, and then only parities: "
                "use ConvolutionalCode([feedback, parity], feedback)"
            )
        order = read_permutation(interleaver)
        size, parities, tail = len(order), code.outputs - 1, code.tail * code.outputs
        body = np.arange(size * (1 + 2 * parities)).reshape(size, -1)
        first, second = body[:, : 1 + parities], np.c_[body[order, 0], body[:, 1 + parities :]]
        tails = body.size + np.arange(2 * tail).reshape(2, tail)
        places = np.hstack([[first.ravel(), second.ravel()], tails])
        length = body.size + tails.size
        self._set(code=code, interleaver=order, size=size, length=length, _places=places)

    @classmethod
    def lte(cls, size: int) -> Self:
        """The code of LTE for one of its 188 block sizes, from 40 to 6,144."""
        return cls(LTE_CODE, lte_interleaver(size))

    @property
    def rate(self) -> float:
        """Data bits for each code bit, with the tails counted."""
        return self.size / self.length

    def encode(self, bits: ArrayLike) -> Integers:
        """(..., size) data bits as (..., length) code bits."""
        data = read_bits(bits)
        require_length(data, self.size, "bits", "as long as the interleaver")
        size = 24 * self.length * (data.size // self.size)
        require_memory(size, "encoding these frames", "encode fewer at a time")
        out = np.empty((*data.shape[:-1], self.length), np.int64)
        out[..., self._places[0]] = self.code.encode(data)
        out[..., self._places[1]] = self.code.encode(data.take(self.interleaver, axis=-1))
        return out

    def decode(
        self,
        llrs: ArrayLike,
        prior: ArrayLike | None = None,
        *,
        iterations: int = 6,
        max_log: bool = False,
        scale: float = 1.0,
        early_stop: bool = False,
    ) -> TurboDecoded:
        """Estimate the LLR of each of the (..., size) data bits, by two BCJR passes an iteration.

        Each decoder's extrinsic LLRs, times `scale`, are the other's prior. With `early_stop` a
        frame ends once both decide every bit alike. The rest is as for `ConvolutionalCode.bcjr`.
        """
        iterations = require_count(iterations, "iterations")
        max_log, early_stop = (
            require_flag(max_log, "max_log"),
            require_flag(early_stop, "early_stop"),
        )
        if not (isinstance(scale, Real) and 0 < scale <= 1):
            raise ValueError(f"scale must be above 0 and at most 1, such as 0.75; got {scale!r}")
        given, scale = read_channel_llrs(llrs), float(scale)
        require_length(given, self.length, "llrs", "with 0 for a punctured bit")
        require_memory(8 * given.nbytes, "decoding these frames", "decode fewer at a time")
        shape, frames = (*given.shape[:-1], self.size), given.reshape(-1, self.length)

        own = _known(frames.take(self._places[0, self._systematic], axis=1))
        if prior is not None:
            own = _combined(own, _known(read_prior(prior, shape)).reshape(own.shape))
        extrinsic, taken = self._iterate(frames, own, iterations, max_log, scale, early_stop)
        posterior = own + extrinsic
        return TurboDecoded(
            posterior.reshape(shape), extrinsic.reshape(shape), taken.reshape(shape[:-1])
        )

    @property
    def _systematic(self) -> slice:
        """Where the data lies among the code bits of one copy."""
        return slice(0, self.size * self.code.outputs, self.code.outputs)

    def _iterate(
        self,
        frames: Floats,
        own: Floats,
        iterations: int,
        max_log: bool,
        scale: float,
        early_stop: bool,
    ) -> tuple[Floats, Integers]:
        """What both parities say of each bit beyond its `own` LLR, and each frame's iterations."""
        first, second = (frames.take(places, axis=1) for places in self._places)
        inverse, active = self.interleaver.argsort(), np.arange(len(frames))
        extrinsic, taken = np.empty_like(own), np.empty_like(active)

        def take_turn(llrs: Floats, of_data: Floats) -> Floats:
            llrs[:, self._systematic] = of_data
            try:
                return self.code.bcjr(llrs[:, None], max_log=max_log).extrinsic[:, 0]
            except ImpossibleFrameError as error:
                raise ImpossibleFrameError(active.item(error.sequence), error.step) from None

        for_first = own
        for iteration in range(1, iterations + 1):
            by_first = take_turn(first, for_first)
            passed = scale * by_first
            by_second = take_turn(second, (own + passed).take(self.interleaver, axis=1))
            by_second = by_second.take(inverse, axis=1)
            if early_stop or iteration == iterations:
                extrinsic[active], taken[active] = passed + by_second, iteration
            if early_stop:
                # A zero decides nothing, so it never counts as agreement.
                votes = np.sign(for_first + by_first) * np.sign(own + passed + by_second)
                differs = (votes <= 0).any(axis=1)
                first, second, own = first[differs], second[differs], own[differs]
                active, by_second = active[differs], by_second[differs]
                if not len(active):
                    break
            for_first = own + scale * by_second
        return extrinsic, taken

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TurboCode):
            return False
        return self.code == other.code and np.array_equal(self.interleaver, other.interleaver)

    def __hash__(self) -> int:
        return hash((self.code, self.size))

    def __repr__(self) -> str:
        extent = f"{counted(self.size, 'data bit')} in {self.length:,}"
        return f"TurboCode: {extent}, from two copies of\n{self.code}"


def _known(llrs: Floats) -> Floats:
    return np.where(np.isnan(llrs), 0.0, llrs)


def _combined(systematic: Floats, prior: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        total = systematic + prior
    if len(clashes := np.argwhere(np.isnan(total))):
        raise ImpossibleFrameError(*clashes[0].tolist())
    return total
