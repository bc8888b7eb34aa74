"""What inference on a tree returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice

from forback.display import counted, table
from forback.engine.arithmetic import Floats
from forback.parameters import Names, listing
from forback.results import Beliefs, Path
from forback.sequences import Sequences

_MOST_SHOWN = 12


class Marginals(Beliefs):
    """P(a node's state | all observations). A row is a node, and a sequence is a tree."""

    def __repr__(self) -> str:
        index = self._sequences.index
        rows = range(len(self.probs)) if index is None else index
        return (
            f"Marginals: {extent(self._sequences)}, log-likelihood {self.log_likelihood:.10g}\n"
            f"{table(rows, self.state_names, self.probs)}"
        )


class Assignment(Path):
    """The states that are most probable together. A row is a node, and a sequence is a tree."""

    def __repr__(self) -> str:
        return (
            f"Assignment: {extent(self._sequences)}, log-probability {self.log_prob:.10g}\n"
            f"{listing(self.labels.tolist(), _MOST_SHOWN)}"
        )


@dataclass(repr=False, eq=False)
class FactorMarginals:
    """The probability of each state of each variable, given what was observed."""

    probs: dict[Hashable, Floats]
    """For each variable, an entry a state."""
    joints: dict[Names, Floats]
    """For each factor of several variables, their joint probabilities, shaped as its table."""
    log_likelihood: float
    """log P(what was observed)."""
    state_names: dict[Hashable, Names]

    def __repr__(self) -> str:
        lines = [
            f"FactorMarginals: {counted(len(self.probs), 'variable')}, "
            f"log-likelihood {self.log_likelihood:.10g}"
        ]
        for name, probs in islice(self.probs.items(), _MOST_SHOWN):
            shares = zip(self.state_names[name], probs, strict=True)
            lines.append(_line(name, [f"{k} {p:.4g}" for k, p in shares]))
        return "\n".join(lines + ["..."] * (len(self.probs) > _MOST_SHOWN))


@dataclass(repr=False, eq=False)
class FactorAssignment:
    """The states that are most probable together, given what was observed."""

    states: dict[Hashable, int]
    labels: dict[Hashable, Hashable]
    """`states` by name."""
    log_prob: float
    """log P(these states, what was observed)."""

    def __repr__(self) -> str:
        heading = f"FactorAssignment: {counted(len(self.states), 'variable')}"
        lines = [f"{name}: {label}" for name, label in islice(self.labels.items(), _MOST_SHOWN)]
        more = ["..."] * (len(self.states) > _MOST_SHOWN)
        return "\n".join([f"{heading}, log-probability {self.log_prob:.10g}", *lines, *more])


def extent(trees: Sequences) -> str:
    nodes, count = counted(int(trees.lengths.sum()), "node"), len(trees.lengths)
    return nodes if count == 1 else f"{nodes} in {count:,} trees"


def _line(name: Hashable, parts: list[str]) -> str:
    return f"{name}: {', '.join(parts[:_MOST_SHOWN] + ['...'] * (len(parts) > _MOST_SHOWN))}"
