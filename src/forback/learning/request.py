"""Turn the arguments of `fit` into data, a trainer and the parameters to begin with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from forback.covariates import LogitTransitions, column_names
from forback.display import counted
from forback.emissions import Emissions, GaussianMixture
from forback.emissions.base import GivenLogs
from forback.emissions.family import Parameters
from forback.emissions.independent import columns_of
from forback.engine.arithmetic import Floats
from forback.engine.memory import require_memory
from forback.engine.transitions import Transitions
from forback.learning.baum_welch import Trainer
from forback.learning.chains import ChainForm, Fixed, Logit
from forback.learning.constraints import constrained, read_pattern
from forback.learning.listed import Listed
from forback.learning.own import trainable
from forback.learning.rare import with_unseen
from forback.learning.reading import (
    format_of,
    is_unlabelled,
    label_format,
    name_states,
    named_columns,
    read_states,
    with_gaps,
)
from forback.learning.source import Beside, Source
from forback.learning.templates import has_values, make_template, with_regressors
from forback.model import HMM
from forback.parameters import Names, listing
from forback.sequences import Format
from forback.sparse import is_sparse, listed
from forback.states import read_start
from forback.values import ObservationError


@dataclass
class Request:
    source: Source
    names: Names
    emissions: Emissions
    """Of the right shape, but not yet fitted."""
    covariates: Names | None
    init: HMM | None
    unseen: list[Any]
    """The parts of the emissions that learn their unknown symbol from those which occur once."""

    @classmethod
    def read(
        cls, source: Source, init: Any, states: Any, emissions: Any, *,
        columns: Any, covariates: Any, labels: Any, options: dict[str, Any],
    ) -> "Request":  # fmt: skip
        x, names, logit = source.x, None if states is None else read_states(states), None
        covariates = None if isinstance(covariates, list | tuple) and not covariates else covariates
        if init is not None:
            names, emissions = _from_init(init, names, emissions)
            columns = init.columns if columns is None else columns
            logit = init.transitions if isinstance(init.transitions, LogitTransitions) else None
            covariates = logit.covariates if logit and covariates is None else covariates
        label_column, covariate_columns = named_columns(labels, x), named_columns(covariates, x)
        others = (*named_columns(source.by, x), *label_column, *covariate_columns)
        divided = source.lengths is not None or source.by is not None
        options = dict(options)
        emissions, expected = _observed_columns(x, divided, emissions, columns, others, options)
        source.open(expected)
        rows, alphabet, beside = int(source.sequences.lengths.sum()), None, None

        labelled = False
        if labels is not None:
            labels = list(labels) if isinstance(labels, Iterator) else labels
            labels = labels if label_column else with_gaps(labels, source.sequences)
            expected = label_format(labels, label_column, source.sequences)
            found = source.open_labels(Beside(labels, expected, bool(label_column)))
            alphabet, names = name_states(found, names, init is None and not has_values(emissions))
            labelled = not any(is_unlabelled(label, names) for label in found[:, 0].tolist())
        if names is None:
            count = getattr(emissions, "n_states", 0)
            names = getattr(emissions, "state_names", None) or tuple(range(count))
        if not names:
            raise ValueError(
                "fit needs states=, a count or a list of names; or select can choose a count"
            )
        if rows < len(names) and init is None:
            raise ValueError(f"x has {counted(rows, 'row')}, too few for {len(names)} states")
        if covariates is not None or logit:
            source.open_covariates(
                beside := _covariates(covariates, covariate_columns, rows, logit)
            )

        template, unseen = make_template(emissions, source, len(names), options, labelled)
        source.encode(template := template.for_states(names), alphabet)
        return cls(source, names, template, beside and beside.expected.names, init, unseen)

    @property
    def needs_search(self) -> bool:
        """Labels say nothing of a mixture's components."""
        parts = getattr(self.emissions, "parts", {0: self.emissions}).values()
        mixes = any(isinstance(part, GaussianMixture) for part in parts)
        return self.init is None and (mixes or not self.source.data.is_labelled)

    def trainer(
        self, start: Any, transitions: Any, end: bool, frozen: list[str], pseudocount: Any
    ) -> tuple[Trainer, Parameters]:
        sample, expected = self.source.data.scattered_rows(), self.source.expected
        try:
            self.emissions.check(sample, len(self.names))
        except ObservationError:
            self.require_usable()
        empty = np.flatnonzero(np.isnan(sample).all(axis=0))
        if len(empty) == sample.shape[1]:
            raise ValueError("x has nothing to learn from: every value is missing")
        if len(empty) and self.init is None:
            if sample.shape[1] != expected.columns:
                raise ValueError("x has a column, or a lag of one, in which every value is missing")
            column = expected.names[empty[0]] if expected.names else int(empty[0])
            raise ValueError(f"every value in column {column!r} of x is missing; leave it out")
        held = "emissions" in frozen or isinstance(self.emissions, GivenLogs)
        family = trainable(self.emissions, sample, len(self.names), held).centred(sample)
        form, parameters = self._chain(start, transitions, end)
        frozen = frozen if isinstance(start, str) else [*frozen, "start"]
        links = constrained({**form.links(parameters), **family.links(sample)}, frozen, pseudocount)
        if self.unseen:
            links = with_unseen(links, family, self.source.data, self.unseen)
        parameters |= {name: np.array(values) for name, values in family.parameters.items()}
        within_bounds = {name: links[name].settle(x, x) for name, x in parameters.items()}
        return Trainer(form, family, links), within_bounds

    def _chain(self, start: Any, transitions: Any, end: Any) -> tuple[ChainForm, Parameters]:
        init, data, count = self.init, self.source.data, len(self.names)
        first, weights, stops = self._first_guess(transitions, end)
        stationary = isinstance(start, str) and start == "stationary"
        if isinstance(start, str) and not stationary and start != "free":
            raise ValueError(f'start must be "free", "stationary" or probabilities; got {start!r}')
        if not isinstance(start, str):
            first = read_start(start, weights, stops, self.names)
        moves = listed(weights) if is_sparse(weights) else Transitions(weights)
        if moves.is_sparse and not (stationary or self.needs_search or data.covariates is not None):
            form = Listed(moves.pattern)
            return form, form.parameters(first, form.shares(moves.weights[0]), stops)

        require_memory(400 * count * count, f"fitting {count:,} states", "use fewer")
        going = moves.matrices[0].sum(axis=1, keepdims=True)
        matrix = np.where(going > 0, moves.matrices[0] / going, 1 / count)
        if stationary:
            first = read_start(
                start, matrix if data.covariates is None else matrix[None], stops, self.names
            )
        if data.covariates is None:
            return (fixed := Fixed(stationary)), fixed.parameters(first, matrix, stops)
        if stops is not None:
            raise ValueError("end cannot be combined with transitions that depend on covariates")
        logit = Logit(count, *data.covariate_moments(), self.covariates)
        if init is not None and isinstance(given := init.transitions, LogitTransitions):
            return logit, logit.relative(first, given.intercepts, given.slopes)
        return logit, logit.parameters(first, matrix, None)

    def _first_guess(self, transitions: Any, end: Any) -> tuple[Floats, Any, Floats | None]:
        """The start, weights for the moves, and the end."""
        init, data = self.init, self.source.data
        if not isinstance(end, bool | np.bool_):
            raise ValueError(
                "end must be True or False; to give probabilities, pass a model as init"
            )
        stops = np.full(len(self.names), len(data.lengths) / (len(data.rows) + 1)) if end else None
        if init is None:
            return *read_pattern(transitions, self.names), stops
        if not (isinstance(transitions, str) and transitions == "free"):
            raise ValueError("init sets the pattern of the transitions, so leave out transitions=")
        moves = init.transitions
        moves = np.ones(moves.intercepts.shape) if isinstance(moves, LogitTransitions) else moves
        return init.start.copy(), moves, stops if init.end is None else init.end.copy()

    def require_usable(self) -> None:
        self.source.require_usable(self.emissions, len(self.names))

    def explain_failure(self, trainer: Trainer, parameters: Parameters) -> NoReturn:
        """Say why the data has no likelihood under these parameters."""
        self.require_usable()
        chain = partial(trainer.form.chain, parameters)
        self.source.require_possible(chain, trainer.family.replaced(parameters))
        cause = "labels" if self.source.data.labels is not None else "data"
        raise ValueError(f"the {cause} cannot arise under the zeros in init, start or transitions")


def _from_init(init: Any, names: Names | None, emissions: Any) -> tuple[Names, Emissions]:
    if not isinstance(init, HMM):
        raise TypeError(
            f"init must be an HMM, such as an earlier fit's .model; got {type(init).__name__}"
        )
    if emissions is not None:
        raise ValueError("init has its own emissions, so leave out emissions=")
    if names not in (None, init.states, tuple(range(len(init.states)))):
        raise ValueError(f"init has the states {listing(init.states)}, so leave out states=")
    if getattr(init.transitions, "ndim", 2) == 3:
        raise ValueError("a matrix for each step cannot be learnt; let them depend on covariates")
    return init.states, GivenLogs(init.states) if init.emissions is None else init.emissions


def _observed_columns(
    x: Any, divided: bool, emissions: Any, columns: Any, others: Names, options: dict[str, Any]
) -> tuple[Any, Format]:
    """The emissions with any regressors in their keys, and what to read from `x`."""
    chosen = None if columns is None else column_names(columns, "columns")
    regressors = column_names(options.pop("regressors", ()), "regressors")
    if isinstance(emissions, Emissions):
        expected = emissions.format
        return emissions, expected._replace(names=chosen or expected.names, others=others)
    if isinstance(emissions, list | tuple):
        names = chosen or format_of(x, divided, others).names or range(len(emissions))
        if len(names) != len(emissions):
            raise ValueError(
                f"emissions lists {len(emissions)} families for the columns {listing(names)}"
            )
        emissions = dict(zip(names, emissions, strict=True))
    if isinstance(emissions, Mapping):
        emissions = with_regressors(emissions, regressors)
        if not set(chosen or ()) <= set(columns_of(emissions)):
            raise ValueError("the keys of emissions choose the columns, so leave out columns=")
        chosen = columns_of(emissions)
    else:
        found = format_of(x, divided, (*others, *regressors), options.get("symbols"))
        if chosen is None and not regressors:
            return emissions, found
        responses = chosen or found.names or ()
        if regressors and len(responses) != 1:
            raise ValueError("regressors need a frame and one response; name that as columns=")
        (chosen,) = with_regressors({responses: emissions or "gaussian"}, regressors)
    numbered = chosen == tuple(range(len(chosen)))
    return emissions, Format(len(chosen), names=None if numbered else chosen, others=others)


def _covariates(given: Any, columns: Names, rows: int, logit: LogitTransitions | None) -> Beside:
    if columns:
        return Beside(None, Format(len(columns), names=columns, argument="covariates"), True)
    if logit is not None:
        return Beside(None if given is logit.covariates else given, logit.format, False)
    by_row = hasattr(given, "__len__") and len(given) == rows
    return Beside(given, format_of(given, by_row, (), argument="covariates"), False)
