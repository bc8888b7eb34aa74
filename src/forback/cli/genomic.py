"""Read the records of a FASTA file as sequences of letters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from forback.cli.coding import with_emissions
from forback.cli.datasets import Dataset
from forback.cli.messages import say
from forback.cli.options import Source
from forback.emissions import Categorical
from forback.emissions.alphabet import is_letter
from forback.engine.arithmetic import Integers
from forback.io.opening import Records
from forback.io.spools import ArraySpool
from forback.model import HMM

NAMES = {"record": "record", "position": "position"}

_UNCERTAIN_BASES, _UNCERTAIN_RESIDUES = "NRYSWKMBDHVX-.*?", "XBZJUO-.*?"
_RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
_ROWS_AT_ONCE = 1 << 20


def require_no_table_options(source: Source) -> None:
    if source.columns or source.by or source.reverse:
        raise ValueError("is FASTA, to which --columns, --by and --reverse do not apply")


def read_records(name: str, records: Records) -> Dataset:
    letters, names, lengths = ArraySpool(), [], []
    for record, text in records:
        if not text:
            say(f"{name} has no letters in {record!r}, which is left out.")
            continue
        letters.add(np.frombuffer(text, "S1"))
        names.append(record)
        lengths.append(len(text))
    if not names:
        raise ValueError("has no letters in any record")
    positions = Positions(pl.Series("record", names), np.array(lengths))
    keys, place = positions.records.to_frame(), partial(_place, positions)
    return Dataset(name, letters.whole(), positions.lengths, keys, positions, place)


@dataclass
class Positions:
    """Each letter's record, and its place there from 1 on."""

    records: pl.Series
    lengths: Integers

    def at(self, rows: Integers) -> pl.DataFrame:
        firsts = self.lengths.cumsum() - self.lengths
        owners = firsts.searchsorted(rows, "right") - 1
        columns = {"record": self.records[owners], "position": rows - firsts[owners] + 1}
        return pl.DataFrame({"row": rows, **columns})

    def __iter__(self) -> Iterator[pl.DataFrame]:
        total = int(self.lengths.sum())
        for first in range(0, total, _ROWS_AT_ONCE):
            yield self.at(np.arange(first, min(first + _ROWS_AT_ONCE, total)))


def _place(positions: Positions, row: int) -> str:
    _, record, position = positions.at(np.array([row])).row(0)
    return f"position {position:,} of {record!r}"


def alphabet_of(data: Dataset) -> tuple[str, str, str]:
    """What the letters spell, its symbols, and the letters that count as missing."""
    counts = np.zeros(256, np.int64)
    for first in range(0, len(data.x), _ROWS_AT_ONCE):
        counts += np.bincount(data.x[first : first + _ROWS_AT_ONCE].view(np.uint8), minlength=256)
    if counts[list(b"ACGTUN-")].sum() < 0.9 * counts.sum():
        return "protein", _RESIDUES, _UNCERTAIN_RESIDUES
    rna = counts[ord("U")] > counts[ord("T")]
    return ("RNA", "ACGU", _UNCERTAIN_BASES) if rna else ("DNA", "ACGT", _UNCERTAIN_BASES)


def on_letters(model: HMM) -> HMM:
    """The same model for upper case, and with the usual marks of doubt as missing."""
    family = model.emissions
    if not (isinstance(family, Categorical) and all(map(is_letter, family.symbols))):
        raise ValueError(
            'is FASTA, so the model needs categorical emissions with letters as "symbols"'
        )
    symbols = [str(symbol).upper() for symbol in family.symbols]
    if len(set(symbols)) < len(symbols):
        raise ValueError("is read in upper case, but the model's symbols differ by case")
    usual = _UNCERTAIN_BASES if set(symbols) <= set("ACGTUN-") else _UNCERTAIN_RESIDUES
    gaps = {*usual, *(str(mark).upper() for mark in family.missing if is_letter(mark))}
    unknown = str(family.unknown).upper() if is_letter(family.unknown) else family.unknown
    missing = sorted(gaps - set(symbols))
    letters = Categorical(family.probs, symbols, missing=missing, unknown=unknown)
    return with_emissions(model, lambda _: letters)
