"""Print forback's times, beside those of its peers where it has any."""

import argparse
import itertools
import math
from statistics import geometric_mean

from benchmarks import (
    banded,
    cells,
    cluster,
    command,
    crf,
    estimators,
    genome,
    startup,
    streams,
    training,
    workloads,
)

_STATES = {"ordinary": [2, 3, 8, 16, 50, 256, 1024], "hard": [3, 8, 16, 50]}
_KINDS = {"ordinary": workloads.ORDINARY, "hard": workloads.HARD}
_OTHER_PARTS = "training", "streams", "genome", "banded", "cluster", "crf", "estimators", "command"
_PRODUCTS = {"smooth": 2, "log_likelihood": 1, "viterbi": 1}  # vector-matrix products a step


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for name, choices in [
        ("parts", ("startup", *_KINDS, *_OTHER_PARTS)),
        ("kinds", workloads.ORDINARY + workloads.HARD),
        ("shapes", workloads.SHAPES),
        ("verbs", cells.VERBS),
    ]:
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--states", nargs="+", type=int)
    parser.add_argument("--steps", type=int, help="rows of data in each cell")
    options = parser.parse_args()
    if "startup" in options.parts:
        startup.report()
    for part in _KINDS:
        if part in options.parts:
            _report(part, options)
    if "training" in options.parts:
        training.report(options.states, options.shapes, options.steps)
    if "streams" in options.parts:
        streams.report(options.states)
    if "genome" in options.parts:
        genome.report(options.steps)
    if "banded" in options.parts:
        banded.report(options.states)
    if "cluster" in options.parts:
        cluster.report()
    if "crf" in options.parts:
        crf.report(options.states)
    if "estimators" in options.parts:
        estimators.report(options.states, options.shapes, options.steps)
    if "command" in options.parts:
        command.report(options.steps)


def _report(part, options):
    names = "forback", *cells.PEERS[: None if part == "hard" else -1]
    print(f"\n{part:<44}", *(f"{name:>12}" for name in names), "  ratio  of matmul")
    kinds = [kind for kind in _KINDS[part] if kind in options.kinds]
    ratios = {verb: [] for verb in options.verbs}
    for states, kind, shape in itertools.product(
        options.states or _STATES[part], kinds, options.shapes
    ):
        work = workloads.make(kind, states, shape, options.steps)
        rate = cells.matrix_multiply_rate() if states >= 256 else math.nan
        for verb in options.verbs:
            cell = cells.measure(work, verb, hard=part == "hard")
            ratios[verb].append(cell.ratio)
            times = (
                "wrong" if t is None else f"{t:,.1f}" for t in (cell.ours, *cell.peers.values())
            )
            share = 2 * _PRODUCTS[verb] * states**2 / cell.ours / rate
            print(
                f"K={states:<5} {kind:<15} {shape:<5} {verb:<14}",
                *(f"{time:>12}" for time in times),
                f"{cell.ratio:6.1f}x",
                f"{share:4.0%} of {rate:.0f} GFLOP/s" if states >= 256 else "",
                flush=True,
            )
    ratios["all"] = list(itertools.chain(*ratios.values()))
    for verb, found in ratios.items():
        if found := [ratio for ratio in found if not math.isnan(ratio)]:
            print(f"{verb}: least {min(found):.1f}x, geometric mean {geometric_mean(found):.1f}x")


if __name__ == "__main__":
    main()
