"""Say in plain words what is wrong with a fitted model's states."""

from dataclasses import replace

import numpy as np

from forback.emissions.family import Links, Parameters
from forback.learning.baum_welch import Point, Trainer
from forback.learning.collapse import Collapse
from forback.learning.data import Data
from forback.learning.starts import pooled_fit
from forback.parameters import Names, listing

_ROWS, _MOST_VALUES = 2000, 1 << 20
_MOST_COMPARED = 256  # states; with more, the sample has too few rows to tell them apart
_EMPTY = 0.5  # expected visits
_TELLING = 2.0  # log-likelihood that a state gains over another on its own rows


def diagnose(
    trainer: Trainer,
    first_links: Links,
    point: Point,
    template: Parameters,
    data: Data,
    names: Names,
) -> tuple[list[str], float]:
    """The notes, and how much collapsed states inflate the log-likelihood.

    `first_links` have the bounds from before the search tightened any.
    """
    sample = data.sample(min(_ROWS, _MOST_VALUES // len(names)), whole_sequences=False)
    pooled = pooled_fit(replace(trainer, links=first_links), sample, template, steps=2)
    collapse = Collapse(first_links, pooled)
    tight = collapse.within(trainer.links)
    notes, empty = [], point.visits < _EMPTY
    if empty.any():
        notes.append(
            f"{_subject(names, empty)} empty: no step belongs there, so the data says nothing "
            "of its parameters. Fit fewer states, or start nearer the data."
        )
    # States that the caller labelled throughout, or gave their emissions, are there on purpose.
    learnt = [name for name in trainer.family.parameter_names if not trainer.links[name].frozen]
    may_be_spare = learnt and not data.is_labelled and len(names) <= _MOST_COMPARED
    for twins in _twins(trainer, point, sample, empty) if may_be_spare else ():
        notes.append(
            f"{_subject(names, twins)} alike in what they emit, so all but one may be spare. "
            "Try fewer states."
        )
    collapsed = collapse.states(point) & ~empty
    if (held := tight.states(point) & ~empty & ~collapsed).any():
        notes.append(
            f"{_subject(names, held)} held about as wide as the narrowest other state, and would "
            "otherwise collapse onto a single or repeated value. Check for outliers and codes for "
            "missing values, or try fewer states or a family that allows for repeated values."
        )
    if collapsed.any():
        notes.append(
            f"{_subject(names, collapsed)} as narrow as the data's resolution allows, on a single "
            "or repeated value, which inflates the likelihood. Check for outliers and codes for "
            "missing values, or try fewer states or a discrete family."
        )
    if not (held.any() or collapsed.any()):
        return notes, 0.0
    # The width of all the data is the same for any number of states, so fits can be compared.
    return notes, max(point.objective - trainer.objective(tight.as_pooled(point), data), 0.0)


def _subject(names: Names, chosen: np.ndarray) -> str:
    listed = listing([names[k] for k in np.flatnonzero(chosen)])
    return f"State {listed} is" if chosen.sum() == 1 else f"States {listed} are"


def _twins(trainer: Trainer, point: Point, sample: Data, empty: np.ndarray) -> list[np.ndarray]:
    """Groups of states that explain each other's rows as well as their own."""
    logs = trainer.relative_logs(point.parameters, sample)
    weights = np.exp(logs) * (point.visits + 1e-9)  # as in a mixture, which needs no sequences
    weights /= weights.sum(axis=1, keepdims=True)
    fits = weights.T @ logs
    gains = fits.diagonal()[:, None] - fits
    judged = ~empty & (weights.sum(axis=0) > 0.5 * np.minimum(point.visits, 100))
    alike = (gains + gains.T < _TELLING) & judged & judged[:, None]
    groups = np.unique(alike[alike.sum(axis=1) > 1], axis=0)
    return [group for group in groups if not (groups >= group).all(axis=1).sum() > 1]
