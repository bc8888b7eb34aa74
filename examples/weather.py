"""The forward-backward trellis, step by step: python examples/weather.py [DAYS.csv]

The table has a row for each day, and a column `seen` with "umbrella" or "none", or else with the
state of some seaweed: "dry", "dryish", "damp" or "soggy". Without one, it shows the textbook cases.
"""

import sys

import numpy as np

import forback as fb

UMBRELLA = fb.HMM(
    start=[0.5, 0.5],
    transitions=[[0.7, 0.3], [0.3, 0.7]],
    emissions=fb.Categorical([[0.9, 0.1], [0.2, 0.8]], ["umbrella", "none"]),
    states=["rain", "dry"],
)
SEAWEED = fb.HMM(
    start=[0.63, 0.17, 0.2],
    transitions=[[0.5, 0.375, 0.125], [0.25, 0.125, 0.625], [0.25, 0.375, 0.375]],
    emissions=fb.Categorical(
        [[0.6, 0.2, 0.15, 0.05], [0.25, 0.25, 0.25, 0.25], [0.05, 0.1, 0.35, 0.5]],
        ["dry", "dryish", "damp", "soggy"],
    ),
    states=["sun", "cloud", "rain"],
)


def products(*factors):
    return " + ".join(" * ".join(f"{x:.4g}" for x in term) for term in zip(*factors, strict=True))


def print_trellis(model, seen):
    """The library gives every alpha and beta. Beside each is the sum that it comes from."""
    messages, moves = model.messages(seen), model.transitions
    alpha, beta = np.exp(messages.log_forward), np.exp(messages.log_backward)
    emits = np.exp(model.emissions.log_likelihoods(seen))
    print("Forward: alpha = P(what is seen up to this day, and this state)")
    for t, k in np.ndindex(alpha.shape):
        arrival = products(alpha[t - 1], moves[:, k]) if t else model.start[k]
        print(f"  day {t} {model.states[k]:6}({arrival}) * {emits[t, k]:.4g} = {alpha[t, k]:.4g}")
    print("Backward: beta = P(what is seen after this day | this state), and 1 on the last day")
    for t, k in sorted(np.ndindex(beta[:-1].shape), key=lambda place: -place[0]):
        departure = products(moves[k], emits[t + 1], beta[t + 1])
        print(f"  day {t} {model.states[k]:6}{departure} = {beta[t, k]:.4g}")
    print(f"On any day, alpha * beta sums to P(all that is seen) = {alpha[0] @ beta[0]:.6g}")


def explain(seen):
    model = UMBRELLA if {"umbrella", "none"} & set(seen) else SEAWEED
    beliefs, path, first_days = model.smooth(seen), model.viterbi(seen), seen[:5]
    print("Seen:", *first_days)
    print_trellis(model, first_days)
    print(beliefs, path, sep="\n", end="\n\n")


if __name__ == "__main__":
    try:
        if len(sys.argv) > 1:
            explain(fb.read_table(sys.argv[1], "seen")["seen"].str.to_lowercase().to_list())
        else:
            explain(["umbrella", "umbrella", "none", "umbrella", "umbrella"])
            explain(["dry", "damp", "soggy"])
    except (OSError, ValueError) as error:
        sys.exit(str(error))
