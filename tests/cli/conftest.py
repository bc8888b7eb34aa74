import io
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from typer.testing import CliRunner

from forback.cli.app import app


class Ran(NamedTuple):
    code: int
    out: str
    messages: str

    @property
    def table(self):
        assert self.code == 0, self.messages
        return pl.read_csv(io.StringIO(self.out), infer_schema_length=None)

    @property
    def error(self):
        assert (self.code, self.out) == (1, ""), self.messages
        return self.messages.splitlines()[-1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in an empty folder. Keywords write files first: a_csv=text makes a.csv."""
    monkeypatch.chdir(tmp_path)

    def run(*words, stdin=None, **files):
        for name, text in files.items():
            Path(name.replace("_", ".")).write_bytes(
                text if isinstance(text, bytes) else text.encode()
            )
        words = [*words[0].split(), *map(str, words[1:])]
        result = CliRunner().invoke(app, words, stdin, catch_exceptions=False)
        return Ran(result.exit_code, result.stdout, result.stderr)

    return run
