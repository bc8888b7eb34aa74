import importlib
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

import forback as fb
from forback import extras

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
DOORS = {"dask": "forback.cluster", "sklearn": "forback.estimators", "torch": "forback.torch"}


def uninstall(library, monkeypatch):
    for name in [library, *(name for name in sys.modules if name.startswith(f"{library}."))]:
        monkeypatch.setitem(sys.modules, name, None)


def advice(extra, monkeypatch):
    """The words of the command that a door gives when its library is absent."""
    uninstall(extra, monkeypatch)
    for name in [name for name in sys.modules if name.startswith(DOORS[extra])]:
        monkeypatch.delitem(sys.modules, name)
    expected = re.escape(f"{DOORS[extra]} needs the extra forback[{extra}]")
    with pytest.raises(ModuleNotFoundError, match=expected) as caught:
        importlib.import_module(DOORS[extra])
    return shlex.split(str(caught.value).splitlines()[-1])


@pytest.mark.parametrize("extra", DOORS)
def test_a_missing_extra_gives_the_command_for_this_interpreter(extra, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my projects/python")
    monkeypatch.setattr(extras, "find_spec", lambda name: object())
    declared = PROJECT["project"]["optional-dependencies"][extra]
    assert advice(extra, monkeypatch) == [sys.executable, "-m", "pip", "install", *declared]


def test_an_environment_without_pip_is_sent_to_uv(monkeypatch):
    monkeypatch.setattr(sys, "executable", "python")
    uninstall("pip", monkeypatch)
    assert advice("torch", monkeypatch)[:-1] == ["uv", "pip", "install", "--python", "python"]


def test_a_broken_install_is_not_called_a_missing_extra():
    with (
        pytest.raises(ModuleNotFoundError, match="No module named 'part_of_torch'"),
        extras.needing("torch", "forback.torch"),
    ):
        importlib.import_module("part_of_torch")


def test_without_pandas_a_frame_comes_from_polars(monkeypatch):
    uninstall("pandas", monkeypatch)
    model = fb.HMM([0.6, 0.4], [[0.9, 0.1], [0.3, 0.7]], fb.Categorical([[1, 0], [0.5, 0.5]], "AC"))
    assert type(model.smooth("AC").to_frame()).__module__.startswith("polars.")
