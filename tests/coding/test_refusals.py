import pickle
import re

import numpy as np
import pytest

import forback as fb
from forback.coding import (
    ConvolutionalCode,
    TurboCode,
    awgn_llrs,
    depuncture,
    puncture,
    qpp_interleaver,
)

CODE, TURBO = ConvolutionalCode([7, 5]), TurboCode.lte(40)
REFUSALS = {
    "feedforward must list a polynomial": lambda: ConvolutionalCode(7),
    "such as [7, 5]; got []": lambda: ConvolutionalCode([]),
    "feedforward[1] is 0": lambda: ConvolutionalCode([7, 0]),
    "feedforward[0] is -7": lambda: ConvolutionalCode([-7, 5]),
    "feedforward[1] is 5.5": lambda: ConvolutionalCode([7, 5.5]),
    "use ConvolutionalCode.from_octal": lambda: ConvolutionalCode(["133", "171"]),
    "feedforward[0] has degree 100": lambda: ConvolutionalCode([2**100, 5]),
    "one data bit a step": lambda: ConvolutionalCode([[7, 5], [3, 1]]),
    "feedback is D + D^2, but must have the term 1": lambda: ConvolutionalCode([7, 5], 6),
    "feedback is 0": lambda: ConvolutionalCode([7, 5], 0),
    "terminated must be True or False": lambda: ConvolutionalCode([7], terminated="tail-biting"),
    "feedforward[1] is '19'": lambda: ConvolutionalCode.from_octal(["13", "19"]),
    "bits[1, 0] is -1": lambda: CODE.encode([[0, 1], [-1, 1]]),
    "bits[1] is nan": lambda: CODE.encode([0, None]),
    "bits has shape (0,)": lambda: CODE.encode([]),
    "bits must be real numbers": lambda: CODE.encode("0101"),
    "in frames of equal length": lambda: CODE.bcjr([[1] * 6, [1] * 8]),
    "they are complex128": lambda: CODE.bcjr([1j] * 6),
    "looks like bits": lambda: CODE.bcjr(np.ones(6, np.uint8)),
    "only the integers 0 and 1": lambda: CODE.bcjr(CODE.encode([1, 0, 1])),
    "pass them as floats": lambda: TURBO.decode(TURBO.encode([1] * 40)),
    "their sum passes 1e308": lambda: CODE.bcjr([1.7e308, -1.7e308] * 3),
    "frames of 7 values": lambda: CODE.bcjr(np.ones(7)),
    "2 * (N + 2)": lambda: CODE.bcjr(np.ones(4)),
    "llrs.ravel()": lambda: CODE.bcjr(np.ones((6, 2))),
    "none for the tail": lambda: CODE.bcjr(np.ones(8), np.ones(4)),
    "max_log must be True or False": lambda: CODE.bcjr(np.ones(8), max_log="no"),
    "code must be a ConvolutionalCode": lambda: TurboCode([7, 5], [0]),
    "the data as its first output": lambda: TurboCode(CODE, [0]),
    "and then only parities": lambda: TurboCode(ConvolutionalCode([7, 5, 7], 7), [0]),
    "interleaver is 40": lambda: TurboCode(TURBO.code, 40),
    "interleaver[2] is 3": lambda: TurboCode(TURBO.code, [1, 2, 3]),
    "interleaver[1] is 1": lambda: TurboCode(TURBO.code, [0, 1, 1]),
    "interleaver[0] is 0.5": lambda: TurboCode(TURBO.code, [0.5, 1]),
    "pad the data to 1,008": lambda: TurboCode.lte(1000),
    "split the data": lambda: TurboCode.lte(7000),
    "do not permute 40 places": lambda: qpp_interleaver(40, 2, 10),
    "must have shape (..., 40)": lambda: TURBO.encode([0, 1]),
    "must have shape (..., 132)": lambda: TURBO.decode(np.ones(120)),
    "iterations must be": lambda: TURBO.decode(np.ones(132), iterations=0),
    "scale must be": lambda: TURBO.decode(np.ones(132), scale=0),
    "with some 1": lambda: puncture([0, 1], [0, 0]),
    "what pattern keeps of 8": lambda: depuncture([1, 2, 3], [1, 0], 8),
    "ebn0_db must be": lambda: awgn_llrs([0], np.nan, 0.5),
    "rate must be": lambda: awgn_llrs([0], 1, 2),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_named(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        REFUSALS[message]()


def test_a_batch_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="fewer frames"):
        CODE.bcjr(np.broadcast_to(1.0, (10**9, 2000)))


@pytest.mark.parametrize("max_log", [False, True])
@pytest.mark.parametrize("size", [10, 20_000])
def test_contradictory_infinities_are_located(size, max_log):
    llrs = np.ones((3, CODE.length(size)))
    llrs[1] = np.inf
    llrs[1, size + 1] = -np.inf
    with pytest.raises(fb.ImpossibleSequenceError, match="frame 1 is impossible") as caught:
        CODE.bcjr(llrs, max_log=max_log)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.sequence, error.step) == (1, size // 2)


@pytest.mark.parametrize("max_log", [False, True])
@pytest.mark.parametrize("size", [1, 5000])
@pytest.mark.parametrize("step", [0, -2, -1])
def test_a_contradiction_at_either_end_of_a_frame_is_located(step, size, max_log):
    """Two certain 1s are a branch of the trellis, which only the end rules out in the tail."""
    llrs = np.full((9, size + 2, 2), np.inf)
    llrs[4:, step] = [np.inf, -np.inf] if step == 0 else -np.inf
    llrs[4:, step % (size + 2) + 1 :] = 0
    with pytest.raises(fb.ImpossibleSequenceError) as caught:
        CODE.bcjr(llrs.reshape(9, -1), max_log=max_log)
    assert (caught.value.sequence, caught.value.step) == (4, 0 if step == 0 else size + 1)


def test_a_turbo_contradiction_names_its_frame():
    llrs = np.full((2, 132), np.inf)
    with pytest.raises(fb.ImpossibleSequenceError, match="frame 0 is impossible: by step 39"):
        TURBO.decode(llrs, [0] * 39 + [-np.inf])
    llrs[1, 5] = -np.inf
    with pytest.raises(fb.ImpossibleSequenceError, match="frame 1 is impossible"):
        TURBO.decode(llrs)
