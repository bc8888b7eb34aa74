"""Find the genes of a bacterium or a phage: python examples/genes.py [GENOME.fa]

The file is FASTA, with any number of records. The model learns its codon usage from that alone, and
the genes of both strands are printed as BED. Without a file, it simulates a genome.
"""

import random
import sys
from collections import defaultdict
from itertools import groupby, pairwise, product

import forback as fb

STARTS, STOPS = ["ATG", "GTG", "TTG"], ["TAA", "TAG", "TGA"]
CODONS = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in STOPS]
TRAINING_BASES, SHORTEST = 150_000, 120
STEPS = 2  # of Baum-Welch; with more, the model drops genes whose codons are unusual


def opposite(bases):
    return bases.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def spell(strand, part, codon):
    """A state for each base. Its name ends with the base before, and with the one that it emits."""
    codon = codon if strand == "+" else opposite(codon)
    return [f"{strand}{part}{i}:{codon[max(i - 1, 0) : i + 1]}" for i in range(3)]


def first_guess():
    """All that it knows is that a gene runs from a start codon to the first stop in its frame."""
    weights, between = defaultdict(dict), [[f".{base}"] for base in "ACGT"]

    def join(befores, afters, weight):
        for before, after in product(befores, afters):
            weights[before[-1]][after[0]] = weight

    join(between, between, 1)
    for strand, first, last in ("+", STARTS, STOPS), ("-", STOPS, STARTS):
        parts = {"first": first, "inner": CODONS, "last": last}
        first, inner, last = ([spell(strand, part, c) for c in parts[part]] for part in parts)
        for codon in first + inner + last:
            for before, after in pairwise(codon):
                weights[before][after] = 1
        join(between, first, 0.01)
        join(first + inner, inner, 1)
        join(inner, last, 0.01)
        join(last, between, 1)

    moves = {s: {t: w / sum(row.values()) for t, w in row.items()} for s, row in weights.items()}
    letters = fb.Categorical({state: {state[-1]: 1} for state in moves}, missing="NRYSWKMBDHVX-")
    return fb.HMM("stationary", moves, letters)


def find_genes(genome):
    """Yield each gene's record, start, stop and strand."""
    sample = "".join(genome.values())[:TRAINING_BASES]
    options = {"frozen": ["start", "emissions"], "pseudocount": 0.1, "max_iter": STEPS, "tol": 0}
    model = fb.fit([sample, opposite(sample)], init=first_guess(), **options).model
    for name, bases in genome.items():
        stop = 0
        for strand, run in groupby(state[0] for state in model.viterbi(bases).labels):
            start, stop = stop, stop + len(list(run))
            if strand != "." and stop - start >= SHORTEST:
                yield name, start, stop, strand


def simulate():
    """The genome, and the genes that were planted in it."""
    rng, bases, genes = random.Random(0), "", []
    usage = [rng.expovariate(1) for _ in CODONS]
    for strand in rng.choices("+-", k=30):
        bases += "".join(rng.choices("ACGT", k=rng.randint(50, 200)))
        codons = rng.choices(CODONS, usage, k=rng.randint(100, 400))
        gene = rng.choice(STARTS) + "".join(codons) + rng.choice(STOPS)
        genes.append(("simulated", len(bases), len(bases) + len(gene), strand))
        bases += gene if strand == "+" else opposite(gene)
    return {"simulated": bases}, genes


if __name__ == "__main__":
    try:
        genome = fb.read_fasta(sys.argv[1]) if len(sys.argv) > 1 else simulate()[0]
        for number, (name, start, stop, strand) in enumerate(find_genes(genome), 1):
            print(name, start, stop, f"gene{number}", 0, strand, sep="\t")
    except (OSError, ValueError) as error:
        sys.exit(str(error))
