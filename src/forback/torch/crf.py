"""The CRF layer."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from forback.parameters import require_count
from forback.torch import functions
from forback.torch.schemes import allowed_by_scheme

_HOOKS = "_compute_normalizer", "_compute_score", "_validate", "_viterbi_decode"


class CRF(nn.Module):
    """A linear-chain conditional random field, with pytorch-crf's interface and parameters.

    Emissions are (T, B, K) scores, or (B, T, K) with `batch_first`. A mask and tags lack the last
    axis. The steps where the mask is off are skipped, wherever they lie.

    Args:
        allowed_transitions: (K, K) truth values: whether the row's tag may precede the column's.
        allowed_starts, allowed_ends: (K,) truth values. None of the three is saved in a checkpoint.
    """

    _forbidden: Tensor | None

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        allowed_transitions: Any = None,
        allowed_starts: Any = None,
        allowed_ends: Any = None,
    ) -> None:
        super().__init__()
        self.num_tags, self.batch_first = require_count(num_tags, "num_tags"), batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()

        allowed = torch.ones(num_tags + 2, num_tags, dtype=torch.bool, device="cpu")
        for name, given, part in [
            ("allowed_transitions", allowed_transitions, allowed[:-2]),
            ("allowed_starts", allowed_starts, allowed[-2]),
            ("allowed_ends", allowed_ends, allowed[-1]),
        ]:
            given = part if given is None else torch.as_tensor(given, device="cpu")
            if given.shape != part.shape or not ((given == 0) | (given == 1)).all():
                raise ValueError(f"{name} must be truth values of shape {tuple(part.shape)}")
            part &= given.bool()
        # No buffer: loaders that build a model without memory would leave one unset.
        self._forbidden = None if allowed.all() else ~allowed

    @classmethod
    def for_tags(cls, names: Sequence[str], batch_first: bool = False) -> Self:
        """A CRF that keeps chunks whole, for names such as "O", "B-PER" and "I-PER".

        With "E-" and "S-", or "L-" and "U-", among the names, a chunk must also be closed.
        """
        allowed = allowed_by_scheme(list(names))
        edges = {"allowed_starts": allowed[-2], "allowed_ends": allowed[-1]}
        return cls(len(names), batch_first, allowed_transitions=allowed[:-2], **edges)

    def reset_parameters(self) -> None:
        """Draw them uniformly from -0.1 to 0.1."""
        for scores in self.start_transitions, self.end_transitions, self.transitions:
            nn.init.uniform_(scores, -0.1, 0.1)

    def forward(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: Literal["none", "sum", "mean", "token_mean"] = "sum",
    ) -> Tensor:
        """log P(tags | emissions). Negate it for a loss.

        A negative tag is unknown, and is summed over. `tags` may also be truth values shaped like
        `emissions`, which allow several tags at a step.
        """
        if reduction not in ("none", "sum", "mean", "token_mean"):
            raise ValueError(
                f'reduction must be "none", "sum", "mean" or "token_mean"; got {reduction!r}'
            )
        emissions, mask, tags = self._batch_major(emissions, mask, tags)
        each = -functions.surprisal(emissions, *self._scores(), mask, tags)
        if reduction == "token_mean":
            return each.sum() / (
                emissions[..., 0].numel() if mask is None else mask.count_nonzero()
            )
        return each if reduction == "none" else each.sum() if reduction == "sum" else each.mean()

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Each sequence's best path, with a tag for each step where the mask is on."""
        emissions, mask, _ = self._batch_major(emissions, mask)
        return functions.best_paths(emissions, self._scores(), mask)

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """P(tag at each step), shaped like `emissions`, zero where masked, with no gradient."""
        emissions, mask, _ = self._batch_major(emissions, mask)
        probs = functions.marginals(emissions, self._scores(), mask)
        return probs if self.batch_first else probs.transpose(0, 1)

    def log_partition(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """(B,): the log of the total weight of each sequence's paths."""
        emissions, mask, _ = self._batch_major(emissions, mask)
        return functions.surprisal(emissions, *self._scores(), mask, None)

    def _batch_major(self, emissions: Tensor, mask: Any, tags: Any = None) -> tuple[Any, ...]:
        return functions.batch_major(emissions, mask, tags, self.num_tags, self.batch_first)

    def _scores(self) -> tuple[Tensor, Tensor, Tensor]:
        moves, start, end = self.transitions, self.start_transitions, self.end_transitions
        if self._forbidden is None:
            return moves, start, end
        scores = torch.vstack([moves, start, end])
        scores = scores.masked_fill(self._forbidden.to(scores.device), -math.inf)
        return scores[:-2], scores[-2], scores[-1]

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def __init_subclass__(cls, **options: Any) -> None:
        if found := [name for name in _HOOKS if hasattr(cls, name)]:
            raise TypeError(
                f"{cls.__name__} overrides {', '.join(found)}, which is private to pytorch-crf and "
                "which forback would never call; override forward or decode"
            )
        super().__init_subclass__(**options)
