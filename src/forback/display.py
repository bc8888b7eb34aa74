"""Small text tables, for printing models and results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_SHOWN = 8


def table(rows: Sequence[Any], columns: Sequence[Any], values: NDArray[Any]) -> str:
    """`values` with a label on each row and column. The middle of a long axis is left out."""
    shown = _shown(len(columns))
    lines = [["", *("..." if j is None else str(columns[j]) for j in shown)]]
    for i in _shown(len(rows)):
        cells = ("..." if i is None or j is None else f"{values[i, j]:.4g}" for j in shown)
        lines.append(["..." if i is None else str(rows[i]), *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for label, *cells in lines
    )


def one_line(array: NDArray[Any]) -> str:
    digits: Any = {"all": "{:.6g}".format}
    return " ".join(np.array2string(array, separator=", ", threshold=64, formatter=digits).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _shown(count: int) -> list[int | None]:
    if count <= _MOST_SHOWN:
        return list(range(count))
    return [*range(_MOST_SHOWN // 2), None, *range(count - _MOST_SHOWN // 2 + 1, count)]
