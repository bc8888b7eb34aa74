"""The errors that callers may want to catch by name."""

from collections.abc import Hashable
from typing import Any


class ImpossibleSequenceError(ValueError):
    """The model gives a sequence probability zero, so nothing can be inferred from it."""

    def __init__(self, sequence: int, step: int, key: Hashable = None, at_end: bool = False):
        self.sequence = sequence
        """Which sequence, counting from 0 in order of first appearance."""
        self.step = step
        """Its first step with probability zero, or its last if only `end` rules it out."""
        self.key = key
        """The sequence's value of `by`, if that was given."""
        self._at_end = at_end
        name = f"sequence {sequence}" + ("" if key is None else f" ({key!r})")
        cause = (
            f"no state that it can be in at its last step, {step}, has an end probability"
            if at_end
            else f"no state that it can reach at step {step} can produce that observation"
        )
        super().__init__(
            f"{name} is impossible under this model: {cause}. "
            "Check the data there, or replace the zeros in the model that rule it out"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sequence, self.step, self.key, self._at_end)
