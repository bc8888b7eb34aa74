"""Methods that are also called forward algorithms, but involve no hidden Markov model."""

from forback.namesakes.costs import DepartureCost, ServiceCost
from forback.namesakes.rbf import RadialNetwork, continuous_forward, hybrid_forward
from forback.namesakes.scheduling import Schedule, optimal_schedule

__all__ = [
    "DepartureCost",
    "RadialNetwork",
    "Schedule",
    "ServiceCost",
    "continuous_forward",
    "hybrid_forward",
    "optimal_schedule",
]
