"""The worked examples that readers check a library against, with their published values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import forback as fb

UMBRELLA = fb.HMM(
    [0.5, 0.5],
    [[0.7, 0.3], [0.3, 0.7]],
    fb.Categorical([[0.9, 0.1], [0.2, 0.8]], ["yes", "no"]),
    states=["rain", "dry"],
)
DAYS = [None, "yes", "yes", "no", "yes", "yes"]

FEVER = fb.HMM(
    {"Healthy": 0.6, "Fever": 0.4},
    {"Healthy": {"Healthy": 0.69, "Fever": 0.3}, "Fever": {"Healthy": 0.4, "Fever": 0.59}},
    fb.Categorical(
        {
            "Healthy": {"normal": 0.5, "cold": 0.4, "dizzy": 0.1},
            "Fever": {"normal": 0.1, "cold": 0.3, "dizzy": 0.6},
        }
    ),
    end={"Healthy": 0.01, "Fever": 0.01},
)
SYMPTOMS = ["normal", "cold", "dizzy"]


def test_umbrella_has_the_values_of_russell_and_norvig():
    filtered, smoothed = UMBRELLA.filter(DAYS).probs, UMBRELLA.smooth(DAYS).probs
    backward = softmax(UMBRELLA.messages(DAYS).log_backward, axis=1)
    assert_allclose(filtered[:, 0], [0.5, 0.8182, 0.8834, 0.1907, 0.7308, 0.8673], atol=5e-5)
    assert_allclose(backward[:, 0], [0.6469, 0.5923, 0.3763, 0.6533, 0.6273, 0.5], atol=5e-5)
    assert_allclose(smoothed[:, 0], [0.6469, 0.8673, 0.8204, 0.3075, 0.8204, 0.8673], atol=5e-5)
    assert UMBRELLA.viterbi(DAYS[1:]).labels.tolist() == ["rain", "rain", "dry", "rain", "rain"]


def test_fever_counts_the_end_in_messages_and_smoothing():
    messages = FEVER.messages(SYMPTOMS)
    forward = [[0.3, 0.04], [0.0892, 0.03408], [0.007518, 0.02812032]]
    backward = [[0.00104184, 0.00109578], [0.00249, 0.00394], [0.01, 0.01]]
    healthy = [0.8770110375573259, 0.623228030950954, 0.2109527048413057]
    assert_allclose(np.exp(messages.log_forward), forward, rtol=1e-12)
    assert_allclose(np.exp(messages.log_backward), backward, rtol=1e-12)
    assert_allclose(FEVER.smooth(SYMPTOMS).probs[:, 0], healthy, rtol=1e-12)
    assert np.exp(FEVER.log_likelihood(SYMPTOMS)) == pytest.approx(0.0003563832, rel=1e-12)


def test_fever_is_decoded():
    path = FEVER.viterbi(SYMPTOMS)
    assert path.labels.tolist() == ["Healthy", "Healthy", "Fever"]
    assert np.exp(path.log_prob) == pytest.approx(0.3 * 0.69 * 0.4 * 0.3 * 0.6 * 0.01, rel=1e-12)
