"""Every verb, family, transition form and interface, on shapes that the other parts do not use."""

import re

from benchmarks.breadth import doors, methods
from benchmarks.breadth.ranking import rank

SIZES = 100, 3000, 10_000_000


def report(steps, only):
    chosen = re.compile(only or "").search
    for size in [steps] if steps else SIZES:
        rank(f"methods at {size:,} steps", methods.cells(size, chosen))
        rank(f"interfaces at {size:,} steps", doors.cells(size, chosen))
