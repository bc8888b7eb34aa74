"""Say how to install an extra that is missing."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

# Messages name these and not "forback[extra]", which an installer that does not find forback
# in its own environment would look for in a registry. Each extra is named after its module.
REQUIREMENTS = {
    "dask": "dask[array,dataframe,distributed]>=2025.1",
    "sklearn": "scikit-learn>=1.6",
    "torch": "torch>=2.6",
}


@contextmanager
def needing(extra: str, user: str) -> Iterator[None]:
    """Surround the imports of the module `user`. Any other failure to import passes through."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != extra:
            raise
        raise ModuleNotFoundError(
            f"{user} needs the extra forback[{extra}]. Install it with:\n"
            f'    {_installer()} "{REQUIREMENTS[extra]}"',
            name=extra,
        ) from None


def _installer() -> str:
    """A command that installs for this interpreter, whichever comes first on the PATH."""
    words = [sys.executable, "-m", "pip", "install"]
    if find_spec("pip") is None:  # as in the environments that uv makes
        words = ["uv", "pip", "install", "--python", sys.executable]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
