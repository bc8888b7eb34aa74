"""Small text tables, for printing models and results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def table(rows: Sequence[Any], columns: Sequence[Any], values: NDArray[Any], most: int = 8) -> str:
    """`values` with a label on each row and column. The middle of a long axis is left out."""
    shown = _shown(len(columns), 8)
    lines = [["", *("..." if j is None else str(columns[j]) for j in shown)]]
    for i in _shown(len(rows), most):
        cells = ("..." if i is None or j is None else _text(values[i, j]) for j in shown)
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


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"


def _shown(count: int, most: int) -> list[int | None]:
    if count <= most:
        return list(range(count))
    return [*range(most // 2), None, *range(count - most // 2 + 1, count)]
