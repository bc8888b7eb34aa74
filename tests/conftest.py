import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The first example compiles kernels, so no deadline can hold.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.battery")


@pytest.fixture
def data():
    folder = Path(os.environ.get("FORBACK_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; set FORBACK_DATA to their folder")
    return folder
