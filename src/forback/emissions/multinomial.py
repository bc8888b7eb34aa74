"""Counts of several categories, which share each row's trials."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forback.emissions.binomial import binomial_cdf, checked_trials
from forback.emissions.columnwise import Columnwise, once_for_each
from forback.emissions.family import Family, Links, Parameters
from forback.emissions.special import (
    deviance,
    factorial_remainder,
    full_log,
    is_count,
)
from forback.engine.arithmetic import Floats, Integers, Numbers, log_of
from forback.engine.compiling import inlined, kernel
from forback.engine.memory import aligned_empty
from forback.engine.tracing import (
    any_lane,
    is_nan,
    lane_sum,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from forback.links import Distribution
from forback.parameters import ByState, probabilities, require_shape, row_totals
from forback.values import as_numbers

_MANY_TRIALS = 4096.0  # with fewer, the textbook sum loses under 1e-11 to cancellation
_LARGEST = sys.float_info.max


class _Formulas(NamedTuple):
    """The density joins the columns, so `_score` takes the place of `log_density`."""

    probs: Floats
    log_probs: Floats

    def usable(self, x: Any, d: int) -> Any:
        return is_count(x)

    def prepare(self, x: Any, d: int) -> Any:
        return x

    def statistics(self, x: Any, k: int, d: int) -> Any:
        return (x,)


class Multinomial(Columnwise):
    """`Multinomial(probs)`: probs[k, d] = P(a trial falls in column d | state k).

    Each row's total is its own number of trials; `trials` serves only to simulate and to forecast.
    A partly missing row tells how the counts that it has divide among their columns, so it is
    scored with their total and with their probabilities rescaled to sum to 1.
    """

    probs: Floats
    trials: int | None
    settings = ("trials",)
    rule = "Multinomial observations must be whole numbers from 0 up"
    statistics = 1

    def __init__(self, probs: ByState, trials: int | None = None) -> None:
        names, given = self._read(probs=probs)
        table = probabilities(given["probs"], "probs")
        require_shape(self.columns > 1, table, "probs", "(K, D), with two or more categories")
        if trials is not None:
            count = checked_trials(trials)
            require_shape(count.ndim == 0, count, "trials", "(): one number for all columns")
        self._set(trials=None if trials is None else int(count))
        with np.errstate(divide="ignore"):
            self._define(names, probs=table / row_totals(table, "probs", names))

    def _prepare(self) -> None:
        self._set(_formulas=_Formulas(self._grid(self.probs), np.log(self.probs, order="C")))

    def score(self, x: Numbers, out: Numbers) -> None:
        _score(self._formulas, x, aligned_empty((self.columns,), x.dtype), out)

    def _known_trials(self) -> int:
        if self.trials is None:
            raise ValueError(
                "Multinomial cannot simulate or forecast counts without their total; pass trials= "
                "to it or to fit"
            )
        return self.trials

    def sample(self, states: Integers, rng: np.random.Generator) -> Integers:
        return rng.multinomial(self._known_trials(), self.probs[states])

    def mean(self) -> Floats:
        return self._known_trials() * self.probs

    def cdf(self, x: Floats) -> Floats:
        return binomial_cdf(x[:, :, None], self._known_trials(), self.probs.T)

    def cdf_of_encoded(self, data: Floats) -> Floats:
        """Given each row's own total, which stays whole for values a hair below the counts."""
        trials = np.nansum(np.ceil(data), axis=1, keepdims=True).repeat(self.columns, axis=1)

        def cdf(counts: Floats, totals: Floats, probs: Floats = self.probs.T) -> Floats:
            return binomial_cdf(counts[:, :, None], totals[:, :, None], probs)

        shares, gaps = once_for_each(cdf, data, trials), np.isnan(data)
        partial = gaps.any(axis=1)
        seen = (~gaps[partial] @ self.probs.T)[:, None]
        probs = np.minimum(self.probs.T / np.where(seen > 0, seen, 1), 1)
        shares[partial] = cdf(data[partial], trials[partial], probs)
        return shares

    @staticmethod
    def telling_rows(values: NDArray[Any]) -> Integers:
        totals = as_numbers(values).sum(axis=1, dtype=float)
        return np.unique([np.argmax(totals == f.reduce(totals)) for f in (np.fmin, np.fmax)])

    @classmethod
    def template(cls, values: NDArray[Any], states: int, trials: int | None = None) -> Family:
        if (columns := values.shape[1]) < 2:
            raise ValueError(
                "Multinomial needs a column of counts for each category, but x has one column; "
                'for one symbol a step, use "categorical"'
            )
        if trials is None:  # a total that all complete rows share
            with np.errstate(all="ignore"):
                totals = as_numbers(values).sum(axis=1, dtype=float)
            most = np.fmax.reduce(totals)
            if 1 <= most <= 2**53 and most == np.fmin.reduce(totals):
                trials = int(most)
        return cls(np.full((states, columns), 1 / columns), trials)

    def links(self, sample: Floats) -> Links:
        return {"probs": Distribution()}

    def add_statistics(self, x: Numbers, weights: Numbers, totals: Floats) -> None:
        super().add_statistics(x, weights, totals)
        _add_missing_counts(self._formulas, x, weights, self._sums(totals)[1])

    def estimates(self, totals: Floats, links: Any) -> Parameters:
        return {"probs": links["probs"].from_counts(self.probs, self._sums(totals)[1])}

    def features(self, sample: Floats) -> Floats:
        trials = np.nansum(sample, axis=1, keepdims=True)
        return sample / np.where(trials > 0, trials, np.nan)


@inlined
def _survey(row: Numbers) -> Any:
    """The number of trials, and whether the row has some and yet lacks a column."""
    trials, gaps = spread(0.0, row[0]), spread(False, row[0])
    for d in range(len(row)):
        trials += maximum(row[d], 0.0)
        gaps |= is_nan(row[d])
    return minimum(trials, _LARGEST), gaps & (trials > 0)


@inlined
def _share_seen(row: Numbers, partial: Any, probs: Floats) -> Any:
    """What to divide `probs` by so that those of the columns present sum to 1."""
    seen = spread(0.0, partial)
    for d in range(len(row)):
        seen += where(is_nan(row[d]), 0.0, probs[d])
    return where(partial & (seen > 0), seen, 1.0)


@kernel
def _score(formulas: _Formulas, x: Numbers, log_shares: Numbers, out: Numbers) -> None:
    for t in range(len(x)):
        row = x[t]
        trials, partial = _survey(row)
        log_trials, many, unusable = log_of(trials), trials >= _MANY_TRIALS, spread(False, trials)
        height = factorial_remainder(trials, log_trials)
        for d in range(len(row)):
            unusable |= ~(is_count(row[d]) | is_nan(row[d]))
            count = maximum(row[d], 0.0)
            log_count = log_of(count)
            height = height - factorial_remainder(count, log_count)
            store(log_shares[d], log_count - log_trials)
        for k in range(out.shape[1]):
            seen, log_seen, total = spread(1.0, trials), spread(0.0, trials), height
            if any_lane(partial):
                seen = _share_seen(row, partial, formulas.probs[k])
                log_seen = full_log(seen)
            for d in range(len(row)):
                count, log_ratio = load(row[d]), log_shares[d] + log_seen - formulas.log_probs[k, d]
                term = where(count > 0, count * log_ratio, 0.0)
                if any_lane(many):  # the excesses sum to zero, and take the cancellation with them
                    excess = count - trials * (formulas.probs[k, d] / seen)
                    term = where(many & ~is_nan(count), deviance(count, excess, log_ratio), term)
                total = total - term
            store(out[t, k], where(unusable, math.inf, total))


@kernel
def _add_missing_counts(formulas: _Formulas, x: Numbers, weights: Numbers, counts: Floats) -> None:
    """The trials expected to fall in missing columns on the way to those seen: an exact E step."""
    for t in range(len(x)):
        row = x[t]
        trials, partial = _survey(row)
        if not any_lane(partial):
            continue
        for k in range(len(counts)):
            draws = weights[t, k] * trials / _share_seen(row, partial, formulas.probs[k])
            for d in range(len(row)):
                unseen = where(partial & is_nan(row[d]), draws, 0.0)
                counts[k, d] += formulas.probs[k, d] * lane_sum(unseen)
