"""Find two bumps in noisy samples, and decide how long to spend on each of five jobs."""

import numpy as np

from forback.namesakes import DepartureCost, ServiceCost, hybrid_forward, optimal_schedule

rng = np.random.default_rng(0)
x = rng.uniform(-5, 5, 300)
y = 2 * np.exp(-0.5 * ((x + 2) / 0.5) ** 2) - np.exp(-0.5 * (x - 2) ** 2)
print(hybrid_forward(x, y + rng.normal(0, 0.05, len(x)), nodes=10, tol=0.01), end="\n\n")

arrivals = np.array([0, 0.4, 1.5, 6, 6.2])
haste = ServiceCost(weights=[1, 1, 3, 1, 1])  # the third job suffers most from being rushed
delay = DepartureCost(weights=0.5, deadlines=arrivals + 1.5, tardiness=2)
print(optimal_schedule(arrivals, haste, delay))
