"""Discover a motif that proteins share: python examples/proteins.py [PROTEINS.fa [WIDTH]]

The file is FASTA, with a record for each protein, and they need not be aligned. The motif has 10
residues, or WIDTH. Without a file, it plants one in simulated proteins.
"""

import sys

import numpy as np

import forback as fb

RESIDUES, DOUBTFUL = "ACDEFGHIKLMNPQRSTVWY", "XBZJUO*-."


def motif_model(word, background, rate):
    """State 0 is the background. From there the chain may run through a state for each column."""
    moves = np.roll(np.eye(len(word) + 1), 1, axis=1)
    moves[0, :2] = 1 - rate, rate
    end = np.zeros(len(moves))
    end[[0, -1]] = rate  # no protein stops in the middle of a copy
    matches = [[letter == residue for residue in RESIDUES] for letter in word]
    probs = np.vstack([background, background + matches])
    residues = fb.Categorical(probs / probs.sum(axis=1, keepdims=True), RESIDUES, missing=DOUBTFUL)
    return fb.HMM(moves[0], moves * (1 - end[:, None]), residues, end=end)


def discover(proteins, width):
    """Try each word of the first proteins as a seed, and train the most promising ones."""
    text = "".join(proteins)
    if not 0 < width < max(map(len, proteins)):
        raise ValueError(f"the width is {width}, but must be from 1 up and shorter than a protein")
    counts = np.array([text.count(residue) + 1 for residue in RESIDUES])
    background, rate = counts / counts.sum(), len(proteins) / counts.sum()
    words = [text[i : i + width] for i in range(min(len(text) - width, 1000))]
    seeds = [motif_model(word, background, rate) for word in words]
    seeds.sort(key=lambda seed: seed.log_likelihood(proteins), reverse=True)
    options = {"frozen": "start", "pseudocount": {"emissions": 0.1}}
    fits = [fb.fit(proteins, init=seed, **options) for seed in seeds[:10]]
    return max(fits, key=lambda fit: fit.log_likelihood).model


def simulate(motif="GHCWEYKPDM"):
    """Thirty proteins, each with a copy in which a fifth of the residues are drawn afresh."""
    rng, proteins = np.random.default_rng(0), {}
    for number in range(30):
        protein, place = rng.choice(list(RESIDUES), 150), rng.integers(140)
        np.copyto(protein[place : place + len(motif)], list(motif), where=rng.random(10) < 0.8)
        proteins[f"planted_at_{place + 1}_in_{number}"] = "".join(protein)
    return proteins


def report(proteins, width):
    model = discover(list(proteins.values()), width)
    print("Consensus:", "".join(RESIDUES[i] for i in model.emissions.probs[1:].argmax(axis=1)))
    for name, protein in proteins.items():
        begins = model.smooth(protein).probs[:, 1]
        for start in np.flatnonzero(begins > 0.5):
            print(name, start + 1, protein[start : start + width], f"{begins[start]:.4f}", sep="\t")


if __name__ == "__main__":
    try:
        proteins = fb.read_fasta(sys.argv[1]) if len(sys.argv) > 1 else simulate()
        report(proteins, width=int(sys.argv[2]) if len(sys.argv) > 2 else 10)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
