"""Estimators for symbols and for counts."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from forback.emissions import Categorical, Multinomial, Poisson
from forback.emissions.family import Family
from forback.engine.arithmetic import Floats, Integers
from forback.engine.memory import require_memory
from forback.estimators import checks
from forback.estimators.base import N_ITER, TOL, Estimator, Values
from forback.estimators.priors import GammaPrior
from forback.learning.baum_welch import Trainer
from forback.parameters import require, require_count
from forback.values import as_numbers, require_observations


class CategoricalHMM(Estimator):
    """Each step is one symbol, numbered from 0. `emissionprob_` is (n_components, n_features).

    `n_features` is the size of the alphabet, which is found from the data if it is None.
    """

    _emitted: ClassVar = {"e": "emissionprob_"}
    emissionprob_: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float = TOL,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def _rows(self, X: Any) -> NDArray[Any]:
        rows = checks.read_rows(X)
        return rows.T if len(rows) == 1 else rows

    def _family(self, values: Values) -> Family:
        shape = self.n_components, self._width
        return Categorical(checks.distributions(values["e"], "emissionprob_", shape))

    def _placeholders(self, rows: NDArray[Any]) -> Family:
        count = self.alphabet_size(rows)
        require_memory(400 * count * self.n_components, f"{count:,} symbols", "number them from 0")
        return Categorical(np.full((self.n_components, count), 1 / count))

    def alphabet_size(self, X: Any) -> int:
        """`n_features` if it was given, or else enough for `X` and for the symbols known so far."""
        if self._width is not None:
            return require_count(self._width, "n_features")
        with checks.naming_values():
            codes = as_numbers(self._rows(X))
            whole = (codes >= 0) & (codes < np.inf) & (codes == np.floor(codes))
            require_observations(
                whole | np.isnan(codes), codes, "symbols are numbered 0, 1, 2, ..."
            )
        return max(int(np.nanmax(codes, initial=0)) + 1, self.n_features or 0)


class MultinomialHMM(Estimator):
    """Each step is a row of counts, one for each category. `emissionprob_` has a column for each.

    `n_trials` is the total of every row, or of each. If it is None, any totals will do.
    """

    _emitted: ClassVar = {"e": "emissionprob_"}
    _shaping = ("n_trials", "_totals")
    _totals: Any = None
    """The least and the greatest that the last fit saw."""
    emissionprob_: Any
    n_trials: Any

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float = TOL,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, lengths: Any = None) -> Self:
        rows = self._rows(X)
        with checks.naming_values():
            totals = np.einsum("td->t", as_numbers(rows), dtype=float)
        if self.n_trials is not None:
            wanted = checks.stretched(self.n_trials, "n_trials", totals.shape)
            agree = (totals == wanted) | np.isnan(totals)
            require(agree, totals, "X.sum(axis=1)", "n_trials differs; correct it, or pass None")
        super().fit(rows, lengths)
        self._totals = np.fmin.reduce(totals), np.fmax.reduce(totals)
        return self

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[NDArray[Any], Integers]:
        if self._trials() is None:
            raise ValueError("to sample, set n_trials to one number, the total of every row")
        return super().sample(n_samples, random_state, currstate)

    def _trials(self) -> Any:
        totals = np.unique(self._totals if self.n_trials is None else self.n_trials).tolist()
        return totals[0] if len(totals) == 1 and totals[0] == totals[0] != 0 else None

    def _rows(self, X: Any) -> NDArray[Any]:
        if (rows := checks.read_rows(X)).shape[1] == 1:
            raise ValueError(
                "MultinomialHMM takes a column of counts for each category, but X has one column; "
                "for one symbol a step, use CategoricalHMM"
            )
        return rows

    def _family(self, values: Values) -> Family:
        probs = checks.distributions(values["e"], "emissionprob_", (self.n_components, self._width))
        return Multinomial(probs, self._trials())

    def _placeholders(self, rows: NDArray[Any]) -> Family:
        return Multinomial.template(rows[:1], self.n_components)


class PoissonHMM(Estimator):
    """Each step is a row of independent counts. `lambdas_` holds each state's means.

    `lambdas_prior` and `lambdas_weight` are the shape and the rate of a gamma prior.
    """

    _emitted: ClassVar = {"l": "lambdas_"}
    lambdas_: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float = TOL,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def _family(self, values: Values) -> Family:
        rates = checks.shaped(values["l"], "lambdas_", (self.n_components, self._width))
        require(rates >= 0, rates, "lambdas_", "a rate cannot be negative")
        return Poisson(rates)

    def _placeholders(self, rows: NDArray[Any]) -> Family:
        return Poisson.template(rows, self.n_components)

    def _exported(self, name: str, values: Floats) -> Floats:
        return np.array(values.reshape(len(values), -1) if name == "rates" else values)

    def _constrained(self, trainer: Trainer, mimicking: bool) -> Trainer:
        shape = self.n_components, trainer.family.columns
        settings = {name: getattr(self, name) for name in ("lambdas_prior", "lambdas_weight")}
        counts, exposure = (
            checks.stretched(0 if value is None else value, name, shape)
            for name, value in settings.items()
        )
        prior = GammaPrior(counts, exposure, mimicking)
        return replace(super()._constrained(trainer, mimicking), prior=prior)
