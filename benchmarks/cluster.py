"""What a Baum-Welch step costs on a cluster of two local processes, beyond the work itself."""

import warnings
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import forback as fb
from benchmarks import workloads
from benchmarks.timing import in_turns
from forback import cluster

_FEW, _MANY = 1, 7


def report():
    print("\none sequence of 4 Gaussian states, a step     local ms  cluster ms  kB moved")
    model = workloads.make("gaussian", 4, "long", 10).model
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        warnings.catch_warnings(action="ignore"),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        client.run(fb.set_threads, max(fb.get_threads() // 2, 1))
        for count, rows in (2, 10_000_000), (2, 20_000), (20, 20_000), (100, 20_000):
            x = model.sample(count * rows, seed=0)[0]
            spread = client.persist(da.from_array(x, rows))
            fits = [
                partial(fit, data, init=model, max_iter=steps, tol=0)
                for fit, data in ((fb.fit, x), (cluster.fit, spread))
                for steps in (_FEW, _MANY)
            ]
            np.testing.assert_allclose(fits[0]().history, fits[2]().history, rtol=1e-11)
            local, remote = np.diff(in_turns(fits))[::2] * 1e3 / (_MANY - _FEW)
            moved = (_loopback_bytes(fits[3]) - _loopback_bytes(fits[2])) / (_MANY - _FEW) / 1e3
            name = f"{count} partitions of {rows:,} rows"
            print(f"{name:<42} {local:11.1f} {remote:11.1f} {moved:9.0f}", flush=True)


def _loopback_bytes(call):
    """All traffic, with Dask's own messages and the headers of packets. It needs Linux."""
    counter = Path("/sys/class/net/lo/statistics/tx_bytes")
    before = int(counter.read_text())
    call()
    return int(counter.read_text()) - before
