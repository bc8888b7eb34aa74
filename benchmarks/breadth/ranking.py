"""Print cells as they are measured, and then the worst."""

from statistics import geometric_mean
from typing import NamedTuple

_WORST = 12


class Cell(NamedTuple):
    name: str
    rows: int
    ours: float
    """Seconds a row, or gigabytes."""
    theirs: float
    against: str

    @property
    def cost(self):
        return self.ours / self.theirs

    def __str__(self):
        times = f"{self.ours * 1e9:9,.1f} {self.theirs * 1e9:9,.1f}"
        return f"{self.name:<66} {self.rows:>10,} {times} {self.against:<9} {self.cost:6.2f}"


def rank(title, cells):
    print(f"\n{title:<66} {'rows':>10} {'ns a row':>9} {'against':>9} {'':<9} {'cost':>6}")
    groups = {}
    for cell in cells:
        print(cell, flush=True)
        group = "peer" if cell.against in ("deeptime", "dynamax", "hmmlearn") else cell.against
        groups.setdefault(group, []).append(cell)
    for group, found in groups.items():
        costs = [cell.cost for cell in found]
        print(
            f"\n{title}, against the {group}: {len(costs)} cells, geometric mean of the costs "
            f"{geometric_mean(costs):.2f}, {sum(cost > 1 for cost in costs)} over 1, "
            f"{sum(cost > 1.5 for cost in costs)} over 1.5. The worst:"
        )
        print(*sorted(found, key=lambda cell: -cell.cost)[:_WORST], sep="\n")
