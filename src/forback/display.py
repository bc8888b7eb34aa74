"""Small tables and summaries, as text for a terminal and as HTML for a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Table(NamedTuple):
    """`values` with a label on each row and column. The middle of a long axis is left out."""

    rows: Sequence[Any]
    columns: Sequence[Any]
    values: NDArray[Any]
    most: int = 8
    title: str = ""
    widest: int = 8

    def cells(self) -> list[list[str]]:
        shown = _shown(len(self.columns), self.widest)
        lines = [["", *("..." if j is None else str(self.columns[j]) for j in shown)]]
        for i in _shown(len(self.rows), self.most):
            cells = ("..." if i is None or j is None else _text(self.values[i, j]) for j in shown)
            lines.append(["..." if i is None else str(self.rows[i]), *cells])
        return lines

    def __str__(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([label.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
            for label, *rest in cells
        ]
        return "\n".join([self.title, *lines] if self.title else lines)

    def html(self) -> str:
        (_, *headings), *lines = ([escape(cell) for cell in line] for line in self.cells())
        caption = f"<caption>{escape(self.title)}</caption>" if self.title else ""
        head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
        body = "".join(
            f'<tr><th scope="row">{label}</th><td>{"</td><td>".join(rest)}</td></tr>'
            for label, *rest in lines
        )
        return (
            f"<table>{caption}<thead><tr><td></td>{head}</tr></thead><tbody>{body}</tbody></table>"
        )


Block = str | Table
"""A table, or a line of text. An empty line only parts the blocks of plain text."""

_NO_MATH = "tex2jax_ignore mathjax_ignore"  # or notebooks typeset names with dollar signs


class Displayed:
    """Prints its `_blocks` as text, and shows them as HTML in a notebook."""

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        heading, *rest = self._blocks()
        return (
            f'<div class="{_NO_MATH}"><p><strong>{escape(str(heading))}</strong></p>'
            f"{as_html(rest)}</div>"
        )


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(map(str, blocks))


def as_html(blocks: Iterable[Block]) -> str:
    return "".join(
        f"<p>{escape(block)}</p>"
        if isinstance(block, str)
        else f'<div style="overflow-x: auto; margin: 1em 0">{block.html()}</div>'
        for block in blocks
        if block
    )


def table(rows: Sequence[Any], columns: Sequence[Any], values: NDArray[Any]) -> str:
    return str(Table(rows, columns, values))


def odds_table(
    logit: Any, states: Sequence[Any], cells: NDArray[Any] | None = None, most: int = 8
) -> Table:
    """A row for each move of some `LogitTransitions`. `cells` may stand in for their numbers."""
    effects = np.dstack([logit.intercepts, logit.slopes])
    moves = np.argwhere(np.isfinite(logit.intercepts) & effects.any(axis=2))
    terms = logit.covariates or [f"covariate {c}" for c in range(logit.slopes.shape[-1])]
    rows = [f"{states[i]} to {states[j]}" for i, j in moves]
    values = (effects if cells is None else cells)[tuple(moves.T)]
    against = "" if effects.diagonal().any() else ", against staying"
    return Table(rows, ["intercept", *terms], values, most, f"Log odds of moving{against}")


def state_title(name: Any) -> str:
    return f"state {name}" if isinstance(name, int) else str(name)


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
