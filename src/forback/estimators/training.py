"""The two stages of an estimator's fit: a search for a start, and plain steps under a monitor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, isclose
from typing import Any

import numpy as np

from forback.emissions.family import Links, Parameters
from forback.estimators.monitor import ConvergenceMonitor
from forback.learning.ascent import Ascent
from forback.learning.baum_welch import Point, Trainer
from forback.learning.chains import Fixed
from forback.learning.diagnosis import diagnose
from forback.learning.order import in_order
from forback.learning.progress import Progress
from forback.learning.search import Search
from forback.learning.source import Source
from forback.model import HMM

_FORM = Fixed(stationary=False)
_STEPS_TO_CONFIRM = 2  # a monitor needs so many to see a gain


def parameters_of(model: Any) -> Parameters:
    parameters = _FORM.parameters(model.start, model.transitions, None) | model.emissions.parameters
    return {name: np.array(values) for name, values in parameters.items()}


def links_of(model: Any, sample: Any) -> Links:
    return {**_FORM.links(parameters_of(model)), **model.emissions.links(sample)}


class Training:
    """`parameters` begin as the model's. `constrained` adds the priors, mimicking or not."""

    def __init__(
        self, model: HMM, rows: Any, lengths: Any, constrained: Callable[[Trainer, bool], Trainer]
    ) -> None:
        family: Any = model.emissions
        self._source = source = Source(rows, lengths, None)
        source.open(family.format._replace(argument="X"))
        source.encode(family, None)
        if np.isnan(sample := source.data.scattered_rows()).all():
            raise ValueError("X has nothing to learn from: every value is missing")
        self._constrained, self._first_links = constrained, links_of(model, sample)
        self._trainer = constrained(Trainer(_FORM, family, self._first_links), False)
        self._template = self.parameters = parameters_of(model)

    def search(self, given: set[str], n_iter: int, tol: float, rng: np.random.Generator) -> None:
        """Move to the best optimum or, for a left-to-right chain, to one of stages.

        The `given` parameters lend the search their zeros, and the climb after it their values.
        """
        trainer, data, template = self._trainer, self._source.data, self._template
        self._source.require_usable(trainer.family, states := trainer.family.n_states)
        if data.size < states:
            raise ValueError(f"n_components is {states}, which is more than the rows of X")
        can_hold = given | {"start", "transitions"}  # other placeholders mean nothing
        links = {
            name: replace(
                link,
                frozen=link.frozen and name in can_hold,
                pseudocount=np.maximum(link.pseudocount, 0),  # or a sample's gaps become zeros
            )
            for name, link in trainer.links.items()
        }
        search = Search(replace(trainer, links=links), data, template, n_iter, Progress(False))
        found = search.from_flat_start(rng) or search.run(None, rng, [])[0]
        assigned = {name: template[name] for name in given}
        self.parameters = _sorted(search.trainer, found, template, given) | assigned
        self._trainer = self._constrained(search.trainer, False)
        if tol > 0 and n_iter > _STEPS_TO_CONFIRM:
            ascent = Ascent(self._trainer, data, self.parameters)
            ascent.climb(n_iter - _STEPS_TO_CONFIRM, tol)
            self.parameters = ascent.point.parameters

    def follow(self, monitor: ConvergenceMonitor, n_iter: int) -> list[str]:
        """Take hmmlearn's steps, which unlike an `Ascent`'s may lose ground. Return any notes."""
        trainer, data, point = self._constrained(self._trainer, True), self._source.data, None
        for _ in range(n_iter):
            if (point := trainer.step(self.parameters, data)).objective == -inf:
                chain = partial(_FORM.chain, self.parameters)
                self._source.require_possible(chain, trainer.family.replaced(self.parameters))
                raise ValueError("the fit broke down; check that the priors suit the scale of X")
            monitor.report(point.objective - trainer.log_prior(self.parameters))
            self.parameters = point.following
            if monitor.converged:
                break
        if point is None:
            return []
        point, names = point._replace(parameters=self.parameters), tuple(range(len(point.visits)))
        notes, _ = diagnose(self._trainer, self._first_links, point, self._template, data, names)
        if monitor.tol > 0 and not monitor.converged:
            cure = "Raise that, or pass tol=0 if you mean to take just so many."
            notes.insert(0, f"The fit had not converged after n_iter={n_iter} steps. {cure}")
        return notes


def _sorted(
    trainer: Trainer, found: Parameters, template: Parameters, given: set[str]
) -> Parameters:
    """In the order of their means, unless the priors or what was given tell the states apart."""
    links = {n: replace(x, frozen=x.frozen and n in given) for n, x in trainer.links.items()}
    point = Point(found, 0.0, found, np.zeros(trainer.family.n_states))
    ordered = in_order(replace(trainer, links=links), point, template, None).parameters
    return ordered if isclose(trainer.log_prior(ordered), trainer.log_prior(found)) else found
