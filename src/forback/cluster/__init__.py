"""Fit, score, smooth and decode a partitioned Dask frame or array, where the partitions lie."""

from importlib.util import find_spec

if find_spec("dask") is None:
    raise ImportError('forback.cluster needs Dask; install it with: pip install "forback[dask]"')

from forback.cluster.results import SpreadBeliefs, SpreadPath
from forback.cluster.verbs import fit, log_likelihood, select, smooth, viterbi

__all__ = ["SpreadBeliefs", "SpreadPath", "fit", "log_likelihood", "select", "smooth", "viterbi"]
