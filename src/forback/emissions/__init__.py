"""Emission families: how likely an observation is in each state."""

from forback.emissions.base import Emissions
from forback.emissions.categorical import Categorical
from forback.emissions.gaussian import Gaussian
from forback.emissions.independent import Independent
from forback.emissions.poisson import Poisson

__all__ = ["Categorical", "Emissions", "Gaussian", "Independent", "Poisson"]
