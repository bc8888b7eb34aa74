"""Model files: versioned JSON that a person can read and write."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from forback.io import model_text
from forback.io.atomic import replacing
from forback.io.model_reading import Saved, saved_in
from forback.io.model_values import blaming
from forback.io.model_writing import document_of
from forback.model import HMM

if TYPE_CHECKING:
    from forback.learning import Fit

__all__ = ["Saved", "dumps", "load", "read", "save"]


def save(model_or_fit: "HMM | Fit", path: str | os.PathLike[str]) -> None:
    """Write a model, or a fit's model and figures. A failure leaves any older file whole."""
    with blaming(path):
        data = dumps(model_or_fit).encode()
    with replacing(path) as file:
        file.write(data)


def load(path: str | os.PathLike[str]) -> HMM:
    """The model in a file. It runs no code, and an invalid file raises `ValueError`."""
    return read(path).model


def dumps(model_or_fit: "HMM | Fit", *, by: Sequence[str] = ()) -> str:
    """A model file's text. `by` names the columns that separated the training sequences."""
    text = model_text.laid_out(document_of(model_or_fit, by))
    saved_in(model_text.parsed(text))  # so that no file is written that would be refused
    return text


def read(path: str | os.PathLike[str]) -> Saved:
    """`load`, with what the file says of the model's training."""
    with open(os.fspath(path), "rb") as file, blaming(path):
        return saved_in(model_text.parsed(model_text.text_in(file)))
