"""Markov jump linear systems: a hidden mode picks the matrices of a linear Gaussian model."""

from forback.switching.inference import SmoothingWarning
from forback.switching.model import JumpLinearSystem
from forback.switching.results import Estimates

__all__ = ["Estimates", "JumpLinearSystem", "SmoothingWarning"]
