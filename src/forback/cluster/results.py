"""Results that stay on the workers."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from forback.engine.arithmetic import Floats, Integers
from forback.parameters import Names


@dataclass(repr=False, eq=False)
class _Spread:
    _parts: list[Any]
    """Each partition's own result, delayed."""
    _sizes: Integers
    _totals: Floats
    state_names: Names

    def _joined(self, name: str, dtype: type, *columns: int) -> Any:
        parts = zip(self._parts, self._sizes.tolist(), strict=True)
        return da.concatenate(
            [da.from_delayed(getattr(p, name), (n, *columns), dtype) for p, n in parts]
        )

    @property
    def states(self) -> Any:
        """(T,): a Dask array."""
        return self._joined("states", np.int64)

    def to_frame(self) -> Any:
        """A Dask frame with the input's index, and the columns that a local result has."""
        import dask.dataframe as dd  # only those who want frames need pandas

        return dd.from_delayed([part.to_frame() for part in self._parts], verify_meta=False)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}: {self._sizes.sum():,} steps in {len(self._sizes):,} partitions"
        )


class SpreadBeliefs(_Spread):
    """As `Beliefs`. Each partition is smoothed whenever it is asked for."""

    @property
    def probs(self) -> Any:
        """(T, K): a Dask array."""
        return self._joined("probs", float, len(self.state_names))

    @property
    def log_likelihoods(self) -> Floats:
        return self._totals

    @property
    def log_likelihood(self) -> float:
        return float(self._totals.sum())


class SpreadPath(_Spread):
    """As `Path`. The workers hold its states."""

    @property
    def log_probs(self) -> Floats:
        return self._totals

    @property
    def log_prob(self) -> float:
        return float(self._totals.sum())
