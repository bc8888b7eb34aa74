"""Time and memory on up to a billion symbols, read from a memory-mapped file."""

import math
import mmap
import multiprocessing
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import forback as fb

_BASES = np.array([[3, 2, 2, 3], [2, 3, 3, 2], [4, 1, 2, 3], [2, 2, 4, 2]]) / 10
MODEL = fb.HMM([0.25] * 4, np.eye(4) * 0.98 + 0.005, fb.Categorical(_BASES, "ACGT"))
_SHORTEST = 10_000_000

VERBS = {
    "smooth": lambda x: MODEL.smooth(x).probs.nbytes,
    "smooth_blocks": lambda x: 0 * sum(len(probs) for _, probs in MODEL.smooth_blocks(x)),
    "log_likelihood": lambda x: 0 * MODEL.log_likelihood(x),
    "viterbi": lambda x: MODEL.viterbi(x).states.nbytes,
    "Baum-Welch step": lambda x: 0 * fb.fit(x, init=MODEL, max_iter=0, tol=0).n_iter,
}
"""Each returns the bytes of its result. A fit of no steps still gathers one step's statistics."""


def report(most):
    sizes = [size for size in (_SHORTEST, 10**8, 10**9) if size <= (most or math.inf)]
    print(f"\n{'4 states: ns a step (MB beyond)':<32}", *(f"{size:>14.0e}" for size in sizes))
    with tempfile.TemporaryDirectory() as folder:
        path, part = Path(folder, "bases"), MODEL.sample(_SHORTEST, seed=0)[0].astype("S1")
        with path.open("wb") as file:
            file.writelines([part.tobytes()] * (sizes[-1] // _SHORTEST))
        for verb in VERBS:
            found = [_apart(verb, path, size) for size in sizes[: 2 if verb == "smooth" else None]]
            print(f"{verb:<32}", *(f"{t:8.1f} ({m:3.0f})" for t, m in found), flush=True)


def _apart(*arguments):
    """In a new process, so that no memory is left over from another call."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, *arguments).result()


def _measure(verb, path, size):
    warnings.simplefilter("ignore")
    x, seconds = np.memmap(path, "S1", "r", shape=size), []
    VERBS[verb](x[:200_000])  # it loads the kernels
    before, seen, done = _private_bytes(), [], threading.Event()

    def watch():
        while not done.wait(0.005):
            seen.append(_private_bytes())

    threading.Thread(target=watch).start()
    for _ in range(max(min(3 * 10**8 // size, 10), 2)):
        began = time.perf_counter()
        result = VERBS[verb](x)
        seconds.append(time.perf_counter() - began)
    done.set()
    return min(seconds) * 1e9 / size, max(max(seen) - before - result, 0) / 1e6


def _private_bytes():
    """Resident memory that is not a mapped file's. It needs Linux."""
    resident, of_files = Path("/proc/self/statm").read_text().split()[1:3]
    return (int(resident) - int(of_files)) * mmap.PAGESIZE
