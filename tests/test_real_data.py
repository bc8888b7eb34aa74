"""Known answers on real data sets, which are not part of the project."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import forback as fb
from tests.battery import PROBABILITY
from tests.oracles import path_score
from tests.oracles.log_space import forward_backward

BASES = np.array([[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]])
ISOCHORES = fb.HMM([0.5, 0.5], [[0.999, 0.001], [0.001, 0.999]], fb.Categorical(BASES, "ACGT"))


def read_fasta(path):
    """The letters, and their log-likelihoods."""
    letters = "".join(path.read_text().splitlines()[1:])
    codes = np.searchsorted(list(b"ACGT"), np.frombuffer(letters.encode(), np.uint8))
    return letters, np.log(BASES.T)[codes]


def test_a_bacterial_genome_is_smoothed_and_decoded(data):
    genome, logs = read_fasta(data / "ss_sc84.fa")
    chain = ISOCHORES.start, ISOCHORES.transitions, None
    smoothed, path = ISOCHORES.smooth(genome), ISOCHORES.viterbi(genome)
    for total in ISOCHORES.log_likelihood(genome), smoothed.log_likelihood:
        assert total == pytest.approx(-2872617.91985, abs=2e-4)
    for score in path.log_prob, path_score(*chain, logs, path.states):
        assert score == pytest.approx(-2873908.97218, abs=2e-4)
    # The chain forgets, so a window with wide margins has the whole genome's probabilities.
    window = forward_backward(*chain, logs[1_000_000:1_010_000]).smoothed[4000:6000]
    assert_allclose(smoothed.probs[1_004_000:1_006_000], window, **PROBABILITY)


def test_phage_lambda_is_smoothed(data):
    genome, logs = read_fasta(data / "lambda_phage.fa")
    smoothed = ISOCHORES.smooth(genome.encode())
    assert smoothed.log_likelihood == pytest.approx(-66925.277634, abs=1e-6)
    answer = forward_backward(ISOCHORES.start, ISOCHORES.transitions, None, logs)
    assert_allclose(smoothed.probs, answer.smoothed, **PROBABILITY)


def test_the_ice_cream_diary_has_every_value_in_eisners_spreadsheet(data):
    sheet = pd.read_csv(data / "eisner_icecream.csv", index_col="day")
    eaten = fb.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], [1, 2, 3])
    model = fb.HMM([0.5, 0.5], [[0.8, 0.1], [0.1, 0.8]], eaten, end=[0.1, 0.1], states="CH")
    diary = sheet["ice_creams"]
    messages, pairs = model.messages(diary), model.expected_transitions(diary, per_step=True)
    assert_allclose(np.exp(model.log_likelihood(diary)), 9.12756490829306e-19, rtol=1e-12)
    assert_allclose(np.exp(messages.log_forward), sheet[["alpha_C", "alpha_H"]], rtol=1e-11)
    assert_allclose(np.exp(messages.log_backward), sheet[["beta_C", "beta_H"]], rtol=1e-11)
    assert_allclose(pairs.reshape(-1, 4), sheet[["p_CC", "p_CH", "p_HC", "p_HH"]][1:], rtol=1e-11)
    frame = model.smooth(diary).to_frame().add_prefix("p_")
    pd.testing.assert_frame_equal(frame, sheet[["p_C", "p_H"]], rtol=1e-11, atol=0)
