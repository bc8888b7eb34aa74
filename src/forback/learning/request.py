"""Turn the arguments of `fit` into data, a trainer and the parameters to begin with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from forback.covariates import LogitTransitions, column_names, read_covariates
from forback.display import counted
from forback.emissions import Emissions
from forback.emissions.base import GivenLogs
from forback.emissions.family import Parameters
from forback.emissions.independent import columns_of
from forback.engine import inference
from forback.engine.arithmetic import Floats
from forback.learning.baum_welch import Trainer
from forback.learning.chains import ChainForm, Fixed, Logit
from forback.learning.constraints import constrained, read_pattern
from forback.learning.data import Data
from forback.learning.own import trainable
from forback.learning.reading import format_of, is_text, named_columns, read_labels, read_states
from forback.learning.templates import make_template, with_regressors
from forback.model import HMM
from forback.parameters import Names, listing
from forback.queries import Query, encoded, require_usable
from forback.sequences import Format, Sequences, read
from forback.states import read_start
from forback.values import ObservationError


@dataclass
class Request:
    data: Data
    sequences: Sequences
    expected: Format
    names: Names
    emissions: Emissions
    """Of the right shape, but not yet fitted."""
    covariates: Names | None
    init: HMM | None

    @classmethod
    def read(
        cls, x: Any, lengths: Any, by: Any, init: Any, states: Any, emissions: Any, *,
        columns: Any, covariates: Any, labels: Any, options: dict[str, Any],
    ) -> "Request":  # fmt: skip
        names = None if states is None else read_states(states)
        logit = None
        if init is not None:
            names, emissions = _from_init(init, names, emissions)
            columns = init.columns if columns is None else columns
            logit = init.transitions if isinstance(init.transitions, LogitTransitions) else None
            covariates = logit.covariates if logit and covariates is None else covariates
        label_column, covariate_columns = named_columns(labels, x), named_columns(covariates, x)
        others = (*named_columns(by, x), *label_column, *covariate_columns)
        divided = lengths is not None or by is not None
        options = dict(options)
        emissions, expected = _observed_columns(x, divided, emissions, columns, others, options)
        values, sequences = read(x, lengths, by, expected)

        known = z = None
        if labels is not None:
            known, names = read_labels(
                x if label_column else labels, label_column, sequences, names
            )
        if names is None:
            names = getattr(emissions, "state_names", None) or tuple(
                range(getattr(emissions, "n_states", 0))
            )
        if not names:
            raise ValueError(
                "fit needs states=, a count or a list of names; or select can choose a count"
            )
        if len(values) < len(names) and init is None:
            raise ValueError(
                f"x has {counted(len(values), 'row')}, too few for {len(names)} states"
            )
        if covariates is not None or logit:
            z, covariate_names = _covariates(x, covariates, covariate_columns, sequences, logit)

        if emissions is None:
            emissions = "categorical" if is_text(values) else "gaussian"
        try:
            template = make_template(emissions, values, expected.names, len(names), options)
        except ObservationError as error:
            raise sequences.explained(error, expected) from None
        template = template.for_states(names)
        data = Data(encoded(template, values, sequences, expected), sequences.lengths, z, known)
        return cls(
            data, sequences, expected, names, template, None if z is None else covariate_names, init
        )

    def trainer(
        self, start: Any, transitions: Any, end: bool, frozen: list[str], pseudocount: Any
    ) -> tuple[Trainer, Parameters]:
        sample = self.data.scattered_rows()
        try:
            self.emissions.check(sample, len(self.names))
        except ObservationError:
            self.require_usable()
        empty = np.flatnonzero(np.isnan(sample).all(axis=0))
        if len(empty) == sample.shape[1]:
            raise ValueError("x has nothing to learn from: every value is missing")
        if len(empty) and self.init is None:
            if sample.shape[1] != self.expected.columns:
                raise ValueError("x has a column, or a lag of one, in which every value is missing")
            column = self.expected.names[empty[0]] if self.expected.names else int(empty[0])
            raise ValueError(f"every value in column {column!r} of x is missing; leave it out")
        held = "emissions" in frozen or isinstance(self.emissions, GivenLogs)
        family = trainable(self.emissions, sample, len(self.names), held).centred(sample)
        form, parameters = self._chain(start, transitions, end)
        frozen = frozen if isinstance(start, str) else [*frozen, "start"]
        links = constrained({**form.links(parameters), **family.links(sample)}, frozen, pseudocount)
        parameters |= {name: np.array(values) for name, values in family.parameters.items()}
        within_bounds = {name: links[name].settle(x, x) for name, x in parameters.items()}
        return Trainer(form, family, links), within_bounds

    def _chain(self, start: Any, transitions: Any, end: Any) -> tuple[ChainForm, Parameters]:
        init, z = self.init, self.data.covariates
        if not isinstance(end, bool | np.bool_):
            raise ValueError(
                "end must be True or False; to give probabilities, pass a model as init"
            )
        first, moves = read_pattern(transitions, self.names)
        stops = (
            np.full(len(first), len(self.data.lengths) / (len(self.data.rows) + 1)) if end else None
        )
        if init is not None:
            if not (isinstance(transitions, str) and transitions == "free"):
                raise ValueError(
                    "init sets the pattern of the transitions, so leave out transitions="
                )
            first, stops = init.start.copy(), stops if init.end is None else init.end.copy()
            if isinstance(init.transitions, np.ndarray):
                going = init.transitions.sum(axis=1, keepdims=True)
                moves = np.where(going > 0, init.transitions / going, moves)
        stationary = isinstance(start, str) and start == "stationary"
        if isinstance(start, str) and not stationary and start != "free":
            raise ValueError(f'start must be "free", "stationary" or probabilities; got {start!r}')
        if stationary or not isinstance(start, str):
            first = read_start(start, moves if z is None else moves[None], stops, self.names)
        if z is None:
            return (form := Fixed(stationary)), form.parameters(first, moves, stops)
        if stops is not None:
            raise ValueError("end cannot be combined with transitions that depend on covariates")
        logit = Logit(np.delete(z, self.data.firsts, axis=0), self.covariates)
        if init is not None and isinstance(init.transitions, LogitTransitions):
            return logit, logit.relative(
                first, init.transitions.intercepts, init.transitions.slopes
            )
        return logit, logit.parameters(first, moves, None)

    def require_usable(self) -> None:
        require_usable(
            self.emissions, self.data.rows, len(self.names), self.sequences, self.expected
        )

    def explain_failure(self, trainer: Trainer, parameters: Parameters) -> NoReturn:
        """Say why the data has no likelihood under these parameters."""
        self.require_usable()
        chain = trainer.form.chain(parameters, self.data.covariates)
        self.query(chain, trainer.family.replaced(parameters)).ask(inference.predict)
        cause = "labels" if self.data.labels is not None else "data"
        raise ValueError(f"the {cause} cannot arise under the zeros in init, start or transitions")

    def query(self, chain: Any, emissions: Emissions) -> Query:
        return Query(chain, emissions, self.data.rows, self.sequences, self.expected)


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


def _covariates(
    x: Any, given: Any, columns: Names, sequences: Sequences, logit: LogitTransitions | None
) -> tuple[Floats, Names | None]:
    if columns:
        given, expected = x, Format(len(columns), names=columns, argument="covariates")
    elif logit is not None:
        given, expected = None if given is logit.covariates else given, logit.format
    else:
        by_row = len(given) == sequences.lengths.sum() if hasattr(given, "__len__") else False
        expected = format_of(given, by_row, (), argument="covariates")
    return read_covariates(given, sequences, expected), expected.names
