"""A fit as text."""

import math
import textwrap
from itertools import chain
from typing import Any

import numpy as np

from forback.display import counted, table
from forback.emissions.family import Family, Parameters

_MOST_SHOWN = 40


class _Text(str):
    """Shows as it prints, at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str.__str__(self)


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


def summary(fit: Any, family: Family, errors: Parameters | None) -> str:
    model, estimates = fit.model, fit.estimates()
    states = [f"state {name}" if isinstance(name, int) else str(name) for name in model.states]

    def cells(name: str) -> Any:
        """With a column for each state."""
        found = np.nan if errors is None else errors[name]
        return _cell(estimates[name], found).reshape(len(states), -1).T

    for name in estimates.keys() & {"start", "transitions", "end"}:  # 1e-36 only distracts
        estimates[name][estimates[name] < 1e-8] = 0
    lines = [*heading(fit), *(textwrap.fill(f"Note: {note}", 100) for note in fit.notes)]
    if names := list(family.reported()):
        rows = [row for name in names for row in family.headings(name, model.columns)]
        title = f"{type(model.emissions).__name__} emissions"
        lines += ["", title, table(rows, states, np.vstack(list(map(cells, names))), _MOST_SHOWN)]

    logit = "transitions.slopes" in estimates
    parts = {
        "start": ["start"],
        "transitions": [f"to {state}" for state in states] * (estimates["transitions"].ndim == 2),
        "end": ["end"] * ("end" in estimates),
        "dwell_times": ["dwell time"],
    }
    names, rows = [name for name in parts if parts[name]], list(chain(*parts.values()))
    title = "Chain, from each state" + ", at the covariates' means" * logit
    lines += ["", title, table(rows, states, np.vstack(list(map(cells, names))), _MOST_SHOWN)]
    if logit:
        effects = np.dstack([estimates["transitions.intercepts"], estimates["transitions.slopes"]])
        texts = np.dstack(
            [
                cells(f"transitions.{part}").T.reshape(*effects.shape[:2], -1)
                for part in ("intercepts", "slopes")
            ]
        )
        moves = np.argwhere(np.isfinite(effects[..., 0]) & effects.any(axis=2))
        terms = model.transitions.covariates or [
            f"covariate {c}" for c in range(effects.shape[2] - 1)
        ]
        rows = [f"{model.states[i]} to {model.states[j]}" for i, j in moves]
        lines += ["", "Log odds of moving, against staying"]
        lines += [table(rows, ["intercept", *terms], texts[tuple(moves.T)], _MOST_SHOWN)]
    lines += [
        "",
        "Call standard_errors() to add those."
        if errors is None
        else "Standard errors are in brackets.",
    ]
    return _Text("\n".join(lines))


@np.vectorize(otypes=[object])
def _cell(value: float, error: float) -> str:
    if not (math.isfinite(error) and math.isfinite(value)):
        return f"{value:.4g}"
    digits = max(math.floor(math.log10(max(abs(value) / error, 1))) + 3, 4)
    return f"{value:.{digits}g} ({error:.3g})"
