"""Filtering and smoothing by simulation, for states that are too many to enumerate."""

from forback.particles.filtering import Cloud, LostParticlesError
from forback.particles.model import ParticleModel
from forback.particles.results import Filtered, Smoothed

__all__ = ["Cloud", "Filtered", "LostParticlesError", "ParticleModel", "Smoothed"]
