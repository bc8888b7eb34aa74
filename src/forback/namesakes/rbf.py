"""Grow a radial basis function network, one Gaussian node at a time."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forback.display import Block, Displayed, Table, counted
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.namesakes.climbing import climb
from forback.namesakes.samples import column_names, read_rows, read_samples, starting_widths
from forback.parameters import Immutable, require_count, require_shape

_AT_ONCE = 1 << 16  # responses in a block that stays in the cache
_LEAST_NOVELTY = 1e-8  # of a column's squared length; with less, the weights would cancel wildly
_LEAST_RESPONSE = 0.25  # at some sample; a node that hid between them would need a huge weight
_MOST_STARTS = 10

Start = tuple[int, Floats]
"""The sample on which a new node is centred, and its widths."""


class RadialNetwork(Immutable, Displayed):
    """f(x) = intercept + the sum over m of weights[m] exp(-|(x - centres[m]) / widths[m]|² / 2)."""

    centres: Floats
    """(M, D), in the order that the nodes were added."""
    widths: Floats
    """(M, D): each node's standard deviation along each input."""
    weights: Floats
    intercept: float
    errors: Floats
    """(M + 1,): the sum of squared errors on the samples with 0, 1, ..., M nodes."""
    inputs: tuple[Hashable, ...] | None
    """The columns' names, if it was fitted to a data frame."""

    def __init__(
        self,
        centres: Floats,
        widths: Floats,
        weights: Floats,
        intercept: float,
        errors: Floats,
        inputs: tuple[Hashable, ...] | None = None,
    ) -> None:
        self._set(centres=centres, widths=widths, weights=weights)
        self._set(intercept=intercept, errors=errors, inputs=inputs)

    def predict(self, x: Any) -> Floats:
        """(N,): f at each row of `x`, or NaN where an input is missing. It costs N * M * D."""
        rows, inputs = read_rows(x, "x"), self.centres.shape[1]
        require_shape(rows.shape[1] == inputs, rows, "x", f"(N, {inputs}), a column an input")
        if self.inputs and (names := column_names(x)) and set(names) == set(self.inputs):
            rows = rows[:, [names.index(name) for name in self.inputs]]
        found = np.where(np.isnan(rows).any(axis=1), np.nan, self.intercept)
        for centre, widths, weight in zip(self.centres, self.widths, self.weights, strict=True):
            found += weight * _response(rows, centre, widths)
        return found

    def _blocks(self) -> list[Block]:
        (nodes, inputs), level = self.centres.shape, self.intercept
        heading = f"RadialNetwork: {counted(nodes, 'node')}, squared error {self.errors[-1]:.6g}"
        columns = [
            "weight",
            *(f"{kind} {d}" for kind in ("centre", "width") for d in range(inputs)),
        ]
        table = Table(range(nodes), columns, np.c_[self.weights, self.centres, self.widths])
        return [heading + (f", intercept {level:.6g}" if level else ""), table]


def hybrid_forward(
    x: Any,
    y: Any,
    nodes: int,
    *,
    widths: ArrayLike | None = None,
    intercept: bool = False,
    tune: bool = True,
    tol: float = 1e-12,
) -> RadialNetwork:
    """Fit `y` by least squares, starting each node as the best of those centred on a sample.

    Each node costs time in proportion to N * N * D. Memory is N * (D + nodes).

    Args:
        x, y: (N,) or (N, D) inputs and (N,) targets. Rows with a missing value are left out.
        nodes: The most nodes to add.
        widths: A new node's width, or one for each input, before tuning. By default each
            node takes the best of a few, from each input's spread down to a 25th of it.
        intercept: Whether to fit a constant too.
        tune: Whether to go on and maximise each node's gain over its centre and widths.
        tol: Stop at a node that gains no more than this share of the first error.
    """
    growth = _Growth(x, y, nodes, widths, intercept)
    pools = [_Pool(growth, scale) for scale in growth.scales]
    return growth.grow(lambda: growth.best_candidates(pools), tune, tol)


def continuous_forward(
    x: Any,
    y: Any,
    nodes: int,
    *,
    widths: ArrayLike | None = None,
    intercept: bool = False,
    tol: float = 1e-12,
) -> RadialNetwork:
    """As `hybrid_forward`, but each node starts at the largest residual, so time is linear in N."""
    growth = _Growth(x, y, nodes, widths, intercept)
    return growth.grow(growth.largest_residuals, True, tol)


def gain(node: Floats, x: Floats, basis: Floats, residual: Floats) -> tuple[float, Floats]:
    """The drop in squared error from adding a node, and its gradient. It is 0 for an unsafe node.

    `node` is the centre and then the logarithms of the widths. The orthonormal rows of `basis` span
    the columns chosen so far, and `residual` is orthogonal to them.
    """
    centre, widths = _unpacked(node)
    column = _response(x, centre, widths)
    novel = _orthogonal(column, basis)
    if column.max() < _LEAST_RESPONSE or novel @ novel <= _LEAST_NOVELTY * (column @ column):
        return 0.0, np.zeros_like(node)
    weight, offsets = (residual @ novel) / (novel @ novel), (x - centre) / widths
    pull = 2 * weight * (residual - weight * novel) * column
    gradient = np.append(pull @ offsets / widths, pull @ offsets**2)
    return float(weight * (residual @ novel)), gradient


class _Growth:
    """A least-squares fit that takes one column at a time, in units of the widest start."""

    def __init__(self, x: Any, y: Any, nodes: int, widths: Any, intercept: bool) -> None:
        self.inputs, (x, y) = column_names(x), read_samples(x, y)
        self.most = min(require_count(nodes, "nodes"), len(y) - bool(intercept))
        require_memory(16 * (self.most + 1) * len(y), "the nodes' responses", "ask for fewer nodes")
        ladder = starting_widths(widths, x)
        self.origin, self.unit, self.scales = np.median(x, axis=0), ladder[0], ladder / ladder[0]
        self.level = y.mean() if intercept else 0.0
        self.height = np.abs(y - self.level).max() or 1.0
        self.x, self.targets = (x - self.origin) / self.unit, (y - self.level) / self.height
        self.residual, self.intercept = self.targets, bool(intercept)
        self._columns, self._basis = np.empty((2, self.most + 1, len(y)))
        self.basis = self._basis[:0]
        if intercept:
            self._add(np.ones(len(y)))

    def grow(self, starts: Callable[[], Iterator[Start]], tune: bool, tol: float) -> RadialNetwork:
        """Add nodes, each from the first of the `starts` that leads to a gain."""
        if not (isinstance(tol, Real) and 0 <= tol < 1):
            raise ValueError(f"tol must be a share of the first error, from 0 to 1; got {tol!r}")
        nodes: list[Floats] = []
        errors = [self.residual @ self.residual]
        least = max(tol, np.finfo(float).eps ** 2 * len(self.x)) * errors[0]  # or else rounding
        while len(nodes) < self.most and errors[-1] > least:
            trials = (self._trial(sample, scale, tune) for sample, scale in starts())
            useful = (node for drop, node in trials if drop > least)
            if (node := next(useful, None)) is None:
                break
            nodes.append(node)
            self._add(_response(self.x, *_unpacked(node)))
            errors.append(self.residual @ self.residual)

        triangle = np.triu(self.basis @ self._columns[: len(self.basis)].T)
        weights = np.linalg.solve(triangle, self.basis @ self.targets) * self.height
        centres, widths = _unpacked(np.reshape(nodes, (len(nodes), 2 * len(self.unit))))
        return RadialNetwork(
            self.origin + centres * self.unit,
            widths * self.unit,
            weights[self.intercept :],
            float(self.level + weights[: self.intercept].sum()),
            np.array(errors) * self.height**2,
            self.inputs,
        )

    def best_candidates(self, pools: list["_Pool"]) -> Iterator[Start]:
        for best in _largest(np.concatenate([pool.gains() for pool in pools])):
            yield best % len(self.x), self.scales[best // len(self.x)]

    def largest_residuals(self) -> Iterator[Start]:
        for sample in _largest(np.abs(self.residual)):
            gains = [self._trial(sample, scale, tune=False)[0] for scale in self.scales]
            yield sample, self.scales[np.argmax(gains)]

    def _trial(self, sample: int, scale: Floats, tune: bool) -> tuple[float, Floats]:
        """A node and its gain. It is tuned in units where it starts at 0, and 1 wide."""
        x = (self.x - self.x[sample]) / scale
        objective = partial(gain, x=x, basis=self.basis, residual=self.residual)
        start = np.zeros(2 * len(scale))
        drop, node = climb(objective, start) if tune else (objective(start)[0], start)
        shift, log_widths = node.reshape(2, -1)
        return drop, np.r_[self.x[sample] + shift * scale, log_widths + np.log(scale)]

    def _add(self, column: Floats) -> None:
        count, novel = len(self.basis), _orthogonal(_orthogonal(column, self.basis), self.basis)
        self._columns[count], self._basis[count] = column, novel / np.linalg.norm(novel)
        self.basis = self._basis[: count + 1]
        self.residual = _orthogonal(self.residual, self.basis)


class _Pool:
    """A candidate node on each sample. Their N x N responses are made afresh, never stored."""

    def __init__(self, growth: _Growth, scale: Floats) -> None:
        self._growth, self._x = growth, growth.x / scale
        self._seen, self._spanned = 0, np.zeros(len(growth.x))

    def gains(self) -> Floats:
        from scipy.spatial.distance import cdist  # scheduling has no use for this import

        x, basis, residual = self._x, self._growth.basis, self._growth.residual
        gains, size = np.zeros(len(x)), max(_AT_ONCE // len(x), 1)
        for first in range(0, len(x), size):
            block = slice(first, first + size)
            columns = np.exp(-0.5 * cdist(x[block], x, "sqeuclidean"))
            self._spanned[block] += ((columns @ basis[self._seen :].T) ** 2).sum(axis=1)
            lengths = np.vecdot(columns, columns)
            novelty = lengths - self._spanned[block]
            safe = novelty > _LEAST_NOVELTY * lengths
            np.divide((columns @ residual) ** 2, novelty, out=gains[block], where=safe)
        self._seen = len(basis)
        return gains


def _largest(values: Floats) -> Integers:
    return np.argsort(-values, kind="stable")[:_MOST_STARTS]


def _response(x: Floats, centre: Floats, widths: Floats) -> Floats:
    with np.errstate(over="ignore"):
        offsets = (x - centre) / widths
        return np.exp(-0.5 * np.einsum("nd,nd->n", offsets, offsets))


def _orthogonal(column: Floats, basis: Floats) -> Floats:
    return column - (basis @ column) @ basis


def _unpacked(nodes: Floats) -> tuple[Floats, Floats]:
    inputs = nodes.shape[-1] // 2
    return nodes[..., :inputs], np.exp(nodes[..., inputs:])
