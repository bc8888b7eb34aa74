"""Figures of models, fits and data, and a report that gathers them."""

from forback.plot.checks import residuals
from forback.plot.fan import forecast
from forback.plot.graph import transitions
from forback.plot.histograms import densities
from forback.plot.history import convergence
from forback.plot.page import report
from forback.plot.shading import states

__all__ = ["convergence", "densities", "forecast", "report", "residuals", "states", "transitions"]
