"""hmmlearn's estimators, on forback's engine. They need the `sklearn` extra."""

from forback.extras import needing

with needing("sklearn", __name__):
    from forback.estimators.classifier import SequenceClassifier
    from forback.estimators.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
    from forback.estimators.monitor import ConvergenceMonitor
    from forback.estimators.normal import GMMHMM, GaussianHMM

__all__ = [
    "GMMHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
    "SequenceClassifier",
]
