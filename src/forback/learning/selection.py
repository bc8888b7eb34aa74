"""Choose the number of states."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from forback.display import Block, Displayed, Table, counted
from forback.learning.fits import Fit, FitWarning
from forback.learning.fitting import fit
from forback.learning.reading import read_states
from forback.results import make_frame


@dataclass(repr=False, eq=False)
class Selection(Displayed):
    """What `select` returns. Index it by a number of states for that `Fit`."""

    fits: dict[int, Fit]
    """By the number of states."""
    criterion: str
    """Either "aic" or "bic". It chose `states`."""
    states: int
    """The number with the least criterion."""

    @property
    def best(self) -> Fit:
        """The fit with so many `states`."""
        return self.fits[self.states]

    @property
    def model(self) -> Any:
        """The model of the `best` fit."""
        return self.best.model

    def __getitem__(self, states: int) -> Fit:
        return self.fits[states]

    def to_frame(self) -> Any:
        """A row for each number of states, with its likelihood and criteria."""
        names = "log_likelihood", "n_parameters", "aic", "bic", "converged"
        columns: Any = {name: [getattr(one, name) for one in self.fits.values()] for name in names}
        return make_frame(
            {"states": list(self.fits), **columns}, self.best._request.source.sequences.library
        )

    def _blocks(self) -> list[Block]:
        fits = self.fits.values()
        cells = [
            [f"{f.log_likelihood:.4f}", str(f.n_parameters), f"{f.aic:.2f}", f"{f.bic:.2f}"]
            for f in fits
        ]
        rows = [f"{count}{' *' * (count == self.states)}" for count in self.fits]
        return [
            f"Selection: the {self.criterion.upper()} favours {counted(self.states, 'state')}",
            Table(rows, ["log-likelihood", "parameters", "AIC", "BIC"], np.array(cells), 40),
            *(f"With {count}: {note}" for count, one in self.fits.items() for note in one.notes),
        ]


def select(
    x: Any,
    states: Iterable[int] = range(1, 6),
    emissions: Any = None,
    *,
    criterion: Literal["aic", "bic"] = "bic",
    **options: Any,
) -> Selection:
    """`fit` with each number of `states` and the same `options`, compared by a `criterion`.

    A state that collapses onto a point is not credited with the likelihood that this inflates.
    """
    if criterion not in ("aic", "bic"):
        raise ValueError(f'criterion must be "aic" or "bic"; got {criterion!r}')
    if not isinstance(states, Iterable) or not (
        counts := sorted({len(read_states(k)) for k in states})
    ):
        raise ValueError(f"states must list the counts to try, such as range(1, 6); got {states!r}")
    x = list(x) if isinstance(x, Iterator) else x
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        fits = {count: fit(x, count, emissions, **options) for count in counts}
    chosen = min(fits, key=lambda k: getattr(fits[k], criterion) + 2 * fits[k]._inflation)
    for note in fits[chosen].notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    return Selection(fits, criterion, chosen)
