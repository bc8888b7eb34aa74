"""Bit error rates over a noisy channel: no code, a convolutional code, and LTE's turbo code."""

import numpy as np

from forback.coding import ConvolutionalCode, TurboCode, awgn_llrs

FRAMES, SIZE = 32, 1024

rng = np.random.default_rng(0)
bits = rng.integers(2, size=(FRAMES, SIZE))
code, turbo = ConvolutionalCode([7, 5]), TurboCode.lte(SIZE)


def received(sent, ebn0_db):
    return awgn_llrs(sent, ebn0_db, rate=SIZE / sent.shape[1], seed=rng)


print("Eb/N0, dB   uncoded    (7, 5)     turbo")
for ebn0_db in 0.0, 0.5, 1.0, 2.0:
    guesses = (
        received(bits, ebn0_db) < 0,
        code.bcjr(received(code.encode(bits), ebn0_db)).bits,
        turbo.decode(received(turbo.encode(bits), ebn0_db), early_stop=True).bits,
    )
    print(f"{ebn0_db:9}", *(f"{np.mean(guess != bits):9.5f}" for guess in guesses))
