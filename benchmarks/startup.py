"""What a small job costs: one call, a new process, and the very first process."""

import os
import subprocess
import sys
import tempfile

from benchmarks import peers, workloads
from benchmarks.timing import in_turns, quickest

_SMOOTH = """
import numpy as np, forback as fb
model = fb.HMM([0.2, 0.3, 0.5], np.eye(3) * 0.7 + 0.1, fb.Gaussian([0, 1, 2], [1, 1, 1]))
model.smooth(np.linspace(0, 2, 100))
"""


def report():
    for kind in workloads.ORDINARY:
        work = workloads.make(kind, 3, "long", steps=100)
        calls = peers.forback(work, "smooth")[0], peers.hmmlearn(work, "smooth")[0]
        ours, theirs = (time * 1e6 for time in in_turns(calls, rounds=5))
        print(f"100 steps, 3 states, {kind}: {ours:.1f} us; hmmlearn {theirs:.1f} us, ", end="")
        print(f"{theirs / ours:.1f}x")

    with tempfile.TemporaryDirectory() as cache:
        first = _process(_SMOOTH, cache, 0)
        later, theirs = _process(_SMOOTH, cache, 3), _process("import hmmlearn.hmm", cache, 3)
    print(f"new process: import and smooth {later:.2f} s, or {first:.2f} s the very first time;")
    print(f"             import hmmlearn.hmm {theirs:.2f} s")


def _process(code, cache, seconds):
    command, variables = [sys.executable, "-c", code], {**os.environ, "NUMBA_CACHE_DIR": cache}
    return quickest(lambda: subprocess.run(command, env=variables, check=True), seconds)
