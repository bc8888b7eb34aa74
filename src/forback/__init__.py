"""Hidden Markov models: exact inference, fast by default."""

from forback import links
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
    "select",
    "set_threads",
]
