"""How a fit's objective rose."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from forback.display import counted
from forback.learning import Fit
from forback.model import HMM
from forback.plot.canvas import finished, panel
from forback.plot.colours import INK, MUTED
from forback.plot.labels import note


def convergence(fit: Fit | ArrayLike, *, ax: Axes | None = None) -> Figure:
    """The objective before the first step of a fit's final run, and after each."""
    if isinstance(fit, HMM):
        raise TypeError("a model does not record how it was fitted; pass the Fit, or its history")
    history = np.asarray(fit.history if isinstance(fit, Fit) else fit, float)
    if history.ndim != 1 or not len(history):
        raise ValueError(f"history must list a value for each step; got shape {history.shape}")
    ax, steps = panel(ax, 2.7, 4.8), len(history) - 1
    ax.plot(history, ".-" if steps < 60 else "-", color=INK, lw=1.1)
    ax.axhline(history[-1], color=MUTED, lw=0.7, ls=":")
    penalised = isinstance(fit, Fit) and not np.isclose(history[-1], fit.log_likelihood, 1e-9)
    ax.set(xlabel="iteration", ylabel="objective" if penalised else "log-likelihood")
    ax.xaxis.set_major_locator(
        ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    outcome = (
        ("converged: " if fit.converged else "not converged: ") if isinstance(fit, Fit) else ""
    )
    note(ax, f"{outcome}{history[-1]:.4f} after {counted(steps, 'iteration')}")
    return finished(ax)
