"""Estimators with a normal law in each state, or a mixture of them."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from forback.emissions import Gaussian, GaussianMixture
from forback.emissions.family import Family
from forback.emissions.gaussian import checked_covariances
from forback.engine.arithmetic import Floats
from forback.estimators import checks
from forback.estimators.base import N_ITER, TOL, Estimator, Values
from forback.estimators.priors import NormalPrior
from forback.learning.baum_welch import Trainer
from forback.parameters import floats, require, require_count

_OUT_OF_THE_WAY = 1e-30


class _Normal(Estimator):
    """The library has a spread for each law and column, and `covars_` just one of any that tie."""

    means_: Any
    covariance_type: str
    min_covar: float
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any

    @property
    @abstractmethod
    def _laws(self) -> tuple[int, ...]:
        """The axes that count the normal laws. "tied" shares along the last."""

    @abstractmethod
    def _spread_prior(self, columns: int) -> tuple[Floats, Floats]:
        """What is added to the squares behind `covars_`, and to what they are divided by."""

    @property
    def _form(self) -> str:
        form = self.covariance_type
        checks.require_choice(form, "covariance_type", "spherical", "diag", "full", "tied")
        return form

    @property
    def _has_matrices(self) -> bool:
        return self._form in ("full", "tied")

    def _compact_shape(self, columns: int) -> tuple[int, ...]:
        if self._has_matrices:
            return *self._laws[: -1 if self.covariance_type == "tied" else None], columns, columns
        return self._laws if self.covariance_type == "spherical" else (*self._laws, columns)

    def _expanded(self, compact: Floats, columns: int) -> Floats:
        """A matrix for each law, or a number for each law and column."""
        if self.covariance_type == "tied":
            return compact[..., None, :, :].repeat(self._laws[-1], axis=-3)
        spherical = self.covariance_type == "spherical"
        return compact[..., None].repeat(columns, axis=-1) if spherical else compact

    def _compact(self, value: Any, name: str, columns: int) -> Floats:
        """From the documented shape, or from any longer one that only repeats it."""
        given, shape = floats(value, name), self._compact_shape(columns)
        if given.squeeze().shape == tuple(size for size in shape if size > 1):
            return given.reshape(shape)
        spreads, eye = given, np.eye(columns)
        if not self._has_matrices and given.shape == (*self._laws, columns, columns):
            require(given == given * eye, given, name, "only the diagonal may differ from zero")
            spreads = given.diagonal(axis1=-2, axis2=-1)
        if spreads.shape == self._laws + (columns,) * (1 + self._has_matrices):
            compact = self._first_of_ties(spreads)
            if (self._expanded(compact, columns) == spreads).all():
                return compact
        raise ValueError(
            f"{name} has shape {given.shape}, but covariance_type={self.covariance_type!r} takes "
            f"shape {shape}"
        )

    def _first_of_ties(self, spreads: Floats) -> Floats:
        if self.covariance_type == "tied":
            return spreads[..., 0, :, :]
        return spreads[..., 0] if self.covariance_type == "spherical" else spreads

    def _arguments(self, values: Values) -> dict[str, Any]:
        """For either family."""
        means = checks.shaped(values["m"], "means_", (*self._laws, self._width))
        columns, form = means.shape[-1], self.covariance_type
        compact = self._compact(values["c"], "covars_", columns)
        if self._has_matrices and columns > 1:
            matrices = checked_covariances(compact, compact.shape, "covars_")
            spreads = {"covariances": self._expanded(matrices, columns)}
        else:  # one column needs no matrices, and is quicker without
            require(compact > 0, compact, "covars_", "a variance must be positive")
            spreads = {"variances": self._expanded(compact, columns).reshape(means.shape)}
            form = form.replace("full", "diag")
        return {"means": means, **spreads, "covariance": form}

    def _exported(self, name: str, values: Floats) -> Floats:
        if name in ("means", "variances"):
            values = values.reshape(*self._laws, -1)
        if name == "variances" and self._has_matrices:
            values = values[..., None]
        is_spread = name in ("variances", "covariances")
        return np.array(self._first_of_ties(values) if is_spread else values)

    def _filled(self, given: Values, rows: NDArray[Any]) -> Values:
        if "m" in given:  # before the placeholders, which have the columns of X, hide the cause
            checks.shaped(given["m"], "means_", (*self._laws, rows.shape[1]))
        return super()._filled(given, rows)

    def _constrained(self, trainer: Trainer, mimicking: bool) -> Trainer:
        trainer = super()._constrained(trainer, mimicking)
        name, columns = trainer.family.parameter_names[-1], trainer.family.columns
        prior, link = self._prior(columns, name == "covariances", mimicking), trainer.links[name]
        floor = checks.stretched(self.min_covar, "min_covar", ())
        if mimicking:  # the search would take a state at the caller's floor for a collapse
            least = link.least * (_OUT_OF_THE_WAY if prior.prevents_collapse() else 1)
            link = replace(link, least=np.maximum(least, floor))
        return replace(trainer, prior=prior, links={**trainer.links, name: link})

    def _prior(self, columns: int, correlated: bool, mimicking: bool) -> NormalPrior:
        centres = checks.stretched(self.means_prior, "means_prior", (*self._laws, columns), True)
        squares, steps = self._spread_prior(columns)
        if self._has_matrices:
            squares = (squares + squares.mT) / 2
            steps = np.broadcast_to(steps[..., None, None], squares.shape)
        squares, steps = self._expanded(squares, columns), self._expanded(steps, columns)
        ties = squares.size // np.prod(self._compact_shape(columns))  # each takes its share
        parts = centres, self._strength(columns), squares / ties, steps / ties
        centres, strength, squares, steps = (x.reshape(np.prod(self._laws), -1) for x in parts)
        if not correlated:
            return NormalPrior(centres, strength, squares, steps, mimicking)
        if (strength != strength[:, :1]).any():
            raise ValueError("with full or tied covariances, means_weight cannot vary by feature")
        matrices = squares.reshape(-1, columns, columns)
        return NormalPrior(
            centres[..., None], strength[:, :1, None], matrices, steps[:, :1, None], mimicking
        )

    @abstractmethod
    def _strength(self, columns: int) -> Floats:
        """`means_weight`, for each law and perhaps each column."""


class GaussianHMM(_Normal):
    """Each state emits from one normal law, with `means_` of (n_components, n_features).

    `covars_` always reads as a matrix for each state. It takes those, or by `covariance_type`:
    (K,) for "spherical", (K, D) for "diag", (K, D, D) for "full", and (D, D) for "tied".
    """

    _emitted: ClassVar = {"m": "means_", "c": "_covars_"}
    _shaping = ("covariance_type",)

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 0.0,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = 0.0,
        covars_weight: Any = 1,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float = TOL,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    @property
    def covars_(self) -> Any:
        given, columns = self._covars_, self.n_features
        if columns is None:
            columns = given.shape[-1] if given.ndim > 1 else 1
        if self.covariance_type == "full" and given.shape == self._compact_shape(columns):
            return given  # so that edits in place count
        spreads = self._expanded(self._compact(given, "covars_", columns), columns)
        return spreads if self._has_matrices else spreads[..., None] * np.eye(columns)

    @covars_.setter
    def covars_(self, value: Any) -> None:
        self._covars_ = floats(value, "covars_")

    @property
    def _laws(self) -> tuple[int, ...]:
        return (self.n_components,)

    def _family(self, values: Values) -> Family:
        return Gaussian(**self._arguments(values))

    def _placeholders(self, rows: NDArray[Any]) -> Family:
        return Gaussian.template(rows, self.n_components, self._form)

    def _strength(self, columns: int) -> Floats:
        return checks.stretched(self.means_weight, "means_weight", (self.n_components, columns))

    def _spread_prior(self, columns: int) -> tuple[Floats, Floats]:
        matrices = self._has_matrices
        shape = self._compact_shape(columns) if matrices else (self.n_components, columns)
        squares = checks.stretched(self.covars_prior, "covars_prior", shape, signed=matrices)
        weight = checks.stretched(
            self.covars_weight, "covars_weight", shape[:-2] if matrices else shape
        )
        steps = np.maximum(weight - (columns if matrices else 1), 0)
        if self.covariance_type == "spherical":  # each column adds its own
            return squares.sum(axis=1), steps.sum(axis=1)
        return squares, steps


class GMMHMM(_Normal):
    """Each state emits from a mixture of `n_mix` normal laws, with `weights_` of (K, M).

    `means_` is (K, M, D). By `covariance_type`, `covars_` is (K, M) for "spherical", (K, M, D) for
    "diag", (K, M, D, D) for "full", and (K, D, D) for "tied", which ties within each state.
    """

    _emitted: ClassVar = {"m": "means_", "c": "covars_", "w": "weights_"}
    _shaping = ("covariance_type", "n_mix")
    weights_: Any
    covars_: Any
    n_mix: int

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float = 0.0,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float = TOL,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    @property
    def _laws(self) -> tuple[int, ...]:
        return self.n_components, require_count(self.n_mix, "n_mix")

    def _family(self, values: Values) -> Family:
        weights = checks.distributions(values["w"], "weights_", self._laws)
        return GaussianMixture(weights, **self._arguments(values))

    def _placeholders(self, rows: NDArray[Any]) -> Family:
        return GaussianMixture.template(rows, self.n_components, self._laws[1], self._form)

    def _strength(self, columns: int) -> Floats:
        return checks.stretched(self.means_weight, "means_weight", self._laws)

    def _spread_prior(self, columns: int) -> tuple[Floats, Floats]:
        shape = self._compact_shape(columns)

        def setting(name: str, flat: float, shape: tuple[int, ...]) -> Floats:
            value = getattr(self, name)
            return checks.stretched(flat if value is None else value, name, shape, signed=True)

        # The prior on each mean that shares a spread adds a step for each of its columns.
        if self._has_matrices:  # inverse Wishart: a scale, and degrees of freedom
            base = columns + 1 + (self.n_mix if self.covariance_type == "tied" else 1)
            freedom = setting("covars_weight", -base, shape[:-2])
            return setting("covars_prior", 0, shape), freedom + base
        base = 2 + (columns if self.covariance_type == "spherical" else 1)
        gamma_shape = setting("covars_prior", -base / 2, shape)  # inverse gamma: that, and a scale
        return 2 * setting("covars_weight", 0, shape), 2 * gamma_shape + base
