"""Convolutional and turbo codes, decoded by BCJR. An LLR is log P(0) / P(1)."""

from forback.coding.channel import awgn_llrs
from forback.coding.convolutional import ConvolutionalCode
from forback.coding.interleavers import qpp_interleaver
from forback.coding.puncturing import depuncture, puncture
from forback.coding.results import Decoded, ImpossibleFrameError, TurboDecoded
from forback.coding.turbo import TurboCode

__all__ = [
    "ConvolutionalCode",
    "Decoded",
    "ImpossibleFrameError",
    "TurboCode",
    "TurboDecoded",
    "awgn_llrs",
    "depuncture",
    "puncture",
    "qpp_interleaver",
]
