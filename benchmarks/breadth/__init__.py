"""Every verb, family, transition form and interface, on shapes that the other parts do not use."""

import re

from benchmarks.breadth import command, doors, growth, methods
from benchmarks.breadth.ranking import rank

SMALL, LARGE = 100, 10_000_000


def report(steps, only):
    chosen = re.compile(only or "").search
    for size in [steps] if steps else [SMALL, LARGE]:
        rank(f"methods at {size:,} steps", methods.cells(size, chosen))
        rank(f"interfaces at {size:,} steps", doors.cells(size, chosen))
        rank(f"the command at {size:,} steps", command.cells(size, chosen))
    if steps != SMALL:
        rank("ten times the rows", growth.cells(steps or LARGE, chosen))
