"""The differentiable functions. Their gradients come from forward-backward, not from a tape."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forback.engine import inference
from forback.torch.batches import Batch, scores_of
from forback.torch.labels import subtract_known


def log_partition(
    emissions: Tensor,
    transitions: Tensor,
    start: Tensor | None = None,
    end: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    batch_first: bool = False,
) -> Tensor:
    """(B,): the log of the sum, over all paths of tags, of exp(the path's score).

    With log-probabilities as the scores, that is a hidden Markov model's log-likelihood.

    Args:
        emissions: (T, B, K), or (B, T, K) with `batch_first`. (T, K) gives a scalar.
        transitions: (K, K), from the row's tag to the column's. -inf forbids a move.
        start, end: (K,) scores of the first and the last tag. They default to zeros.
        mask: Shaped like `emissions` without its last axis. The steps where it is off are skipped.
    """
    _require_tensors(emissions=emissions, transitions=transitions, start=start, end=end, mask=mask)
    if emissions.dim() == 2:
        mask = None if mask is None else mask[None]
        return log_partition(emissions[None], transitions, start, end, mask, batch_first=True)[0]
    tags = transitions.shape[-1] if transitions.dim() else 0
    start, end = (transitions.new_zeros(tags) if x is None else x for x in (start, end))
    for name, scores, axes in ("transitions", transitions, 2), ("start", start, 1), ("end", end, 1):
        if scores.shape != (tags,) * axes:
            raise ValueError(f"{name} has shape {tuple(scores.shape)}, but needs {(tags,) * axes}")
    emissions, mask, _ = batch_major(emissions, mask, None, tags, batch_first)
    return surprisal(emissions, transitions, start, end, mask, None)


def batch_major(
    emissions: Tensor, mask: Tensor | None, tags: Tensor | None, count: int, batch_first: bool
) -> tuple[Any, ...]:
    """Check the shapes, and put the batch first."""
    _require_tensors(emissions=emissions, mask=mask, tags=tags)
    shape, order = tuple(emissions.shape), "batch, steps" if batch_first else "steps, batch"
    if len(shape) != 3 or shape[2] != count or 0 in shape:
        raise ValueError(f"emissions has shape {shape}, but must be ({order}, {count}), not empty")
    if not emissions.is_floating_point():
        raise ValueError(f"emissions must hold floats; got {emissions.dtype}")
    if mask is not None and mask.shape != shape[:2]:
        raise ValueError(f"mask has shape {tuple(mask.shape)}, but emissions needs {shape[:2]}")
    if tags is not None:
        if tags.is_floating_point():
            raise ValueError(f"tags must hold integers or truth values; got {tags.dtype}")
        if tags.shape != shape[:2] and (tags.shape != shape or tags.dtype != torch.bool):
            raise ValueError(f"tags has shape {tuple(tags.shape)}, but emissions needs {shape[:2]}")
    given = emissions, mask, tags
    return given if batch_first else tuple(x if x is None else x.transpose(0, 1) for x in given)


def _require_tensors(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor; got {type(value).__name__}")


def surprisal(
    emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor, mask: Any, tags: Any
) -> Tensor:
    """(B,): -log P(tags) or, without them, the log partition. The batch comes first."""
    scores = emissions, transitions, start, end
    derivatives = torch.is_grad_enabled() and any(x.requires_grad for x in scores)
    if _is_tracing():  # a trace sees only operators, and serves with or without gradients
        return _operator(*scores, mask, tags, True)[0]
    if torch.compiler.is_compiling():
        return _operator(*scores, mask, tags, derivatives)[0]
    if derivatives:  # an operator's dispatch would take as long as a small batch
        return _Surprisal.apply(*scores, mask, tags)  # type: ignore[no-untyped-call]
    return _solve(*scores, mask, tags, False)[0]


def _is_tracing() -> bool:
    return torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def _solve(
    emissions: Tensor,
    transitions: Tensor,
    start: Tensor,
    end: Tensor,
    mask: Tensor | None,
    tags: Tensor | None,
    derivatives: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """`surprisal`, and each sequence's derivatives by its emissions and by the other scores."""
    batch = Batch(emissions, scores_of(transitions, start, end), mask)
    unusable, gradients = batch.set_aside_unusable(), None
    if derivatives:
        totals, by_row, by_score = batch.with_gradients(batch.rows)
        gradients = by_row, by_score
    else:
        totals = batch.log_partitions(batch.rows)
    if tags is not None:
        with np.errstate(invalid="ignore"):
            totals -= subtract_known(batch, tags, gradients)
    if unusable is not None:  # as in the rest of PyTorch, where loss scaling counts on it
        totals[unusable] = math.nan
        if derivatives:
            by_score[unusable] = by_row[unusable[batch.owners]] = math.nan
    values = torch.from_numpy(totals).to(emissions.device, _result_type(emissions, transitions))
    if not derivatives:
        return values, values.new_empty(0), values.new_empty(0)
    return values, batch.padded(by_row, emissions), torch.from_numpy(by_score)


def _result_type(emissions: Tensor, transitions: Tensor) -> torch.dtype:
    return torch.promote_types(emissions.dtype, transitions.dtype)


def _backward(context: Any, upstream: Tensor, *_: Any) -> tuple[Any, ...]:
    if torch.is_grad_enabled():  # the saved derivatives would pass for constants
        raise RuntimeError("forback.torch has no second derivative; leave out create_graph=True")
    by_emission, by_score = context.saved_tensors
    sums = (upstream.to(by_score.device).double() @ by_score).view(-1, by_emission.shape[2])
    sums = sums.to(upstream.device, upstream.dtype)
    return upstream[:, None, None] * by_emission, sums[:-2], sums[-2], sums[-1], None, None, None


class _Surprisal(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        values, *derivatives = _solve(*arguments, True)  # type: ignore[call-arg]
        context.save_for_backward(*derivatives)
        return values

    backward = staticmethod(_backward)  # type: ignore[assignment]


_operator = torch.library.custom_op("forback::surprisal", _solve, mutates_args=())
_operator.register_autograd(
    _backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*output[1:])
)


@_operator.register_fake
def _shapes(emissions: Tensor, transitions: Tensor, *others: Any) -> tuple[Tensor, Tensor, Tensor]:
    count, _, tags = emissions.shape
    values = emissions.new_empty(count, dtype=_result_type(emissions, transitions))
    if not others[-1]:
        return values, values.new_empty(0), values.new_empty(0)
    by_score = values.new_empty((count, (tags + 2) * tags), dtype=torch.float64, device="cpu")
    return values, emissions.new_empty(emissions.shape), by_score


@torch.compiler.disable  # type: ignore[untyped-decorator]
def best_paths(emissions: Tensor, scores: tuple[Tensor, ...], mask: Any) -> list[list[int]]:
    batch = _usable(emissions, scores, mask)
    tags = batch.query(batch.rows).ask(inference.best_path)[0].tolist()
    bounds = zip(batch.firsts.tolist(), batch.lasts.tolist(), strict=True)
    return [tags[first : last + 1] for first, last in bounds]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def marginals(emissions: Tensor, scores: tuple[Tensor, ...], mask: Any) -> Tensor:
    batch = _usable(emissions, scores, mask)
    return batch.padded(batch.query(batch.rows).ask(inference.beliefs, True)[0], emissions)


def _usable(emissions: Tensor, scores: tuple[Tensor, ...], mask: Any) -> Batch:
    if _is_tracing():
        raise RuntimeError(
            "a trace would keep the answer of decode or marginals as a constant; trace the network "
            "alone, and call them on its output"
        )
    batch = Batch(emissions, scores_of(*scores), mask)
    if (unusable := batch.set_aside_unusable()) is not None:
        raise ValueError(f"sequence {unusable.argmax()} has a score of NaN or +inf")
    return batch
