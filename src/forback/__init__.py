"""Hidden Markov models: exact inference, fast by default."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forback import links
    from forback import plot as plot
    from forback.covariates import LogitTransitions
    from forback.emissions import (
        Bernoulli,
        Binomial,
        Categorical,
        Emissions,
        Exponential,
        Gamma,
        Gaussian,
        GaussianMixture,
        Independent,
        LinearRegression,
        LogNormal,
        Multinomial,
        NegativeBinomial,
        Poisson,
        StudentT,
        VonMises,
    )
    from forback.engine.beam import Pruning
    from forback.engine.threads import get_threads, set_threads
    from forback.errors import ImpossibleSequenceError
    from forback.forecasts import Forecast
    from forback.io.models import load, save
    from forback.io.readers import read_conll, read_fasta, read_table
    from forback.learning import Fit, FitWarning, Selection, fit, select
    from forback.model import HMM
    from forback.results import Beliefs, Messages, Path, Segment
    from forback.streaming import Stream

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "Beliefs",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Emissions",
    "Exponential",
    "Fit",
    "FitWarning",
    "Forecast",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "ImpossibleSequenceError",
    "Independent",
    "LinearRegression",
    "LogNormal",
    "LogitTransitions",
    "Messages",
    "Multinomial",
    "NegativeBinomial",
    "Path",
    "Poisson",
    "Pruning",
    "Segment",
    "Selection",
    "Stream",
    "StudentT",
    "VonMises",
    "fit",
    "get_threads",
    "links",
    "load",
    "read_conll",
    "read_fasta",
    "read_table",
    "save",
    "select",
    "set_threads",
]

# Names load on first use, so that the command's help does not wait for Numba.
_HOMES = {
    "covariates": ["LogitTransitions"],
    "engine.beam": ["Pruning"],
    "engine.threads": ["get_threads", "set_threads"],
    "errors": ["ImpossibleSequenceError"],
    "forecasts": ["Forecast"],
    "learning": ["Fit", "FitWarning", "Selection", "fit", "select"],
    "model": ["HMM"],
    "results": ["Beliefs", "Messages", "Path", "Segment"],
    "streaming": ["Stream"],
    "io.models": ["load", "save"],
    "io.readers": ["read_conll", "read_fasta", "read_table"],
}


def __getattr__(name: str) -> Any:
    if name in ("links", "plot"):
        return import_module(f"forback.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'forback' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), "emissions")
    globals()[name] = value = getattr(import_module(f"forback.{home}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "plot"]
