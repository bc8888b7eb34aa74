"""The commands and their help. Each imports its work only when it runs, so that help is quick."""

import signal
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

import forback
from forback.cli.options import Data, Keep, Model, Output, Seed, Source, command, output_option

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _command(example: str, name: str | None = None) -> Callable[[Any], Any]:
    return lambda function: app.command(name, epilog=f"Example: {example}")(command(function))


def _run(name: str, /, *arguments: Any, **options: Any) -> Any:
    """Call a function of this package, which is imported only now."""
    module, _, function = name.partition(".")
    work = getattr(import_module(f"forback.cli.{module}"), function)
    # Polars has put in its own handler, under which Ctrl-C does not end a wait for input.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    return work(*arguments, **options)


_inputs = partial(_run, "inputs.open_inputs")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"forback {forback.__version__}")
        raise Exit


@app.callback(
    epilog="Example: forback fit quakes.csv --states 3 -o model.json, "
    "then forback report model.json quakes.csv -o report.html"
)
def _forback(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Fit hidden Markov models, and find the hidden states behind a table or a FASTA file."""


def _detail(text: str, *names: str, **options: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="The model in detail", **options)


@_command(
    "forback fit elk.csv --states 2 --by ID --emissions step=gamma,angle=vonmises -o elk.json"
)
def fit(
    data: Data,
    source: Source,
    states: Annotated[
        str | None,
        Option("--states", "-k", metavar="K", help="A count, a range such as 2-5, or names."),
    ] = None,
    emissions: Annotated[
        list[str] | None,
        Option(
            metavar="FAMILY",
            help="One for all columns, or COLUMN=FAMILY,... The families: gaussian, poisson, "
            "categorical, bernoulli, binomial, multinomial, negativebinomial, exponential, gamma, "
            "lognormal, studentt, vonmises, mixture, regression.",
        ),
    ] = None,
    covariates: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns that the transitions depend on.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="COLUMN", help="The known state of some rows, or of all.")
    ] = None,
    output: Annotated[Path | None, output_option("The model file, such as model.json.")] = None,
    criterion: Annotated[Literal["bic", "aic"], _detail("Chooses from a range of states.")] = "bic",
    start: Annotated[Literal["free", "stationary"], _detail("The first state's law.")] = "free",
    transitions: Annotated[
        Literal["free", "left-to-right"], _detail("The moves allowed.")
    ] = "free",
    covariance: Annotated[
        Literal["full", "diag", "spherical", "tied"] | None, _detail("The Gaussian's form.")
    ] = None,
    components: Annotated[int | None, _detail("In each state of a mixture.", min=1)] = None,
    lags: Annotated[int | None, _detail("Past values that a regression uses.", min=0)] = None,
    regressors: Annotated[
        list[str] | None, _detail("Columns that a regression uses.", metavar="A,B")
    ] = None,
    trials: Annotated[int | None, _detail("Behind each binomial count.", min=1)] = None,
    unknown: Annotated[
        str | None, _detail("What a symbol that is new later counts as: 'missing', or another.")
    ] = None,
    pseudocount: Annotated[float, _detail("Added to the count behind each probability.")] = 0,
    n_starts: Annotated[int | None, _detail("Starting points to try.", "--starts", min=1)] = None,
    max_iter: Annotated[int, _detail("The most steps from any one.", min=0)] = 1000,
    errors: Annotated[bool, _detail("Find standard errors even if slow.", "--errors")] = False,
    seed: Seed = 0,
) -> None:
    """Learn a model from data, and print its summary."""
    _run("fitting.fit", **locals())


@_command("forback smooth model.json quakes.csv -o probabilities.csv")
def smooth(
    model: Model, data: Data, source: Source, keep: Keep = None, output: Output = None
) -> None:
    """Each row's probability of each state, given all the rows."""
    _run("answers.smooth", _inputs(model, data, source), keep, output)


@_command("tail -n +1 -f sensor.csv | forback filter model.json --lag 5", "filter")
def filter_rows(
    model: Model,
    source: Source,
    data: Data = Path("-"),
    lag: Annotated[int, Option(min=0, help="The later rows that each answer waits for.")] = 0,
    keep: Keep = None,
    output: Output = None,
) -> None:
    """Each row's probabilities given the rows so far, printed as soon as they are final."""
    live = output is None and (str(data) == "-" or data.is_fifo()) and not source.reverse
    source = source._replace(options=replace(source.options, live=live))
    _run("following.follow", _inputs(model, data, source), lag, keep, output)


@_command("forback decode model.json genome.fa -o segments.bed")
def decode(
    model: Model,
    data: Data,
    source: Source,
    segments: Annotated[bool, Option("--segments", help="A row for each run of a state.")] = False,
    keep: Keep = None,
    output: Annotated[
        Path | None, output_option("A .csv, .tsv or .parquet file, or for FASTA segments .bed.")
    ] = None,
) -> None:
    """The most probable path of states (Viterbi)."""
    _run("answers.decode", _inputs(model, data, source), segments, keep, output)


@_command("forback score model.json elk.csv --per-sequence")
def score(
    model: Model,
    data: Data,
    source: Source,
    per_sequence: Annotated[bool, Option("--per-sequence", help="A row for each.")] = False,
    output: Output = None,
) -> None:
    """The log-likelihood of the data."""
    _run("answers.score", _inputs(model, data, source), per_sequence, output)


@_command("forback forecast model.json quakes.csv --steps 10")
def forecast(
    model: Model,
    data: Data,
    source: Source,
    steps: Annotated[int, Option("--steps", "-n", min=1, help="How far ahead.")] = 10,
    future: Annotated[
        Path | None, Option(metavar="FILE", help="The covariates ahead, a row for each step.")
    ] = None,
    output: Output = None,
) -> None:
    """The states and the observations that follow the data, with a 90% range."""
    _run("imagining.forecast", _inputs(model, data, source), steps, future, output)


@_command("forback sample model.json --steps 500 -o simulated.csv")
def sample(
    model: Model,
    covariates: Annotated[
        Path | None, Argument(metavar="[COVARIATES]", help="A table, if the model has any.")
    ] = None,
    steps: Annotated[int, Option("--steps", "-n", min=1, help="In each sequence.")] = 100,
    sequences: Annotated[int, Option(min=1, help="How many.")] = 1,
    seed: Annotated[int | None, Option(min=0, help="For the same draws every time.")] = None,
    output: Output = None,
) -> None:
    """Simulate states and observations."""
    _run("imagining.sample", model, covariates, steps, sequences, seed, output)


@_command("forback report model.json quakes.csv -o report.html")
def report(
    model: Model,
    data: Data,
    source: Source,
    output: Annotated[
        Path | None, output_option("An .html page, or .png, .svg or .pdf for the main plot alone.")
    ] = None,
) -> None:
    """One HTML page with the model's summary and plots."""
    _run("reporting.report", _inputs(model, data, source), output)
