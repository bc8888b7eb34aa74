"""Transitions that depend on covariates."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forback.display import counted, one_line
from forback.engine.arithmetic import Floats, rounded
from forback.engine.evidence import InvalidEvidenceError
from forback.engine.varying import Odds
from forback.parameters import Immutable, Names, distinct, floats, listing, require_shape
from forback.sequences import Format, Sequences, read_beside
from forback.values import ObservationError, as_numbers, require_observations

_SURELY_FINITE = 1e290


class LogitTransitions(Immutable):
    """P(move from i to j) is proportional to exp(intercepts[i, j] + slopes[i, j] @ z).

    z holds the covariates of the row that the move leads into. `intercepts` is (K, K), with -inf
    for a move that cannot happen, and `slopes` is (K, K, C). `covariates` names their columns.
    """

    intercepts: Floats
    slopes: Floats
    covariates: Names | None

    def __init__(
        self,
        intercepts: ArrayLike,
        slopes: ArrayLike,
        covariates: Iterable[Hashable] | None = None,
    ) -> None:
        barred = np.asarray(intercepts, object) == -np.inf
        bases = np.where(barred, -np.inf, floats(np.where(barred, 0, intercepts), "intercepts"))
        square = bases.ndim == 2 and len(bases) == bases.shape[1] > 0
        require_shape(square, bases, "intercepts", "(K, K)")
        if (stuck := barred.all(axis=1)).any():
            raise ValueError(f"intercepts[{stuck.argmax()}] is all -inf; allow at least one move")
        effects = floats(slopes, "slopes")
        effects = effects[..., None] if effects.ndim == 2 else effects
        fits = effects.shape[:-1] == bases.shape and effects.size > 0
        require_shape(fits, effects, "slopes", f"({len(bases)}, {len(bases)}, covariates)")
        names = None if covariates is None else column_names(covariates, "covariates")
        if names is not None and len(names) != effects.shape[-1]:
            raise ValueError(
                f"covariates has {counted(len(names), 'name')}, but slopes has shape "
                f"{effects.shape}"
            )
        self._set(intercepts=bases, slopes=effects, covariates=names)

    def at(self, covariates: ArrayLike) -> Floats:
        """The (K, K) matrix for C values of the covariates, or (n, K, K) for (n, C) values."""
        z, count = floats(covariates, "covariates"), self.slopes.shape[-1]
        z = z[..., None] if count == 1 and z.shape[-1:] != (1,) else z
        require_shape(z.shape[-1:] == (count,), z, "covariates", f"({count},) or (n, {count})")
        rows = z.reshape(-1, count)
        matrices = rounded(self.over(rows).matrices[: len(rows)])
        return matrices.reshape(*z.shape[:-1], *self.intercepts.shape)

    def over(self, z: Floats) -> Odds:
        """For the engine: the moves into rows that have these (n, C) finite covariates."""
        odds = Odds(self.intercepts, self.slopes, z)
        largest = max(float(z.max(initial=0)), -float(z.min(initial=0)))
        if largest * float(np.abs(self.slopes).max()) * z.shape[1] > _SURELY_FINITE:
            try:
                _ = odds.matrices
            except InvalidEvidenceError:
                raise ValueError(
                    "covariates times slopes overflow a float; rescale the covariates"
                ) from None
        return odds

    @property
    def format(self) -> Format:
        return Format(self.slopes.shape[-1], names=self.covariates, argument="covariates")

    def __repr__(self) -> str:
        names = f", covariates=[{listing(self.covariates)}]" if self.covariates else ""
        return f"LogitTransitions({one_line(self.intercepts)}, {one_line(self.slopes)}{names})"


def column_names(names: Any, argument: str) -> Names:
    return distinct([names] if isinstance(names, str) else names, argument)


def are_names(covariates: Any) -> bool:
    """Whether they are the names of a frame's columns, as `fit` takes them, and not values."""
    names = covariates if isinstance(covariates, list | tuple) and covariates else [covariates]
    return all(isinstance(name, str) for name in names)


def read_covariates(given: Any, sequences: Sequences, expected: Format) -> Floats:
    """(T, C) floats. No move leads into a sequence's first row, so that one may be missing."""
    if given is None:
        raise ValueError(
            "this model's transitions depend on covariates; pass them as covariates=..."
            + (
                f", or as the columns {listing(expected.names)} of a frame"
                if expected.names
                else ""
            )
        )
    try:
        z = as_numbers(read_beside(given, sequences, expected)).astype(float)
        z[sequences.firsts[sequences.earlier_steps > 0 :]] = 0
        rule = "every move needs finite covariates; fill the gap, or end the sequence before it"
        require_observations(np.isfinite(z), z, rule)
    except ObservationError as error:
        raise sequences.explained(error, expected) from None
    return z
