"""Find the GC-rich stretches of a genome: python examples/gc_content.py [GENOME.fa]

Without a file, it simulates a million bases.
"""

import sys
from pathlib import Path

import forback as fb

model = fb.HMM(
    start="stationary",
    transitions=[[0.999, 0.001], [0.001, 0.999]],
    emissions=fb.Categorical([[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]], "ACGT", missing="N"),
    states=["AT-rich", "GC-rich"],
)

if len(sys.argv) > 1:
    records = Path(sys.argv[1]).read_text().upper().split(">")[1:]
    genome = ["".join(record.splitlines()[1:]) for record in records]
else:
    genome = ["".join(model.sample(1_000_000, seed=0)[0])]

beliefs = model.smooth(genome)
print(f"log-likelihood {beliefs.log_likelihood:.2f}, {beliefs.probs[:, 1].mean():.1%} GC-rich")
stretches = [run for run in model.viterbi(genome).segments() if run.label == "GC-rich"]
for run in sorted(stretches, key=lambda run: run.start - run.stop)[:5]:
    print(f"record {run.sequence}: {run.start:,} to {run.stop:,}")
