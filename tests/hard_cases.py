"""Load the inputs on which the usual algorithms go wrong."""

import json
from pathlib import Path

import numpy as np
import pytest

import forback as fb

CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))
SHORT_CASES = [path for path in CASES if "1e5" not in path.stem]
every_case = pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
every_short_case = pytest.mark.parametrize("path", SHORT_CASES, ids=lambda path: path.stem)


def load(path):
    case = json.loads(path.read_text())
    runs = case.get("log_emission_runs") or [[1, row] for row in case["log_emissions"]]
    rows = np.nan_to_num(np.array([row for _, row in runs], float), nan=-np.inf)
    logs = rows.repeat([count for count, _ in runs], axis=0)
    return fb.HMM(case["start"], case["transitions"], end=case.get("end")), logs, case["expect"]
