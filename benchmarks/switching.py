"""The IMM filter beside filterpy's, and what GPB2 and smoothing cost."""

from functools import partial

import numpy as np
from filterpy.kalman import IMMEstimator, KalmanFilter

from benchmarks.timing import in_turns
from forback.switching import JumpLinearSystem

CASES = [(2, 2, 1, 1000), (2, 4, 2, 100), (2, 4, 2, 1000), (3, 6, 3, 1000), (4, 12, 4, 1000)]
"""Modes, numbers in the state, observed columns, and steps."""


def report():
    print(f"\n{'Switching, us a step':<36}     IMM  filterpy  ratio    GPB2  smooth")
    for modes, size, columns, steps in CASES:
        model = _system(modes, size, columns)
        x, _, _ = model.sample(steps, seed=0)
        # filterpy's prior holds one step before the first observation.
        gap_first = np.vstack([np.full(columns, np.nan), x])
        imm = partial(model.filter, gap_first, method="imm")
        ours = imm()
        for own, peer in zip(
            (ours.probs, ours.means, ours.covariances), _peer(model, x), strict=True
        ):
            np.testing.assert_allclose(own[1:], peer, rtol=1e-7, atol=1e-9)
        calls = imm, partial(_peer, model, x), partial(model.filter, x), partial(model.smooth, x)
        own, peer, gpb2, smooth = (1e6 * time / steps for time in in_turns(calls))
        case = f"K={modes}, N={size}, D={columns}, {steps:,} steps"
        print(f"{case:<36}{own:8.2f}{peer:10.1f}{peer / own:6.0f}x{gpb2:8.2f}{smooth:8.2f}")


def _system(modes, size, columns):
    """Dense matrices throughout, as zeros would save only forback some work."""
    rng = np.random.default_rng(size)
    process, sensor = (rng.normal(size=(modes, n, 2 * n)) / n**0.5 for n in (size, columns))
    return JumpLinearSystem(
        np.full(modes, 1 / modes),
        0.9 * np.eye(modes) + 0.1 * rng.dirichlet(np.ones(modes), modes),
        dynamics=0.95 * np.linalg.qr(rng.normal(size=(modes, size, size))).Q,
        process_noise=process @ process.mT,
        observation=rng.normal(size=(columns, size)),
        observation_noise=sensor @ sensor.mT,
        initial_covariances=np.eye(size),
    )


def _peer(model, x):
    modes, columns, size = model.observation.shape
    filters = [KalmanFilter(size, columns) for _ in range(modes)]
    for k, kalman in enumerate(filters):
        kalman.x, kalman.P = model.initial_means[k].copy(), model.initial_covariances[k].copy()
        kalman.F, kalman.Q = model.dynamics[k], model.process_noise[k]
        kalman.H, kalman.R = model.observation[k], model.observation_noise[k]
    imm, rows = IMMEstimator(filters, model.start, model.transitions), []
    for seen in x:
        imm.predict()
        imm.update(seen)
        rows.append((imm.mu.copy(), imm.x_post, imm.P_post))
    return [np.array(part) for part in zip(*rows, strict=True)]


if __name__ == "__main__":
    report()
