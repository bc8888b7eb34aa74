"""One self-contained HTML page, with the summary and every figure that applies."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from html import escape
from importlib.resources import files
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.sparse import csr_array

from forback.display import Block, Table, as_html, counted, state_title
from forback.learning import Fit
from forback.model import HMM
from forback.plot import checks, fan, graph, histograms, shading
from forback.plot.canvas import css_width, png
from forback.plot.colours import colours
from forback.plot.history import convergence
from forback.plot.moves import Moves, moves_in
from forback.plot.observed import NotApplicableError, Observed
from forback.states import dwell_times

_MOST_ROWS = 40
_FACTS = {
    "log_likelihood": ("Log-likelihood", ".4f"),
    "aic": ("AIC", ".2f"),
    "bic": ("BIC", ".2f"),
    "n_parameters": ("Free parameters", ","),
    "n_observations": ("Observations", ","),
}
_FIGURES = {  # what each shows, and how to read it
    "States": (
        "The data over time, shaded by state, above the probability of each state",
        "Colour marks the most probable state, and any level lines are the states' means. Below, "
        "each state's row fills as its probability rises from 0 to 1.",
    ),
    "Transitions": (
        "The probability of moving from each state to each other",
        "Each arrow, or each cell of a matrix, is the probability of that move in one step. "
        "A state that nearly always returns to itself lasts long.",
    ),
    "Densities": (
        "A histogram of the data, with the fitted distribution of each state",
        "Grey is the data. Each state's distribution is scaled by its share of the time, and in a "
        "good model they add up to match the grey.",
    ),
    "Residuals": (
        "The pseudo-residuals over time, against normal quantiles, and by autocorrelation",
        "If the model is right, the residuals show no pattern and about 95% of each panel lies in "
        "the grey. Quantiles that bend away mean a wrong distribution, and tall autocorrelations "
        "mean memory that the states miss.",
    ),
    "Forecast": (
        "The last observations, and the forecast of the observations and states that follow",
        "The data ends at the dashed line. Beyond it, bands hold a future value with the stated "
        "probability, and rows fill with the probability of a symbol or a state.",
    ),
    "Convergence": (
        "The objective at each iteration of the fit",
        "The final run of the fit should climb and then level off. One that is still rising needs "
        "more iterations.",
    ),
}


def report(
    model: HMM | Fit,
    x: Any,
    *,
    lengths: Any = None,
    by: Any = None,
    covariates: Any = None,
    time: Any = None,
    names: Any = None,
    title: str = "",
    record: Mapping[str, Any] | None = None,
) -> str:
    """A whole HTML page, with no script and no outside resource.

    `time` and `names` are as for `states`. `record` is what a model file holds about a fit, and
    stands in for a `Fit`.
    """
    observed = Observed(model, x, lengths, by, covariates, time, names)
    record = _record_of(model) if isinstance(model, Fit) else record or {}
    moves, title = moves_in(model, observed), escape(title or "Hidden Markov model")
    drawings: dict[str, Callable[[], Figure]] = {
        "States": lambda: shading.draw(observed),
        "Transitions": lambda: graph.draw(observed.model, moves),
        "Densities": lambda: histograms.draw(observed),
        "Residuals": lambda: checks.draw(observed),
        "Forecast": lambda: _forecast(observed),
        "Convergence": lambda: _convergence(model, record),
    }
    heading = observed.model._blocks()[0]
    lines = record.get("summary") or ()
    saved = escape("\n".join(line if "  " in line else fill(line, 80) for line in lines))
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>\n<style>\n{_style(observed)}</style>\n</head>\n<body>",
            f"<header><h1>{title}</h1><p>{escape(str(heading))}. {_extent(observed)}.</p></header>",
            "<main>\n<h2>Summary</h2>",
            *_facts(observed, record),
            f'<div class="key">{as_html([_visits(observed, moves)])}</div>',
            as_html(_parameters(model)),
            *(_section(name, draw) for name, draw in drawings.items()),
            f"<h2>The fit, as it was saved</h2>\n<pre>{saved}</pre>" * bool(saved),
            "</main>\n</body>\n</html>\n",
        ]
    )


def _record_of(fit: Fit) -> dict[str, Any]:
    return {name: getattr(fit, name) for name in (*_FACTS, "converged", "history", "notes")}


def _style(observed: Observed) -> str:
    """The style sheet, with each state's colour for its row of the first table."""
    palette = colours(count := len(observed.model.states))
    keys = (
        f".key tbody tr:nth-child({k + 1}) {{ --colour: {to_hex(palette[k])}; }}\n"
        for k in range(count if count <= _MOST_ROWS else 0)
    )
    return files("forback.plot").joinpath("page.css").read_text("utf-8") + "".join(keys)


def _extent(observed: Observed) -> str:
    count = len(observed.sequences.lengths)
    return f"The data has {counted(observed.steps, 'step')}" + f" in {count:,} sequences" * (
        count > 1
    )


def _facts(observed: Observed, record: Mapping[str, Any]) -> Iterator[str]:
    own, fitted = float(observed.query.require_possible().sum()), record.get("log_likelihood")
    if fitted is None or math.isclose(own, fitted, rel_tol=1e-9, abs_tol=1e-6):
        yield _listed({**record, "log_likelihood": own})
    else:
        yield _listed({"log_likelihood": own})
        yield (
            "<p>The model was fitted to other data. The next figures, and any notes, standard "
            "errors and convergence, describe the data that it was fitted to.</p>"
        )
        yield _listed(record)
    yield from (f'<p class="note">{escape(note)}</p>' for note in record.get("notes") or ())


def _listed(record: Mapping[str, Any]) -> str:
    facts = {
        name: escape(format(record[key], form))
        for key, (name, form) in _FACTS.items()
        if record.get(key) is not None
    }
    if record.get("converged") is not None:
        facts["Converged"] = "yes" if record["converged"] else "no"
    items = (f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in facts.items())
    return f"<dl>{''.join(items)}</dl>"


def _visits(observed: Observed, moves: Moves) -> Table:
    model, shares = observed.model, observed.pixels.sizes @ observed.probs / observed.steps
    stays = dwell_times(csr_array(moves.matrix), model.end)
    cells = [
        [f"{share:.1%}", f"{stay:,.1f}" if stay < 1e12 else "never leaves"]
        for share, stay in zip(shares, stays, strict=True)
    ]
    title = "States" + f", with transitions {moves.caveat}" * bool(moves.caveat)
    headings = [
        "share of the time",
        "dwell time in steps",
    ]
    return Table(list(map(state_title, model.states)), headings, np.array(cells), _MOST_ROWS, title)


def _parameters(model: HMM | Fit) -> Iterator[Block]:
    """A fit's tables, or else a model's, titled and turned to match."""
    if isinstance(model, Fit):
        blocks = model.summary().blocks
        yield from blocks[blocks.index("") :]  # what comes before is among the facts
        return
    titles = iter(["Chain, from each state", f"{type(model.emissions).__name__} emissions"])
    states = list(map(state_title, model.states))
    for table in model._blocks():
        if isinstance(table, Table):
            if not table.title:
                table = Table(table.columns, states, table.values.T, title=next(titles))
            yield table._replace(most=_MOST_ROWS)


def _forecast(observed: Observed) -> Figure:
    if observed.query.problem.chain.transitions.varies:
        raise NotApplicableError("the transitions vary, and those of future steps are not known")
    try:
        return fan.draw(observed, int(np.clip(observed.sequences.lengths[-1] // 5, 5, 20)))
    except ValueError as error:
        if observed.model.end is None:
            raise
        raise NotApplicableError(str(error)) from None


def _convergence(model: HMM | Fit, record: Mapping[str, Any]) -> Figure:
    if (history := record.get("history")) is None or len(history) < 2:
        raise NotApplicableError("there is no record of a fit's iterations")
    return convergence(model if isinstance(model, Fit) else history)


def _section(name: str, draw: Callable[[], Figure]) -> str:
    try:
        figure = draw()
    except NotApplicableError as error:
        return f'<h2>{name}</h2>\n<p class="absent">Left out: {escape(str(error))}.</p>'
    shows, reading = _FIGURES[name]
    source = f"data:image/png;base64,{b64encode(png(figure)).decode()}"
    image = f'<img alt="{shows}" width="{css_width(figure)}" src="{source}">'
    return (
        f'<h2>{name}</h2>\n<figure><div class="picture">{image}</div>'
        f"<figcaption>{reading}</figcaption></figure>"
    )
