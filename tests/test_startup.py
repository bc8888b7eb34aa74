"""What a new process pays before its first answer."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import forback as fb

SCRIPT = """
import json, sys
from numba.core import event
import forback as fb

with event.install_recorder("numba:run_pass") as passes:
    model = fb.HMM([0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]], fb.Categorical([[1, 0], [0.5, 0.5]], "AC"))
    first = model.smooth("AC").probs[0, 0]
print(json.dumps({"first": first, "compiled": bool(passes.buffer), "file": fb.__file__,
                  "modules": list(sys.modules)}))
"""


def run(**environment):
    command = [sys.executable, "-W", "error", "-c", SCRIPT]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["first"] == pytest.approx(0.3, rel=1e-12)
    return report


@pytest.fixture(scope="module")
def second_run():
    run()
    return run()


def test_a_second_process_compiles_nothing(second_run):
    assert not second_run["compiled"]


def test_inference_loads_no_heavy_library(second_run):
    heavy = {"narwhals", "pandas", "polars", "scipy.sparse", "scipy.special", "scipy.stats"}
    assert not heavy & set(second_run["modules"])


@pytest.mark.skipif(os.name != "posix", reason="the user's cache is found through HOME")
@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_install_works(tmp_path, has_home):
    package, home = tmp_path / "site" / "forback", tmp_path / "home"
    shutil.copytree(Path(fb.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not bind root, but nobody can make a folder where a file is in the way.
    for source in package.rglob("__init__.py"):
        source.with_name("__pycache__").touch()
    home.mkdir() if has_home else home.touch()
    folders = {"PYTHONPATH": package.parent, "HOME": home, "XDG_CACHE_HOME": home / "cache"}
    report = run(NUMBA_CACHE_DIR="", **{name: str(path) for name, path in folders.items()})
    assert Path(report["file"]).parent == package
    assert report["compiled"]
    assert any(tmp_path.rglob("*.nbc")) == has_home
