"""Fit, score, smooth and decode a partitioned Dask frame or array, where the partitions lie."""

from forback.extras import needing

with needing("dask", __name__):
    from forback.cluster.results import SpreadBeliefs, SpreadPath
    from forback.cluster.verbs import fit, log_likelihood, select, smooth, viterbi

__all__ = ["SpreadBeliefs", "SpreadPath", "fit", "log_likelihood", "select", "smooth", "viterbi"]
