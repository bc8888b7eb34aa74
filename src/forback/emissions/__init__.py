"""Emission families: how likely an observation is in each state."""

from forback.emissions.base import Emissions
from forback.emissions.bernoulli import Bernoulli
from forback.emissions.binomial import Binomial
from forback.emissions.categorical import Categorical
from forback.emissions.exponential import Exponential
from forback.emissions.gamma import Gamma
from forback.emissions.gaussian import Gaussian
from forback.emissions.independent import Independent
from forback.emissions.log_normal import LogNormal
from forback.emissions.mixture import GaussianMixture
from forback.emissions.multinomial import Multinomial
from forback.emissions.negative_binomial import NegativeBinomial
from forback.emissions.poisson import Poisson
from forback.emissions.regression import LinearRegression
from forback.emissions.student_t import StudentT
from forback.emissions.von_mises import VonMises

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Emissions",
    "Exponential",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "Independent",
    "LinearRegression",
    "LogNormal",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "StudentT",
    "VonMises",
]
