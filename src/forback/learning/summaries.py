"""A fit in words and tables."""

import math
import textwrap
from itertools import chain
from typing import Any

import numpy as np

from forback.display import Block, Displayed, Table, as_text, counted, odds_table, state_title
from forback.emissions.family import Family, Parameters

_MOST_SHOWN = 40


class Summary(Displayed, str):
    """Text that shows as it prints at a prompt, and as tables in a notebook."""

    blocks: list[Block]

    @classmethod
    def of(cls, blocks: list[Block]) -> "Summary":
        text = cls(as_text(blocks))
        text.blocks = blocks
        return text

    def _blocks(self) -> list[Block]:
        return self.blocks


def heading(fit: Any) -> list[str]:
    steps = counted(fit.n_iter, "step")
    outcome = f"Converged after {steps}." if fit.converged else f"Not converged after {steps}."
    if (tally := fit.starts) is not None and tally.tried > 1:
        sample = f" on {tally.sampled:,} sampled rows" if tally.sampled else ""
        outcome += (
            f" Of {tally.tried} starts{sample}, the best {tally.finished} were run to an optimum, "
            f"and {tally.agreed} agreed on this one."
        )
    return [
        f"Fit: {counted(len(fit.model.states), 'state')}, "
        f"{counted(fit.n_observations, 'observation')}, "
        f"{counted(fit.n_parameters, 'free parameter')}",
        f"log-likelihood {fit.log_likelihood:.4f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}",
        outcome,
    ]


def summary(fit: Any, family: Family, errors: Parameters | None) -> Summary:
    model, estimates = fit.model, fit.estimates()
    states = list(map(state_title, model.states))

    def cells(name: str) -> Any:
        """With a column for each state."""
        found = np.nan if errors is None else errors[name]
        return _cell(estimates[name], found).reshape(len(states), -1).T

    def table(title: str, rows: list[str], names: list[str]) -> Table:
        return Table(rows, states, np.vstack(list(map(cells, names))), _MOST_SHOWN, title)

    for name in estimates.keys() & {"start", "transitions", "end"}:  # 1e-36 only distracts
        estimates[name][estimates[name] < 1e-8] = 0
    notes = (textwrap.fill(f"Note: {note}", 100) for note in fit.notes)
    blocks: list[Block] = [*heading(fit), *notes]
    if names := list(family.reported()):
        rows = [row for name in names for row in family.headings(name, model.columns)]
        blocks += ["", table(f"{type(model.emissions).__name__} emissions", rows, names)]

    logit = "transitions.slopes" in estimates
    parts = {
        "start": ["start"],
        "transitions": [f"to {state}" for state in states] * (estimates["transitions"].ndim == 2),
        "end": ["end"] * ("end" in estimates),
        "dwell_times": ["dwell time"],
    }
    names, rows = [name for name in parts if parts[name]], list(chain(*parts.values()))
    title = "Chain, from each state" + ", at the covariates' means" * logit
    blocks += ["", table(title, rows, names)]
    if logit:
        shape = len(states), len(states), -1
        texts = [cells(f"transitions.{part}").T.reshape(shape) for part in ("intercepts", "slopes")]
        blocks += ["", odds_table(model.transitions, model.states, np.dstack(texts), _MOST_SHOWN)]
    closing = (
        "Call standard_errors() to add those."
        if errors is None
        else "Standard errors are in brackets."
    )
    return Summary.of([*blocks, "", closing])


@np.vectorize(otypes=[object])
def _cell(value: float, error: float) -> str:
    if not (math.isfinite(error) and math.isfinite(value)):
        return f"{value:.4g}"
    digits = max(math.floor(math.log10(max(abs(value) / error, 1))) + 3, 4)
    return f"{value:.{digits}g} ({error:.3g})"
