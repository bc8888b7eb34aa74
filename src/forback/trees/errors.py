"""The errors that callers may want to catch by name."""

from collections.abc import Hashable, Sequence
from typing import Any

from forback.errors import ImpossibleSequenceError
from forback.parameters import listing


class CycleError(ValueError):
    """What should be a tree holds a cycle."""

    def __init__(self, argument: str, cycle: Sequence[Hashable], cure: str) -> None:
        super().__init__(argument, list(cycle), cure)
        self.cycle: list[Any] = list(cycle)
        """The nodes around it, in order."""

    def __str__(self) -> str:
        argument, cycle, cure = self.args
        return f"{argument} holds a cycle through {listing(cycle)}, but a tree has none; {cure}"


class ImpossibleTreeError(ImpossibleSequenceError):
    """The observations have probability zero. `sequence` and `step` equal `tree` and `node`."""

    def __init__(self, tree: int, node: Any) -> None:
        super().__init__(tree, node)
        self.tree = tree
        """Which tree of the forest, counting from 0 in order of their roots."""
        self.node = node
        """Its first node whose observation cannot go with those of the nodes before it."""
        self.args = (
            f"the observation at node {node!r} of tree {tree} is impossible under this model, "
            "given those at the nodes before it. "
            "Check the data there, or replace the zeros in the model that rule it out",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tree, self.node)
