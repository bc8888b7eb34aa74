"""hmmlearn's own tests of its public interface, run from its installed wheel."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

hmmlearn = pytest.importorskip("hmmlearn")

ROOT = Path(__file__).parents[2]
FILES = "categorical", "gaussian", "gmm", "multinomial", "poisson"
CASES, LEAST_PASSED = 144, 130

# Each may fail, for the row of the differences table that is named. The last two compare the
# optima of surplus mixtures, so which of their cases agree depends on rounding.
EXCUSES = {
    r"test_underflow_from_scaling\[scaling\]": "`implementation`",
    r"test_chunked\[": "Starting points",
    r"test_gmmhmm_multi_sequence_fit_invariant_to_sequence_ordering\[": "Starting points",
}


def test_every_excuse_is_a_documented_difference():
    table = (ROOT / "docs" / "estimators.md").read_text(encoding="utf-8")
    assert [row for row in EXCUSES.values() if f"\n| {row} |" not in table] == []


@pytest.mark.peer_suite
@pytest.mark.skipif(hmmlearn.__version__ != "0.3.3", reason="the cases are those of 0.3.3")
def test_hmmlearns_public_cases_pass(tmp_path):
    folder, report = Path(hmmlearn.__file__).parent / "tests", tmp_path / "report.xml"
    files = [file for name in FILES for file in sorted(folder.glob(f"test_{name}_hmm*.py"))]
    (settings := tmp_path / "pytest.ini").touch()  # or ours would apply
    options = "-c", settings, "-n2", "-p", "tests.estimators.aliasing", f"--junitxml={report}"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *files],
        cwd=ROOT,
        env=os.environ | {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    cases = list(ElementTree.parse(report).iter("testcase"))
    failed = [case.get("name") for case in cases if len(case)]
    print(f"{len(cases) - len(failed)} of {len(cases)} pass; not", *sorted(failed), sep="\n")
    assert len(cases) == CASES, run.stdout
    assert [n for n in failed if not re.match("|".join(EXCUSES), n)] == [], run.stdout
    assert len(cases) - len(failed) >= LEAST_PASSED
