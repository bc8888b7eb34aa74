import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import forback as fb
from forback.coding import ConvolutionalCode, ImpossibleFrameError, awgn_llrs, depuncture, puncture
from forback.engine.solving import Solver
from tests.coding import references

PLAIN = ConvolutionalCode([0b1011, 0b1111])
RECURSIVE = ConvolutionalCode([0b11001, 0b11011], feedback=0b11001)
ACCUMULATOR = ConvolutionalCode([0b11, 0b01], feedback=0b11, terminated=False)
LARGE = ConvolutionalCode.from_octal(["133", "171", "165"])


def described(code):
    return code.feedforward, code.feedback, code.terminated


def transmit(code, shape, ebn0_db, seed=0):
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=shape)
    return bits, awgn_llrs(code.encode(bits), ebn0_db, shape[-1] / code.length(shape[-1]), seed=rng)


@st.composite
def codes(draw):
    feedback = draw(st.just(1) | st.integers(0, 15).map(lambda x: 2 * x + 1))
    outputs = draw(st.lists(st.integers(1, 31) | st.just(feedback), min_size=1, max_size=4))
    return ConvolutionalCode(outputs, feedback, terminated=draw(st.booleans()))


def test_the_worked_example_of_abrantes():
    received = np.array([-0.3, -0.1, 0.5, -0.2, -0.8, -0.5, 0.5, -0.3, -0.1, 0.7, -1.5, 0.4])
    decoded = ConvolutionalCode([7, 5]).bcjr(5 * received)
    assert_allclose(decoded, [-1.78, -0.24, 1.97, -5.52], atol=0.05)
    assert_array_equal(decoded.bits, [1, 1, 0, 1])


def test_bit_i_is_the_coefficient_of_a_delay_of_i():
    assert_array_equal(ConvolutionalCode([0b1011, 0b10]).encode([1]), [1, 0, 1, 1, 0, 0, 1, 0])


def test_octal_text_has_the_newest_bit_first():
    assert ConvolutionalCode.from_octal(["23", "33"], "23") == RECURSIVE
    assert ConvolutionalCode.from_octal(["13", "3"]).feedforward == (0b1101, 0b1100)


@given(codes(), st.lists(st.integers(0, 1), min_size=1, max_size=40))
def test_encoding_is_polynomial_arithmetic(code, bits):
    assert_array_equal(code.encode(bits), references.encode(bits, *described(code)))


@settings(max_examples=250)
@given(
    codes(),
    st.integers(1, 6),
    st.sampled_from([0.1, 3, 60, 3000]),
    st.sampled_from([0, 0.1, 0.5]),
    st.tuples(st.booleans(), st.booleans(), st.sampled_from([1, 11])),
    st.integers(0, 2**32),
)
def test_bcjr_equals_enumeration(code, size, strength, special, options, seed):
    rng, (max_log, has_prior, frames) = np.random.default_rng(seed), options
    values = rng.normal(0, strength, size + code.length(size))
    odd = rng.random(len(values)) < special
    values[odd] = rng.choice([0, np.nan, np.inf, -np.inf], odd.sum())
    prior, llrs = values[:size] if has_prior else np.zeros(size), values[size:]
    expected = references.enumerate_llrs(llrs, prior, *described(code), max_log)
    batch = rng.normal(0, 3, (frames, 1, len(llrs)))
    batch[-1] = llrs
    priors = np.zeros((frames, 1, size))
    priors[-1] = prior
    arguments = batch, priors if has_prior else None
    if expected is None:
        with pytest.raises(ImpossibleFrameError) as caught:
            code.bcjr(*arguments, max_log=max_log)
        assert caught.value.sequence == frames - 1
        return
    decoded = code.bcjr(*arguments, max_log=max_log, coded=True)
    parts = [np.array([x.posterior, x.extrinsic])[:, -1, 0] for x in (decoded, decoded.coded)]
    assert_allclose(np.hstack(parts), expected, rtol=1e-11, atol=1e-10)
    assert_array_equal(code.bcjr(*arguments, max_log=max_log).extrinsic, decoded.extrinsic)


@pytest.mark.parametrize("max_log", [False, True])
@pytest.mark.parametrize("ebn0_db", [1, 14, 30])
@pytest.mark.parametrize(
    ("code", "shape"), [(PLAIN, (1, 6000)), (RECURSIVE, (19, 300)), (LARGE, (2, 2500))]
)
def test_long_frames_equal_the_textbook_recursion(code, shape, ebn0_db, max_log):
    _, llrs = transmit(code, shape, ebn0_db)
    expected = references.log_map(llrs, *described(code), max_log)
    assert ebn0_db < 30 or np.abs(expected).min() > 1000
    assert_allclose(code.bcjr(llrs, max_log=max_log), expected, rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize("max_log", [False, True])
@pytest.mark.parametrize("code", [ACCUMULATOR, ConvolutionalCode([7, 5], 7), RECURSIVE])
def test_a_long_frame_that_never_forgets_its_state(code, max_log):
    """With certain data and no parity, a recursive register's state is handed on for ever."""
    bits, llrs = transmit(code, (1, 10_000), 0)
    llrs[:, 1::2] = np.nan
    prior = np.inf * (1 - 2 * bits)
    prior[:, ::3000] = 0
    expected = references.log_map(llrs, *described(code), max_log, prior)
    assert_allclose(code.bcjr(llrs, prior, max_log=max_log), expected, rtol=1e-11, atol=1e-10)


def test_a_strong_llr_survives_the_seam_after_it():
    """Output 1 repeats output 0 a step later, so each is all that the other knows."""
    code, llrs = ConvolutionalCode([0b01, 0b10]), np.random.default_rng(0).normal(size=(60_001, 2))
    solver = mock.patch.object(Solver, "run", autospec=True, side_effect=Solver.run)
    with solver as run:
        code.bcjr(llrs.ravel())
    seams = run.call_args.args[0].plan.pieces.firsts[1:]
    assert len(seams) > 8
    for seam in seams:
        strong = llrs.copy()
        strong[seam - 1, 0] = 1000
        extrinsic = code.bcjr(strong.ravel(), coded=True).coded.extrinsic
        assert_allclose(extrinsic[3::2], strong[:-1, 0], rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize("strength", [1e4, 1e30, np.finfo(float).max, np.inf])
def test_a_clean_codeword_decodes_however_strong(strength):
    bits, _ = transmit(RECURSIVE, (9, 50), 0)
    decoded = RECURSIVE.bcjr(strength * (1 - 2 * RECURSIVE.encode(bits)))
    assert (decoded.posterior * (1 - 2 * bits) >= strength).all()
    assert (decoded.extrinsic * (1 - 2 * bits) >= strength).all()


@pytest.mark.parametrize(("ebn0_db", "frames", "rate"), [(2, 400, 1.07e-2), (3, 1500, 1.75e-3)])
def test_error_rates_match_aff3ct(ebn0_db, frames, rate):
    bits, llrs = transmit(RECURSIVE, (frames, 1024), ebn0_db)
    exact, max_log = (np.mean(RECURSIVE.bcjr(llrs, max_log=m).bits != bits) for m in (False, True))
    assert [exact, max_log] == pytest.approx([rate, rate], rel=0.15)
    assert exact < max_log


def test_results_do_not_depend_on_the_threads():
    _, llrs = transmit(PLAIN, (3, 30_000), 2)
    try:
        fb.set_threads(1)
        alone = PLAIN.bcjr(llrs)
    finally:
        fb.set_threads(None)
    assert_array_equal(alone, PLAIN.bcjr(llrs))


def test_every_way_to_say_nothing_of_a_bit_is_the_same():
    _, llrs = transmit(PLAIN, (20,), 2)
    gaps = np.arange(len(llrs)) % 4 == 3
    expected = PLAIN.bcjr(np.where(gaps, 0, llrs))
    for form in (
        np.where(gaps, np.nan, llrs),
        np.where(gaps, None, llrs),
        np.ma.array(llrs, mask=gaps),
    ):
        assert_array_equal(PLAIN.bcjr(form), expected)


def test_any_layout_and_type_of_array_will_do():
    llrs = transmit(PLAIN, (2, 3, 20), 2)[1].round()
    prior, frozen = np.arange(20.0), llrs.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"0" + llrs.tobytes(), offset=1).reshape(llrs.shape)
    for form in llrs.tolist(), llrs.astype("i1"), llrs.astype(">f4", "F"), frozen, unaligned:
        assert_array_equal(PLAIN.bcjr(form), PLAIN.bcjr(llrs))
    assert_allclose(PLAIN.bcjr(llrs, prior).posterior[1, 2], PLAIN.bcjr(llrs[1, 2], prior))


def test_a_batch_may_be_empty():
    decoded = PLAIN.bcjr(PLAIN.encode(np.empty((0, 5))), np.zeros(5), coded=True)
    assert (decoded.bits.shape, decoded.coded.bits.shape) == ((0, 5), (0, 16))
    assert repr(decoded) == "Decoded: 0 frames of 5 bits"


def test_puncturing_reads_a_pattern_step_by_step():
    pattern = [[1, 1, 0], [1, 0, 1]]
    assert_array_equal(puncture([1, 0, 0, 1, 0, 1, 1, 1], pattern), [1, 0, 0, 1, 1, 1])
    assert_array_equal(depuncture([[1, 2, 3, 4, 5, 6]], pattern, 8), [[1, 2, 3, 0, 0, 4, 5, 6]])


def test_a_code_is_immutable_and_survives_pickling():
    assert {pickle.loads(pickle.dumps(RECURSIVE))} == {RECURSIVE}
    with pytest.raises(AttributeError, match="immutable"):
        RECURSIVE.memory = 30


def test_codes_and_results_print_readably():
    assert "rate 1/2, 16 states, terminated" in repr(RECURSIVE)
    assert "feedback  1 + D^3 + D^4" in repr(RECURSIVE)
    lines = repr(ConvolutionalCode([1, 1]).bcjr([1.5, -4])).splitlines()
    assert lines[0] == "Decoded: 1 frame of 1 bit"
    assert lines[-1].split() == ["0", "1", "-2.5", "0"]
