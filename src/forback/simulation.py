"""Run a model's chain where there is no data: samples, and forecasts of the states."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from forback.display import counted
from forback.emissions.base import GivenLogs
from forback.engine import inference
from forback.engine.arithmetic import Floats, Integers
from forback.engine.drawing import random_paths
from forback.engine.memory import require_memory
from forback.engine.problem import Problem
from forback.engine.varying import Odds
from forback.engine.walks import random_walks
from forback.forecasts import state_forecasts
from forback.parameters import require_count
from forback.reader import Reader
from forback.sequences import Sequences, read_lengths


def sample(
    reader: Reader, n: Any, lengths: Any, covariates: Any, rng: np.random.Generator
) -> tuple[NDArray[Any] | None, Integers]:
    if lengths is None:
        require_memory(8 * require_count(n, "n"), "the sample", "ask for fewer steps")
    sequences, family = read_lengths([n] if lengths is None else lengths), reader.family
    total, ends = int(sequences.lengths.sum()), reader.chain.end is not None
    if n is not None and n != total:
        raise ValueError(f"lengths add up to {total:,}, but n is {n!r}; leave n out")
    observes = not isinstance(family, GivenLogs)
    numbers = 2 + observes * family.columns + 2 * ends * len(reader.states)
    require_memory(8 * total * numbers, "the sample", "ask for fewer steps")
    chain = reader.chain_for(sequences, covariates)
    if ends:
        (states,), totals = random_paths(Problem.unobserved(chain, sequences.lengths), 1, rng)
        if totals.min() == -np.inf:
            length = counted(sequences.lengths[totals.argmin()], "step")
            raise ValueError(f"this model cannot end after exactly {length}")
    else:
        states = random_walks(chain, sequences.lengths, rng)
    return family.sample_sequences(states, sequences.firsts, rng) if observes else None, states


def forecast(
    reader: Reader, x: Any, lengths: Any, by: Any, covariates: Any, steps: Any, future: Any
) -> tuple[Floats, Sequences]:
    steps = require_count(steps, "steps")
    query = replace(reader, ahead=steps).query(x, lengths, by, covariates)
    problem, chain = query.problem, query.problem.chain
    if chain.transitions.varies and len(problem.lengths) > 1:
        raise ValueError("with transitions that vary, forecast one sequence at a time")
    z, moves = reader.covariates_ahead(steps, future), cast(Odds, chain.transitions)
    if reader.logit is not None:
        moves = reader.logit.over(np.concatenate([moves.z[: problem.rows - 1], z]))
    problem.chain = chain = chain.with_moves(moves)
    chain = chain.part(problem.rows, problem.rows + steps - 1)
    following, _ = query.ask(inference.predict, open_ended=True)
    return state_forecasts(chain, following, steps, query.sequences), query.sequences
