"""What the five estimators share: mutable attributes in front of an immutable `HMM`."""

import logging
import math
import pickle
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from forback.emissions.family import Family
from forback.engine.arithmetic import Floats, Integers
from forback.estimators import checks
from forback.estimators.hooks import ADVICE, HOOKS, refuse_hooks
from forback.estimators.monitor import ConvergenceMonitor
from forback.estimators.training import Training, links_of, parameters_of
from forback.learning import FitWarning
from forback.learning.baum_welch import Trainer
from forback.learning.uncertainty import count_parameters
from forback.links import Covariance
from forback.model import HMM
from forback.parameters import require_count
from forback.stationary import stationary
from forback.values import as_numbers

N_ITER, TOL = 10_000, 1e-5

Values = dict[str, Any]
"""Attributes by their initials, as `params` and `init_params` name them."""

_INITIALS = {
    "start": "s",
    "transitions": "t",
    "weights": "w",
    "means": "m",
    "variances": "c",
    "covariances": "c",
    "probs": "e",
    "rates": "l",
}
_DIRICHLET = {
    "s": "startprob_prior",
    "t": "transmat_prior",
    "w": "weights_prior",
    "e": "emissionprob_prior",
}
_log = logging.getLogger("forback.estimators")


class Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    _emitted: ClassVar[dict[str, str]]
    """The attributes of the emissions, by their initials. The first says where the states lie."""
    _shaping: ClassVar[tuple[str, ...]] = ()
    """The settings that the emissions depend on."""
    _width: int | None = None
    """`n_features`, if it was given."""

    startprob_: Any
    transmat_: Any
    n_components: int
    algorithm: str
    random_state: Any
    n_iter: int
    tol: float
    verbose: bool
    params: str
    init_params: str
    implementation: str

    @abstractmethod
    def _family(self, values: Values) -> Family:
        """The emissions with these attributes, which it checks."""

    @abstractmethod
    def _placeholders(self, rows: NDArray[Any]) -> Family:
        """Emissions of the right shape and scale for the data."""

    def _exported(self, name: str, values: Floats) -> Floats:
        """One of the library's parameters, as its attribute holds it."""
        return np.array(values)

    def _constrained(self, trainer: Trainer, mimicking: bool) -> Trainer:
        """With `params` and the priors, and if `mimicking` with just the steps of hmmlearn."""
        links, shapes = {}, {"start": (self.n_components,), "transitions": (self.n_components,) * 2}
        shapes |= {name: values.shape for name, values in trainer.family.parameters.items()}
        for name, link in trainer.links.items():
            initial, counts = _INITIALS[name], np.zeros(())
            if prior := _DIRICHLET.get(initial):
                counts = checks.stretched(getattr(self, prior, 1), prior, shapes[name]) - 1
            links[name] = replace(link, frozen=initial not in self.params, pseudocount=counts)
        return replace(trainer, links=links)

    def _rows(self, X: Any) -> NDArray[Any]:
        return checks.read_rows(X)

    def _keep(self, arguments: dict[str, Any]) -> None:
        """The whole of a constructor, given its `locals()`."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])
        self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)

    def to_hmm(self) -> HMM:
        """The `forback.HMM` with the present parameters, for forecasts, streams, plots and more."""
        values = self._values()
        if absent := [name for i, name in self._attributes().items() if i not in values]:
            raise NotFittedError(
                f"this {type(self).__name__} has no {', '.join(n.lstrip('_') for n in absent)}; "
                "call fit, or assign them"
            )
        # Callers edit the arrays in place, so only the contents can show a change.
        settings = [getattr(self, name) for name in ("n_components", "_width", *self._shaping)]
        key = pickle.dumps((values, settings))
        built = vars(self).get("_built")
        if built is None or built[0] != key:
            self._built = built = key, self._model(values)
        return built[1]

    def score(self, X: Any, lengths: Any = None) -> float:
        """log p(X), where `lengths` divides the rows into sequences. -inf if impossible."""
        return self._ask(HMM.log_likelihood, X, lengths)

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Floats]:
        """log p(X), and (T, K): P(state t | all steps)."""
        beliefs = self._ask(HMM.smooth, X, lengths)
        return beliefs.log_likelihood, beliefs.probs

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """(T, K): P(state t | all steps)."""
        return self.score_samples(X, lengths)[1]

    def filter_proba(self, X: Any, lengths: Any = None) -> Floats:
        """(T, K): P(state t | steps up to t), which never looks ahead."""
        return self._ask(HMM.filter, X, lengths).probs

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str | None = None
    ) -> tuple[float, Integers]:
        """A score, and a state for each step.

        "viterbi" gives log p(path, X) and the most probable path. "map" gives the most probable
        state at each step, and as its score the number of those that are expected to be right.
        """
        algorithm = algorithm or self.algorithm
        checks.require_choice(algorithm, "algorithm", "viterbi", "map")
        if algorithm == "viterbi":
            path = self._ask(HMM.viterbi, X, lengths)
            return path.log_prob, path.states
        beliefs = self._ask(HMM.smooth, X, lengths)
        right = np.take_along_axis(beliefs.probs, beliefs.states[:, None], axis=1).sum()
        return float(right), beliefs.states

    def predict(self, X: Any, lengths: Any = None) -> Integers:
        """The states from `decode`."""
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[NDArray[Any], Integers]:
        """(n, D) observations and their states, of which the first is `currstate` if given."""
        model, count = self.to_hmm(), require_count(n_samples, "n_samples")
        if currstate is not None:
            if require_count(currstate, "currstate", least=0) >= self.n_components:
                raise ValueError(
                    f"currstate is {currstate}, but n_components is {self.n_components}"
                )
            model = HMM(np.eye(self.n_components)[currstate], model.transitions, model.emissions)
        rng = checks.generator_for(self.random_state if random_state is None else random_state)
        rows, states = model.sample(count, rng)
        return np.asarray(rows).reshape(count, -1), states

    def get_stationary_distribution(self) -> Floats:
        """(K,): the probabilities that `transmat_` leaves unchanged."""
        if not hasattr(self, "transmat_"):
            raise NotFittedError(f"this {type(self).__name__} has no transmat_; fit or assign it")
        moves = checks.distributions(self.transmat_, "transmat_", (self.n_components,) * 2)
        try:
            return stationary(moves, tuple(range(len(moves))))
        except ValueError as error:
            cause = str(error).removeprefix("start: ").partition(";")[0]
            raise ValueError(f"transmat_: {cause}") from None

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Akaike's criterion, which counts every parameter, whether or not it was learnt."""
        return 2 * self._n_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: Any, lengths: Any = None) -> float:
        """Schwarz's criterion, likewise. Rows that are wholly missing do not count."""
        score, present = self.score(X, lengths), ~np.isnan(as_numbers(self._rows(X)))
        return self._n_parameters() * math.log(max(present.any(axis=1).sum(), 1)) - 2 * score

    def fit(self, X: Any, lengths: Any = None) -> Self:
        """Set what `init_params` names and what is absent, and then learn what `params` names."""
        n_iter, rng = self._checked_limit(), checks.generator_for(self.random_state)
        rows, given = self._rows(X), self._starting_values()
        with np.errstate(all="ignore"):
            model = self._model(self._filled(given, rows))
            rows, lengths = checks.with_columns(rows, model), checks.read_lengths(lengths)
            training = Training(model, rows, lengths, self._constrained)
            self.monitor_._reset()
            if next(iter(self._emitted)) not in given:
                known = {name for name in training.parameters if _INITIALS[name] in given}
                training.search(known, n_iter, self.monitor_.tol, rng)
            notes = training.follow(self.monitor_, n_iter)
        for name, values in training.parameters.items():
            setattr(self, self._attributes()[_INITIALS[name]], self._exported(name, values))
        for note in notes:
            warnings.warn(note, FitWarning, stacklevel=2)
        return self

    def _attributes(self) -> dict[str, str]:
        return {"s": "startprob_", "t": "transmat_", **self._emitted}

    def _values(self) -> Values:
        values = {i: getattr(self, name, None) for i, name in self._attributes().items()}
        return {initial: value for initial, value in values.items() if value is not None}

    def _model(self, values: Values) -> HMM:
        refuse_hooks(type(self))
        if self._width is not None:
            require_count(self._width, "n_features")
        count = require_count(self.n_components, "n_components")
        start = checks.distributions(values["s"], "startprob_", (count,))
        moves = checks.distributions(values["t"], "transmat_", (count, count))
        return HMM(start, moves, self._family(values))

    def _ask(self, verb: Any, X: Any, lengths: Any) -> Any:
        model = self.to_hmm()
        rows = checks.with_columns(self._rows(X), model)
        return verb(model, rows, lengths=checks.read_lengths(lengths))

    def _n_parameters(self) -> int:
        model: Any = self.to_hmm()
        links = links_of(model, np.zeros((1, model.emissions.columns)))
        without_zeros = {
            name: values if isinstance(links[name], Covariance) else np.ones(values.shape)
            for name, values in parameters_of(model).items()
        }
        return count_parameters(links, without_zeros)

    def _checked_limit(self) -> int:
        """Check the settings of a fit, and return the most steps that it may take."""
        require_count(self.n_components, "n_components")
        checks.require_choice(self.algorithm, "algorithm", "viterbi", "map")
        checks.require_choice(self.implementation, "implementation", "log", "scaling")
        checks.require_letters(self.params, "params", "".join(self._attributes()))
        checks.require_letters(self.init_params, "init_params", "stmcwel")  # as hmmlearn allows
        if not isinstance(tol := self.monitor_.tol, Real) or math.isnan(tol):
            raise ValueError(f"tol must be a number; got {tol!r}")
        return min(require_count(n, "n_iter", least=0) for n in (self.n_iter, self.monitor_.n_iter))

    def _starting_values(self) -> Values:
        values = self._values()
        if lost := [self._attributes()[i].lstrip("_") for i in values if i in self.init_params]:
            _log.warning(
                "%s will be overwritten, as init_params is %r. To start from a value, leave its "
                "initial out of that",
                ", ".join(lost),
                self.init_params,
            )
        return {initial: x for initial, x in values.items() if initial not in self.init_params}

    def _filled(self, given: Values, rows: NDArray[Any]) -> Values:
        even = np.full((self.n_components,) * 2, 1 / self.n_components)
        values = {"s": even[0], "t": even}
        if not given.keys() >= self._emitted.keys():
            with checks.naming_values():
                emitted = self._placeholders(rows).parameters
            values |= {_INITIALS[name]: self._exported(name, x) for name, x in emitted.items()}
        return values | given

    @property
    def n_features(self) -> Any:
        """The columns, or the symbols. Unless it was given, the parameters decide."""
        located: Any = getattr(self, next(iter(self._emitted.values())), None)
        return self._width or (np.shape(located) or [None])[-1]

    @n_features.setter
    def n_features(self, count: Any) -> None:
        self._width = count

    def __init_subclass__(cls, **options: Any) -> None:
        refuse_hooks(cls)
        super().__init_subclass__(**options)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in HOOKS:
            refuse_hooks(type(self), [name])
        if name in ("tol", "n_iter", "verbose") and hasattr(self, "monitor_"):
            setattr(self.monitor_, name, value)
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name in HOOKS:
            raise AttributeError(f"{name} is private to hmmlearn, and absent here. {ADVICE}")
        return super().__getattribute__(name)  # or a property's own error would be lost

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_built"}

    def __sklearn_is_fitted__(self) -> bool:
        return len(self._values()) == len(self._attributes())
