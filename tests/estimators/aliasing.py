"""A pytest plugin under which hmmlearn's own tests meet our estimators in place of its own."""

import inspect
import re
import sys

import hmmlearn
import hmmlearn.base
import numpy as np

from forback import estimators

sys.modules["hmmlearn.hmm"] = hmmlearn.hmm = estimators
hmmlearn.base.ConvergenceMonitor = estimators.ConvergenceMonitor


def pytest_collection_modifyitems(items):
    """Keep the cases that use no private name, and that hmmlearn expects to pass itself."""
    items[:] = [
        item
        for item in items
        if not re.search(r"\w\._\w", inspect.getsource(item.function))
        and not item.get_closest_marker("xfail")
    ]


def pytest_runtest_setup():
    np.random.seed(0)  # noqa: NPY002 - they draw on the global state
