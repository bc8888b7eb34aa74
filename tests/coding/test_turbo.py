import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from forback.coding import ConvolutionalCode, TurboCode, awgn_llrs
from tests.coding import references

LTE = [0b1101, 0b1011], 0b1101


def transmit(turbo, frames, ebn0_db):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(frames, turbo.size))
    return bits, awgn_llrs(turbo.encode(bits), ebn0_db, turbo.rate, seed=rng)


def test_lte_has_188_sizes_and_each_gives_a_permutation():
    sizes = [*range(40, 513, 8), *range(528, 1025, 16), *range(1056, 2049, 32)]
    sizes += range(2112, 6145, 64)
    assert len(sizes) == 188
    for size in sizes:
        assert_array_equal(np.sort(TurboCode.lte(size).interleaver), np.arange(size))
    assert TurboCode.lte(6144).interleaver[:3].tolist() == [0, 743, 2446]


def test_an_lte_frame_has_three_bits_a_step_and_then_both_tails():
    bits, i = np.random.default_rng(0).integers(2, size=40), np.arange(40)
    first, second = (references.encode(x, *LTE) for x in (bits, bits[(3 * i + 10 * i * i) % 40]))
    body = np.c_[bits, first[1:80:2], second[1:80:2]].ravel()
    assert_array_equal(TurboCode.lte(40).encode(bits), np.r_[body, first[80:], second[80:]])


@pytest.mark.parametrize(("max_log", "scale"), [(False, 1), (True, 0.75)])
@pytest.mark.parametrize("terminated", [True, False])
def test_decoding_is_two_textbook_decoders_in_turn(terminated, max_log, scale):
    rng, size, code = np.random.default_rng(0), 30, ([0b1101, 0b1011, 0b1111], 0b1101)
    order, prior = rng.permutation(size), rng.normal(size=(4, size))
    turbo = TurboCode(ConvolutionalCode(*code, terminated=terminated), order)
    _, llrs = transmit(turbo, 4, 0)
    llrs[:, ::7] = 0
    body, tails = llrs[:, : 5 * size].reshape(4, size, 5), np.hsplit(llrs[:, 5 * size :], 2)
    copies = body[..., :3], np.dstack([body[:, order, 0], body[..., 3:]])
    extrinsic, posterior = np.zeros((4, size)), np.empty((4, size))
    for copy, tail, places in 3 * list(zip(copies, tails, [np.arange(size), order], strict=True)):
        frames, belief = np.hstack([copy.reshape(4, -1), tail]), prior + scale * extrinsic
        posterior[:, places] = references.log_map(
            frames, *code, terminated, max_log, belief[:, places]
        )
        extrinsic = posterior - belief - body[..., 0]

    punctured = np.where(llrs == 0, np.nan, llrs)
    decoded = turbo.decode(punctured, prior, iterations=3, max_log=max_log, scale=scale)
    assert_allclose(decoded.posterior, posterior, atol=1e-9)
    assert_allclose(decoded.extrinsic, posterior - prior - body[..., 0], atol=1e-9)
    assert_array_equal(decoded.iterations, [3, 3, 3, 3])


def test_lte_error_rates_follow_aff3ct():
    """At 0.3 dB most frames fail, so few are needed. The benchmark measures 0.5 dB closely."""
    turbo = TurboCode.lte(6144)
    bits, llrs = transmit(turbo, 128, 0.3)
    errors = turbo.decode(llrs, max_log=True, scale=0.75).bits != bits
    assert errors.mean() == pytest.approx(3.09e-2, rel=0.25)
    bits, llrs = transmit(turbo, 48, 0.5)
    assert np.mean(turbo.decode(llrs).bits != bits) < 1.31e-3


def test_a_frame_that_stops_early_has_the_result_of_so_many_iterations():
    turbo = TurboCode.lte(200)
    _, llrs = transmit(turbo, 12, 1)
    llrs[5] = 0
    decoded = turbo.decode(llrs, iterations=9, early_stop=True)
    assert len(set(decoded.iterations)) > 2
    assert decoded.iterations[5] == 9
    for frame, taken, posterior in zip(llrs, decoded.iterations, decoded.posterior, strict=True):
        assert_allclose(turbo.decode(frame, iterations=taken), posterior, atol=1e-8)


def test_erasures_among_certain_bits_are_filled_in():
    turbo = TurboCode.lte(512)
    bits, _ = transmit(turbo, 3, 0)
    llrs = np.inf * (1 - 2 * turbo.encode(bits))
    llrs[np.random.default_rng(1).random(llrs.shape) < 0.5] = np.nan
    assert_array_equal(turbo.decode(llrs).posterior, np.inf * (1 - 2 * bits))


def test_a_batch_may_have_any_shape():
    turbo = TurboCode.lte(40)
    for batch in (), (0,), (2, 3):
        decoded = turbo.decode(1 - 2 * turbo.encode(np.ones((*batch, 40))), early_stop=True)
        assert_array_equal(decoded.bits, np.ones((*batch, 40), np.int64), strict=True)
        assert decoded.iterations.shape == batch


def test_a_turbo_code_keeps_its_own_interleaver():
    order = np.array([2, 0, 1])
    turbo = TurboCode(ConvolutionalCode(*LTE), order)
    order[0] = 99
    assert turbo.interleaver.tolist() == [2, 0, 1]
    assert not turbo.interleaver.flags.writeable
    assert {pickle.loads(pickle.dumps(turbo))} == {turbo}
    assert repr(turbo).startswith("TurboCode: 3 data bits in 21")


def test_the_example_ranks_the_codes(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "coding.py")
    _, uncoded, convolutional, turbo = map(float, capsys.readouterr().out.splitlines()[-1].split())
    assert uncoded > convolutional > turbo
