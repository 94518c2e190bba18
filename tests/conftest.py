import os
from contextlib import suppress
from pathlib import Path

import pytest
import torch

with suppress(ModuleNotFoundError):  # `pytest -m habitat` does without it
    from hypothesis import settings

    settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
    settings.load_profile("quick")

pytest_plugins = ["sample_runs"]

TESTS = Path(__file__).resolve().parent
HABITAT_TESTS = TESTS / "envs" / "habitat"
PUBLIC_DATA = Path(os.environ.get("HOGWILD_DATA") or TESTS.parents[1] / "shared" / "data")


@pytest.fixture(scope="session", autouse=True)
def one_torch_thread():
    """On a busy machine, torch's threads spend their time waiting for each other."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def public_data():
    """The folder of real plans and maps, which is not part of the project."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public scene files are absent; see data/README.md")
    return PUBLIC_DATA


def pytest_ignore_collect(collection_path, config):
    """`-m habitat` collects only the folder that has such tests, since the others import other extras."""
    words = config.option.markexpr.split()
    if words[:1] == ["habitat"] and "or" not in words:
        path = collection_path.resolve()
        if not (path.is_relative_to(HABITAT_TESTS) or HABITAT_TESTS.is_relative_to(path)):
            return True
    return None


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of tests' names: packed ones hold the time, and parallel collectors must agree."""
    return argname if isinstance(val, bytes) else None
