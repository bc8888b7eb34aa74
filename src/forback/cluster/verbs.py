"""The model's verbs. `x` is a Dask frame, series or array, whose partitions follow in time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np

from forback import learning
from forback.cluster.borders import Borders
from forback.cluster.partitions import computed
from forback.cluster.results import SpreadBeliefs, SpreadPath
from forback.cluster.source import SpreadSource, posed
from forback.engine import inference
from forback.engine.arithmetic import Floats, MaxPlus
from forback.engine.evidence import InvalidEvidenceError
from forback.engine.problem import MAX_PRODUCT, Chain, Problem
from forback.learning.data import Data
from forback.learning.source import Beside, Source
from forback.model import HMM
from forback.parameters import Names
from forback.results import Beliefs, Path
from forback.sequences import Sequences

_GUESSING_ROWS = 4096
_ROUNDS_AT_ONCE = 2


def fit(
    x: Any, *arguments: Any, lengths: Any = None, by: Any = None, **options: Any
) -> learning.Fit:
    """As `forback.fit`. Without `init`, the search brings samples of the rows to the client."""
    return learning.fit(SpreadSource(x, lengths, by), *arguments, **options)


def select(
    x: Any, *arguments: Any, lengths: Any = None, by: Any = None, **options: Any
) -> learning.Selection:
    """As `forback.select`."""
    return learning.select(SpreadSource(x, lengths, by), *arguments, **options)


def log_likelihood(
    model: HMM,
    x: Any,
    *,
    lengths: Any = None,
    by: Any = None,
    covariates: Any = None,
    per_sequence: bool = False,
) -> Any:
    """As `model.log_likelihood`."""
    with _opened(model, x, lengths, by, covariates) as source:
        totals = _log_likelihoods(Borders(source, partial(_posed, model), both_ways=False))
    return totals if per_sequence else float(totals.sum())


def smooth(
    model: HMM, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
) -> SpreadBeliefs:
    """As `model.smooth`."""
    with _opened(model, x, lengths, by, covariates) as source:
        borders = Borders(source, partial(_posed, model), both_ways=True)
        totals = _possible(_log_likelihoods(borders), model, source)
    firsts = enumerate(source.parts.bounds[:-1].tolist())
    parts = [borders.task(i, partial(_smoothed, model.states, first)) for i, first in firsts]
    return SpreadBeliefs(parts, np.diff(source.parts.bounds), totals, model.states)


def viterbi(
    model: HMM, x: Any, *, lengths: Any = None, by: Any = None, covariates: Any = None
) -> SpreadPath:
    """As `model.viterbi`. Each partition's path must lead into the next one's first state, which
    is guessed, and then checked."""
    with _opened(model, x, lengths, by, covariates) as source:
        borders = Borders(source, partial(_posed, model, arithmetic=MAX_PRODUCT), both_ways=False)
        bounds, count, rounds = source.parts.bounds.tolist(), len(source.parts), 0
        firsts, aims = np.array(borders.gather(_guess_first_state)), np.zeros(count, int)
        paths: list[Any] = [None] * count
        totals, stale = paths.copy(), list(range(count))
        while stale:
            for i in stale:
                if i + 1 < count and source.resumes[i + 1]:
                    aims[i] = firsts[i + 1]
                    borders.futures[i] = MaxPlus.array(
                        1.0 * (np.arange(len(model.states)) == aims[i])[None]
                    )
            traced = dask.persist(
                *(borders.task(i, partial(_traced, model.states, bounds[i])) for i in stale)
            )
            found = computed([dask.delayed(_ends)(path) for path in traced])
            for i, path, (first, own) in zip(stale, traced, found, strict=True):
                paths[i], firsts[i], totals[i] = path, first, own
            scores = _possible(borders.by_sequence(totals), model, source)
            stale = np.flatnonzero(source.resumes[1:] & (aims[:-1] != firsts[1:])).tolist()
            # From the last partition backwards, none is traced more than once again.
            stale = stale if (rounds := rounds + 1) <= _ROUNDS_AT_ONCE else stale[-1:]
    return SpreadPath(paths, np.diff(bounds), scores, model.states)


@contextmanager
def _opened(model: HMM, x: Any, lengths: Any, by: Any, covariates: Any) -> Iterator[SpreadSource]:
    if not isinstance(model, HMM):
        raise TypeError(f"the first argument must be an HMM; got {type(model).__name__}")
    reader = model._reader.naming(covariates)
    if reader.logit is None:
        reader.require_no_covariates(covariates)
        if reader.chain.transitions.varies:
            raise ValueError(
                "a matrix for each step cannot be spread; let them depend on covariates"
            )
    source = SpreadSource(x, lengths, by)
    source.open(reader.expected)
    if reader.logit is not None:
        in_x = bool(reader.logit.covariates) and (covariates is None or reader is not model._reader)
        source.open_covariates(Beside(None, reader.logit.format, in_x))
    source.encode(reader.family, None)
    try:
        yield source
    except InvalidEvidenceError:
        source.require_usable(reader.family, len(model.states))
        raise


def _chain(model: HMM, z: Any) -> Chain:
    chain = model._reader.chain
    return chain if z is None else chain.with_moves(model.transitions.over(z[1:]))


def _posed(model: HMM, data: Data, **options: Any) -> Problem:
    return replace(posed(partial(_chain, model), model._reader.family, data), **options)


def _log_likelihoods(borders: Borders) -> Floats:
    return borders.by_sequence(
        borders.gather(lambda problem, _: inference.log_likelihoods(problem))
    )


def _possible(totals: Floats, model: HMM, source: SpreadSource) -> Floats:
    if totals.min() == -np.inf:
        source.require_possible(partial(_chain, model), model._reader.family)
    return totals


def _placed(part: Source, first: int) -> Sequences:
    """An array's rows are numbered through all the partitions."""
    sequences, rows = part.sequences, range(first, first + part.sequences.lengths.sum())
    return replace(
        sequences, library="pandas", index=rows if sequences.index is None else sequences.index
    )


def _smoothed(states: Names, first: int, problem: Problem, part: Source) -> Beliefs:
    probs, totals = inference.beliefs(replace(problem, data=problem.data[:]), smoothed=True)
    return Beliefs(part.sequences.restored(probs), totals, states, _placed(part, first))


def _traced(states: Names, first: int, problem: Problem, part: Source) -> Path:
    path, totals = inference.best_path(problem)
    return Path(part.sequences.restored(path), totals, states, _placed(part, first))


def _guess_first_state(problem: Problem, _: Source) -> int:
    head = problem.part(0, min(int(problem.lengths[0]), _GUESSING_ROWS))
    return 0 if problem.resume is None else int(inference.best_path(head)[0][0])


def _ends(path: Path) -> tuple[int, Floats]:
    return int(path.states[0]), path.log_probs
