"""Polynomials over the bits, as numbers whose bit i is the coefficient of D^i."""

from numbers import Integral
from typing import Any

import numpy as np

MOST_MEMORY = 14
"""The work doubles with each further bit of register."""


def read_polynomial(value: Any, argument: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(
            f"{argument} is {value!r}, but a polynomial must be a whole number from 1 up, whose "
            "bit i is the coefficient of D^i: 0b1011 is 1 + D + D^3. For octal text from a "
            "table, use ConvolutionalCode.from_octal"
        )
    if (degree := int(value).bit_length() - 1) > MOST_MEMORY:
        raise ValueError(
            f"{argument} has degree {degree}, but the most is {MOST_MEMORY}, as the trellis has "
            "2**degree states. If it is octal, write it with 0o in front"
        )
    return int(value)


def read_list(values: Any, argument: str) -> list[Any]:
    """One entry for each output. A generator matrix of one row is taken as that row."""
    array = np.array(values, object)
    if array.ndim == 2 and len(array) > 1:
        raise ValueError(
            f"{argument} has {len(array)} rows, but a code takes one data bit a step; "
            "for a higher rate, puncture such a code"
        )
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{argument} must list a polynomial for each output, such as [7, 5]; got {values!r}"
        )
    return list(array.ravel().tolist())


def read_octal(text: Any, argument: str) -> int:
    if not (isinstance(text, str) and text and set(text) <= set("01234567")):
        raise ValueError(f"{argument} is {text!r}, but must be octal digits as text, such as '133'")
    return int(text, 8)


def mirrored(polynomial: int, length: int) -> int:
    return int(f"{polynomial:0{length}b}"[::-1], 2)


def written(polynomial: int) -> str:
    powers = (i for i in range(polynomial.bit_length()) if polynomial >> i & 1)
    return " + ".join({0: "1", 1: "D"}.get(i, f"D^{i}") for i in powers)
