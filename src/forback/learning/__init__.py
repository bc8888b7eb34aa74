"""Fit models to data."""

from forback.learning.fits import Fit, FitWarning
from forback.learning.fitting import fit
from forback.learning.selection import Selection, select

__all__ = ["Fit", "FitWarning", "Selection", "fit", "select"]
