"""Turn the arguments of a model's methods into a query."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from forback.covariates import LogitTransitions, are_names, read_covariates
from forback.display import counted
from forback.emissions.base import Emissions
from forback.encoding import encoded, encoded_on_demand
from forback.engine.arithmetic import Floats
from forback.engine.memory import require_memory
from forback.engine.problem import Chain
from forback.engine.varying import Stepwise
from forback.parameters import Names, floats
from forback.queries import Query
from forback.sequences import Format, Sequences, read, read_coded


@dataclass
class Reader:
    chain: Chain
    """With covariates, it has no matrices yet."""
    logit: LogitTransitions | None
    family: Emissions
    expected: Format
    states: Names
    ahead: int = 0
    """The steps past the data that per-step matrices must reach."""
    frugal: bool = False
    """Whether even a copy of moderate size could break the caller's budget."""

    def query(
        self, x: Any, lengths: Any, by: Any, covariates: Any, numbers: int | None = None
    ) -> Query:
        """Read the observations, if there is room for a result of so many `numbers` a step.

        Without those, the question must be one that is solved in legs.
        """
        if covariates is not None and (named := self.naming(covariates)) is not self:
            return named.query(x, lengths, by, None, numbers)
        expected = self.expected
        values, sequences = read_coded(x, lengths, by, expected)
        if numbers:
            require_memory(8 * numbers * len(values), "the result", "pass fewer steps at a time")
        if expected.others and covariates is None and sequences.library is not None:
            covariates = x
        chain = self.chain_for(sequences, covariates)
        if numbers is None:
            data = encoded_on_demand(self.family, values, sequences, expected, self.frugal)
        else:
            data = encoded(self.family, values, sequences, expected)
        return Query(chain, self.family, data, sequences, expected)

    def naming(self, covariates: Any) -> "Reader":
        """If the covariates are names of columns, a reader that takes those."""
        if self.logit is None or not are_names(covariates):
            return self
        logit = LogitTransitions(self.logit.intercepts, self.logit.slopes, covariates)
        expected = self.expected._replace(others=logit.covariates or ())
        return replace(self, logit=logit, expected=expected)

    def chain_for(self, sequences: Sequences, covariates: Any) -> Chain:
        if self.logit is not None:
            z = read_covariates(covariates, sequences, self.logit.format)
            return self.chain.with_moves(self.logit.over(z[1:]))
        self.require_no_covariates(covariates)
        if self.chain.transitions.varies:
            self._require_matrices(sequences)
        return self.chain

    def require_no_covariates(self, covariates: Any) -> None:
        if covariates is not None:
            raise ValueError("covariates were given, but this model's transitions depend on none")

    def moves_ahead(self, rows: int, steps: int, future: Any) -> Floats | None:
        """If the transitions vary, the matrices into the `steps` that follow so many rows."""
        z = self.covariates_ahead(steps, future)
        if self.logit is not None:
            return self.logit.at(z)
        return self.moves_into(rows, steps) if self.chain.transitions.varies else None

    def covariates_ahead(self, steps: int, future: Any) -> Any:
        if self.logit is None:
            if future is not None:
                raise ValueError("future is for covariates, but this model has none")
            return None
        if future is None:
            raise ValueError("pass the covariates' values for the steps ahead as future=...")
        values, _ = read(future, None, None, self.logit.format._replace(argument="future"))
        if len(values) != steps:
            raise ValueError(f"future has {counted(len(values), 'row')}, but steps is {steps}")
        return floats(values, "future")

    def moves_into(self, first: int, count: int) -> Floats:
        """Per-step matrices into some rows. Row 0 gets one that must not be used."""
        if first + count - 1 > (held := self._matrix_count):
            raise ValueError(
                f"transitions has {held:,} matrices, but {counted(first + count, 'step')} take "
                f"{first + count - 1:,}: matrix t leads from row t to row t + 1"
            )
        rows = slice(first - 1, first + count - 1) if first else np.arange(-1, count - 1)
        return self.chain.transitions.matrices[rows]

    @property
    def _matrix_count(self) -> int:
        return len(cast(Stepwise, self.chain.transitions))

    def _require_matrices(self, sequences: Sequences) -> None:
        if sequences.order is not None:
            raise ValueError(
                "per-step transitions lead from one row to the next, so each sequence's rows must "
                "be together; sort x, and the matrices with it, by sequence"
            )
        rows, held = int(sequences.lengths.sum()), self._matrix_count
        if held != rows - 1 + self.ahead:
            future = f" and {counted(self.ahead, 'step')} ahead" if self.ahead else ""
            raise ValueError(
                f"transitions has shape {(held, len(self.states), len(self.states))}, but "
                f"{counted(rows, 'step')}{future} take {rows - 1 + self.ahead:,} matrices: "
                "matrix t leads from row t to row t + 1"
            )
