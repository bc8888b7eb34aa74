"""Track a vehicle that mostly cruises and sometimes manoeuvres, from noisy positions."""

import numpy as np

from forback.switching import JumpLinearSystem

push = np.array([0.5, 1.0])  # what a unit of acceleration adds to position and speed
model = JumpLinearSystem(
    start=[1, 0],
    transitions=[[0.98, 0.02], [0.1, 0.9]],
    modes=["cruising", "manoeuvring"],
    dynamics=[[1, 1], [0, 1]],
    process_noise=[0.1 * np.outer(push, push), 4 * np.outer(push, push)],
    observation=[[1, 0]],
    observation_noise=9,
    initial_covariances=100 * np.eye(2),
)
readings, modes, states = model.sample(500, seed=0)

smoothed = model.smooth(readings)
print(smoothed, end="\n\n")

positions = {
    "readings": readings,
    "IMM": model.filter(readings, method="imm").means,
    "GPB2": model.filter(readings).means,
    "smoothed": smoothed.means,
}
errors = {name: np.mean((x[:, 0] - states[:, 0]) ** 2) ** 0.5 for name, x in positions.items()}
for name, error in errors.items():
    print(f"{name:<9} position error {error:.2f}")
print(f"The mode is right at {np.mean(smoothed.modes == modes):.0%} of the steps")
