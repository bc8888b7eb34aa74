"""Infer the bases of extinct ancestors, and then the cause of an alarm (Russell and Norvig)."""

import numpy as np

import forback as fb
from forback.trees import FactorTree, Tree

# Four living species, 0 to 3, descend in pairs from 4 and 5, and those from 6.
lineage = Tree(
    parents=[4, 4, 5, 5, 6, 6, None],
    start="stationary",
    transitions=0.05 + 0.8 * np.eye(4),
    emissions=fb.Categorical(np.eye(4), symbols="ACGT", missing="?"),
    states="ACGT",
)
print(lineage.smooth("AAAG???"), lineage.viterbi("AAAG???"), sep="\n\n")

house = FactorTree(
    {
        "burglary": [0.999, 0.001],
        "quake": [0.998, 0.002],
        ("burglary", "quake", "alarm"): [
            [[0.999, 0.001], [0.71, 0.29]],
            [[0.06, 0.94], [0.05, 0.95]],
        ],
        ("alarm", "john"): [[0.95, 0.05], [0.1, 0.9]],
        ("alarm", "mary"): [[0.99, 0.01], [0.3, 0.7]],
    }
)
beliefs = house.smooth({"john": 1, "mary": 1})
print(f"\nP(burglary | both call) = {beliefs.probs['burglary'][1]:.3f}")
