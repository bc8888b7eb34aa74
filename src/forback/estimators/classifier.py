"""Label whole sequences, with a model for each class."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from forback.engine.arithmetic import Floats, Integers
from forback.estimators import checks
from forback.estimators.base import Estimator
from forback.estimators.discrete import CategoricalHMM
from forback.sequences import Format, read


class SequenceClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a copy of `estimator` to each class, and picks a class by Bayes' rule.

    `X` is a list or an array with one sequence in each entry, or rows end to end with `lengths`.

    Args:
        estimator: Such as `GaussianHMM(3)`. Its copies keep any parameters assigned to it.
        priors: P(class), in the order of `classes_`. The default is their shares in `y`.
    """

    def __init__(self, estimator: Estimator, priors: Any = None) -> None:
        self.estimator, self.priors = estimator, priors

    def fit(self, X: Any, y: Any, lengths: Any = None) -> Self:
        """`y` has a label for each sequence."""
        if not isinstance(self.estimator, Estimator):
            raise TypeError(f"estimator must be from forback.estimators; got {self.estimator!r}")
        (rows, lengths), y = _joined(X, lengths), column_or_1d(y)
        if len(y) != len(lengths):
            raise ValueError(f"y has {len(y):,} labels, but X has {len(lengths):,} sequences")
        check_classification_targets(y)
        classes, owners, counts = np.unique(y, return_inverse=True, return_counts=True)
        shares = counts / len(y) if self.priors is None else self.priors
        shares = checks.distributions(shares, "priors", classes.shape)
        blank, by_row = deepcopy(self.estimator), owners.repeat(lengths)
        if isinstance(blank, CategoricalHMM):  # a class may lack the last symbols
            blank.n_features = blank.alphabet_size(rows)
        self.estimators_ = [
            deepcopy(blank).fit(rows[by_row == c], lengths[owners == c])
            for c in range(len(classes))
        ]
        self.classes_, self.class_prior_ = classes, shares
        return self

    def log_likelihoods(self, X: Any, lengths: Any = None) -> Floats:
        """(sequences, classes): log p(sequence | class)."""
        check_is_fitted(self)
        rows, lengths = _joined(X, lengths)
        models = (estimator.to_hmm() for estimator in self.estimators_)
        return np.column_stack(
            [model.log_likelihood(rows, lengths=lengths, per_sequence=True) for model in models]
        )

    def predict_log_proba(self, X: Any, lengths: Any = None) -> Floats:
        """(sequences, classes): log P(class | sequence)."""
        with np.errstate(divide="ignore"):
            joint = self.log_likelihoods(X, lengths) + np.log(self.class_prior_)
        if (impossible := joint.max(axis=1) == -np.inf).any():
            raise ValueError(
                f"sequence {impossible.argmax()} is impossible in every class. Priors above 1, "
                "such as emissionprob_prior=1.1, leave room for what the training data lacks"
            )
        return log_softmax(joint, axis=1)

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """(sequences, classes): P(class | sequence)."""
        return np.exp(self.predict_log_proba(X, lengths))

    def predict(self, X: Any, lengths: Any = None) -> NDArray[Any]:
        """The most probable class of each sequence."""
        best = self.predict_log_proba(X, lengths).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None, lengths: Any = None) -> float:
        """The share of sequences that get their own label."""
        return float(accuracy_score(y, self.predict(X, lengths), sample_weight=sample_weight))

    def __sklearn_clone__(self) -> Self:
        """Cross-validation must not lose a pattern of zeros that was assigned to the estimator."""
        other = super().__sklearn_clone__()
        other.estimator = deepcopy(self.estimator)
        return other


def _joined(X: Any, lengths: Any) -> tuple[NDArray[Any], Integers]:
    if lengths is None:
        if hasattr(X, "columns") or any(map(np.isscalar, X := list(X))) or not X:
            raise ValueError("X must hold a sequence in each entry, or else come with lengths")
        parts = [checks.read_rows(steps, f"X[{i}]") for i, steps in enumerate(X)]
        if len(widths := {part.shape[1] for part in parts}) > 1:
            raise ValueError(f"the sequences differ in their numbers of features: {sorted(widths)}")
        X, lengths = np.concatenate(parts), list(map(len, parts))
    rows = checks.read_rows(X)
    rows, sequences = read(rows, checks.read_lengths(lengths), None, Format(rows.shape[1]))
    return rows, sequences.lengths
