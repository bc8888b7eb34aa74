"""Is it raining? All that we see is whether someone brings an umbrella (Russell and Norvig)."""

import forback as fb

model = fb.HMM(
    start=[0.5, 0.5],
    transitions=[[0.7, 0.3], [0.3, 0.7]],
    emissions=fb.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=["umbrella", "none"]),
    states=["rain", "dry"],
)
seen = ["umbrella", "umbrella", "none", "umbrella", "umbrella"]

print(model, model.smooth(seen), model.viterbi(seen), model.forecast(seen, steps=2), sep="\n\n")
