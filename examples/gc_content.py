"""Divide a genome into AT-rich and GC-rich stretches: python examples/gc_content.py [GENOME.fa]

The file is FASTA, with any number of records. Without one, it simulates 100,000 bases.
"""

import sys

import forback as fb

DOUBTFUL = "NRYSWKMBDHVX-"

GUESS = fb.HMM(
    start=[0.5, 0.5],
    transitions=[[0.999, 0.001], [0.001, 0.999]],
    emissions=fb.Categorical(
        [[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]], "ACGT", missing=DOUBTFUL
    ),
    states=["AT-rich", "GC-rich"],
)


def report(genome):
    names, records = list(genome), list(genome.values())
    fit = fb.fit(records, init=GUESS)
    print(f"log-likelihood {fit.log_likelihood:.4f}")
    shares = fit.model.emissions.probs[:, 1:3].sum(axis=1)
    for state, share, length in zip(GUESS.states, shares, fit.dwell_times(), strict=True):
        print(f"{state}: {share:.1%} G or C, in stretches of about {length:,.0f} bases")

    for stretch in fit.model.viterbi(records).segments():  # as in a BED file
        print(names[stretch.sequence], stretch.start, stretch.stop, stretch.label, sep="\t")


if __name__ == "__main__":
    try:
        if len(sys.argv) > 1:
            report(fb.read_fasta(sys.argv[1]))
        else:
            report({"simulated": "".join(GUESS.sample(100_000, seed=0)[0])})
    except (OSError, ValueError) as error:
        sys.exit(str(error))
