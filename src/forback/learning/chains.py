"""The parameters of the hidden chain, and their maximisation step."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from forback.covariates import LogitTransitions
from forback.emissions.family import Links, Parameters
from forback.engine.arithmetic import Floats, Integers, rounded
from forback.engine.derivatives import Derivatives
from forback.engine.expectations import Expectations
from forback.engine.problem import Chain
from forback.engine.varying import Odds
from forback.links import Distribution, Link, Probability
from forback.parameters import Names
from forback.states import dwell_times

_EFFECTS = _INTERCEPTS, _SLOPES = "transitions.intercepts", "transitions.slopes"
_LONGEST_NEWTON_STEP = 3.0  # in log odds, for covariates one standard deviation from their mean


class ChainForm(ABC):
    """A way to make the start and the transitions from named parameters."""

    derivatives: Derivatives | None = None
    """What to sum over the moves, if not their counts."""

    @abstractmethod
    def parameters(self, start: Floats, moves: Floats, end: Floats | None) -> Parameters:
        """Those of a chain with these probabilities, where `moves` is given that it goes on."""

    @abstractmethod
    def links(self, parameters: Parameters) -> Links: ...

    @abstractmethod
    def chain(self, parameters: Parameters, covariates: Any) -> Chain: ...

    @abstractmethod
    def totals(self, found: Expectations, chain: Chain) -> list[Floats]:
        """What `estimates` needs, in a form that adds up over legs."""

    @abstractmethod
    def estimates(self, old: Parameters, totals: list[Floats], links: Any) -> Parameters: ...

    @abstractmethod
    def arguments(self, parameters: Parameters) -> dict[str, Any]:
        """For `HMM`."""

    @abstractmethod
    def reported(self, parameters: Parameters) -> Parameters: ...

    def log_prior(self, parameters: Parameters, links: Links) -> float:
        """Whatever the links' own priors leave out."""
        return 0.0

    @staticmethod
    def reordered(name: str, values: Floats, order: Integers) -> Floats:
        return values[order][:, order] if name.startswith("transitions") else values[order]


class Fixed(ChainForm):
    """One matrix for all steps."""

    def __init__(self, stationary: bool) -> None:
        self.stationary = stationary

    def parameters(self, start: Floats, moves: Floats, end: Floats | None) -> Parameters:
        given = {"start": None if self.stationary else start, "transitions": moves, "end": end}
        return {name: values for name, values in given.items() if values is not None}

    def links(self, parameters: Parameters) -> Links:
        links = {"start": Distribution(), "transitions": Distribution(), "end": Probability()}
        return {name: link for name, link in links.items() if name in parameters}

    def _probabilities(self, parameters: Parameters) -> tuple[Floats, Floats, Floats | None]:
        moves, end = parameters["transitions"], parameters.get("end")
        start = _stationary(moves)[0] if self.stationary else parameters["start"]
        return start, moves if end is None else moves * (1 - self._by_source(end)), end

    def _by_source(self, values: Floats) -> Floats:
        return values[:, None]

    def _leaving(self, moves: Floats) -> Floats:
        return np.asarray(moves.sum(axis=1))

    def chain(self, parameters: Parameters, covariates: Any) -> Chain:
        return Chain(*self._probabilities(parameters))

    def totals(self, found: Expectations, chain: Chain) -> list[Floats]:
        return [found.starts, chain.transitions.pattern.dense(found.moves), found.stops]

    def estimates(self, old: Parameters, totals: list[Floats], links: Any) -> Parameters:
        (starts, moves, stops), new = totals, {}
        if "end" in old:
            new["end"] = links["end"].from_counts(old["end"], stops, self._leaving(moves))
        if self.stationary:
            moves = moves + _pull_of_start(old["transitions"], starts)
        else:
            new["start"] = links["start"].from_counts(old["start"], starts)
        new["transitions"] = links["transitions"].from_counts(old["transitions"], moves)
        return new

    def arguments(self, parameters: Parameters) -> dict[str, Any]:
        start, moves, end = self._probabilities(parameters)
        return {"start": start / start.sum(), "transitions": moves, "end": end}

    def reported(self, parameters: Parameters) -> Parameters:
        start, moves, end = self._probabilities(parameters)
        reported = {"start": start, "transitions": moves, "dwell_times": dwell_times(moves, end)}
        return reported if end is None else reported | {"end": end}


def _stationary(moves: Floats) -> tuple[Floats, Any]:
    """The stationary law, and the matrix Z by which it changes: d(law) = law @ d(moves) @ Z."""
    inverse = np.linalg.inv(np.eye(len(moves)) - moves + 1)
    return np.maximum(inverse.sum(axis=0), 0), inverse


def _pull_of_start(moves: Floats, starts: Floats) -> Floats:
    """Extra counts that make the update stand still just where the gradient is zero.

    A stationary start depends on the moves, so their maximum has no closed form.
    """
    law, inverse = _stationary(moves)
    gradient = np.outer(law, inverse @ np.where(law > 0, starts / law, 0))
    return moves * (gradient - gradient.min(axis=1, keepdims=True))


class Logit(ChainForm):
    """Transitions on covariates. Each row's odds are relative to staying, if it can stay."""

    derivatives: Derivatives

    def __init__(self, states: int, centres: Floats, spreads: Floats, names: Names | None) -> None:
        self._names, self._centres = names, centres
        self._constant = spreads <= 1e-13 * np.abs(self._centres)
        self._scales = np.where(self._constant, np.inf, spreads)
        self.derivatives = Derivatives(states, centres, self._scales)

    def parameters(self, start: Floats, moves: Floats, end: Floats | None) -> Parameters:
        with np.errstate(divide="ignore"):
            return self.relative(start, np.log(moves), np.zeros((*moves.shape, len(self._scales))))

    @staticmethod
    def relative(start: Floats, intercepts: Floats, slopes: Floats) -> Parameters:
        references = _references(intercepts)
        return {
            "start": start,
            _INTERCEPTS: intercepts - intercepts[references][:, None],
            _SLOPES: slopes - slopes[references][:, None],
        }

    def links(self, parameters: Parameters) -> Links:
        fixed = _fixed(parameters[_INTERCEPTS])
        return {
            "start": Distribution(),
            _INTERCEPTS: Link(fixed=fixed),
            _SLOPES: Link(fixed=fixed[..., None] | self._constant),
        }

    def _typical(self, parameters: Parameters) -> Floats:
        """The matrix at the covariates' means."""
        odds = Odds(parameters[_INTERCEPTS], parameters[_SLOPES], self._centres[None])
        return rounded(odds.matrices[0])

    def chain(self, parameters: Parameters, covariates: Any) -> Chain:
        odds = Odds(parameters[_INTERCEPTS], parameters[_SLOPES], covariates[1:])
        return Chain(parameters["start"], odds)

    def totals(self, found: Expectations, chain: Chain) -> list[Floats]:
        return [found.starts, found.moves]

    def estimates(self, old: Parameters, totals: list[Floats], links: Any) -> Parameters:
        """One Newton step for each row of the matrix, in the standardised covariates."""
        starts, (moves, twins) = totals[0], self.derivatives.unpacked(totals[1])
        (intercepts, slopes), link = (old[name] for name in _EFFECTS), links[_INTERCEPTS]
        if link.pseudocount:
            extra = link.pseudocount * ((typical := self._typical(old)) > 0)
            moves[..., 0] += extra
            twins[..., 0, 0] += np.einsum("in,ij,ik->ijk", extra, typical, typical)
        (states, _, size), expected = moves.shape, twins.sum(axis=2)
        gradient, information = moves - expected[:, :, 0], -twins.swapaxes(2, 3)
        others = np.einsum("jk,ijkab->jiab", 1 - np.eye(states), twins)  # 1 - p would cancel
        information[:, range(states), :, range(states)] = others
        information = information.reshape(states, states * size, -1)
        free = np.dstack([~(links[name].fixed | links[name].frozen) for name in _EFFECTS])
        free = free.reshape(len(free), -1, 1)
        information = information * (free & free.mT)
        ridge = 1e-10 * information.trace(axis1=1, axis2=2)[:, None, None] + 1e-100
        information = information + ridge * np.eye(free.shape[1])
        step = np.linalg.solve(information, gradient.reshape(free.shape) * free)
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_NEWTON_STEP, 1)
        step = step.reshape(gradient.shape)
        tilts = step[..., 1:] / self._scales
        return {
            "start": links["start"].from_counts(old["start"], starts),
            _INTERCEPTS: link.settle(intercepts, intercepts + step[..., 0] - tilts @ self._centres),
            _SLOPES: links[_SLOPES].settle(slopes, slopes + tilts),
        }

    def log_prior(self, parameters: Parameters, links: Links) -> float:
        """Pseudo-counts are moves seen at the covariates' means."""
        count = links[_INTERCEPTS].pseudocount
        return count and Distribution(pseudocount=count).log_prior(self._typical(parameters))

    def arguments(self, parameters: Parameters) -> dict[str, Any]:
        transitions = LogitTransitions(parameters[_INTERCEPTS], parameters[_SLOPES], self._names)
        return {"start": parameters["start"], "transitions": transitions}

    def reported(self, parameters: Parameters) -> Parameters:
        moves = self._typical(parameters)
        typical = {"transitions": moves, "dwell_times": dwell_times(moves, None)}
        return {name: parameters[name] for name in ("start", *_EFFECTS)} | typical


def _references(intercepts: Floats) -> tuple[Integers, Integers]:
    rows, allowed = np.arange(len(intercepts)), np.isfinite(intercepts)
    return rows, np.where(allowed.diagonal(), rows, allowed.argmax(axis=1))


def _fixed(intercepts: Floats) -> Any:
    fixed = ~np.isfinite(intercepts)
    fixed[_references(intercepts)] = True
    return fixed
