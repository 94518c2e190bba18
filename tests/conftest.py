import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

PUBLIC_DATA = Path(os.environ.get("HOGWILD_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")


@pytest.fixture(scope="session")
def public_data():
    """The folder of real plans and maps, which is not part of the project."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public scene files are absent; see data/README.md")
    return PUBLIC_DATA


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of tests' names: packed ones hold the time, and parallel collectors must agree."""
    return argname if isinstance(val, bytes) else None
