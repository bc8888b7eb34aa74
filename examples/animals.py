"""Resting or travelling? python examples/animals.py [TRACKS.csv [COVARIATE ...]]

The table has a row for each fix, at even intervals and in order of time: the animal's `ID`, the
length of its next `step`, and its turning `angle` in radians. The switches between behaviours
depend on any further columns that you name. Without a table, it simulates four animals.
"""

import sys

import numpy as np
import polars as pl

import forback as fb


def simulate():
    """Animals that set off more readily in the heat."""
    moves = fb.LogitTransitions([[0, -2], [-1.5, 0]], [[0, 1], [0, 0]])
    steps, angles = fb.Gamma([0.4, 3], [1.5, 2]), fb.VonMises([np.pi, 0], [0.5, 2])
    animal = fb.HMM([0.5, 0.5], moves, {"step": steps, "angle": angles})
    names, heat = np.repeat(list("abcd"), 500), np.sin(np.arange(2000) / 10)
    fixes, _ = animal.sample(lengths=[500] * 4, covariates=heat, seed=0)
    return pl.DataFrame({"ID": names, "step": fixes[:, 0], "angle": fixes[:, 1], "heat": heat})


def report(tracks, covariates):
    families = {"step": "gamma", "angle": "vonmises"}
    # States come out in the order of their mean step, so these names fit.
    fit = fb.fit(tracks, ["resting", "travelling"], families, by="ID", covariates=covariates)
    print(fit.summary(), end="\n\n")

    travelling = fit.model.smooth(tracks, by="ID").probs[:, 1]
    shares = tracks.with_columns(share=travelling).group_by("ID", maintain_order=True).mean()
    for name, share in shares.select("ID", "share").rows():
        print(f"{name} travels {share:.0%} of the time")


if __name__ == "__main__":
    try:
        if len(sys.argv) > 1:
            path, *covariates = sys.argv[1:]
            report(fb.read_table(path, "ID", numbers=["step", "angle", *covariates]), covariates)
        else:
            report(simulate(), ["heat"])
    except (OSError, ValueError) as error:
        sys.exit(str(error))
