import pytest

from tasks.eqa.small import cache_of, small_settings


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """Training settings with a few houses, and networks that are hardly pretrained."""
    return small_settings(tmp_path_factory.mktemp("eqa"))


@pytest.fixture(scope="session")
def split(settings):
    return cache_of(settings).training_split()
