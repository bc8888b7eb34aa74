"""Paths from the posterior: forward filtering, backward sampling.

Two walks back that use the same random numbers stay together once they meet. So a long path is
drawn in pieces, each as if its sequence ended there, and each is then mended from its true end.
"""

import numpy as np

from forback.engine import short
from forback.engine.arithmetic import Floats, Integers, Numbers, Scaled, Wide
from forback.engine.blocks import Block
from forback.engine.inference import write_beliefs
from forback.engine.lanes import WIDTH
from forback.engine.paths import trace_random
from forback.engine.pieces import index_dtype
from forback.engine.planning import cut, needs_cutting
from forback.engine.posteriors import write_probs
from forback.engine.problem import Problem
from forback.engine.solving import Solver
from forback.engine.threads import in_parts

_FEWEST_RUNS, _SHORTEST_PIECE, _LONGEST_PIECE = 4 * WIDTH, 200, 4000
_STEPS_AT_ONCE = 1 << 15


def random_paths(problem: Problem, count: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """(count, T) paths, and each sequence's log-likelihood."""
    number, filtered, totals = _filtered(problem)
    arrivals = problem.chain.transitions.arrivals(number)
    uniforms = rng.random((count, problem.rows))
    firsts, lengths, paths = problem.firsts, problem.lengths, uniforms.view(np.int64)
    most = min(max(paths.size // _FEWEST_RUNS, _SHORTEST_PIECE), _LONGEST_PIECE)
    if is_cut := problem.rows > most and lengths.max() > most:
        (firsts, lengths, continued), paths = cut(problem, most)[0], np.empty_like(paths)
    lasts, order = firsts + lengths - 1, lengths.argsort()

    def walk(pieces: Integers, items: slice, width: int, mends: bool) -> None:
        """Item i is draw i % count of pieces[i // count]."""
        places, draws = np.divmod(np.arange(items.start, items.stop), count)
        runs = np.zeros((3, len(draws) + -len(draws) % width), np.int64)
        runs[:, : len(draws)] = draws, lasts[pieces[places]], lengths[pieces[places]]
        weights = np.empty(problem.chain.states, number.dtype(width))
        lanes = runs.reshape(3, -1, width).swapaxes(0, 1).copy().view(index_dtype(width))[..., 0]
        trace_random(filtered, arrivals, lanes, mends, uniforms, paths, weights)

    items = count * len(order)
    size = WIDTH * (_STEPS_AT_ONCE * len(order) // (WIDTH * problem.rows) + 1)
    in_parts(lambda part: walk(order, part, WIDTH if items > 2 else 1, False), items, size)
    if is_cut:
        seams = np.flatnonzero(continued)[::-1]
        walk(seams, slice(0, count * len(seams)), 1, True)
    return paths, totals


def _filtered(problem: Problem) -> tuple[type[Scaled | Wide], Numbers, Floats]:
    """In plain doubles if no block needed more. What those drop, no walk back could reach."""
    if found := short.filtered(problem):
        return *found[0], found[1]
    shape, moves = (problem.rows, problem.chain.states), problem.chain.transitions
    if not (needs_cutting(problem) and (moves.is_one_way or moves.is_sparse)):  # those always do
        solver, probs = Solver(problem), np.empty(shape)

        def job(block: Block) -> bool:
            forward = block.messages(solver.forward)
            write_probs(block.groups, block.evidence, forward, block.no_messages, probs, block.work)
            return block.number is Scaled

        solver.run(job)
        if all(solver.results):
            return Scaled, probs.view(Scaled.dtype()), solver.log_likelihoods()
    solver, wide = Solver(problem), np.empty(shape, Wide.dtype())
    write_beliefs(solver, False, wide)
    return Wide, wide, solver.log_likelihoods()
