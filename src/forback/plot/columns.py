"""The observed columns one by one, each with its kind and the family that describes it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from forback import emissions as families
from forback.emissions.family import Family
from forback.engine.arithmetic import Floats, Integers
from forback.parameters import Names
from forback.plot.pixels import thinned

_COUNTS = families.Poisson, families.Binomial, families.Multinomial, families.NegativeBinomial
_AMOUNTS = families.Gamma, families.LogNormal, families.Exponential


@dataclass(eq=False)
class Column:
    name: Hashable
    family: Any
    rows: NDArray[Any]
    """All of the family's encoded columns."""
    index: int
    """This one's place among those."""

    @cached_property
    def kind(self) -> Literal["symbol", "angle", "count", "number"]:
        if isinstance(self.family, families.Categorical | families.Bernoulli):
            return "symbol"
        if isinstance(self.family, families.VonMises):
            return "angle"
        if isinstance(self.family, Family):
            return "count" if isinstance(self.family, _COUNTS) else "number"
        return "number" if (self.sample % 1).any() else "count"

    @cached_property
    def values(self) -> NDArray[Any]:
        """(T,), with codes for symbols and with angles in (-pi, pi]."""
        values = self.rows[:, self.index]
        if isinstance(self.family, families.VonMises):
            return values - 2 * np.pi * np.ceil(values / (2 * np.pi) - 0.5)
        return values

    @cached_property
    def sample(self) -> Floats:
        """Enough of the values that are present to choose a scale by."""
        return thinned(self.values[np.isfinite(self.values)], 50_000).astype(float)

    @cached_property
    def skewed(self) -> bool:
        """Whether these are amounts that only a logarithmic axis can show."""
        if not isinstance(self.family, _AMOUNTS) or not (positive := self.sample > 0).any():
            return False
        low, median, high = np.quantile(self.sample[positive], [0.05, 0.5, 0.975])
        return bool(high > min(150 * low, 11 * median))  # twice as long a tail as an exponential's

    @property
    def has_zero_mass(self) -> bool:
        return getattr(self.family, "zero_probs", None) is not None

    @property
    def has_atoms(self) -> bool:
        """Whether some values have a probability of their own."""
        return self.kind in ("symbol", "count") or self.has_zero_mass

    @property
    def symbols(self) -> Names:
        return getattr(self.family, "symbols", (0, 1))

    @property
    def symbol_probs(self) -> Floats:
        """(K, M)."""
        if isinstance(self.family, families.Categorical):
            return self.family.probs
        return np.c_[1 - self.means(), self.means()]

    def means(self) -> Floats:
        """(K,). Families with none raise ValueError or NotImplementedError."""
        means = np.asarray(self.family.mean())
        return means.reshape(len(means), -1)[:, self.index]

    def tally(self, codes: NDArray[Any]) -> Integers:
        """How often each symbol occurs among some of the values."""
        return np.bincount(codes[codes == codes].astype(np.intp), minlength=len(self.symbols))


def columns_of(family: Any, data: NDArray[Any], names: Names) -> list[Column]:
    """Those that the family describes, which leaves out regressors, in the order of `names`."""
    found = dict(_described(family, data, list(range(family.columns))))
    return [Column(names[place], *found[place]) for place in sorted(found)]


def _described(
    family: Any, data: NDArray[Any], places: list[int]
) -> Iterator[tuple[int, tuple[Any, NDArray[Any], int]]]:
    if isinstance(family, families.Independent):
        for part, at in family._each():
            yield from _described(part, data[:, at.encoded], [places[d] for d in at.raw])
    else:
        for index in range(family.columns - family.n_regressors):
            yield places[index], (family, data, index)


def commonest(counts: NDArray[Any], most: int) -> Integers:
    """Codes to show: all in their own order, or else the commonest first."""
    if len(counts) <= most:
        return np.arange(len(counts))
    return np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, most)]
