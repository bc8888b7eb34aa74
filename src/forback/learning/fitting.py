"""`fit`: from data to a model."""

import math
import warnings
from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from forback.covariates import LogitTransitions
from forback.emissions.base import GivenLogs
from forback.emissions.family import Family, Parameters
from forback.learning.ascent import Ascent
from forback.learning.baum_welch import Trainer
from forback.learning.diagnosis import diagnose
from forback.learning.fits import Fit, FitWarning
from forback.learning.order import in_order
from forback.learning.progress import Progress
from forback.learning.request import Request
from forback.learning.search import Search
from forback.learning.source import Source
from forback.learning.templates import has_values
from forback.learning.uncertainty import count_parameters
from forback.model import HMM
from forback.parameters import Seed, generator, listing, require_count
from forback.sparse import is_sparse, read_sparse


def fit(
    x: Any,
    states: int | Iterable[Hashable] | None = None,
    emissions: Any = None,
    *,
    lengths: Any = None,
    by: Any = None,
    columns: Any = None,
    covariates: Any = None,
    labels: Any = None,
    init: HMM | None = None,
    start: Any = "free",
    transitions: Any = "free",
    end: bool = False,
    frozen: str | Iterable[str] = (),
    pseudocount: float | Mapping[str, float] = 0,
    n_starts: int | None = None,
    max_iter: int = 1000,
    tol: float = 1e-5,
    seed: Seed = 0,
    progress: bool | None = None,
    **options: Any,
) -> Fit:
    """The model of greatest likelihood, by Baum-Welch from many starting points.

    Args:
        x, lengths, by: The observations, as for the methods of `HMM`.
        states: How many, or their names. `labels` or `init` can say instead.
        emissions: A family's name, a family, or a dict of those by column. The default is
            "gaussian", or "categorical" for text.
        columns: The columns of a frame to model, if not all the others.
        covariates: What the transitions depend on: names of columns, or a row for each step.
        labels: The state of each step, missing where unknown, or the name of such a column.
        init: A model to improve, in place of the search. Its zeros and its order of states stay.
        start: "free", "stationary", or probabilities to hold fixed.
        transitions: "free", "left-to-right", or a matrix with zeros for moves that cannot happen.
        end: Whether to learn the probability of stopping in each state.
        frozen: What not to change: "start", "transitions", "end", "emissions", or a parameter.
        pseudocount: Added to the count behind every probability, or a dict of such by group.
        n_starts: How many starting points to draw. The default grows with the states.
        max_iter: The most steps from any one point.
        tol: Stop when less log-likelihood than this is left to gain. With 0, take exactly
            `max_iter` plain Baum-Welch steps.
        progress: Whether a long fit shows a bar. The default is to in a terminal or notebook.
        **options: For the family, such as `covariance="diag"`, `components=3` or `lags=1`.
    """
    _check_limits(n_starts, max_iter, tol)
    if init is not None and n_starts is not None:
        raise ValueError("init takes the place of the search, so leave out n_starts=")
    rng, frozen = generator(seed), [frozen] if isinstance(frozen, str) else list(frozen or ())
    source = copy(x) if isinstance(x, Source) else Source(x, lengths, by)
    beside = {"columns": columns, "covariates": covariates, "labels": labels}
    with np.errstate(all="ignore"), Progress(progress) as bar:
        request = Request.read(source, init, states, emissions, **beside, options=options)
        trainer, template = request.trainer(start, transitions, end, frozen, pseudocount)
        data, watched = source.data, replace(trainer, tick=bar.tick)
        given = init is not None or has_values(emissions)
        _require_values(trainer, given, init is not None or not isinstance(transitions, str))

        parameters, tally = template, None
        if request.needs_search:
            request.require_usable()
            search = Search(watched, data, template, max_iter, bar)
            parameters, tally = search.run(n_starts, rng, [template] * given)
            watched = search.trainer
        bar.begin("fitting", None if tol else max_iter + 1)
        ascent = Ascent(watched, data, parameters)
        if ascent.point.objective == -math.inf:
            request.explain_failure(trainer, parameters)
        if tol:
            ascent.climb(max_iter, tol)
        else:
            ascent.plod(max_iter)

        point, first_links = ascent.point, trainer.links
        trainer = replace(trainer, links=watched.links)
        if tally is not None and data.labels is None:
            point = in_order(trainer, point, template, data if given else None)
        notes, inflation = diagnose(trainer, first_links, point, template, data, request.names)
        if tol and not ascent.converged:
            notes.insert(
                0,
                f"The fit had not converged after max_iter={max_iter} steps. Raise that, or "
                "go on from it with init=fit.model and the same constraints.",
            )
        log_likelihood = point.objective - trainer.log_prior(point.parameters)
        if data.labels is not None:
            log_likelihood = trainer.log_likelihood(point.parameters, data, labels=False)
        count = count_parameters(trainer.links, template)
    for note in notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    sparse = is_sparse(transitions if init is None else init.transitions)
    model = _model(request, trainer, point.parameters, sparse)
    outcome = log_likelihood, np.array(ascent.history), ascent.converged, count, notes, tally
    as_built = model.emissions.parameters if isinstance(model.emissions, Family) else {}
    return Fit(model, *outcome, request, trainer, point.parameters | as_built, inflation)


def _check_limits(n_starts: Any, max_iter: Any, tol: Any) -> None:
    if n_starts is not None:
        require_count(n_starts, "n_starts")
    require_count(max_iter, "max_iter", least=0)
    if not (isinstance(tol, Real) and 0 <= float(tol) < math.inf):
        raise ValueError(f"tol must be a number from 0 up; got {tol!r}")


def _require_values(trainer: Trainer, given: bool, moves_given: bool) -> None:
    """Refuse to freeze what is only a placeholder."""
    links = trainer.links
    if not moves_given and any(links[n].frozen for n in links if n.startswith("transitions")):
        raise ValueError(
            "frozen holds the transitions, but nothing gives them values; pass a matrix as "
            "transitions=, or a model as init="
        )
    frozen = [name for name in trainer.family.parameter_names if links[name].frozen]
    if frozen and not given:
        raise ValueError(
            f"frozen holds {listing(frozen)}, but nothing gives them values; "
            "pass a family with those values as emissions=, or a model as init="
        )


def _model(request: Request, trainer: Trainer, parameters: Parameters, sparse: bool) -> HMM:
    emissions, chain = (
        trainer.family.replaced(parameters).rebuilt(),
        trainer.form.arguments(parameters),
    )
    if (
        not isinstance(moves := chain["transitions"], LogitTransitions)
        and is_sparse(moves) != sparse
    ):
        chain["transitions"] = read_sparse(moves) if sparse else moves.toarray()
    return HMM(
        **chain,
        emissions=None if isinstance(emissions, GivenLogs) else emissions,
        states=request.names,
        columns=request.source.expected.names,
    )
