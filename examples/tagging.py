"""Tag parts of speech with an HMM: python examples/tagging.py [TRAIN.tsv TEST.tsv]

A line holds a word, a tab and its tag, and a blank line ends a sentence. CoNLL-U works too.
Without files, it makes up a language.
"""

import random
import sys

import polars as pl

import forback as fb


def clues(corpus):
    """What a state emits. The ending and the shape say most about a word that is new."""
    word = pl.col("word")
    shape = word.str.replace_all(r"\p{Lu}+", "A").str.replace_all(r"\p{Ll}+", "a")
    return corpus.with_columns(
        word=word.str.to_lowercase(),
        ending=word.str.to_lowercase().str.tail(2),
        shape=shape.str.replace_all(r"\d+", "9").str.head(3),
    )


def train(corpus, own_states=50):
    """Count. The commonest words get their own states, such as "ADP of", to guide the next tag."""
    table = clues(corpus)
    common = table["word"].value_counts().sort("count", "word")["word"].tail(own_states)
    own = pl.when(pl.col("word").is_in(common.to_list())).then("word")
    table = table.with_columns(tag=pl.concat_str("tag", own, separator=" ", ignore_nulls=True))
    counts = {"start": 0.1, "transitions": 0.1, "emissions": 0.001}
    return fb.fit(table, by="sentence", labels="tag", unknown="<new>", pseudocount=counts).model


def tag(model, corpus):
    return [state.split()[0] for state in model.viterbi(clues(corpus), by="sentence").labels]


def simulate(sentences, seed):
    """Such as "the zuvish bok dafed a mip", from a vocabulary too large to learn."""
    rng, rows = random.Random(seed), []
    forms = {"DET": ["the", "a"], "ADJ": ["{}ish"], "NOUN": ["{}", "{}s"], "VERB": ["{}ed", "{}s"]}
    for sentence in range(sentences):
        for part in rng.choice(["DET NOUN VERB", "NOUN VERB DET ADJ NOUN"]).split():
            stem = "".join(map(rng.choice, ["bdfklmz", "aeiou", "bdgkpvz"]))
            rows.append((sentence, rng.choice(forms[part]).format(stem), part))
    return pl.DataFrame(rows, ["sentence", "word", "tag"], orient="row")


if __name__ == "__main__":
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    try:
        if len(sys.argv) == 3:
            known, new = map(fb.read_conll, sys.argv[1:])
        else:
            known, new = simulate(300, seed=0), simulate(100, seed=1)
        new = new.with_columns(guess=pl.Series(tag(train(known), new)))
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    print(new.head(8))
    print(f"accuracy {(new['guess'] == new['tag']).mean():.2%} on {len(new):,} words")
