"""Train a user's own `Emissions`, which works on plain rows, as if it were built in."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from forback.emissions import Emissions, Independent
from forback.emissions.family import Family, Links, Parameters
from forback.engine.arithmetic import Floats, Numbers
from forback.engine.rows import to_rows
from forback.parameters import floats, require_shape


def trainable(emissions: Emissions, sample: Floats, states: int, frozen: bool) -> Family:
    if isinstance(emissions, Independent):
        parts = emissions.with_rows(sample)
        return Independent({key: trainable(*part, states, frozen) for key, part in parts.items()})
    return emissions if isinstance(emissions, Family) else _Own(emissions, sample, states, frozen)


class _Own(Family):
    _inner: Any
    _links: Links
    _shape: tuple[int, ...]

    def __init__(self, inner: Emissions, sample: Floats, states: int, frozen: bool) -> None:
        links, kind = {} if frozen else getattr(inner, "links", None), type(inner).__name__
        if links is None or not (
            frozen or all(hasattr(inner, n) for n in ("statistics", "estimates"))
        ):
            raise TypeError(
                f"to be fitted, {kind} needs links, statistics(x, weights) and estimates(totals); "
                'add them, or pass frozen="emissions"'
            )
        parameters = {name: floats(getattr(inner, name), f"{kind}.{name}") for name in links}
        for name, values in parameters.items():
            require_shape(
                values.shape[:1] == (states,), values, f"{kind}.{name}", f"({states}, ...)"
            )
        self._set(_inner=inner, _links=links, columns=inner.columns, n_states=states)
        self._set(parameter_names=tuple(links))
        self._set(_inner=self._with(parameters))
        self._set(_shape=np.shape(self._statistics(sample, np.ones((len(sample), states)))))

    def _with(self, parameters: Mapping[str, Any]) -> Any:
        inner = copy.copy(self._inner)
        vars(inner).update({name: parameters[name] for name in self.parameter_names})
        return inner

    @property
    def parameters(self) -> Parameters:
        return {name: getattr(self._inner, name) for name in self.parameter_names}

    def replaced(self, parameters: Mapping[str, Floats]) -> Self:
        other = copy.copy(self)
        other._set(_inner=self._with(parameters))
        return other

    def rebuilt(self, rows: Callable[[Floats], Any] = copy.copy) -> Emissions:
        return self._with({name: rows(values) for name, values in self.parameters.items()})

    def score(self, x: Numbers, out: Numbers) -> None:
        self._inner.score(x, out)

    def check(self, data: NDArray[Any], states: int) -> None:
        self._inner.check(data, states)

    def mean(self) -> Floats:
        return self._inner.mean()

    def links(self, sample: Floats) -> Links:
        return self._links

    @property
    def totals_size(self) -> int:
        return int(np.prod(self._shape))

    def _statistics(self, rows: Floats, weights: Floats) -> Any:
        kept = ~np.isnan(rows).all(axis=1) & weights.any(axis=1)
        if not (self._links and kept.any()):
            return 0.0
        return self._inner.statistics(
            rows[kept, 0] if self.columns == 1 else rows[kept], weights[kept]
        )

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        totals += np.ravel(self._statistics(to_rows(x), to_rows(weights)))

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        new = self._inner.estimates(totals.reshape(self._shape)) if self._links else {}
        old = self.parameters
        return {name: links[name].settle(old[name], np.asarray(new[name], float)) for name in old}
