"""Print forback's times, beside those of its peers where it has any."""

import argparse
import itertools
import math
from importlib import import_module
from statistics import geometric_mean

from benchmarks import cells, workloads

_STATES = {"ordinary": [2, 3, 8, 16, 50, 256, 1024], "hard": [3, 8, 16, 50]}
_KINDS = {"ordinary": workloads.ORDINARY, "hard": workloads.HARD}
_OTHER_PARTS = {
    "startup": (),
    "training": ("states", "shapes", "steps"),
    "streams": ("states",),
    "genome": ("steps",),
    "banded": ("states",),
    "cluster": (),
    "crf": ("states",),
    "estimators": ("states", "shapes", "steps"),
    "breadth": ("steps", "only"),
    **dict.fromkeys(["coding", "switching", "trees", "namesakes"], ()),
}
"""Each is a module, with the options that its `report` takes."""
_PRODUCTS = {"smooth": 2, "log_likelihood": 1, "viterbi": 1}  # vector-matrix products a step


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for name, choices in [
        ("parts", (*_KINDS, *_OTHER_PARTS)),
        ("kinds", workloads.ORDINARY + workloads.HARD),
        ("shapes", workloads.SHAPES),
        ("verbs", cells.VERBS),
    ]:
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--states", nargs="+", type=int)
    parser.add_argument("--steps", type=int, help="rows of data in each cell")
    parser.add_argument("--only", metavar="PATTERN", help="the cells of the breadth part to run")
    options = parser.parse_args()
    for part in options.parts:
        if part in _KINDS:
            _report(part, options)
        else:
            given = (getattr(options, name) for name in _OTHER_PARTS[part])
            import_module(f"benchmarks.{part}").report(*given)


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
