"""What the built-in families share: parameters by name, and the steps of training."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from forback.display import one_line
from forback.emissions.base import Emissions
from forback.engine.arithmetic import Floats, Numbers
from forback.engine.lanes import Lanes
from forback.links import Link
from forback.parameters import Immutable, Names, by_state, listing
from forback.sequences import read
from forback.values import ObservationError

Parameters = dict[str, Floats]
Links = Mapping[str, Link]

_DEFAULTS = None, (), 0, "diag", "full"  # settings that go without saying


class Family(Emissions, Immutable):
    """Immutable, with kernels for `score` and `add_statistics`.

    Each parameter is an argument, an attribute of the same name, and has a row for each state.
    """

    parameter_names: tuple[str, ...]
    settings: ClassVar[tuple[str, ...]] = ()
    """The other arguments, which are attributes too."""
    n_states: int
    state_names: Names | None = None
    """The states, if the parameters came by name."""

    def __init_subclass__(cls) -> None:
        if "log_likelihoods" in vars(cls) and "score" not in vars(cls):
            raise TypeError(
                f"models would ignore {cls.__name__}.log_likelihoods, as a built-in family has its "
                "own kernel. Subclass Emissions, and call the built-in family from there"
            )

    def _define(self, states: Names | None, **parameters: Floats) -> None:
        """End a constructor, once its arguments are checked and its settings set."""
        rows = len(next(iter(parameters.values())))
        self._set(parameter_names=tuple(parameters), n_states=rows, state_names=states)
        self._set(**parameters)
        self._prepare()

    def _prepare(self) -> None:
        """Derive what kernels read from the parameters. Training calls this at every step."""

    @property
    def parameters(self) -> Parameters:
        return {name: getattr(self, name) for name in self.parameter_names}

    def replaced(self, parameters: Mapping[str, Floats]) -> Self:
        """A copy with other values of the same shapes. They are not checked."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **{name: parameters[name] for name in self.parameter_names})
        with np.errstate(divide="ignore"):
            other._prepare()
        return other

    def rebuilt(self, rows: Callable[[Floats], Any] = copy.copy) -> Emissions:
        """The same family, built and checked anew with `rows(parameter)` for each parameter."""
        parameters = {name: rows(values) for name, values in self.parameters.items()}
        return type(self)(**parameters, **{name: getattr(self, name) for name in self.settings})

    @abstractmethod
    def score(self, x: Numbers, out: Numbers) -> None: ...

    @abstractmethod
    def check(self, data: NDArray[Any], states: int) -> None: ...

    def log_likelihoods(self, x: Any) -> Floats:
        values, sequences = read(x, None, None, self.format)
        try:
            data = self.encode(values, sequences)
            self.check(data, self.n_states)
        except ObservationError as error:
            raise sequences.explained(error, self.format) from None
        logs = np.empty((len(data), self.n_states))
        self.score(np.array(data, float, order="C").view(Lanes.dtype()), logs.view(Lanes.dtype()))
        return logs

    def for_states(self, names: Names) -> Emissions:
        if self.state_names not in (None, names):
            places = {name: k for k, name in enumerate(self.state_names or ())}
            order = by_state(places, "emissions", names)[0].astype(int)
            return self.rebuilt(lambda rows: dict(zip(names, rows[order], strict=True)))
        if self.n_states != len(names):
            raise ValueError(
                f"emissions has parameters for {self.n_states} states, but transitions has "
                f"{len(names)}; the first axis of each parameter is the state"
            )
        return self

    telling_rows: ClassVar[Any] = None
    """Finds the raw rows that `template` must see, beside a sample: the first or last of a kind."""

    @classmethod
    def template(cls, values: NDArray[Any], states: int) -> Emissions:
        """A family of the right shape for some raw (T, D) observations, and of about their scale.

        It must allow every usable observation, and must not fail on others: `check` names those
        afterwards. Further keyword arguments are the options that `fit` passes on.
        """
        raise ValueError(f"{cls.__name__} cannot be fitted by name")

    def centred(self, sample: Floats) -> Self:
        """The same law, taking its sums about a point among these encoded rows if it needs one."""
        return self

    @abstractmethod
    def links(self, sample: Floats) -> Links:
        """The kind of each parameter, with bounds that suit a sample of encoded rows."""

    @property
    @abstractmethod
    def totals_size(self) -> int:
        """How many sums `add_statistics` keeps."""

    @abstractmethod
    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        """Add to the flat `totals` for (n, D) encoded rows and their (n, K) weights, in lanes."""

    @abstractmethod
    def estimates(self, totals: Floats, links: Links) -> Parameters:
        """Parameters under which the weighted rows are likelier. NumPy's warnings are off."""

    def features(self, sample: Floats) -> Floats:
        """(n, F) numbers that tend to be close for rows of one state, to draw starting points."""
        return sample

    def reported(self) -> Parameters:
        """What to print for each state: the parameters, or easier ones that follow from them."""
        return self.parameters

    def headings(self, name: str, columns: Names | None = None) -> list[str]:
        """One for each of a state's entries in the reported array of this name."""
        shape, noun = self.reported()[name].shape[1:], name.removesuffix("s").replace("_", " ")
        last = columns if columns and shape[-1:] == (len(columns),) else None
        places = ((*at[:-1], last[at[-1]]) if last else at for at in np.ndindex(shape))
        return (
            [" ".join([noun, *map(str, place)]) for place in places]
            if np.prod(shape) > 1
            else [noun]
        )

    def parameter_table(self, columns: Names | None = None) -> tuple[list[str], Floats]:
        """Headings, and a row for each state, to print."""
        reported = self.reported()
        headings = [heading for name in reported for heading in self.headings(name, columns)]
        return headings, np.hstack([rows.reshape(len(rows), -1) for rows in reported.values()])

    def __repr__(self) -> str:
        parts = [f"{name}={one_line(values)}" for name, values in self.parameters.items()]
        settings = ((name, getattr(self, name)) for name in self.settings)
        parts += [f"{name}={_brief(value)}" for name, value in settings if value not in _DEFAULTS]
        return f"{type(self).__name__}({', '.join(parts)})"


def _brief(setting: Any) -> str:
    return f"[{listing(setting)}]" if isinstance(setting, tuple) else repr(setting)
