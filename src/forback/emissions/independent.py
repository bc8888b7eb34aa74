"""Different families on different columns."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from forback.columns import side_by_side
from forback.display import counted
from forback.emissions.base import Emissions
from forback.emissions.categorical import Categorical
from forback.emissions.family import Family, Links, Parameters
from forback.engine.arithmetic import Floats, Integers, Numbers
from forback.engine.compiling import kernel
from forback.engine.memory import Scratch
from forback.engine.tracing import maximum, store, where
from forback.parameters import Names, distinct, listing
from forback.sequences import Format, Sequences
from forback.values import ObservationError, as_numbers, as_objects


class _Place(NamedTuple):
    prefix: str
    """What the names of the part's parameters begin with."""
    raw: list[int]
    encoded: slice


class Independent(Family):
    """`Independent({"step": Gamma(...), "angle": VonMises(...)})`: independent given the state.

    A key is a column's name, or a tuple of them for a family of several columns. A list of families
    takes the columns in turn. `emissions["step"]` gives a part back.
    """

    parts: dict[Hashable, Any]
    names: Names
    """The columns, in the order that arrays must have them."""
    _places: list[_Place]

    def __init__(self, parts: Mapping[Any, Emissions] | Sequence[Emissions]) -> None:
        families = list(parts.values() if isinstance(parts, Mapping) else parts)
        if not families or not all(isinstance(family, Emissions) for family in families):
            raise TypeError("each part of emissions must be a family, such as Poisson(rates)")
        if not isinstance(parts, Mapping):
            places = iter(range(sum(family.columns for family in families)))
            spans = (tuple(next(places) for _ in range(family.columns)) for family in families)
            parts = {s if len(s) > 1 else s[0]: f for s, f in zip(spans, families, strict=True)}
        names, places_of = columns_of(parts), []
        stops = accumulate(family.encoded_columns for family in families)
        for (key, family), stop in zip(parts.items(), stops, strict=True):
            own = names_in(key)
            if len(own) != family.columns:
                raise ValueError(
                    f"emissions[{key!r}] takes {counted(family.columns, 'column')}, but its key "
                    f"names {len(own)}"
                )
            span = slice(stop - family.encoded_columns, stop)
            places_of.append(_Place(f"{own[0]}.", [names.index(name) for name in own], span))
        self._set(parts=dict(parts), names=names, columns=len(names), _places=places_of)
        distinct([str(names[d]) for d in self._described()], "the list of columns in emissions")
        built_in = [family for family in families if isinstance(family, Family)]
        named = (family.state_names for family in built_in if family.state_names)
        self._set(state_names=next(named, None), parameter_names=tuple(self.parameters))
        self._set(lags=max(family.lags for family in families))
        self._set(continuous=all(family.continuous for family in families))
        self._set(n_states=built_in[0].n_states if built_in else 0)
        for key, family in parts.items():
            if isinstance(family, Family) and family.n_states != self.n_states:
                raise ValueError(
                    f"emissions[{key!r}] has parameters for {counted(family.n_states, 'state')}, "
                    f"but the parts before it have them for {self.n_states}"
                )

    def __getitem__(self, key: Hashable) -> Any:
        for own, family in self.parts.items():
            if key == own or (isinstance(own, tuple) and key == own[0]):
                return family
        raise KeyError(f"{key!r} is not among {listing(list(self.parts))}")

    def _each(self) -> Iterator[tuple[Any, _Place]]:
        return zip(self.parts.values(), self._places, strict=True)

    def _described(self) -> list[int]:
        """The columns that each part describes in turn. Parts may share only regressors."""
        return [d for part, at in self._each() for d in at.raw[: part.columns - part.n_regressors]]

    def with_rows(self, data: Floats) -> dict[Hashable, tuple[Any, Floats]]:
        """Each part, with its columns of some encoded rows."""
        parts = ((family, data[:, place.encoded]) for family, place in self._each())
        return dict(zip(self.parts, parts, strict=True))

    def _mapped(self, change: Callable[[Any], Emissions]) -> "Independent":
        return Independent({key: change(family) for key, family in self.parts.items()})

    def _merged(self, entries: Callable[[Any, _Place], Mapping[str, Any]]) -> dict[str, Any]:
        parts = ((family, place) for family, place in self._each() if isinstance(family, Family))
        return {at.prefix + name: x for part, at in parts for name, x in entries(part, at).items()}

    @property
    def parameters(self) -> Parameters:
        return self._merged(lambda family, _: family.parameters)

    def replaced(self, parameters: Mapping[str, Floats]) -> Self:
        return self._with(part.replaced(_own(parameters, part, at)) for part, at in self._each())

    def _with(self, parts: Iterable[Emissions]) -> Self:
        other = copy.copy(self)
        other._set(parts=dict(zip(self.parts, parts, strict=True)))
        return other

    def rebuilt(self, rows: Callable[[Floats], Any] = copy.copy) -> Emissions:
        return self._mapped(lambda family: family.rebuilt(rows))

    def for_states(self, names: Names) -> Emissions:
        return self._mapped(lambda family: family.for_states(names))

    @property
    def format(self) -> Format:
        numbered = self.names == tuple(range(self.columns))
        return Format(self.columns, names=None if numbered else self.names)

    @property
    def encoded_columns(self) -> int:
        return self._places[-1].encoded.stop

    def encode(self, values: NDArray[Any], sequences: Sequences) -> NDArray[Any]:
        as_given = all(type(part).encode is Emissions.encode for part in self.parts.values())
        in_order = [d for place in self._places for d in place.raw] == list(range(self.columns))
        if as_given and in_order and values.dtype.kind in "biuf":
            return as_numbers(values)
        parts = []
        for family, place in self._each():
            lone = slice(place.raw[0], place.raw[0] + 1)  # it spares a copy
            with _blamed(place):
                own = values[:, lone if len(place.raw) == 1 else place.raw]
                parts += [*family.encode(own, sequences).T]
        return np.asarray(side_by_side(parts), float)

    def check(self, data: NDArray[Any], states: int) -> None:
        for family, place in self._each():
            with _blamed(place):
                family.check(data[:, place.encoded], states)

    def score(self, x: Numbers, out: Numbers) -> None:
        (first, place), *others = self._each()
        first.score(take_columns(x, place.encoded), out)
        scratch = Scratch.borrow()
        logs = scratch.array(out.shape, out.dtype)
        for family, place in others:
            family.score(take_columns(x, place.encoded), logs)
            _add(logs.ravel(), out.ravel())
        scratch.give_back()

    def sample(self, states: Integers, rng: np.random.Generator) -> NDArray[Any]:
        return self.sample_sequences(states, np.zeros(1, np.int64), rng)

    def sample_sequences(
        self, states: Integers, firsts: Integers, rng: np.random.Generator
    ) -> NDArray[Any]:
        drawn = [family.sample_sequences(states, firsts, rng) for family in self.parts.values()]
        numeric = all(part.dtype.kind in "biuf" for part in drawn)
        return self._side_by_side(drawn if numeric else list(map(as_objects, drawn)))

    def mean(self) -> Floats:
        self._require_numbers()
        return self._side_by_side([family.mean() for family in self.parts.values()])

    def cdf(self, x: Floats) -> Floats:
        self._require_numbers()
        shares = [family.cdf(x[:, place.raw]) for family, place in self._each()]
        return self._side_by_side(shares, -1)

    def _require_numbers(self) -> None:
        for key, part in self.parts.items():
            if isinstance(part, Categorical) and not all(isinstance(s, Real) for s in part.symbols):
                raise ValueError(
                    f"column {key!r} holds symbols, so forecast each part alone: forecast.probs @ "
                    f"model.emissions[{key!r}].probs, or @ another part's mean()"
                )

    def _side_by_side(self, parts: list[Any], *last_axes: int) -> NDArray[Any]:
        """Join the parts' answers in the order of the columns. A lone column has no axis."""
        counts = (family.columns - family.n_regressors for family in self.parts.values())
        shaped = [
            np.reshape(p, (len(p), n, *last_axes)) for p, n in zip(parts, counts, strict=True)
        ]
        joined = np.hstack(shaped)[:, np.argsort(self._described())]
        return joined[:, 0] if self.columns == 1 and not last_axes else joined

    def cdf_of_encoded(self, data: Floats) -> Floats:
        shares = [part.cdf_of_encoded(data[:, at.encoded]) for part, at in self._each()]
        return self._side_by_side(shares, -1)

    def centred(self, sample: Floats) -> Self:
        return self._with(part.centred(sample[:, at.encoded]) for part, at in self._each())

    def varied(self, rng: np.random.Generator) -> Parameters:
        return self._merged(
            lambda part, _: part.varied(rng) if hasattr(part, "varied") else part.parameters
        )

    def links(self, sample: Floats) -> Links:
        return self._merged(lambda family, place: family.links(sample[:, place.encoded]))

    @property
    def totals_size(self) -> int:
        return sum(family.totals_size for family in self.parts.values())

    def _split(self, totals: Floats) -> dict[str, Floats]:
        stops = accumulate(family.totals_size for family in self.parts.values())
        parts = zip(self._each(), stops, strict=True)
        return {at.prefix: totals[stop - part.totals_size : stop] for (part, at), stop in parts}

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        shares = self._split(totals)
        for family, place in self._each():
            family.add_statistics(take_columns(x, place.encoded), weights, shares[place.prefix])

    def estimates(self, totals: Floats, links: Links) -> Parameters:
        shares = self._split(totals)
        return self._merged(
            lambda part, at: part.estimates(shares[at.prefix], _own(links, part, at))
        )

    def features(self, sample: Floats) -> Floats:
        return np.hstack([part.features(sample[:, at.encoded]) for part, at in self._each()])

    def reported(self) -> Parameters:
        return self._merged(lambda family, _: family.reported())

    def headings(self, name: str, columns: Names | None = None) -> list[str]:
        prefix, _, own_name = name.rpartition(".")
        family, place = next(pair for pair in self._each() if pair[1].prefix == f"{prefix}.")
        first, *rest = ((columns or self.names)[d] for d in place.raw)
        own = family.headings(own_name, (first, *rest))
        names_its_column = own != family.headings(own_name, (None, *rest))
        return own if names_its_column else [f"{first} {heading}" for heading in own]

    def __repr__(self) -> str:
        return f"Independent({self.parts!r})"


def names_in(key: Any) -> Names:
    return key if isinstance(key, tuple) else (key,)


def columns_of(keys: Any) -> Names:
    """The columns that keys name: in order of appearance, unless they are an array's numbers."""
    names = dict.fromkeys(n for key in keys for n in names_in(key))
    return tuple(range(len(names)) if names.keys() == set(range(len(names))) else names)


def _own(entries: Mapping[str, Any], family: Family, place: _Place) -> dict[str, Any]:
    return {name: entries[place.prefix + name] for name in family.parameter_names}


def take_columns(x: Numbers, columns: slice) -> Numbers:
    lanes = x.view(float).reshape(*x.shape, -1)[:, columns]  # plain floats copy far faster
    return lanes.copy().view(x.dtype)[..., 0]


@contextmanager
def _blamed(place: _Place) -> Iterator[None]:
    """Renumber the column in a part's complaint."""
    try:
        yield
    except ObservationError as error:
        column = error.column or 0
        raise error.at(error.row, place.raw[column if column < len(place.raw) else 0]) from None


@kernel
def _add(logs: Numbers, totals: Numbers) -> None:
    for i in range(len(logs)):
        unusable = maximum(logs[i], totals[i]) == np.inf  # adding -inf would hide it
        store(totals[i], where(unusable, np.inf, logs[i] + totals[i]))
