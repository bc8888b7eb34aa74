"""Recognise spoken digits, with an HMM for each: python examples/digits.py [FEATURES.npz]

The file holds `X`, the frames of all recordings end to end, such as 13 MFCCs a row, and for each
recording its entry in `lengths`, `digit` and `take`. Takes 0 to 4 are the test set. Without a
file, it simulates three words.
"""

import sys
from collections import Counter

import numpy as np

from forback.estimators import GaussianHMM, SequenceClassifier

STATES, ARRAYS = 8, ["X", "lengths", "digit", "take"]


def left_to_right():
    """Each state is a stage of the word. The zeros stay zeros, and all else is learnt."""
    model = GaussianHMM(STATES, "full", init_params="mc", tol=0.1, random_state=0)
    moves = np.eye(STATES) + np.eye(STATES, k=1)
    model.startprob_, model.transmat_ = np.eye(STATES)[0], moves / moves.sum(axis=1, keepdims=True)
    return model


def report(frames, lengths, digits, takes):
    held = takes < 5
    held_frames = held.repeat(lengths)
    classifier = SequenceClassifier(left_to_right())
    classifier.fit(frames[~held_frames], digits[~held], lengths=lengths[~held])
    said, heard = digits[held], classifier.predict(frames[held_frames], lengths=lengths[held])
    print(f"accuracy {np.mean(said == heard):.2%} on {len(said):,} recordings")
    mistakes = Counter((a, b) for a, b in zip(said, heard, strict=True) if a != b)
    for (digit, guess), count in mistakes.most_common(5):
        print(f"{digit} was heard as {guess}: {count}")


def read(path):
    with np.load(path) as file:
        if absent := [name for name in ARRAYS if name not in file]:
            raise ValueError(f"{path} has no array {absent[0]!r}, only {list(file)}")
        return [file[name] for name in ARRAYS]


def simulate():
    """The words have the same sounds in different orders, and are spoken at an uneven pace."""
    rng, (digits, takes) = np.random.default_rng(0), np.divmod(np.arange(90), 30)
    sounds = rng.normal(0, 2, (STATES, 4))
    words = [rng.permutation(sounds) for _ in range(3)]
    spoken = [rng.normal(words[d].repeat(rng.integers(3, 8, STATES), axis=0)) for d in digits]
    return np.concatenate(spoken), np.array([*map(len, spoken)]), digits, takes


if __name__ == "__main__":
    try:
        report(*(read(sys.argv[1]) if len(sys.argv) > 1 else simulate()))
    except (OSError, ValueError) as error:
        sys.exit(str(error))
