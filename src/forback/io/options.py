"""What a user can say about a data file, where the file itself leaves room for doubt."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    """The row with the columns' names, counted from 1. With 0 there is none."""
    sheet: str | None = None
    blank_rows: str | None = None
    """"skip" or "missing"."""
    missing: tuple[str, ...] = ()
    """Further spellings of a missing value."""
    wanted: tuple[str, ...] = ()
    """Names that the header should hold."""
    symbols: tuple[str, ...] = ()
    """Words that are values, and so are no header."""
    live: bool = False
    """Whether to hand on rows as they arrive."""
