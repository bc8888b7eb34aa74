"""BCJR's time beside komm's, and its error rates beside AFF3CT's."""

import itertools
from functools import partial
from unittest import mock

import komm
import numpy as np

from benchmarks.timing import in_turns
from forback.coding import ConvolutionalCode, TurboCode, awgn_llrs

CODES = {
    "4 states": ConvolutionalCode([7, 5]),
    "16, recursive": ConvolutionalCode([0b11001, 0b11011], feedback=0b11001),
    "64 states": ConvolutionalCode.from_octal(["133", "171"]),
}
SHAPES = (1, 100), (1, 1024), (1, 20_000), (16, 1024), (256, 1024)


def report():
    _report_times()
    _report_error_rates()


def _report_times():
    print(f"\n{'BCJR at 2 dB, ns a bit':<36}  forback      komm   ratio  max-log")
    for (name, code), (frames, size) in itertools.product(CODES.items(), SHAPES):
        _, llrs = _transmit(code, frames, size, 2.0, np.random.default_rng(0))
        peer = partial(_komm_decoder(code, size).decode, llrs)
        calls = partial(code.bcjr, llrs), peer, partial(code.bcjr, llrs, max_log=True)
        # Its progress bar would break up the table.
        with mock.patch("sys.stderr"):
            np.testing.assert_allclose(code.bcjr(llrs).posterior, peer(), rtol=1e-8, atol=1e-8)
            ours, other, max_log = (1e9 * time / (frames * size) for time in in_turns(calls))
        print(
            f"{name:<14}{frames:>4} x {size:>6,} bits   ",
            f"{ours:8,.1f}{other:10,.0f}{other / ours:7,.0f}x{max_log:9,.1f}",
            flush=True,
        )


def _komm_decoder(code, size):
    feedback = None if code.feedback == 1 else [code.feedback]
    peer = komm.ConvolutionalCode([code.feedforward], feedback)
    return komm.BCJRDecoder(komm.TerminatedConvolutionalCode(peer, size, "zero-termination"))


def _report_error_rates():
    print(f"\n{'Bit error rate':<28}    AFF3CT   max-log     exact")
    code, turbo = CODES["16, recursive"], TurboCode.lte(6144)
    for ebn0_db, expected in (2.0, 1.07e-2), (3.0, 1.75e-3):
        decoders = partial(code.bcjr, max_log=True), code.bcjr
        rates = _error_rates(code, decoders, 4000, 1024, ebn0_db)
        _print_rates(f"16, recursive, {ebn0_db} dB", expected, *rates)
    decoders = partial(turbo.decode, max_log=True, scale=0.75), turbo.decode
    _print_rates("LTE turbo, 0.5 dB", 1.31e-3, *_error_rates(turbo, decoders, 2000, 6144, 0.5))


def _print_rates(name, *rates):
    print(f"{name:<28}", *(f"{rate:9.2e}" for rate in rates), flush=True)


def _error_rates(code, decoders, frames, size, ebn0_db, batch=80):
    rng, rates = np.random.default_rng(0), []
    for _ in range(frames // batch):
        bits, llrs = _transmit(code, batch, size, ebn0_db, rng)
        rates.append([np.mean(decode(llrs).bits != bits) for decode in decoders])
    return np.mean(rates, axis=0)


def _transmit(code, frames, size, ebn0_db, rng):
    bits = rng.integers(2, size=(frames, size))
    sent = code.encode(bits)
    return bits, awgn_llrs(sent, ebn0_db, size / sent.shape[1], seed=rng)
