"""Find names with a CRF: python examples/entities.py [TRAIN.tsv TEST.tsv]

A line holds a word and then its tag, such as B-PER, I-PER or O, and a blank line ends a sentence.
Other tags, such as parts of speech, work too. Without files, it makes up some news.
"""

import random
import re
import sys
from zlib import crc32

import torch
from torch.nn.utils.rnn import pad_sequence

import forback as fb
from forback.torch import CRF, chunks

SLOTS, EPOCHS, BATCH, DROPOUT = 1 << 20, 8, 32, 0.3


def features(words):
    """A row for each word, with the slots that its clues hash to."""
    lower, rows = ["<start>", *map(str.lower, words), "<end>"], []
    for word, before, this, after in zip(words, lower, lower[1:], lower[2:], strict=False):
        shape = re.sub(r"\d+", "9", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", word)))
        spelling = [word, shape, this[:2], this[:3], this[-1:], this[-2:], this[-3:], this[-4:]]
        context = [before, this, after, after[-2:], (before, this), (this, after)]
        rows.append([crc32(repr(clue).encode()) % SLOTS for clue in enumerate(spelling + context)])
    return torch.tensor(rows)


def train(sentences):
    """Return a function from a sentence's words to their tags."""
    names = sorted({tag for _, tags in sentences for tag in tags})
    crf = CRF.for_tags(names) if "O" in names else CRF(len(names))
    table = torch.nn.Embedding.from_pretrained(torch.zeros(SLOTS, len(names)), False, sparse=True)
    optimiser = torch.optim.Adagrad([table.weight, *crf.parameters()], lr=0.15)
    inputs = [features(words) for words, _ in sentences]
    outputs = [torch.tensor([names.index(tag) for tag in tags]) for _, tags in sentences]
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(sentences)).split(BATCH):
            slots = pad_sequence([inputs[i] for i in batch])
            tags = pad_sequence([outputs[i] for i in batch], padding_value=-1)
            kept = torch.nn.functional.dropout(torch.ones(*slots.shape, 1), DROPOUT)
            loss = -crf((table(slots) * kept).sum(dim=2), tags, mask=tags >= 0)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return lambda words: [names[k] for k in crf.decode(table(features(words)).sum(1)[:, None])[0]]


def report(tagger, sentences):
    truth = [tag for _, tags in sentences for tag in tags]
    guess = [tag for words, _ in sentences for tag in tagger(words)]
    print(f"accuracy {sum(map(str.__eq__, truth, guess)) / len(truth):.2%} on {len(truth):,} words")
    if "O" in truth and (real := set(chunks(truth))):
        found = set(chunks(guess))
        print(f"entity F1 {2 * len(real & found) / (len(real) + len(found)):.2%}")


def read(path):
    return fb.read_conll(path).group_by("sentence", maintain_order=True).all()["word", "tag"].rows()


def simulate():
    """People and places have the same kind of name, so only the context tells them apart."""
    words, tags = [], []
    for part in random.choice(["PER flew to LOC", "in LOC we met PER", "LOC elected PER"]).split():
        edges = "BII"[: random.randint(1, 3)] if part.isupper() else ""
        words += ["".join(random.sample("aeioklmnrst", 5)).title() for _ in edges] or [part]
        tags += [f"{edge}-{part}" for edge in edges] or ["O"]
    return words, tags


if __name__ == "__main__":
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    random.seed(0)
    torch.manual_seed(0)
    torch.sparse.check_sparse_tensor_invariants.disable()  # Adagrad warns unless this is chosen
    try:
        if len(sys.argv) == 3:
            known, new = map(read, sys.argv[1:])
        else:
            known, new = [simulate() for _ in range(800)], [simulate() for _ in range(200)]
        report(train(known), new)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
